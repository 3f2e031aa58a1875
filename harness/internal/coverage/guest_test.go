package coverage_test

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/coverage"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/target"
)

// recordTrace runs testdata/program.c in a guest that has loaded testdata/driver.c. It runs the program once for each
// of several check ids, and once with no check id.
func recordTrace(t *testing.T, tgt target.Target, kind build.Kind) *coverage.Trace {
	t.Helper()
	g, ctx := NewWithT(t), t.Context()
	driver, err := hostpath.Abs("testdata/driver.c")
	g.Expect(err).NotTo(HaveOccurred())

	provisioner := labtest.OpenWith(t, func(o *provision.Options) {
		o.Coverage = provision.CoverageScope{Kernel: true, Libc: true}
		o.Modules = []provision.UserModule{{Source: driver}}
	})
	toolchain, err := provisioner.Toolchain(ctx, tgt)
	g.Expect(err).NotTo(HaveOccurred())
	program, err := toolchain.Build(ctx, build.Spec{
		Fixtures: os.DirFS("testdata"), Source: "program.c", Name: "program", Kind: kind, Flags: []string{"-g"},
	})
	g.Expect(err).NotTo(HaveOccurred())
	modules, err := provisioner.UserModules(ctx, tgt, provision.Boot{})
	g.Expect(err).NotTo(HaveOccurred())

	guest, err := provisioner.Start(ctx, tgt, provision.Boot{}, io.Discard)
	g.Expect(err).NotTo(HaveOccurred())
	defer guest.Close()

	g.Expect(guest.Install(ctx, backend.File{
		Path: "/program", HostPath: program.Path, Key: program.Key,
		InstallLibraries: func(ctx context.Context, root backend.Filesystem) error {
			return toolchain.Libc.InstallFor(ctx, root, program.Path)
		},
	})).To(Succeed())
	g.Expect(guest.Load(ctx, modules...)).To(Succeed())

	for _, run := range []struct{ check, ioctlCommand string }{
		{"first", "1001"}, {"", "1003"}, {"second", "1002"}, {"crash", "0"},
	} {
		_, err := guest.Run(ctx, backend.Program{
			Check: run.check, Args: []string{"/program", run.ioctlCommand}, Dir: "/",
			Limit: time.Minute, Stdout: io.Discard,
		})
		g.Expect(err).NotTo(HaveOccurred())
	}

	trace, err := provisioner.Trace(tgt)
	g.Expect(err).NotTo(HaveOccurred())
	return trace
}

// expectChecksInComments compares the coverage of a file in testdata with the comments on its lines.
func expectChecksInComments(t *testing.T, seq coverage.FileSeq, name string) {
	t.Helper()
	g, files := NewWithT(t), seq.Collect()
	text, err := os.ReadFile("testdata/" + name)
	g.Expect(err).NotTo(HaveOccurred())

	for i, line := range strings.Split(string(text), "\n") {
		if _, checks, ok := strings.Cut(line, "/* checks:"); ok {
			want := strings.TrimSpace(strings.TrimSuffix(checks, "*/"))
			g.Expect(strings.Join(files[name][i+1].Confirmed, " ")).To(Equal(want), "%s:%d: %s", name, i+1, line)
		}
	}
}

func TestEachCheckIsCreditedWithTheLinesThatItReached(t *testing.T) {
	everyCheck := func(string) bool { return true }
	for arch, kind := range map[target.Arch]build.Kind{
		target.ArchAMD64: build.Program, target.ArchARM64: build.StaticProgram, target.ArchARMv7: build.Program,
	} {
		t.Run(string(arch), func(t *testing.T) {
			t.Parallel()
			g, trace := NewWithT(t), recordTrace(t, labtest.Target(arch), kind)

			programs := coverage.ProgramMeter("program.c")
			g.Expect(programs.Add(trace, everyCheck)).To(Succeed())
			expectChecksInComments(t, programs.Files(), "program.c")

			modules := coverage.ModuleMeter()
			g.Expect(modules.Add(trace, everyCheck)).To(Succeed())
			expectChecksInComments(t, modules.ModuleFiles("driver"), "driver.c")

			withoutChecks := coverage.ModuleMeter()
			g.Expect(withoutChecks.Add(trace, func(string) bool { return false })).To(Succeed())
			for _, line := range withoutChecks.ModuleFiles("driver").Collect()["driver.c"] {
				g.Expect(line.Executed).To(BeEmpty())
			}
		})
	}
}
