package kernel

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xi2/xz"
)

// Module is a loadable module, uncompressed.
type Module struct {
	Name string
	Data []byte
}

// Modules returns the named modules of the kernel's own and all that they
// depend on, in an order in which they load. Built-in ones need no loading.
func (k *Kernel) Modules(names ...string) ([]Module, error) {
	paths, err := k.modulePaths()
	if err != nil {
		return nil, err
	}
	var ordered []Module
	var seen []string
	var add func(name string) error
	add = func(name string) error {
		if name = moduleName(name); slices.Contains(seen, name) {
			return nil
		}
		seen = append(seen, name)
		path, ok := paths[name]
		if !ok {
			return fmt.Errorf("kernel %s has no module %s", k.Name, name)
		} else if path == builtIn {
			return nil
		}
		module, err := ReadModule(path)
		if err != nil {
			return err
		}
		for _, dependency := range module.Dependencies() {
			if err := add(dependency); err != nil {
				return err
			}
		}
		ordered = append(ordered, module)
		return nil
	}
	for _, name := range names {
		if err := add(name); err != nil {
			return nil, err
		}
	}
	return ordered, nil
}

const builtIn = ""

// modulePaths walks the folder, since only depmod, which never ran, would have listed it.
func (k *Kernel) modulePaths() (map[string]string, error) {
	list, err := os.ReadFile(filepath.Join(k.modulesDir, "modules.builtin"))
	if err != nil {
		return nil, err
	}
	paths := map[string]string{}
	for path := range strings.FieldsSeq(string(list)) {
		paths[moduleName(path)] = builtIn
	}
	return paths, filepath.WalkDir(k.modulesDir, func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(strings.TrimSuffix(path, ".xz"), ".ko") {
			paths[moduleName(path)] = path
		}
		return err
	})
}

func moduleName(path string) string {
	name, _, _ := strings.Cut(filepath.Base(path), ".ko")
	return strings.ReplaceAll(name, "-", "_")
}

// ReadModule reads a .ko or .ko.xz file.
func ReadModule(path string) (Module, error) {
	data, err := os.ReadFile(path)
	if err == nil && strings.HasSuffix(path, ".xz") {
		var plain io.Reader
		if plain, err = xz.NewReader(bytes.NewReader(data), 0); err == nil {
			data, err = io.ReadAll(plain)
		}
	}
	if err != nil {
		return Module{}, fmt.Errorf("reading the module %s: %w", path, err)
	}
	return Module{moduleName(path), data}, nil
}

// Dependencies names the modules that must be loaded first.
func (m Module) Dependencies() []string {
	return strings.FieldsFunc(m.info("depends"), func(r rune) bool { return r == ',' })
}

// info returns "" for a file that is no module: loading it gives the better message.
func (m Module) info(field string) string {
	file, err := elf.NewFile(bytes.NewReader(m.Data))
	if err != nil || file.Section(".modinfo") == nil {
		return ""
	}
	fields, _ := file.Section(".modinfo").Data()
	for entry := range strings.SplitSeq(string(fields), "\x00") {
		if value, ok := strings.CutPrefix(entry, field+"="); ok {
			return value
		}
	}
	return ""
}
