package kernel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// ErrNoModule means that a name is neither a module of the kernel nor an alias of one.
var ErrNoModule = errors.New("has no module")

// LoadOrder returns the requested in-tree modules and then extraModules, each with its dependencies. A request is a
// name or an alias and then any parameters, as for modprobe: "loop max_loop=4". Built-in modules are left out: see
// BuiltInArgs for their parameters.
func (k *Kernel) LoadOrder(ctx context.Context, requests []string, extraModules ...Module) ([]Module, error) {
	l := k.newLoadOrderBuilder(extraModules)
	for _, request := range requests {
		if err := l.addRequest(ctx, request); err != nil {
			return nil, err
		}
	}

	for _, module := range extraModules {
		if err := l.add(ctx, module.Name); err != nil {
			return nil, err
		}
		l.require(module.Name)
	}

	ordered := make([]Module, len(l.order))
	for i, name := range l.order {
		ordered[i] = *l.modules[name]
	}
	return ordered, nil
}

type loadOrderBuilder struct {
	kernel  *Kernel
	paths   func() (map[string]string, error)
	extra   []Module           // modules from other files, which take precedence over the kernel's
	modules map[string]*Module // the modules read so far; each is Optional until require is called for it
	order   []string
}

func (k *Kernel) newLoadOrderBuilder(extra []Module) *loadOrderBuilder {
	return &loadOrderBuilder{
		kernel: k, paths: sync.OnceValues(k.modulePaths), extra: extra, modules: map[string]*Module{},
	}
}

func (l *loadOrderBuilder) addRequest(ctx context.Context, request string) error {
	nameOrAlias, parameters := splitNameAndParameters(request)
	names, err := l.resolve(ctx, nameOrAlias)
	if err != nil {
		return err
	}

	for _, name := range names {
		if err := l.add(ctx, name); err != nil {
			return err
		}
	}

	// If several modules have the alias, such as the implementations of a cipher, only the generic one must load. It
	// comes last in modules.order.
	genericName := names[len(names)-1]
	l.require(genericName)
	if module := l.modules[genericName]; module != nil {
		module.addParameters(parameters...)
	}
	return nil
}

// resolve returns the module with the given name, or else the modules that have it as an alias.
func (l *loadOrderBuilder) resolve(ctx context.Context, nameOrAlias string) ([]string, error) {
	name := withUnderscores(nameOrAlias)
	if l.extraModule(name) != nil || l.kernel.Modules == "" {
		return []string{name}, nil
	}

	paths, err := l.paths()
	if _, isName := paths[name]; isName || err != nil {
		return []string{name}, err
	}

	var names []string
	for _, module := range l.extra {
		if matchesAlias(module.modinfo().all("alias"), name) {
			names = append(names, module.Name)
		}
	}
	if names == nil {
		names, err = l.kernel.modulesWithAlias(ctx, name)
	}
	if names == nil && err == nil {
		err = fmt.Errorf("kernel %s %w %s", l.kernel.Name, ErrNoModule, nameOrAlias)
	}
	return names, err
}

func (l *loadOrderBuilder) extraModule(name string) *Module {
	if i := slices.IndexFunc(l.extra, func(m Module) bool { return m.Name == name }); i >= 0 {
		return new(l.extra[i])
	}
	return nil
}

// read returns nil for a module that is built in.
func (l *loadOrderBuilder) read(name string) (*Module, error) {
	if module := l.extraModule(name); module != nil {
		return module, nil
	}

	paths, err := l.paths()
	path, found := paths[name]
	switch {
	case err != nil:
		return nil, err
	case !found && l.kernel.Modules != "":
		return nil, fmt.Errorf("kernel %s %w %s", l.kernel.Name, ErrNoModule, name)
	case path == builtIn:
		return nil, nil
	}

	module, err := ReadModule(withCompressionSuffix(path))
	return &module, err
}

func (l *loadOrderBuilder) add(ctx context.Context, name string) error {
	if l.modules[name] != nil {
		return nil
	}

	module, err := l.read(name)
	if module == nil || err != nil {
		return err
	}

	module.Optional, l.modules[name] = true, module
	for _, dependency := range module.dependencies() {
		if err := l.add(ctx, dependency); err != nil {
			return err
		}
	}

	preDeps, postDeps := softDependencies(module.modinfo().all("softdep"))
	if err := l.addSoftDependencies(ctx, preDeps); err != nil {
		return err
	}

	l.order = append(l.order, name)
	return l.addSoftDependencies(ctx, postDeps)
}

// addSoftDependencies ignores the modules that the kernel does not have, as modprobe does.
func (l *loadOrderBuilder) addSoftDependencies(ctx context.Context, dependencies []string) error {
	for _, dependency := range dependencies {
		names, err := l.resolve(ctx, dependency)
		if err != nil && !errors.Is(err, ErrNoModule) {
			return err
		}

		for _, name := range names {
			if err := l.add(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// require marks a module and its hard dependencies as not optional.
func (l *loadOrderBuilder) require(name string) {
	if module := l.modules[name]; module != nil && module.Optional {
		module.Optional = false
		for _, dependency := range module.dependencies() {
			l.require(dependency)
		}
	}
}

func (m Module) dependencies() []string {
	return strutil.Split(withUnderscores(m.modinfoValue("depends")), ",")
}

// softDependencies parses the values of MODULE_SOFTDEP, such as "pre: crc32c post: vfio_iommu_type1".
func softDependencies(values []string) (preDeps, postDeps []string) {
	for _, value := range values {
		list := &preDeps
		for word := range strings.FieldsSeq(value) {
			switch word {
			case "pre:":
				list = &preDeps
			case "post:":
				list = &postDeps
			default:
				*list = append(*list, word)
			}
		}
	}
	return preDeps, postDeps
}
