package statictls_test

import (
	"debug/elf"
	"os"
	"path"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/elfwriter"
	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/harness/target"
)

const loaderPath = "/lib64/ld-linux-x86-64.so.2"

// What each generation of loader has in its file. Real ones are in the tests of harness/prove/loader.
const (
	anyGlibc = "cannot allocate memory in static TLS block\x00/lib/\x00/usr/lib/\x00\x00"
	glibc228 = anyGlibc + " release version 2.28"
	glibc236 = anyGlibc + "glibc.rtld.optional_static_tls glibc.rtld.dynamic_sort release version 2.36"
	glibc241 = anyGlibc + "glibc.rtld.optional_static_tls glibc.rtld.dynamic_sort __rseq_offset release version 2.41"
	musl     = "musl libc initial-exec TLS resolves to dynamic definition"
)

// world is a root for amd64 with a /program that needs only libc. With glibc 1712 bytes are free, as on Debian 12.
type world struct {
	*WithT
	root string
}

func newWorld(tb testing.TB, loader string) world {
	w := world{NewWithT(tb), tb.TempDir()}
	w.write(loaderPath, string(elfwriter.File{ABI: target.AMD64}.Bytes())+loader)
	w.add("/lib/libc.so.6", elfwriter.File{Block: elffile.Block{Size: 144, Align: 8}})
	w.program(elfwriter.File{})
	return w
}

func (w world) write(name, content string) {
	w.Expect(os.MkdirAll(filepath.Dir(w.root+name), 0o755)).To(Succeed())
	w.Expect(os.WriteFile(w.root+name, []byte(content), 0o644)).To(Succeed())
}

func (w world) add(name string, f elfwriter.File) {
	if f.ABI == "" {
		f.ABI = target.AMD64
	}
	if f.Interpreter == "" {
		f.Soname = path.Base(name)
	}
	w.write(name, string(f.Bytes()))
}

func (w world) program(f elfwriter.File) {
	f.Interpreter, f.Needed = loaderPath, append(f.Needed, "libc.so.6")
	w.add("/program", f)
}

// block is a library that defines the variable v, and reaches it in one way.
func block(model elffile.Model, size int64, needed ...string) elfwriter.File {
	return elfwriter.File{
		Needed: needed, Block: elffile.Block{Size: size, Align: 1},
		Variables: []elfwriter.Variable{{Name: "v", Binding: elf.STB_GLOBAL}}, Accesses: []elfwriter.Access{{Model: model}},
	}
}

// user is a library with no TLS, and an initial-exec access to v.
func user(needed ...string) elfwriter.File {
	return elfwriter.File{
		Needed:    needed,
		Variables: []elfwriter.Variable{{Name: "v", Binding: elf.STB_GLOBAL, Undefined: true}}, Accesses: []elfwriter.Access{{Model: elffile.InitialExec, Variable: "v"}},
	}
}

func loading(names ...string) statictls.Scenario {
	s := statictls.Scenario{Program: "/program"}
	for _, name := range names {
		s.Loads = append(s.Loads, statictls.Dlopen{Name: name})
	}
	return s
}

func (w world) system() *statictls.System {
	system, err := statictls.Open(w.root)
	w.Expect(err).NotTo(HaveOccurred())
	return system
}

func (w world) predict(s statictls.Scenario) statictls.Prediction {
	p, err := w.system().Predict(s)
	w.Expect(err).NotTo(HaveOccurred())
	return p
}

func advice(p statictls.Prediction) map[statictls.FixKind]string {
	all := map[statictls.FixKind]string{}
	for _, fix := range p.Fixes {
		all[fix.Kind] = fix.Advice
	}
	return all
}
