package loadertest_test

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

// testRoot is a root filesystem on the host with a target's libc.
type testRoot struct {
	*WithT
	t           *testing.T
	provisioner *provision.Provisioner
	target      target.Target
	toolchain   build.Toolchain
	root        string
}

func newTestRoot(t *testing.T, provisioner *provision.Provisioner, tgt target.Target) testRoot {
	t.Helper()
	r := testRoot{NewWithT(t), t, provisioner, tgt, must(provisioner.Toolchain(t.Context(), tgt)), t.TempDir()}
	libc := r.toolchain.Libc
	r.link("/lib", "usr/lib")
	r.link("/libx32", "usr/libx32")
	r.write(libc.GuestLoader(), must(os.ReadFile(libc.LoaderFile)))
	if tgt.Libc == target.Glibc {
		for _, name := range []string{
			"libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1", "libutil.so.1", "libgcc_s.so.1",
		} {
			r.write(path.Join(libc.GuestDir, name),
				must(os.ReadFile(filepath.Join(filepath.Dir(libc.LibraryFile), name))))
		}
	}

	if _, err := os.Stat(r.root + libc.Interpreter); err != nil {
		r.link(libc.Interpreter, libc.GuestLoader())
	}
	return r
}

func (r testRoot) write(name string, content []byte) rootfs.Entry {
	r.Expect(os.MkdirAll(filepath.Dir(r.root+name), 0o755)).To(Succeed())
	r.Expect(os.WriteFile(r.root+name, content, 0o755)).To(Succeed())
	return rootfs.Entry{Path: name, HostFile: r.root + name}
}

func (r testRoot) link(name, linkTarget string) {
	r.Expect(os.MkdirAll(filepath.Dir(r.root+name), 0o755)).To(Succeed())
	r.Expect(os.Symlink(linkTarget, r.root+name)).To(Succeed())
}

// install adds Debian's build of some packages.
func (r testRoot) install(packages ...string) {
	tree := must(r.provisioner.Software(r.t.Context(), r.target, packages...))
	r.Expect(fs.WalkDir(os.DirFS(tree.Dir), "usr", func(name string, entry fs.DirEntry, err error) error {
		_, lstatErr := os.Lstat(filepath.Join(r.root, name))
		switch hostPath := filepath.Join(tree.Dir, name); {
		case name == "usr/share" || name == "usr/include":
			return fs.SkipDir
		case err != nil || entry.IsDir() || lstatErr == nil:
		case entry.Type().IsRegular():
			r.write("/"+name, must(os.ReadFile(hostPath)))
		default:
			r.link("/"+name, must(os.Readlink(hostPath)))
		}
		return err
	})).To(Succeed())
}

func (r testRoot) compile(source, name string, flags ...string) []byte {
	spec := build.Spec{
		Fixtures: fixtures.Suites, Source: source, Name: name, Kind: build.Library,
		Flags: append([]string{"-fPIC"}, flags...),
	}
	return must(os.ReadFile(must(r.toolchain.Build(r.t.Context(), spec)).Path))
}

func (r testRoot) startVerifier() (*statictls.RootFS, *statictls.Verifier) {
	rootFS := must(statictls.OpenRootFS(r.root))
	verifier := must(statictls.StartVerifier(r.t.Context(), r.provisioner, r.target, rootFS))
	r.t.Cleanup(verifier.Close)
	return rootFS, verifier
}

// expectAgreement fails the test unless the real loader behaves as p predicts, also with each of p's fixes. The free
// bytes of static TLS must have been measured too, unless the prediction ends at start-up.
func (r testRoot) expectAgreement(verifier *statictls.Verifier, p statictls.Prediction) bool {
	r.t.Helper()
	runs, err := verifier.Verify(r.t.Context(), p)
	agreed := err == nil && len(runs) == 1+len(p.Fixes)

	for _, run := range runs {
		agreed = agreed && run.Agrees &&
			(run.Observed.FreeBytes != nil || p.Loads[len(p.Loads)-1].Kind == statictls.AtStartUp)
	}

	if !agreed {
		r.t.Errorf("%+v\n%s\n%s%v", p.Scenario, p, runs, err)
	}
	return agreed
}
