// Package labtest gives abilab's own tests real toolboxes and kernels, from the user's cache.
//
// A toolbox is a root filesystem of Debian packages in which abilab runs compilers, QEMU and other tools. The runner is
// how those tools are run: in a user-namespace sandbox, in a container, or directly on the host.
package labtest

import (
	"errors"
	"os"
	"testing"

	"github.com/abilab-dev/abilab/harness/internal/memo"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// Open returns a Provisioner, which downloads and caches toolboxes, kernels and libcs. It is closed when the test ends.
func Open(tb testing.TB, runner toolbox.Runner) *provision.Provisioner {
	tb.Helper()
	return OpenWith(tb, func(options *provision.Options) {
		if runner != toolbox.Auto {
			options.Runner = runner
		}
	})
}

// OpenWith is like Open, but lets the test change the default options.
func OpenWith(tb testing.TB, change func(*provision.Options)) *provision.Provisioner {
	tb.Helper()
	options, err := optionsFromEnvironment()
	if err != nil {
		tb.Fatal(err)
	}

	change(&options)
	provisioner, err := provision.Open(tb.Context(), options, progress.Writer(tb.Output()))
	if err != nil {
		tb.Fatal(err)
	}

	tb.Cleanup(func() {
		if err := provisioner.Close(); err != nil {
			tb.Error(err)
		}
	})
	return provisioner
}

func optionsFromEnvironment() (provision.Options, error) {
	const mirrorFlag, runnerFlag, accelFlag = "", "", ""
	return provision.NewOptions(mirrorFlag, runnerFlag, accelFlag)
}

// Target is trixie's native glibc target for an architecture.
func Target(arch target.Arch) target.Target {
	return target.Target{Release: target.Trixie, Arch: arch, ABI: arch.Native(), Libc: target.Glibc}
}

// EachRunner runs a subtest with the sandbox and one with a container. A runner that does not work on this host is
// skipped, except in CI.
func EachRunner(t *testing.T, test func(*testing.T, toolbox.Runner)) {
	t.Helper()
	for _, runner := range []toolbox.Runner{toolbox.Sandbox, toolbox.Container} {
		t.Run(string(runner), func(t *testing.T) {
			if err := tryRunner(t, runner); err != nil && os.Getenv("CI") != "" {
				t.Fatalf("the %s tests must run in CI: %v", runner, err)
			} else if err != nil {
				t.Skip(err)
			}
			test(t, runner)
		})
	}
}

var startErrors memo.Map[struct{}]

// tryRunner returns the reason why a runner cannot start, or nil. It leaves other errors for the test to find.
func tryRunner(t *testing.T, runner toolbox.Runner) error {
	t.Helper()
	_, err := startErrors.Get(string(runner), func() (struct{}, error) {
		provisioner := Open(t, runner)
		toolchain, err := provisioner.Toolchain(t.Context(), Target(target.ArchARM64))
		if err == nil {
			_, err = toolchain.Compiler.StartShell(t.Context())
		}
		return struct{}{}, errors.Join(err, provisioner.CloseToolboxes())
	})

	if _, cannotStart := errors.AsType[*toolbox.StartError](err); !cannotStart {
		return nil
	}
	return err
}
