package kernel

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// Module is a loadable module, uncompressed.
type Module struct {
	Name string
	Data []byte
}

// ModulesKey returns a hash of kernel modules. They need their own cache key, because a module can change while the
// kernel's image stays the same.
func ModulesKey(modules []Module) string {
	var parts []string
	for _, module := range modules {
		parts = append(parts, string(module.Data))
	}
	return cache.Key(parts...)
}

// LoadOrder returns the named in-tree modules and then extraModules, each after its
// dependencies. Built-in modules are left out.
func (k *Kernel) LoadOrder(names []string, extraModules ...Module) ([]Module, error) {
	inTreePaths := sync.OnceValues(k.modulePaths)
	var loadOrder []Module
	var visitedNames []string
	var add func(name string) error
	add = func(name string) (err error) {
		if name = moduleName(name); slices.Contains(visitedNames, name) {
			return nil
		}

		visitedNames = append(visitedNames, name)
		var module Module
		if i := slices.IndexFunc(extraModules, func(m Module) bool { return m.Name == name }); i >= 0 {
			module = extraModules[i]
		} else if paths, err := inTreePaths(); err != nil {
			return err
		} else if path, ok := paths[name]; !ok && k.Modules != "" {
			return fmt.Errorf("kernel %s has no module %s", k.Name, name)
		} else if path == builtIn {
			return nil
		} else if module, err = readMaybeCompressed(path); err != nil {
			return err
		}

		for _, dependency := range strutil.Split(module.info("depends"), ",") {
			if err := add(dependency); err != nil {
				return err
			}
		}

		loadOrder = append(loadOrder, module)
		return nil
	}

	for _, module := range extraModules {
		names = append(slices.Clip(names), module.Name)
	}

	for _, name := range names {
		if err := add(name); err != nil {
			return nil, err
		}
	}
	return loadOrder, nil
}

// builtIn stands in for the path of a module that is built into the kernel. If an image came with no modules, every
// module is assumed to be built in.
const builtIn = ""

// modulePaths maps each module's name to its file. It reads modules.order and modules.builtin, because depmod has not
// been run on these modules.
func (k *Kernel) modulePaths() (map[string]string, error) {
	paths := map[string]string{}
	if k.Modules == "" {
		return paths, nil
	}

	for _, list := range []string{"modules.order", "modules.builtin"} {
		text, err := os.ReadFile(filepath.Join(k.Modules, list))
		if err != nil {
			return nil, err
		}
		for entry := range strings.FieldsSeq(string(text)) {
			// Since Linux 6.2, modules.order in a build folder names the .o file and not the .ko file.
			path := filepath.Join(k.Modules, strings.TrimSuffix(entry, filepath.Ext(entry))+".ko")
			if paths[moduleName(path)] = path; list == "modules.builtin" {
				paths[moduleName(path)] = builtIn
			}
		}
	}
	return paths, nil
}

func readMaybeCompressed(path string) (Module, error) {
	for _, c := range compressions {
		if exists(path + c.suffix) {
			return ReadModule(path + c.suffix)
		}
	}
	return ReadModule(path)
}

func moduleName(path string) string {
	name, _, _ := strings.Cut(filepath.Base(path), ".ko")
	return strings.ReplaceAll(name, "-", "_")
}

// ReadModule reads a .ko file, which may be compressed.
func ReadModule(path string) (Module, error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, err = decompress(data)
	}
	if err != nil {
		return Module{}, fmt.Errorf("reading the module %s: %w", path, err)
	}
	return Module{moduleName(path), data}, nil
}

// CheckModule returns an error if a prebuilt module was not built for this kernel.
func (k *Kernel) CheckModule(m Module) error {
	const remedy = "give its source file or folder to have it built, or its kernel with --kernel"
	file, err := elf.NewFile(bytes.NewReader(m.Data))
	builtFor, _, _ := strings.Cut(m.info("vermagic"), " ")
	switch {
	case err != nil || builtFor == "":
		return fmt.Errorf("%s is not a kernel module", m.Name)
	case file.Machine != k.Arch.Native().Info().Machine:
		return fmt.Errorf("the module %s was built for %s, and the kernel is %s: %s", m.Name, file.Machine, k.Arch,
			remedy)
	case builtFor != k.Name:
		return fmt.Errorf("the module %s was built for kernel %s, and this is %s: %s", m.Name, builtFor, k.Name, remedy)
	}
	return nil
}

// InTree reports whether the module was built as part of its kernel's source tree.
func (m Module) InTree() bool { return m.info("intree") == "Y" }

// info returns a field of .modinfo, or "" if there is none.
func (m Module) info(field string) string {
	file, err := elf.NewFile(bytes.NewReader(m.Data))
	if err != nil || file.Section(".modinfo") == nil {
		return ""
	}

	fields, _ := file.Section(".modinfo").Data()
	return strutil.Lookup(strings.Split(string(fields), "\x00"), field)
}
