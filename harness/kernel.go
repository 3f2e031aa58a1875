package harness

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/guest"
	"github.com/abilab-dev/abilab/harness/kernel"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/report"
)

func (g *Guest) kernel() *kernel.Kernel {
	k, err := g.trial.session.Lab.Kernel(g.trial.ctx, g.target, g.trial.boot)
	must(err)
	return k
}

// KernelAtLeast reports whether the kernel that really runs is of that version or later.
func (g *Guest) KernelAtLeast(version string) bool { return !debian.Older(g.kernel().Version, version) }

// KernelHas reports whether the kernel was built with an option, for an expectation that depends on it.
func (g *Guest) KernelHas(option string) bool {
	k := g.kernel()
	if k.Config == "" {
		must(fmt.Errorf("the expectation depends on %s, and %s", option, noConfig(k)))
	}
	return k.Config.Has(option)
}

func noConfig(k *kernel.Kernel) string {
	return fmt.Sprintf("kernel %s came without its config: put that beside the image as config-%[1]s", k.Name)
}

// Needs is Scope.Needs for options that differ by target.
func (g *Guest) Needs(options ...string) {
	k := g.kernel()
	if k.Config == "" {
		g.trial.unconfirmed = append(g.trial.unconfirmed, options...)
	}
	lacking := k.Config.Lacks(options...)
	if len(lacking) == 0 {
		return
	}
	lack := fmt.Sprintf("kernel %s was built without %s", k.Name, strings.ReplaceAll(strings.Join(lacking, ", "), "|", " or "))
	if k.Stock {
		must(errors.New(lack + ", which Debian is expected to ship"))
	}
	panic(&ending{outcome: report.Skip, message: lack})
}

// Wants is Needs for a check that is still worth running without the options, and reports whether the kernel has them.
// If not, the check goes on and may fail, but it ends with a skip in place of a pass.
func (g *Guest) Wants(options ...string) bool {
	lack := catchEnding(func() { g.Needs(options...) })
	if lack != nil {
		g.trial.incomplete = lack
	}
	return lack == nil
}

// enter ends the check unless the kernel has what its scope asks for. Where there is no guest, a scope asks for nothing.
func (g *Guest) enter(scope Scope) {
	if place := g.trial.place(); place != nil {
		g.dir = path.Join(place.Root, g.dir)
		return
	}
	if since := scope.kernelSince; since != "" && !g.KernelAtLeast(since.Linux()) {
		panic(&ending{outcome: report.Skip, message: fmt.Sprintf("kernel %s is older than %s", g.kernel().Name, since.Linux())})
	}
	g.Needs(scope.Options(g.target)...)
}

// Driver builds a C file into a module for the running kernel, and loads it. It
// stays loaded for later checks, so it should keep its state for each open file.
func (g *Guest) Driver(source string) {
	g.Needs("CONFIG_MODULES")
	t := g.trial
	kbuild, err := t.session.Lab.Kbuild(t.ctx, g.target, t.boot)
	if errors.Is(err, lab.ErrNoHeaders) {
		panic(&ending{outcome: report.Skip, message: err.Error()})
	}
	must(err)
	built, err := kbuild.Driver(t.ctx, t.check.fixtures, source)
	must(err)
	g.load(nil, built)
}

// Modules loads modules of the kernel's own, with those that they depend on.
func (g *Guest) Modules(names ...string) { g.load(names, nil) }

func (g *Guest) load(names []string, built []kernel.Module) {
	modules, err := g.kernel().LoadOrder(names, built...)
	must(err)
	g.trial.stage(func(ctx context.Context, vm *guest.VM) error { return vm.Load(ctx, modules...) })
}

// Spoil says that the check changes the guest, as a sysctl or a mount does. The next check gets a fresh one.
func (g *Guest) Spoil() { g.trial.spoiled = true }
