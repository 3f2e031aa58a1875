package statictls

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/rootfs"
)

// RootFS is a root filesystem in which programs and libraries are looked up. It caches the files that it has parsed. It
// is not safe for concurrent use.
type RootFS struct {
	resolver *rootfs.Root

	files          map[string]parseResult
	dynamicSymbols map[string]*elffile.DynamicSymbols
	libcs          map[string]*Libc
	// constructorSlots and localExec cache the results of disassembling a file's code, by its path.
	constructorSlots map[string]map[uint64]bool
	localExec        map[string][]uint64
}

type parseResult struct {
	*elffile.File
	err error
}

// OpenRootFS opens the root filesystem in a folder. An empty name means the host's root.
func OpenRootFS(root string) (*RootFS, error) {
	resolver, err := rootfs.Open(root)
	return &RootFS{
		resolver: resolver, files: map[string]parseResult{}, dynamicSymbols: map[string]*elffile.DynamicSymbols{},
		libcs: map[string]*Libc{}, constructorSlots: map[string]map[uint64]bool{}, localExec: map[string][]uint64{},
	}, err
}

// IncompleteError means that the files that the user named are valid, but a dependency is missing or unusable.
type IncompleteError struct{ error }

func incompletef(format string, values ...any) error {
	return IncompleteError{errors.New(rootfs.StripHostMount(fmt.Sprintf(format, values...)))}
}

// file is an ELF file, with the name by which it was found.
type file struct {
	*elffile.File
	name     string
	resolved rootfs.File
}

func (root *RootFS) read(name string) (file, error) {
	resolved, err := root.resolver.Find(name)
	if err != nil {
		return file{}, fmt.Errorf("%s: %w", name, err)
	}

	p, isCached := root.files[resolved.Path]
	if !isCached {
		p.File, p.err = parseFile(root, resolved, elffile.Read)
		root.files[resolved.Path] = p
	}

	if p.err != nil {
		return file{}, fmt.Errorf("%s %w", name, p.err)
	}
	return file{p.File, name, resolved}, nil
}

// parseFile opens a file, passes it to read, and closes it.
func parseFile[T any](root *RootFS, resolved rootfs.File, read func(io.ReaderAt, int64) (T, error)) (T, error) {
	var zero T
	handle, err := root.resolver.Open(resolved)
	if errors.Is(err, rootfs.ErrNotRegular) {
		return zero, err
	} else if err != nil {
		return zero, fmt.Errorf("cannot be read: %w", errors.Unwrap(err))
	}
	defer handle.Close()
	return read(handle, resolved.Info.Size())
}

// dynamicSymbolsOf returns all the dynamic symbols of a library. The result is cached.
func (root *RootFS) dynamicSymbolsOf(lib *library) (symbols *elffile.DynamicSymbols, err error) {
	if lib.resolved.Info == nil { // the minimal program has no file
		return &elffile.DynamicSymbols{}, nil
	} else if known := root.dynamicSymbols[lib.resolved.Path]; known != nil {
		return known, nil
	}

	if symbols, err = parseFile(root, lib.resolved, elffile.ReadDynamicSymbols); err != nil {
		return nil, fmt.Errorf("%s %w", lib.displayName(), err)
	}
	root.dynamicSymbols[lib.resolved.Path] = symbols
	return symbols, nil
}

// lookPath finds a program on PATH, unless its name has a slash or is that of a file in the working folder. Inside
// another root it searches the usual folders.
func (root *RootFS) lookPath(name string) string {
	if f, err := root.resolver.Find(name); strings.Contains(name, "/") || err == nil && !f.Info.IsDir() {
		return name
	}

	searchPath := "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	if root.resolver.IsHost() {
		searchPath = os.Getenv("PATH")
	}

	for _, folder := range filepath.SplitList(searchPath) {
		candidate := path.Join(folder, name)
		f, err := root.resolver.Find(candidate)
		if err == nil && f.Info.Mode().IsRegular() && f.Info.Mode()&0o111 != 0 {
			return candidate
		}
	}
	return name
}

func (root *RootFS) isScript(name string) bool {
	content, _ := root.resolver.ReadFile(name)
	return strings.HasPrefix(string(content), "#!")
}

// withRootHint explains --root in the error for an absolute path that was not found.
func (root *RootFS) withRootHint(name string, err error) error {
	if _, findErr := root.resolver.Find(name); findErr != nil && path.IsAbs(name) && !root.resolver.IsHost() {
		return fmt.Errorf("%w; an absolute path is inside --root, and a relative one can name a file outside it", err)
	}
	return err
}
