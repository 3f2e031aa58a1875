package statictls

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/target"
)

var (
	errNotFound = errors.New("is in none of the folders that the loader searches")
	// musl's loader is all of these libraries.
	partOfMusl = regexp.MustCompile(`^lib(c|pthread|rt|m|dl|util|xnet)\.`)
	token      = regexp.MustCompile(`\$(?:\{(ORIGIN|LIB|PLATFORM)\}|(ORIGIN|LIB|PLATFORM)\b)`)
)

// obtain returns the library that a name stands for, and maps it unless the namespace has it.
func (l *linker) obtain(n *namespace, name string, by *library) (*library, error) {
	if l.libc.Name == target.Musl && partOfMusl.MatchString(name) {
		return l.loader, nil
	} else if l.libc.Name == target.Glibc && strings.Contains(name, "/") {
		name = l.expand(name, by) // first, since $ORIGIN/a.so is another file for each library that needs it
	}
	if known := n.names[name]; known != nil {
		return known, nil
	}
	found, err := l.search(name, by)
	switch {
	case err != nil:
		return nil, err
	case found.Program:
		return nil, fmt.Errorf("%s is a program, not a library", found.name)
	case found.Filtee != "" && l.libc.Name == target.Glibc && !l.onlySearch:
		return nil, incomplete("%s is a filter for %s, and filter libraries are not modelled", found.name, found.Filtee)
	}
	i := slices.IndexFunc(n.all, func(other *library) bool { return os.SameFile(other.place.Info, found.place.Info) })
	if l.spend(len(n.all)); i < 0 {
		i, n.all = len(n.all), append(n.all, l.newLibrary(found, by))
		l.mapped = append(l.mapped, n.all[i])
		l.publish(n, n.all[i])
	}
	// musl knows a library by its bare name only once a search has found it.
	if l.libc.Name == target.Glibc || !strings.Contains(name, "/") {
		n.names[name] = n.all[i]
	}
	return n.all[i], nil
}

func (l *linker) publish(n *namespace, lib *library) {
	for _, name := range []string{lib.name, lib.Soname} {
		if l.libc.Name == target.Glibc && name != "" && !lib.Program && n.names[name] == nil {
			n.names[name] = lib
		}
	}
}

func (l *linker) search(name string, by *library) (file, error) {
	const longestName = 255
	if strings.Contains(name, "/") || len(name) > longestName {
		return l.readOwn(name)
	}
	var passedOver error
	for candidate := range l.candidates(name, by) {
		if l.spend(pathSteps + lookupSteps*len(candidate)); l.exhausted() {
			return file{}, errTangled
		}
		found, err := l.readOwn(candidate)
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ENAMETOOLONG):
		case errors.Is(err, elffile.ErrForeign) && (l.libc.Name == target.Glibc || l.onlySearch),
			errors.Is(err, fs.ErrPermission) && l.onlySearch:
			passedOver = err
		default:
			return found, err
		}
	}
	if passedOver != nil {
		return file{}, fmt.Errorf("%s %w, and %s", name, errNotFound, passedOver.Error())
	}
	return file{}, fmt.Errorf("%s %w", name, errNotFound)
}

// readOwn reads a file that must be of the program's ABI.
func (l *linker) readOwn(name string) (file, error) {
	found, err := l.system.read(name)
	if err == nil && found.ABI != l.libc.ABI {
		err = fmt.Errorf("%s %w: %s, and the program is for %s", name, elffile.ErrForeign, found.ABI, l.libc.ABI)
	}
	return found, err
}

func (l *linker) candidates(name string, by *library) iter.Seq[string] {
	var inherited []string
	for ancestor := by; ancestor != nil; ancestor = ancestor.parent {
		if l.spend(1 + lookupSteps*len(ancestor.folders)); l.libc.Name == target.Musl || !ancestor.HasRunPath {
			inherited = append(inherited, ancestor.folders...)
		}
	}
	var folders, system []string
	switch {
	case l.libc.Name == target.Musl:
		folders = slices.Concat(l.libraryPath, inherited, l.libc.first, l.libc.folders)
	case by.HasRunPath:
		folders, system = slices.Concat(l.libraryPath, by.folders), l.libc.systemPaths(name, by.NoDefaultFolders)
	default:
		folders, system = slices.Concat(inherited, l.libraryPath), l.libc.systemPaths(name, by.NoDefaultFolders)
	}
	return func(yield func(string) bool) {
		for _, folder := range folders {
			if !yield(l.libc.join(folder, name)) {
				return
			}
		}
		slices.Values(system)(yield)
	}
}

// join spells a path as the loader does, since its message shows it. An empty folder is the working one.
func (c *Libc) join(folder, name string) string {
	if folder == "" {
		return name
	} else if c.Name == target.Glibc {
		folder = strings.TrimRight(folder, "/")
	}
	return folder + "/" + name
}

func (l *linker) setLibraryPath(list string) {
	l.libraryPath = split(list, ":\n")
	if l.libc.Name == target.Glibc {
		l.libraryPath = l.searchPath(strings.ReplaceAll(list, ";", ":"), l.program)
	}
}

// searchPath reads an RPATH, a RUNPATH or LD_LIBRARY_PATH.
func (l *linker) searchPath(list string, owner *library) (folders []string) {
	if l.libc.Name == target.Musl {
		// musl drops the whole list for any token but $ORIGIN.
		if strings.Contains(strings.NewReplacer("$ORIGIN", "", "${ORIGIN}", "").Replace(list), "$") {
			return nil
		}
		return split(l.expand(list, owner), ":\n")
	} else if list == "" {
		return nil
	}
	for folder := range strings.SplitSeq(list, ":") {
		folders = append(folders, l.expand(folder, owner))
	}
	return folders
}

func (l *linker) expand(text string, owner *library) string {
	if l.spend(strings.Count(text, "$") * len(owner.origin)); l.exhausted() {
		return ""
	}
	return token.ReplaceAllStringFunc(text, func(match string) string {
		switch name := strings.Trim(match, "${}"); {
		case name == "ORIGIN":
			return owner.origin
		case name == "LIB" && len(l.libc.folders) > 0:
			return strings.Trim(l.libc.folders[0], "/")
		default:
			return match // $PLATFORM depends on the CPU, so it leads nowhere
		}
	})
}

// originOf is $ORIGIN. Only the program's has its links followed.
func (l *linker) originOf(f file) string {
	name := f.name
	switch {
	case f.Program:
		name = f.place.Path
	case path.IsAbs(name):
	case l.libc.Name == target.Glibc:
		name = strings.TrimSuffix(l.system.Root.WorkDir, "/") + "/" + name
	}
	return name[:max(strings.LastIndex(name, "/"), min(len(name), 1))]
}
