package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/internal/version"
)

// KernelAtLeast reports whether the kernel under test is minVersion or later.
func (g *Guest) KernelAtLeast(minVersion string) bool {
	return !version.Older(g.attempt.Kernel().Version, minVersion)
}

// KernelHas reports whether the kernel was built with an option, for an expectation that depends on it.
func (g *Guest) KernelHas(option string) bool {
	k := g.attempt.Kernel()
	if k.Config == "" {
		abortf("the expectation depends on %s, and %s", option, g.attempt.NoConfigMessage())
	}
	return k.Config.Has(option)
}

// Needs skips the check if the kernel lacks a config option. If the kernel is Debian's, the outcome is error instead.
// Unlike Scope.Needs, it is called in a check's body, so the options can differ by target.
func (g *Guest) Needs(options ...string) {
	if len(options) == 0 {
		return
	}

	k := g.attempt.Kernel()
	if k.Config == "" {
		g.attempt.UnconfirmedOptions = append(g.attempt.UnconfirmedOptions, options...)
	}

	missingOptions := k.Config.Lacks(options...)
	if len(missingOptions) == 0 {
		return
	}

	message := fmt.Sprintf(
		"kernel %s was built without %s", k.Name, strings.ReplaceAll(strings.Join(missingOptions, ", "), "|", " or "),
	)
	if k.Stock {
		abortf("%s, which Debian is expected to ship", message)
	}

	skip(message)
}

// Wants is like Needs, for a check that is still worth running without the options. It reports whether the kernel has
// them. If the kernel lacks one, the check continues, and a pass is reported as a skip.
func (g *Guest) Wants(options ...string) bool {
	abort := session.Catch(func() { g.Needs(options...) })
	if abort != nil {
		g.attempt.PartlySkipped = abort
	}
	return abort == nil
}

// requireScope ends the check unless the kernel has the version and options that the check's scope requires.
func (g *Guest) requireScope() {
	if release := g.scope.kernelSince; release != "" && !g.KernelAtLeast(release.Linux()) {
		skip(fmt.Sprintf("kernel %s is older than %s", g.attempt.Kernel().Name, release.Linux()))
	}
	g.Needs(g.scope.Options(g.target)...)
}

// Driver builds a C file into a module for the running kernel, and loads it. The module stays loaded for later checks,
// so it should keep its state per open file, not in globals.
func (g *Guest) Driver(source string) {
	g.Needs("CONFIG_MODULES")

	a := g.attempt
	kbuild, err := a.Provisioner.Kbuild(a.Context, g.target, a.Setup.Boot)
	if errors.Is(err, provision.ErrNoHeaders) {
		skip(err.Error())
	}

	must(err)
	g.loadModules(nil, mustGet(kbuild.Driver(a.Context, a.Fixtures, source)))
}

// Modules loads in-tree kernel modules, with their hard and soft dependencies. Each is a name or an alias, which
// parameters may follow: "brd rd_nr=1". Parameters may need a reboot, so pass them before the check runs any program.
// The parameters of a built-in driver are added to the kernel's command line.
func (g *Guest) Modules(names ...string) { g.loadModules(names, nil) }

func (g *Guest) loadModules(names []string, builtModules []kernel.Module) {
	a := g.attempt
	modules := mustGet(a.Kernel().LoadOrder(a.Context, names, builtModules...))

	boot := a.Setup.Boot
	for _, arg := range mustGet(a.Kernel().BuiltInArgs(a.Context, names)) {
		if !strings.Contains(" "+boot.KernelArgs+" ", " "+arg+" ") {
			boot.KernelArgs = strings.TrimSpace(boot.KernelArgs + " " + arg)
		}
	}
	if boot != a.Setup.Boot {
		a.Restart(boot)
		must(verifyKernelArgs(a.Instance().BootLog().Log, strings.Fields(boot.KernelArgs)))
	}

	if slices.ContainsFunc(modules, func(m kernel.Module) bool { return m.Parameters != "" }) {
		g.MarkDirty() // later checks expect the default values
		if err := a.Instance().Load(a.Context, modules...); errors.Is(err, backend.ErrLoadedWithOtherParameters) {
			a.Restart(boot)
		} else {
			must(err)
		}
	}

	a.RunSetupStep(func(ctx context.Context, instance backend.Instance) error { return instance.Load(ctx, modules...) })
}

// MarkDirty declares that the check changes the guest, for example with a sysctl or a mount. The next check then gets a
// fresh guest.
func (g *Guest) MarkDirty() { g.attempt.Dirty = true }

// Spoil is an older name for MarkDirty. It is kept for compatibility with the first release.
func (g *Guest) Spoil() { g.MarkDirty() }
