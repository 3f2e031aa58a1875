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

// diagnosticFlags turn warnings off, and make an error name the line that used a macro.
var diagnosticFlags = []string{"-w", "-ftrack-macro-expansion=0", "-fno-diagnostics-show-caret", "-O0"}

// compilation is a header as one compiler sees it with one preamble.
type compilation struct {
	toolchain build.Toolchain
	preamble  Preamble
	argTypes  map[string]string // argument types, by ioctl

	preprocessed
	conventions conventions
	names       []string // the names of the ioctls, in order
	views       map[string]View
	failures    map[string]string
}

// isOwn reports whether the ioctls in a file are reported as part of the header. file is the compiler's name for it.
func (s Sources) isOwn(file string) bool {
	if _, onHost, isCopy := strings.Cut(file, "/"+copiesFolder+"/"); isCopy {
		return s.own[File(path.Clean("/"+onHost))]
	}
	name := "/" + path.Base(string(s.Header))
	return !s.Header.isUserFile() && (File(file).is(string(s.Header)) ||
		strings.HasSuffix(file, "/asm"+name) || strings.HasSuffix(file, "/asm-generic"+name))
}

// ownFileTest returns a function like Sources.isOwn, for one run of the preprocessor. Unlike isOwn, the function also
// accepts a user's file that the header includes with #include MACRO.
func (cp *compilation) ownFileTest() func(file string, includedByOwn bool) bool {
	s, cachePrefix := cp.preamble.Sources, cp.toolchain.Compiler.Cache.Root()+"/"
	if s.inPlace == nil || !s.Header.isUserFile() {
		return func(file string, _ bool) bool { return s.isOwn(file) }
	}

	// The compiler may write one path in several ways, so compare resolved paths.
	own := map[string]bool{}
	for file := range s.own {
		resolved, _ := hostpath.Real(string(file))
		own[resolved] = true
	}

	return func(file string, includedByOwn bool) bool {
		if !path.IsAbs(file) || strings.HasPrefix(file, cachePrefix) ||
			strings.HasPrefix(file, toolbox.CacheMount+"/") {
			return false
		}
		resolved, err := hostpath.Real(file)
		if err != nil {
			return includedByOwn // the name comes from a #line directive
		}
		own[resolved] = own[resolved] || includedByOwn && !s.shadowsSystemHeader(resolved)
		return own[resolved]
	}
}

// shadowsSystemHeader reports whether a file in a -I folder has the name of a system header.
func (s Sources) shadowsSystemHeader(file string) bool {
	return slices.ContainsFunc(s.userDirs, func(dir string) bool {
		dir, _ = hostpath.Real(dir)
		name, isInDir := strings.CutPrefix(file, dir+"/")
		return isInDir && findIn(s.systemDirs, name) != ""
	})
}

// inspect runs the compiler on source with the given flags, and returns the content of the output file.
func (cp *compilation) inspect(ctx context.Context, source string, flags ...string) ([]byte, error) {
	return cp.preamble.Toolchain(cp.toolchain).
		Inspect(ctx, source, cp.preamble.Headers, slices.Concat(diagnosticFlags, flags)...)
}

// read preprocesses and compiles the header. expected are the macros that the header defined for another ABI. The first
// run of the preprocessor expands those, so a second run is needed only if the header defines other macros for this
// ABI.
func (cp compilation) read(ctx context.Context, expected []macro) (compilation, error) {
	queried := map[string]bool{}
	for _, m := range expected {
		queried[m.use("")] = true
	}

	err := cp.expand(ctx, expected)
	cp.conventions = conventionsOf(cp.preamble.Header, cp.macros)
	hasNewMacros := cp.usesIO && slices.ContainsFunc(cp.macros, func(m macro) bool { return !queried[m.use("")] })
	if err == nil && (cp.preamble.addTypeHeaders(cp.conventions.includes()) || hasNewMacros) {
		err = cp.expand(ctx, cp.macros)
	}
	if err != nil {
		return cp, err
	}

	maps.Copy(cp.failures, cp.undefinedWrapperErrors())
	err = cp.compile(ctx, cp.ioctls())
	return cp, err
}

// expand runs the preprocessor on the header, and records the expansion of each of macros.
func (cp *compilation) expand(ctx context.Context, macros []macro) (err error) {
	items := make([]item, len(macros))
	for i, m := range macros {
		items[i] = item{m.name, m.expansionQuery()}
	}

	expansions := map[string]string{}
	cp.failures, err = compileItems(cp.preamble.source(markerMacros)+disableDecoders, items, func(source string) error {
		output, err := cp.inspect(ctx, source, "-E", "-dD")
		if err == nil {
			cp.preprocessed = parsePreprocessed(string(output), cp.ownFileTest())
			maps.Copy(expansions, cp.expansions)
		}
		return err
	})

	cp.expansions = expansions
	// Report a macro that failed to expand only if it may be an ioctl: it has no parameters or mentions _IO, and it
	// does not use _Pragma.
	for _, m := range macros {
		if m.parameters >= 0 && !strings.Contains(m.body, "_IO") || strings.Contains(m.body, "_Pragma") {
			delete(cp.failures, m.name)
		}
	}
	return err
}

func (cp *compilation) ioctls() []candidate {
	found := cp.candidates(cp.conventions.isPlainIoctl)
	for _, name := range slices.Sorted(maps.Keys(cp.argTypes)) {
		if !slices.ContainsFunc(found, func(c candidate) bool { return c.name == name }) {
			found = append(found, candidate{name: name})
		}
	}

	for i, c := range found {
		if explicit := cmp.Or(cp.argTypes[c.name], cp.conventions.argumentType(c.name)); explicit != "" {
			found[i] = candidate{name: c.name, types: []string{explicit}, explicit: true}
		}
	}
	return found
}

// compile compiles the candidates, and reads their numbers and types from DWARF.
func (cp *compilation) compile(ctx context.Context, candidates []candidate) error {
	items := make([]item, len(candidates))
	for i, c := range candidates {
		items[i] = item{c.name, c.record(i)}
	}

	flags := []string{"-gdwarf-5", "-gz=none", "-c"}
	if len(items) == 0 {
		flags = []string{"-S"} // compile only to learn whether the header has errors
	} else if cp.toolchain.ABI == target.X32 {
		// debug/elf cannot apply x32's relocations, so link the object.
		flags = []string{"-gdwarf-5", "-gz=none", "-shared", "-fPIC", "-nostdlib", "-fno-use-linker-plugin"}
	}

	records := map[int]record{}
	failures, err := compileItems(cp.preamble.source(""), items, func(source string) error {
		object, err := cp.inspect(ctx, source, flags...)
		if err != nil || len(items) == 0 {
			return err
		}
		return readRecords(object, records)
	})
	if err != nil {
		return err
	}

	cp.names, cp.views = nil, map[string]View{}
	for i, c := range candidates {
		record, compiled := records[i]
		switch view, err := c.view(record); {
		case !compiled && strings.Contains(failures[c.name], "not an integer constant"):
			cp.failures[c.name] = "it is not an integer constant"
		case !compiled && c.maybeVariable:
		case !compiled:
			cp.failures[c.name] = cmp.Or(failures[c.name], "the compiler emitted no DWARF for it")
		case err != nil:
			cp.failures[c.name] = err.Error()
		default:
			cp.names, cp.views[c.name] = append(cp.names, c.name), view
		}
	}

	return nil
}

// view builds a candidate's view, using the type whose size is encoded in the number, if there is one.
func (c candidate) view(r record) (v View, err error) {
	v.Number, v.PlainNumber = Number(r.number), c.plain
	for i, dwarfType := range r.types {
		if !c.explicit && dwarfType.Size()&maxSize != v.Number.Size() {
			continue
		}
		if v.Argument, err = convert(dwarfType); err != nil {
			return v, fmt.Errorf("%s: %w", c.types[i], err)
		}

		v.Declared = c.types[i]
		if v.Argument.Kind == Pointer && !c.explicit {
			// A char * or a void * may point at any number of bytes, so the layout is unknown.
			v.SizeOfPointer, v.Argument = true, v.Argument.Element
			if v.Argument.Size <= 1 {
				v.Argument = nil
			}
		}
		break
	}

	return v, nil
}
