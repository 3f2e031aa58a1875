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
	// musl's loader provides all of these libraries itself.
	partOfMusl = regexp.MustCompile(`^lib(c|pthread|rt|m|dl|util|xnet)\.`)
)

// findOrMap returns the library for a name, and maps it if it is not yet in the namespace.
func (l *linker) findOrMap(n *namespace, name string, requester *library) (*library, error) {
	if l.libc.Name == target.Musl && partOfMusl.MatchString(name) {
		return l.loader, nil
	} else if l.libc.Name == target.Glibc && strings.Contains(name, "/") {
		// Expand before the lookup, because $ORIGIN/a.so is a different file for each library that needs it.
		name = l.expand(name, requester)
	}

	if known := n.byName[name]; known != nil {
		return known, nil
	} else if n.id != baseNamespace && (name == l.loader.name || name == l.loader.Soname) {
		return l.addToNamespace(n, l.newLoaderEntry()), nil
	}

	found, err := l.search(name, requester)
	switch {
	case err != nil:
		return nil, err
	case found.Program:
		return nil, fmt.Errorf("%s is a program, not a library", found.name)
	case found.Filtee != "" && l.libc.Name == target.Glibc && !l.searchOnly:
		return nil, incompletef("%s is a filter for %s, and filter libraries are not modelled",
			found.name, found.Filtee)
	}

	i := slices.IndexFunc(n.members, func(other *library) bool {
		return os.SameFile(other.resolved.Info, found.resolved.Info)
	})

	l.addWork(len(n.members))
	if i < 0 {
		i, l.mapped = len(n.members), append(l.mapped, l.addToNamespace(n, l.newLibrary(found, requester)))
	}

	// musl records a library's short name only after a search has found it by that name.
	if l.libc.Name == target.Glibc || !strings.Contains(name, "/") {
		n.byName[name] = n.members[i]
	}
	return n.members[i], nil
}

// addToNamespace adds lib to n, and returns lib. glibc can then find it by its path and by its soname.
func (l *linker) addToNamespace(n *namespace, lib *library) *library {
	n.members, lib.namespace = append(n.members, lib), n
	for _, name := range []string{lib.name, lib.Soname} {
		if l.libc.Name == target.Glibc && name != "" && !lib.Program && n.byName[name] == nil {
			n.byName[name] = lib
		}
	}
	return lib
}

func (l *linker) search(name string, requester *library) (file, error) {
	const maxName = 255
	if known, ok := l.knownFile(name); ok {
		return known, nil
	}
	if strings.Contains(name, "/") || len(name) > maxName {
		return l.readSameABI(name)
	}

	var skippedErr error
	for candidate := range l.candidates(name, requester) {
		l.addWork(pathWork + lookupWork*len(candidate))
		if l.overWorkLimit() {
			return file{}, errTooComplex
		}

		found, err := l.readSameABI(candidate)
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ENAMETOOLONG):
		case errors.Is(err, elffile.ErrOtherArch) && (l.libc.Name == target.Glibc || l.searchOnly),
			errors.Is(err, fs.ErrPermission) && l.searchOnly:
			skippedErr = err
		default:
			return found, err
		}
	}

	if skippedErr != nil {
		return file{}, fmt.Errorf("%s %w, and %s", name, errNotFound, skippedErr.Error())
	}
	return file{}, fmt.Errorf("%s %w", name, errNotFound)
}

// knownFile returns the file that the real loader mapped for a name, if the loads come from a traced run.
func (l *linker) knownFile(name string) (file, bool) {
	if path.IsAbs(name) {
		return file{}, false
	}

	l.addWork(pathWork * len(l.knownFiles))
	for _, bySoname := range []bool{false, true} {
		for _, known := range l.knownFiles {
			if !bySoname && path.Base(known) != path.Base(name) {
				continue
			}
			found, err := l.readSameABI(known)
			if err != nil || bySoname && found.Soname != name {
				continue
			}
			if strings.Contains(name, "/") {
				found.name = name
			}
			return found, true
		}
	}
	return file{}, false
}

// readSameABI reads a file, and returns an error if its ABI is not the program's.
func (l *linker) readSameABI(name string) (file, error) {
	found, err := l.rootFS.read(name)
	if err == nil && found.ABI != l.libc.ABI {
		err = fmt.Errorf("%s %w: %s, and the program is for %s", name, elffile.ErrOtherArch, found.ABI, l.libc.ABI)
	}
	return found, err
}

// candidates lists the paths that the loader tries for a name, in order.
func (l *linker) candidates(name string, requester *library) iter.Seq[string] {
	// A library inherits the search folders of its parent (the library that first loaded it), of that parent's parent,
	// and so on.
	var inheritedFolders []string
	for ancestor := requester; ancestor != nil; ancestor = ancestor.parent {
		l.addWork(1 + lookupWork*len(ancestor.rpathFolders))
		if l.libc.Name == target.Musl || !ancestor.HasRunPath {
			inheritedFolders = append(inheritedFolders, ancestor.rpathFolders...)
		}
	}

	var folders, systemPaths []string
	switch {
	case l.libc.Name == target.Musl:
		folders = slices.Concat(l.libraryPath, inheritedFolders, l.libc.foldersBeforeCache, l.libc.defaultFolders)
	case requester.HasRunPath:
		folders, systemPaths = slices.Concat(l.libraryPath, requester.rpathFolders),
			l.libc.systemPaths(name, l.hwcaps, requester.NoDefaultLibPaths)
	default:
		folders, systemPaths = slices.Concat(inheritedFolders, l.libraryPath),
			l.libc.systemPaths(name, l.hwcaps, requester.NoDefaultLibPaths)
	}

	return func(yield func(string) bool) {
		for _, folder := range folders {
			for _, candidate := range l.libc.pathsIn(folder, l.hwcaps, name) {
				if !yield(candidate) {
					return
				}
			}
		}
		slices.Values(systemPaths)(yield)
	}
}

// join builds a path exactly as the loader does, because the loader's error message shows it. An empty
// folder means the working folder.
func (c *Libc) join(folder, name string) string {
	if folder == "" {
		return name
	} else if c.Name == target.Glibc {
		folder = strings.TrimRight(folder, "/")
	}
	return folder + "/" + name
}
