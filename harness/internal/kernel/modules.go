package kernel

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// Module is a loadable module, uncompressed.
type Module struct {
	Name string
	Data []byte
	// Parameters are passed to the module when it is loaded.
	Parameters string
	// Optional is set if the modules after it can be used even if it fails to load. Soft dependencies are optional:
	// one may need a CPU feature that the guest lacks.
	Optional bool
}

// ModulesKey returns a hash of kernel modules. They need their own cache key, because a module can change while the
// kernel's image stays the same.
func ModulesKey(modules []Module) string {
	var parts []string
	for _, module := range modules {
		parts = append(parts, string(module.Data)+module.Parameters)
	}
	return cache.Key(parts...)
}

// HasModule reports whether the kernel has a module with this name, loadable or built in. It does not look at aliases.
func (k *Kernel) HasModule(name string) bool {
	paths, _ := k.modulePaths()
	_, found := paths[withUnderscores(name)]
	return found
}

// ModulePath returns the path of a loadable module's .ko file in k.Modules, or "" if the kernel has no such module.
func (k *Kernel) ModulePath(name string) string {
	paths, _ := k.modulePaths()
	return strings.TrimPrefix(paths[withUnderscores(name)], k.Modules+"/")
}

// ReadInTreeModule reads a loadable module that came with the kernel. ModulePath(name) must not be empty.
func (k *Kernel) ReadInTreeModule(name string) (Module, error) {
	return ReadModule(withCompressionSuffix(filepath.Join(k.Modules, k.ModulePath(name))))
}

// builtIn is used in place of the path of a module that is built into the kernel. If an image came with no modules,
// every module is assumed to be built in.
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
			path := k.pathOfOrderEntry(entry)
			if paths[moduleName(path)] = path; list == "modules.builtin" {
				paths[moduleName(path)] = builtIn
			}
		}
	}
	return paths, nil
}

// pathOfOrderEntry returns the .ko file for a line of modules.order. Since Linux 6.2, a build folder's modules.order
// lists .o files.
func (k *Kernel) pathOfOrderEntry(entry string) string {
	return filepath.Join(k.Modules, strings.TrimSuffix(entry, filepath.Ext(entry))+".ko")
}

// withCompressionSuffix returns the path of a .ko file with the suffix of its compression, if it has one.
func withCompressionSuffix(path string) string {
	for _, c := range compressionFormats {
		if exists(path + c.suffix) {
			return path + c.suffix
		}
	}
	return path
}

func moduleName(path string) string {
	name, _, _ := strings.Cut(filepath.Base(path), ".ko")
	return withUnderscores(name)
}

// withUnderscores normalises the name of a module, alias or parameter, in which - and _ are the same.
func withUnderscores(name string) string { return strings.ReplaceAll(name, "-", "_") }

// ReadModule reads a .ko file, which may be compressed.
func ReadModule(path string) (Module, error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, err = decompress(data)
	}
	if err != nil {
		return Module{}, fmt.Errorf("reading the module %s: %w", path, err)
	}
	return Module{Name: moduleName(path), Data: data}, nil
}

// CheckModule returns an error if a prebuilt module was not built for this kernel.
func (k *Kernel) CheckModule(m Module) error {
	const remedy = "give its source file or folder to have it built, or its kernel with --kernel"
	file, err := elf.NewFile(bytes.NewReader(m.Data))
	builtFor, _, _ := strings.Cut(m.modinfoValue("vermagic"), " ")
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
func (m Module) InTree() bool { return m.modinfoValue("intree") == "Y" }

// modinfoValue returns the first value of a field of .modinfo, or "" if there is none.
func (m Module) modinfoValue(field string) string { return strutil.Lookup(m.modinfo(), field) }

func (m Module) modinfo() modinfo { return readModinfo(bytes.NewReader(m.Data)) }

// modinfo is the field=value entries of a .modinfo section.
type modinfo []string

func readModinfo(module io.ReaderAt) modinfo {
	file, err := elf.NewFile(module)
	if err != nil || file.Section(".modinfo") == nil {
		return nil
	}

	entries, _ := file.Section(".modinfo").Data()
	return strutil.Split(string(entries), "\x00")
}

// all returns the values of a field that can be repeated.
func (info modinfo) all(field string) (values []string) {
	for _, entry := range info {
		if value, ok := strings.CutPrefix(entry, field+"="); ok {
			values = append(values, value)
		}
	}
	return values
}
