package statictls

import (
	"debug/elf"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/rootfs"
	"github.com/abilab-dev/abilab/harness/target"
)

var sanitizerRuntime = regexp.MustCompile(`^lib(clang_rt\.)?(a|hwa|l|m|t)san[-.]`)

func (lib *library) isSanitizer() bool {
	return sanitizerRuntime.MatchString(lib.Soname) || sanitizerRuntime.MatchString(path.Base(lib.name))
}

// dlopenedSanitizer returns a sanitizer's run-time library that is loaded after start-up, or nil. Such a library has to
// interpose on libc's functions, and to see every thread start.
func (p *process) dlopenedSanitizer() *library {
	for _, lib := range p.libraries() {
		if !lib.atStartup && lib.isSanitizer() {
			return lib
		}
	}
	return nil
}

// environmentFix returns a fix that sets an environment variable. It returns none if the loader would ignore the
// variable, or if threads would lose most of their stacks: glibc puts a thread's static TLS inside its stack.
func (an *analysis) environmentFix(kind FixKind, advice string, fixed allocation, scenario Scenario) []Fix {
	const halfDefaultStack = 4 << 20
	if info := an.mainProgram().resolved.Info; info != nil && info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
		an.withhold(kind, "the loader ignores it for %s, which is set-user-ID or set-group-ID",
			an.mainProgram().displayName())
		return nil
	}

	growth := fixed.startArea.limit - an.startArea.limit
	if growth >= halfDefaultStack {
		an.withhold(kind, "it would take %d bytes from the stack of every new thread, by default 8 MiB", growth)
		return nil
	}

	caution := stackCaution(growth)
	if an.dlopenedSanitizer() != nil {
		caution = strings.TrimSuffix("a shell that inherits the variable can crash, and "+caution, ", and ")
	}
	return []Fix{{Kind: kind, Advice: advice, Risks: fixed.risks(), Caution: caution, Scenario: scenario}}
}

// stackCaution warns if static TLS grows by enough to matter for a thread with a small stack.
func stackCaution(growth int64) string {
	const halfSmallestStack = 8 << 10
	if growth < halfSmallestStack {
		return ""
	}
	return fmt.Sprintf("it takes %d bytes from each new thread's stack, which may be small", growth)
}

// whyPreloadIsUnsafe says how the preloads that a fix adds could break the program. It returns "" if it finds no way.
func (an *analysis) whyPreloadIsUnsafe(fixed allocation) string {
	if sanitizer := fixed.dlopenedSanitizer(); sanitizer != nil {
		return sanitizer.displayName() + " is a sanitizer's run-time library, and would still be loaded after start-up"
	}

	withPreloads, change := an.changedBinding(fixed.scenario)
	if change != "" {
		return change
	}

	originalLibs := instancesByKey(an.fullyBound)
	var nowAtStartup []*library
	for _, lib := range withPreloads.mainProgram().searchList {
		if original := originalLibs[lib.key()]; len(original) > 0 && !original[0].atStartup {
			nowAtStartup = append(nowAtStartup, lib)
		}
	}

	for _, lib := range nowAtStartup {
		if lib.Block.Size > 0 && an.languageOf(lib) == elffile.Go {
			return lib.displayName() + whyGoPreloadIsUnsafe[an.libc.Name]
		}
	}

	// Every child process inherits LD_PRELOAD, but not the program's RPATH.
	child := Scenario{minimalProgramLibc: an.libc, LibraryPath: an.scenario.LibraryPath, X86Level: an.scenario.X86Level}
	if err := an.checkCanPreload(child, fixed.scenario.preloadsAddedTo(an.scenario)); err != nil {
		return rootfs.StripHostMount(
			"the other programs that inherit the variable could not start, because " + err.Error())
	}
	return an.symbolMissingInChildren(withPreloads, nowAtStartup)
}

// preloadsAddedTo returns the preloads that a fix adds to the original scenario.
func (s Scenario) preloadsAddedTo(original Scenario) []string {
	return slices.DeleteFunc(slices.Clone(s.Preload), func(name string) bool {
		return slices.Contains(original.Preload, name)
	})
}

// checkCanPreload returns an error if a program's loader would not find the preloads or their dependencies.
func (root *RootFS) checkCanPreload(program Scenario, preloads []string) error {
	program.Preload = preloads
	_, err := root.link(program, bindOnlyTLS, new(int))
	return err
}

var whyGoPreloadIsUnsafe = map[target.Libc]string{
	target.Glibc: " is Go code, whose threads would start before main and would not survive a fork",
	target.Musl:  " is Go code, which crashes at start-up because musl passes no arguments to a constructor",
}

// symbolMissingInChildren names a symbol that a preloaded library needs, but that a child process would lack. Every
// child inherits LD_PRELOAD. A child that runs another program has neither this program's symbols nor its dependencies.
func (an *analysis) symbolMissingInChildren(p *process, libraries []*library) string {
	available := slices.Clone(libraries)
	for _, lib := range p.mainProgram().namespace.members {
		if lib.isLibc() || lib.isLoader {
			available = append(available, lib)
		}
	}

	for i := 0; i < len(available); i++ {
		available = distinct(append(available, available[i].neededLibs...))
	}

	for _, lib := range libraries {
		for i, reference := range an.dynamicSymbols[lib.resolved.Path].References {
			definesIt := func(other *library) bool { return an.exportsNamed(other, reference.Name) != nil }
			if reference.Binding == elf.STB_WEAK || slices.ContainsFunc(available, definesIt) {
				continue
			}

			definerName := "the program that loads it"
			if definer := lib.bindings[i]; definer != nil {
				definerName = definer.displayName()
			} else if an.scenario.Program != "" {
				continue // no file defines it, with or without the preload
			}
			return fmt.Sprintf("%s needs %s from %s, so it would fail in the other programs that inherit the variable",
				lib.displayName(), demangled(reference.Name), definerName)
		}
	}
	return ""
}
