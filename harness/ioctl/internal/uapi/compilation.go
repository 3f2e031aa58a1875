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

// compilation is a header as one compiler sees it with one preamble (the #define and #include lines around it).
type compilation struct {
	toolchain build.Toolchain
	preamble  Preamble
	argTypes  map[string]string // argument types, by ioctl
	// textWithComments is the header's text, if its comments may give argument types.
	textWithComments string

	preprocessed
	matchingHeaders matchingHeaders
	names           []string          // the names of the ioctls, in order
	views           map[string]View   // the number and argument layout, by ioctl
	failures        map[string]string // the compile error, by macro
}

// isPartOfHeader reports whether the ioctls in a file are reported as part of the header. file is the compiler's
// name for it.
func (s Sources) isPartOfHeader(file string) bool {
	if _, onHost, isCopy := strings.Cut(file, "/"+copiesFolder+"/"); isCopy {
		return s.headerParts[File(path.Clean("/"+onHost))]
	}
	name := "/" + path.Base(string(s.Header))
	return !s.Header.isUserFile() && (File(file).is(string(s.Header)) ||
		strings.HasSuffix(file, "/asm"+name) || strings.HasSuffix(file, "/asm-generic"+name))
}

// headerFileFilter returns a function like Sources.isPartOfHeader, for one run of the preprocessor. The function
// also accepts a user's file that the header includes with #include MACRO.
func (cp *compilation) headerFileFilter() func(file string, includedByHeader bool) bool {
	s, cachePrefix := cp.preamble.Sources, cp.toolchain.Compiler.Cache.Root()+"/"
	if s.inPlace == nil || !s.Header.isUserFile() {
		return func(file string, _ bool) bool { return s.isPartOfHeader(file) }
	}

	// The compiler may write one path in several ways, so compare resolved paths.
	headerParts := map[string]bool{}
	for file := range s.headerParts {
		resolved, _ := hostpath.Real(string(file))
		headerParts[resolved] = true
	}

	return func(file string, includedByHeader bool) bool {
		if !path.IsAbs(file) || strings.HasPrefix(file, cachePrefix) ||
			strings.HasPrefix(file, toolbox.CacheMount+"/") {
			return false
		}
		resolved, err := hostpath.Real(file)
		if err != nil {
			return includedByHeader // the name comes from a #line directive
		}
		headerParts[resolved] = headerParts[resolved] || includedByHeader && !s.shadowsSystemHeader(resolved)
		return headerParts[resolved]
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

// compilerOutput runs the compiler on source with the given flags, and returns the content of the output file.
func (cp *compilation) compilerOutput(ctx context.Context, source string, flags ...string) ([]byte, error) {
	return cp.preamble.Toolchain(cp.toolchain).
		Inspect(ctx, source, cp.preamble.Headers, slices.Concat(diagnosticFlags, flags)...)
}

// read preprocesses and compiles the header. expected are the macros that the header defined for another ABI. The first
// run of the preprocessor expands those, so a second run is needed only if the header defines other macros for this
// ABI.
func (cp compilation) read(ctx context.Context, expected []macro) (compilation, error) {
	queried := map[string]bool{}
	for _, m := range expected {
		queried[m.invocation("")] = true
	}

	err := cp.expand(ctx, expected)
	cp.matchingHeaders = knownHeadersMatching(cp.preamble.Header, cp.macros)
	hasNewMacros := cp.usesIO &&
		slices.ContainsFunc(cp.macros, func(m macro) bool { return !queried[m.invocation("")] })
	if err == nil && (cp.preamble.addTypeHeaders(cp.matchingHeaders.includes()) || hasNewMacros) {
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
	snippets := make([]snippet, len(macros))
	for i, m := range macros {
		snippets[i] = snippet{m.name, m.expansionQuery()}
	}

	expansions := map[string]string{}
	preamble := cp.preamble.source(markerMacros) + disableDecoders
	cp.failures, err = compileSnippets(preamble, snippets, func(source string) error {
		output, err := cp.compilerOutput(ctx, source, "-E", "-dD")
		if err == nil {
			cp.preprocessed = parsePreprocessed(string(output), cp.headerFileFilter())
			maps.Copy(expansions, cp.expansions)
		}
		return err
	})

	cp.expansions = expansions
	// Drop the errors of macros that cannot be ioctls: a function-like macro without _IO, or any macro with _Pragma.
	for _, m := range macros {
		if m.isFunctionLike() && !strings.Contains(m.body, "_IO") || strings.Contains(m.body, "_Pragma") {
			delete(cp.failures, m.name)
		}
	}
	return err
}

func (cp *compilation) ioctls() []candidate {
	found := cp.candidates(cp.matchingHeaders.isPlainNumberIoctl)
	for _, name := range slices.Sorted(maps.Keys(cp.argTypes)) {
		if !slices.ContainsFunc(found, func(c candidate) bool { return c.name == name }) {
			found = append(found, candidate{name: name})
		}
	}

	for i, c := range found {
		argType := cmp.Or(cp.argTypes[c.name], cp.matchingHeaders.argumentType(c.name))
		if argType == "" && len(c.types) == 0 && cp.textWithComments != "" {
			argType = typeInComment(cp.textWithComments, c.name)
		}
		if argType != "" {
			found[i] = candidate{name: c.name, types: []string{argType}, typeOverridden: true}
		}
	}
	return found
}

// compile compiles the candidates, and reads their numbers and types from DWARF.
func (cp *compilation) compile(ctx context.Context, candidates []candidate) error {
	snippets := make([]snippet, len(candidates))
	for i, c := range candidates {
		snippets[i] = snippet{c.name, c.record(i)}
	}

	flags := []string{"-gdwarf-5", "-gz=none", "-c"}
	if len(snippets) == 0 {
		flags = []string{"-S"} // compile only to learn whether the header has errors
	} else if cp.toolchain.ABI == target.X32 {
		// debug/elf cannot apply x32's relocations, so link the object.
		flags = []string{"-gdwarf-5", "-gz=none", "-shared", "-fPIC", "-nostdlib", "-fno-use-linker-plugin"}
	}

	records := map[int]record{}
	failures, err := compileSnippets(cp.preamble.source(""), snippets, func(source string) error {
		object, err := cp.compilerOutput(ctx, source, flags...)
		if err != nil || len(snippets) == 0 {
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
		case !compiled && c.maybeVariable: // a local variable, not an ioctl
		case !compiled:
			cp.failures[c.name] = cmp.Or(failures[c.name], "the compiler emitted no DWARF for it")
		case err != nil:
			cp.failures[c.name] = err.Error()
		default:
			view.Usage = cp.matchingHeaders.fieldUsage(c.name)
			cp.names, cp.views[c.name] = append(cp.names, c.name), view
		}
	}

	return nil
}

// view returns a candidate's number and argument layout. It uses the type whose size the number encodes, if any.
func (c candidate) view(r record) (v View, err error) {
	v.Number, v.PlainNumber = Number(r.number), c.plain
	for i, dwarfType := range r.types {
		if !c.typeOverridden && dwarfType.Size()&maxSize != v.Number.Size() {
			continue
		}
		if v.Argument, err = convert(dwarfType); err != nil {
			return v, fmt.Errorf("%s: %w", c.types[i], err)
		}

		v.Declared = c.types[i]
		if v.Argument.Kind == Pointer && !c.typeOverridden {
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
