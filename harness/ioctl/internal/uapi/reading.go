package uapi

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// With these a message names the line that used a macro, and a warning costs nothing.
var quiet = []string{"-w", "-ftrack-macro-expansion=0", "-fno-diagnostics-show-caret", "-O0"}

// reading is a header as one compiler sees it after one preamble.
type reading struct {
	toolchain build.Toolchain
	preamble  Preamble
	stated    map[string]string // argument types, by ioctl

	preprocessed
	names    []string // of the ioctls, in order
	views    map[string]View
	failures map[string]string
}

// isOwn reports whether the ioctls in a file, by the compiler's name for it, count as the header's.
func (s Sources) isOwn(file string) bool {
	if _, onHost, isCopy := strings.Cut(file, "/"+copiesFolder+"/"); isCopy {
		return s.own[File(path.Clean("/"+onHost))]
	}
	name := "/" + path.Base(string(s.Header))
	return !s.Header.isUsers() && (File(file).is(string(s.Header)) || strings.HasSuffix(file, "/asm"+name) || strings.HasSuffix(file, "/asm-generic"+name))
}

// owner returns isOwn for one run of the preprocessor, which also tells what #include MACRO led to.
func (r *reading) owner() func(file string, includedByOwn bool) bool {
	s, inCache := r.preamble.Sources, r.toolchain.Compiler.Cache.Root()+"/"
	if s.inPlace == nil || !s.Header.isUsers() {
		return func(file string, _ bool) bool { return s.isOwn(file) }
	}

	// The compiler may spell a path in several ways.
	own := map[string]bool{}
	for file := range s.own {
		resolved, _ := hostpath.Real(string(file))
		own[resolved] = true
	}
	return func(file string, includedByOwn bool) bool {
		if !path.IsAbs(file) || strings.HasPrefix(file, inCache) || strings.HasPrefix(file, toolbox.CacheMount+"/") {
			return false
		}
		resolved, err := hostpath.Real(file)
		if err != nil {
			return includedByOwn // #line has named it
		}
		own[resolved] = own[resolved] || includedByOwn && !s.standsIn(resolved)
		return own[resolved]
	}
}

// standsIn reports whether a file in a -I folder takes the place of one of the system's.
func (s Sources) standsIn(file string) bool {
	return slices.ContainsFunc(s.userDirs, func(dir string) bool {
		dir, _ = hostpath.Real(dir)
		name, within := strings.CutPrefix(file, dir+"/")
		return within && findIn(s.systemDirs, name) != ""
	})
}

func (r *reading) inspect(ctx context.Context, source string, flags ...string) ([]byte, error) {
	return r.preamble.Toolchain(r.toolchain).Inspect(ctx, source, r.preamble.Headers, slices.Concat(quiet, flags)...)
}

// read fills the reading in. expected are the macros that another ABI had, which saves a run if this one has no more.
func (r reading) read(ctx context.Context, expected []macro) (reading, error) {
	asked := map[string]bool{}
	for _, m := range expected {
		asked[m.use("")] = true
	}
	err := r.expand(ctx, expected)
	if err == nil && r.usesIO && slices.ContainsFunc(r.macros, func(m macro) bool { return !asked[m.use("")] }) {
		err = r.expand(ctx, r.macros)
	}
	if err != nil {
		return r, err
	}
	maps.Copy(r.failures, r.unexpanded())
	err = r.describe(ctx, r.ioctls())
	return r, err
}

func (r *reading) expand(ctx context.Context, macros []macro) (err error) {
	items := make([]item, len(macros))
	for i, m := range macros {
		items[i] = item{m.name, m.question()}
	}
	expansions := map[string]string{}
	r.failures, err = sift(r.preamble.source(markers)+forgetParts, items, func(source string) error {
		output, err := r.inspect(ctx, source, "-E", "-dD")
		if err == nil {
			r.preprocessed = parsePreprocessed(string(output), r.owner())
			maps.Copy(expansions, r.expansions)
		}
		return err
	})
	r.expansions = expansions
	// What cannot be expanded is worth a word only if it may be an ioctl: any macro that calls another may.
	for _, m := range macros {
		if m.parameters >= 0 && !strings.Contains(m.body, "_IO") || strings.Contains(m.body, "_Pragma") {
			delete(r.failures, m.name)
		}
	}
	return err
}

func (r *reading) ioctls() []candidate {
	found := r.candidates(r.preamble.Header.hasBareIoctl)
	for _, name := range slices.Sorted(maps.Keys(r.stated)) {
		if !slices.ContainsFunc(found, func(c candidate) bool { return c.name == name }) {
			found = append(found, candidate{name: name})
		}
	}
	for i, c := range found {
		if stated := cmp.Or(r.stated[c.name], r.preamble.Header.conventionalType(c.name)); stated != "" {
			found[i] = candidate{name: c.name, types: []string{stated}, stated: true}
		}
	}
	return found
}

func (r *reading) describe(ctx context.Context, candidates []candidate) error {
	items := make([]item, len(candidates))
	for i, c := range candidates {
		items[i] = item{c.name, c.record(i)}
	}
	flags := []string{"-gdwarf-5", "-gz=none", "-c"}
	if len(items) == 0 {
		flags = []string{"-S"} // only to learn whether the header compiles
	} else if r.toolchain.ABI == target.X32 {
		// debug/elf cannot apply x32's relocations, so the linker does.
		flags = []string{"-gdwarf-5", "-gz=none", "-shared", "-fPIC", "-nostdlib", "-fno-use-linker-plugin"}
	}
	records := map[int]record{}
	failures, err := sift(r.preamble.source(""), items, func(source string) error {
		object, err := r.inspect(ctx, source, flags...)
		if err != nil || len(items) == 0 {
			return err
		}
		return readRecords(object, records)
	})
	if err != nil {
		return err
	}
	r.names, r.views = nil, map[string]View{}
	for i, c := range candidates {
		record, compiled := records[i]
		switch view, err := c.view(record); {
		case !compiled && strings.Contains(failures[c.name], "not an integer constant"):
			r.failures[c.name] = "it is not an integer constant"
		case !compiled && c.doubtful:
		case !compiled:
			r.failures[c.name] = cmp.Or(failures[c.name], "the compiler did not describe it")
		case err != nil:
			r.failures[c.name] = err.Error()
		default:
			r.names, r.views[c.name] = append(r.names, c.name), view
		}
	}
	return nil
}

// view picks the type whose size is in the number, if there is one.
func (c candidate) view(r record) (v View, err error) {
	v.Number, v.Bare = Number(r.number), c.bare
	for i, described := range r.types {
		if !c.stated && described.Size()&maxSize != v.Number.Size() {
			continue
		}
		if v.Argument, err = convert(described); err != nil {
			return v, fmt.Errorf("%s: %w", c.types[i], err)
		}
		if v.Declared = c.types[i]; v.Argument.Kind == Pointer && !c.stated {
			// Behind a char * or a void * lies any number of bytes.
			if v.SizeOfPointer, v.Argument = true, v.Argument.Element; v.Argument.Size <= 1 {
				v.Argument = nil
			}
		}
		break
	}
	return v, nil
}
