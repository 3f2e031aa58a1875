package harness

import (
	"errors"

	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/kernel"
	"github.com/abilab-dev/abilab/harness/lab"
)

func (g *Guest) kernel() *kernel.Kernel {
	k, err := g.trial.session.Lab.Kernel(g.trial.ctx, g.target, g.trial.boot)
	must(err)
	return k
}

// KernelAtLeast reports whether the kernel that really runs is of that version or later.
func (g *Guest) KernelAtLeast(version string) bool { return !debian.Older(g.kernel().Version, version) }

// KernelHas reports whether the kernel was built with an option, for an expectation that depends on it.
func (g *Guest) KernelHas(option string) bool { return g.kernel().Config.Has(option) }

// Driver builds a C file into a module for the running kernel, and loads it. It
// stays loaded for later checks, so it should keep its state for each open file.
func (g *Guest) Driver(source string) {
	g.Needs("CONFIG_MODULES")
	t := g.trial
	kbuild, err := t.session.Lab.Kbuild(t.ctx, g.target, t.boot)
	must(err)
	built, err := kbuild.Driver(t.ctx, t.check.fixtures, source)
	must(err)
	module, err := kernel.ReadModule(built.Path)
	must(err)
	g.Modules(module.Dependencies()...)
	must(t.vm().Load(t.ctx, module))
}

// Modules loads modules of the kernel's own, with those that they depend on.
func (g *Guest) Modules(names ...string) {
	modules, err := g.kernel().Modules(names...)
	must(err)
	for _, module := range modules {
		must(g.trial.vm().Load(g.trial.ctx, module))
	}
}

// Spoil says that the check changes the guest, as a sysctl or a mount does. The next check gets a fresh one.
func (g *Guest) Spoil() { g.trial.spoiled = true }

// Boot is a departure from how the target's kernel usually boots.
type Boot = lab.Boot

// Reboot gives the check a guest of its own that was booted otherwise. It must come before any fixture.
func (g *Guest) Reboot(boot Boot) {
	t := g.trial
	if len(t.files) > 0 {
		must(errors.New("the check calls Reboot after it has put fixtures in the guest"))
	}
	t.session.Close()
	t.boot, t.spoiled = boot, true
	g.Needs(t.check.Scope.Options(g.target)...)
}
