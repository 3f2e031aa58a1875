package harness

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/internal/version"
)

// KernelAtLeast reports whether the kernel under test has that version or a later one.
func (g *Guest) KernelAtLeast(wanted string) bool {
	return !version.Older(g.attempt.Kernel().Version, wanted)
}

// KernelHas reports whether the kernel was built with an option, for an expectation that depends on it.
func (g *Guest) KernelHas(option string) bool {
	k := g.attempt.Kernel()
	if k.Config == "" {
		abortf("the expectation depends on %s, and %s", option, g.attempt.NoConfig())
	}
	return k.Config.Has(option)
}

// Needs is like Scope.Needs, but is called in a check's body, for options that differ by target.
func (g *Guest) Needs(options ...string) {
	if len(options) == 0 {
		return
	}

	k := g.attempt.Kernel()
	if k.Config == "" {
		g.attempt.Unconfirmed = append(g.attempt.Unconfirmed, options...)
	}

	lacking := k.Config.Lacks(options...)
	if len(lacking) == 0 {
		return
	}

	missing := fmt.Sprintf(
		"kernel %s was built without %s", k.Name, strings.ReplaceAll(strings.Join(lacking, ", "), "|", " or "),
	)
	if k.Stock {
		abortf("%s, which Debian is expected to ship", missing)
	}

	skip(missing)
}

// Wants is like Needs, for a check that is still worth running without the options. It reports whether the kernel has
// them. If it does not, the check goes on and may fail, but it ends with a skip in place of a pass.
func (g *Guest) Wants(options ...string) bool {
	missing := session.Catch(func() { g.Needs(options...) })
	if missing != nil {
		g.attempt.Incomplete = missing
	}
	return missing == nil
}

// requireScope ends the check unless the kernel has the version and options that the check's scope requires.
func (g *Guest) requireScope() {
	if since := g.scope.kernelSince; since != "" && !g.KernelAtLeast(since.Linux()) {
		skip(fmt.Sprintf("kernel %s is older than %s", g.attempt.Kernel().Name, since.Linux()))
	}
	g.Needs(g.scope.Options(g.target)...)
}

// Driver builds a C file into a module for the running kernel, and loads it. It
// stays loaded for later checks, so it should keep its state for each open file.
func (g *Guest) Driver(source string) {
	g.Needs("CONFIG_MODULES")

	a := g.attempt
	kbuild, err := a.Provisioner.Kbuild(a.Context, g.target, a.Setup.Boot)
	if errors.Is(err, provision.ErrNoHeaders) {
		skip(err.Error())
	}

	must(err)
	g.load(nil, mustGet(kbuild.Driver(a.Context, a.Fixtures, source)))
}

// Modules loads in-tree kernel modules and their dependencies.
func (g *Guest) Modules(names ...string) { g.load(names, nil) }

func (g *Guest) load(names []string, built []kernel.Module) {
	modules := mustGet(g.attempt.Kernel().LoadOrder(names, built...))
	g.attempt.Do(func(ctx context.Context, instance backend.Instance) error { return instance.Load(ctx, modules...) })
}

// MarkDirty says that the check changes the guest, as a sysctl or a mount does. The next check gets a fresh one.
func (g *Guest) MarkDirty() { g.attempt.Dirty = true }

// Spoil is an older name for MarkDirty. It is kept because the first release documents it.
func (g *Guest) Spoil() { g.MarkDirty() }
