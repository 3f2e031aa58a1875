package kbuild

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// folderConditions holds two config conditions for a folder: when kbuild descends into it, and when kbuild also links
// the folder's obj-y into vmlinux.
type folderConditions struct{ entered, builtIn *expr }

// objectFinder follows kbuild from the top of the tree through every folder that some config builds.
type objectFinder struct {
	files    fs.FS
	symbols  symbolTable
	exported map[string][]word

	pending map[string]folderConditions
	visits  map[string]int
	objects map[string]*expr
	// customRuleObjects holds the objects that appear only in variables other than obj-y and the like. A Makefile
	// builds such objects with its own rules.
	customRuleObjects map[string]*expr
}

// topLevelList matches the lines of the top Makefile that name folders. Its other lines are not read, because they
// depend on how make was called.
var topLevelList = regexp.MustCompile(`(?m)^(?:core|drivers|libs)-\S+\s*[:+]=.*\n`)

// readObjects maps the path of each object, without ".o", to the condition under which the object is built.
func readObjects(files fs.FS, arch string, symbols symbolTable) (map[string]*expr, error) {
	f := &objectFinder{
		files: files, symbols: symbols, pending: map[string]folderConditions{}, visits: map[string]int{},
		objects: map[string]*expr{}, customRuleObjects: map[string]*expr{}, exported: map[string][]word{
			"srctree": {{".", always}}, "objtree": {{".", always}},
			"ARCH": {{arch, always}}, "SRCARCH": {{arch, always}},
		},
	}
	if err := f.readTopLevel(arch); err != nil {
		return nil, err
	}

	// Read the folders in sorted order, which puts parents first. It is usually a parent's Makefile that lists a
	// folder.
	for len(f.pending) > 0 {
		for _, dir := range slices.Sorted(maps.Keys(f.pending)) {
			conditions := f.pending[dir]
			delete(f.pending, dir)
			if err := f.readFolder(dir, conditions); err != nil {
				return nil, err
			}
		}
	}

	maps.Copy(f.customRuleObjects, f.objects)
	return f.customRuleObjects, nil
}

func (f *objectFinder) newMakefile(dir string) *makefile {
	folder := []word{{dir, always}}
	return &makefile{
		files: f.files, symbols: f.symbols, inherited: f.exported,
		variables: map[string][]word{"src": folder, "obj": folder},
	}
}

func (f *objectFinder) readTopLevel(arch string) error {
	topMakefile, err := readText(f.files, "Makefile")
	if err != nil {
		return err
	}

	m := f.newMakefile(".")
	lists := strings.Join(topLevelList.FindAllString(topMakefile, -1), "")
	if err := errors.Join(m.read(lists), m.readFile("arch/"+arch+"/Makefile")); err != nil {
		return err
	}
	for _, name := range m.exported {
		if words := m.variables[name]; words != nil {
			f.exported[name] = words
		}
	}

	alwaysBuiltIn := folderConditions{always, always}
	f.pending["."] = alwaysBuiltIn
	for _, list := range []string{"head", "core", "drivers", "libs"} {
		for _, w := range m.variables[list+"-y"] {
			if folder, isLibrary := strings.CutSuffix(w.text, "lib.a"); isLibrary {
				w.text = folder
			}
			f.add(m, ".", w, alwaysBuiltIn)
		}
		for _, w := range m.variables[list+"-m"] {
			f.add(m, ".", w, folderConditions{always, never})
		}
	}
	return nil
}

func (f *objectFinder) readFolder(dir string, conditions folderConditions) error {
	// Several Makefiles may list the same folder, so it may be read more than once. maxVisits ends a cycle of folders
	// that list each other.
	const maxVisits = 8
	if f.visits[dir]++; f.visits[dir] > maxVisits {
		return nil
	}

	m := f.newMakefile(dir)
	err := m.readFile(path.Join(dir, "Kbuild"))
	if errors.Is(err, fs.ErrNotExist) && dir != "." {
		err = m.readFile(path.Join(dir, "Makefile"))
	}
	if errors.As(err, new(*fs.PathError)) {
		return nil // an unreadable Makefile is an error for kbuild only if the config builds this folder
	} else if err != nil {
		return err
	}

	for _, w := range m.variables["obj-y"] {
		f.add(m, dir, w, conditions)
	}
	for _, w := range m.variables["obj-m"] {
		f.add(m, dir, w, folderConditions{conditions.entered, never}, "-m")
	}
	for _, w := range slices.Concat(m.variables["lib-y"], m.variables["lib-m"]) {
		f.add(m, dir, w, folderConditions{conditions.entered, conditions.entered})
	}
	for _, w := range slices.Concat(m.variables["subdir-y"], m.variables["subdir-m"]) {
		f.add(m, dir, word{w.text + "/", w.condition}, folderConditions{conditions.entered, never})
	}

	f.addCustomRuleObjects(m, dir, conditions)
	return nil
}

// add records w, which is a folder or an object from a list such as obj-y. For obj-m, moduleSuffix is "-m".
func (f *objectFinder) add(m *makefile, dir string, w word, conditions folderConditions, moduleSuffix ...string) {
	if strings.HasSuffix(w.text, "/") {
		folder := path.Join(dir, w.text)
		old := cmp.Or(f.pending[folder], folderConditions{never, never})
		f.pending[folder] = folderConditions{
			or(old.entered, and(conditions.entered, w.condition)),
			or(old.builtIn, and(conditions.builtIn, w.condition)),
		}
		return
	}

	condition := and(conditions.builtIn, w.condition)
	if moduleSuffix != nil {
		condition = and(conditions.entered, w.condition)
	}

	// A composite object foo.o is linked from the objects (its parts) that foo-y and foo-objs list.
	var parts []word
	for _, suffix := range append([]string{"-objs", "-y"}, moduleSuffix...) {
		parts = append(parts, m.variables[strings.TrimSuffix(w.text, ".o")+suffix]...)
	}

	// foo.o is compiled from foo.c only if it has no parts.
	recordObject(f.objects, dir, word{w.text, and(condition, not(notEmpty(parts)))})
	for _, part := range onlyIf(condition, parts) {
		recordObject(f.objects, dir, part)
	}
}

func (f *objectFinder) addCustomRuleObjects(m *makefile, dir string, conditions folderConditions) {
	for _, name := range slices.Sorted(maps.Keys(m.variables)) {
		// foo- and foo-m are what foo-$(CONFIG_X) becomes when the option is not built in.
		if strings.HasSuffix(name, "-") || strings.HasSuffix(name, "-m") || name == "obj-y" {
			continue
		}

		for _, w := range m.variables[name] {
			if !strings.HasPrefix(w.text, dir+"/") {
				recordObject(f.customRuleObjects, dir, word{w.text, and(conditions.builtIn, w.condition)})
			}
		}
	}
}

func recordObject(objects map[string]*expr, dir string, w word) {
	if !strings.HasSuffix(w.text, ".o") || w.condition == never {
		return
	}

	// A Makefile's own rule may add a second suffix to an object's name, as in foo.nvhe.o from foo.c.
	stem := path.Join(dir, strings.TrimSuffix(w.text, ".o"))
	for _, name := range slices.Compact([]string{stem, strings.TrimSuffix(stem, path.Ext(stem))}) {
		objects[name] = or(cmp.Or(objects[name], never), w.condition)
	}
}
