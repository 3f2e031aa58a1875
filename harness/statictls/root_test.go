package statictls_test

import (
	"debug/elf"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/elfwriter"
	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/harness/target"
)

const loaderPath = "/lib64/ld-linux-x86-64.so.2"

// These are the strings by which each generation of loader is recognised. internal/loadertest tests real loaders.
const (
	anyGlibc = "cannot allocate memory in static TLS block\x00/lib/\x00/usr/lib/\x00\x00"
	glibc228 = anyGlibc + " release version 2.28"
	glibc236 = anyGlibc + "glibc.rtld.optional_static_tls glibc.rtld.dynamic_sort release version 2.36"
	glibc241 = anyGlibc + "glibc.rtld.optional_static_tls glibc.rtld.dynamic_sort __rseq_offset release version 2.41"
	musl     = "musl libc initial-exec TLS resolves to dynamic definition"
)

// testRoot is an amd64 root filesystem with a /program that needs only libc. With a glibc loader, 1712 bytes of static
// TLS are free after start-up, as on Debian 12.
type testRoot struct {
	*WithT
	root string
}

func newTestRoot(tb testing.TB, loader string) testRoot {
	r := testRoot{NewWithT(tb), tb.TempDir()}
	r.write(loaderPath, string(elfwriter.File{ABI: target.AMD64}.Bytes())+loader)
	r.add("/lib/libc.so.6", elfwriter.File{Block: elffile.Block{Size: 144, Align: 8}})
	r.program(elfwriter.File{})
	return r
}

func (r testRoot) write(name, content string) {
	r.Expect(os.MkdirAll(filepath.Dir(r.root+name), 0o755)).To(Succeed())
	r.Expect(os.WriteFile(r.root+name, []byte(content), 0o644)).To(Succeed())
}

func (r testRoot) add(name string, f elfwriter.File) {
	if f.ABI == "" {
		f.ABI = target.AMD64
	}
	if f.Interpreter == "" {
		f.Soname = path.Base(name)
	}
	r.write(name, string(f.Bytes()))
}

func (r testRoot) program(f elfwriter.File) {
	f.Interpreter, f.Needed = loaderPath, append(f.Needed, "libc.so.6")
	r.add("/program", f)
}

// libraryWithTLS is a library that defines the variable v, and accesses its own block with the given model.
func libraryWithTLS(model elffile.Model, size int64, needed ...string) elfwriter.File {
	return elfwriter.File{
		Needed: needed, Block: elffile.Block{Size: size, Align: 1},
		Variables: []elfwriter.Variable{{Name: "v", Binding: elf.STB_GLOBAL}},
		Accesses:  []elfwriter.Access{{Model: model}},
	}
}

// initialExecUser is a library with no TLS, and an initial-exec access to v.
func initialExecUser(needed ...string) elfwriter.File {
	return elfwriter.File{
		Needed:    needed,
		Variables: []elfwriter.Variable{{Name: "v", Binding: elf.STB_GLOBAL, Undefined: true}},
		Accesses:  []elfwriter.Access{{Model: elffile.InitialExec, Variable: "v"}},
	}
}

// scenarioLoading returns a scenario in which /program dlopens each name. A name can also be another step, written as
// "dlclose:NAME" or "use:NAME".
func scenarioLoading(names ...string) statictls.Scenario {
	s := statictls.Scenario{Program: "/program"}
	for _, name := range names {
		step := statictls.Step{Name: name}
		if action, rest, found := strings.Cut(name, ":"); found {
			step = statictls.Step{Action: statictls.Action(action), Name: rest}
		}
		s.Loads = append(s.Loads, step)
	}
	return s
}

func (r testRoot) rootFS() *statictls.RootFS {
	rootFS, err := statictls.OpenRootFS(r.root)
	r.Expect(err).NotTo(HaveOccurred())
	return rootFS
}

func (r testRoot) predict(s statictls.Scenario) statictls.Prediction {
	p, err := r.rootFS().Predict(s)
	r.Expect(err).NotTo(HaveOccurred())
	return p
}

func adviceByKind(p statictls.Prediction) map[statictls.FixKind]string {
	all := map[statictls.FixKind]string{}
	for _, fix := range p.Fixes {
		all[fix.Kind] = fix.Advice
	}
	return all
}
