package statictls

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/statictls/internal/watch"
)

// canPreload reports whether the files of a preload fix will exist when the command starts.
func (r *recording) canPreload(w *Watched, fix Fix) bool {
	for _, name := range fix.Scenario.Preload {
		if f := r.fileByName[name]; f != nil && !f.IsUnchangedAt(name) {
			w.Withheld = append(w.Withheld, WithheldFix{Preload, name + " was deleted or replaced after it was loaded"})
			return false
		}
	}
	return true
}

// preloadForCommand adapts a preload to the command's other processes. They inherit LD_PRELOAD, but can have another
// working folder, search path or libc.
func (r *recording) preloadForCommand(fix Fix, processes []*watch.Process) Fix {
	added := fix.Scenario.preloadsAddedTo(r.scenario)

	fix.Scenario.Preload = slices.Clone(fix.Scenario.Preload)
	for i, name := range fix.Scenario.Preload {
		absolute := strings.TrimSuffix(r.root.resolver.WorkDir, "/") + "/" + strings.TrimPrefix(name, "./")
		if strings.Contains(name, "/") && !path.IsAbs(name) && !strings.ContainsAny(absolute, ": ") {
			fix.Scenario.Preload[i] = absolute
		}
	}
	fix.Advice = preloadAdvice(fix.Scenario)

	if whyUnsafe := r.whyUnsafeForOthers(added, processes); whyUnsafe != "" {
		fix.oneProgramAdvice = fmt.Sprintf("set LD_PRELOAD to %s for %s, but not for the whole command: %s",
			fix.Scenario.quotedPreload(), r.scenario.Program, whyUnsafe)
	}
	return fix
}

// whyUnsafeForOthers says how the preloads could break a script or another program of the command.
func (r *recording) whyUnsafeForOthers(preloads []string, processes []*watch.Process) string {
	const maxPrograms = 64
	if r.StartedByAbilab {
		return ""
	}

	hasSanitizer := slices.ContainsFunc(preloads, func(name string) bool {
		return sanitizerRuntime.MatchString(path.Base(name))
	})

	checked := map[[2]string]bool{{r.Program.Name, r.Settings.LibraryPath}: true}
	for _, p := range processes {
		key := [2]string{p.Program.Name, p.Settings.LibraryPath}
		if checked[key] || len(checked) > maxPrograms {
			continue
		}
		checked[key] = true

		if hasSanitizer {
			return "a sanitizer can crash " + p.Program.Name
		}

		other := Scenario{Program: r.nameOf(p.Program), LibraryPath: p.Settings.LibraryPath, X86Level: HostX86Level()}
		if err := r.root.checkCanPreload(other, preloads); err != nil && r.root.checkCanPreload(other, nil) == nil {
			return fmt.Sprintf("%s could not load it, because %v", p.Program.Name, err)
		}
	}
	return ""
}
