package agreement_test

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/rootfs"
	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/harness/target"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is a root on the host that holds a target's libc.
type world struct {
	*WithT
	t           *testing.T
	provisioner *provision.Provisioner
	target      target.Target
	toolchain   build.Toolchain
	root        string
}

func newWorld(t *testing.T, provisioner *provision.Provisioner, on target.Target) world {
	t.Helper()
	w := world{NewWithT(t), t, provisioner, on, must(provisioner.Toolchain(t.Context(), on)), t.TempDir()}
	libc := w.toolchain.Libc
	w.link("/lib", "usr/lib")
	w.link("/libx32", "usr/libx32")
	w.write(libc.GuestLoader(), must(os.ReadFile(libc.LoaderFile)))
	if on.Libc == target.Glibc {
		for _, name := range []string{"libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1", "libutil.so.1", "libgcc_s.so.1"} {
			w.write(path.Join(libc.GuestDir, name), must(os.ReadFile(filepath.Join(filepath.Dir(libc.LibraryFile), name))))
		}
	}
	if _, err := os.Stat(w.root + libc.Interpreter); err != nil {
		w.link(libc.Interpreter, libc.GuestLoader())
	}
	return w
}

func (w world) write(name string, content []byte) rootfs.Step {
	w.Expect(os.MkdirAll(filepath.Dir(w.root+name), 0o755)).To(Succeed())
	w.Expect(os.WriteFile(w.root+name, content, 0o755)).To(Succeed())
	return rootfs.Step{Path: name, HostFile: w.root + name}
}

func (w world) link(name, to string) {
	w.Expect(os.MkdirAll(filepath.Dir(w.root+name), 0o755)).To(Succeed())
	w.Expect(os.Symlink(to, w.root+name)).To(Succeed())
}

// install adds Debian's build of some packages.
func (w world) install(packages ...string) {
	tree := must(w.provisioner.Software(w.t.Context(), w.target, packages...))
	w.Expect(fs.WalkDir(os.DirFS(tree.Dir), "usr", func(name string, entry fs.DirEntry, err error) error {
		_, absent := os.Lstat(filepath.Join(w.root, name))
		switch from := filepath.Join(tree.Dir, name); {
		case name == "usr/share" || name == "usr/include":
			return fs.SkipDir
		case err != nil || entry.IsDir() || absent == nil:
		case entry.Type().IsRegular():
			w.write("/"+name, must(os.ReadFile(from)))
		default:
			w.link("/"+name, must(os.Readlink(from)))
		}
		return err
	})).To(Succeed())
}

func (w world) compile(source, name string, flags ...string) []byte {
	spec := build.Spec{Fixtures: fixtures.Suites, Source: source, Name: name, Kind: build.Library, Flags: append([]string{"-fPIC"}, flags...)}
	return must(os.ReadFile(must(w.toolchain.Build(w.t.Context(), spec)).Path))
}

func (w world) boot() (*statictls.System, *statictls.Guest) {
	system := must(statictls.Open(w.root))
	guest := must(statictls.Start(w.t.Context(), w.provisioner, w.target, system))
	w.t.Cleanup(guest.Close)
	return system, guest
}

// expectBorneOut also demands the free bytes, wherever they can be measured.
func (w world) expectBorneOut(guest *statictls.Guest, p statictls.Prediction) bool {
	w.t.Helper()
	trials, err := guest.Try(w.t.Context(), p)
	agreed := err == nil && len(trials) == 1+len(p.Fixes)
	for _, trial := range trials {
		agreed = agreed && trial.Agrees && (trial.Observed.FreeBytes != nil || p.Loads[len(p.Loads)-1].Kind == statictls.AtStartUp)
	}
	if !agreed {
		w.t.Errorf("%+v\n%s\n%s%v", p.Scenario, p, trials, err)
	}
	return agreed
}
