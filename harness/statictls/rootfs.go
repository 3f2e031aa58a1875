package statictls

import (
	"errors"
	"fmt"
	"path"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/rootfs"
)

// RootFS is a root filesystem in which programs and libraries are looked up. It caches the files that it has parsed. It
// is not safe for concurrent use.
type RootFS struct {
	resolver *rootfs.Root

	files map[string]parseResult
	libcs map[string]*Libc
}

type parseResult struct {
	*elffile.File
	err error
}

// OpenRootFS opens the root filesystem in a folder. An empty name means the host's root.
func OpenRootFS(root string) (*RootFS, error) {
	resolver, err := rootfs.Open(root)
	return &RootFS{resolver: resolver, files: map[string]parseResult{}, libcs: map[string]*Libc{}}, err
}

// IncompleteError means that the files that the user named are valid, but a dependency is missing or unusable.
type IncompleteError struct{ error }

func incomplete(format string, values ...any) error {
	return IncompleteError{errors.New(rootfs.Display(fmt.Sprintf(format, values...)))}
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
		p.File, p.err = root.parse(resolved)
		root.files[resolved.Path] = p
	}

	if p.err != nil {
		return file{}, fmt.Errorf("%s %w", name, p.err)
	}
	return file{p.File, name, resolved}, nil
}

func (root *RootFS) parse(resolved rootfs.File) (*elffile.File, error) {
	handle, err := root.resolver.Open(resolved)
	if errors.Is(err, rootfs.ErrNotRegular) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", errors.Unwrap(err))
	}
	defer handle.Close()
	return elffile.Read(handle, resolved.Info.Size())
}

// withRootHint explains --root in the error for an absolute path that was not found.
func (root *RootFS) withRootHint(name string, err error) error {
	if _, findErr := root.resolver.Find(name); findErr != nil && path.IsAbs(name) && !root.resolver.IsHost() {
		return fmt.Errorf("%w; an absolute path is inside --root, and a relative one can name a file outside it", err)
	}
	return err
}
