package statictls

import (
	"errors"
	"fmt"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/rootfs"
)

// System is a root filesystem. It reads each file once, however many predictions need it. It is not safe for concurrent use.
type System struct {
	Root *rootfs.Root

	files map[string]parsed
	libcs map[string]*Libc
}

type parsed struct {
	*elffile.File
	err error
}

// Open takes "" for the host's own root.
func Open(root string) (*System, error) {
	opened, err := rootfs.Open(root)
	return &System{Root: opened, files: map[string]parsed{}, libcs: map[string]*Libc{}}, err
}

// IncompleteError means that the files which were named are sound, and something that they need is not.
type IncompleteError struct{ error }

func incomplete(format string, values ...any) error {
	return IncompleteError{errors.New(rootfs.Shown(fmt.Sprintf(format, values...)))}
}

// file is an ELF file under the name by which it was reached.
type file struct {
	*elffile.File
	name  string
	place rootfs.File
}

func (s *System) read(name string) (file, error) {
	place, err := s.Root.Find(name)
	if err != nil {
		return file{}, fmt.Errorf("%s: %w", name, err)
	}
	p, seen := s.files[place.Path]
	if !seen {
		p.File, p.err = s.parse(place)
		s.files[place.Path] = p
	}
	if p.err != nil {
		return file{}, fmt.Errorf("%s %w", name, p.err)
	}
	return file{p.File, name, place}, nil
}

func (s *System) parse(place rootfs.File) (*elffile.File, error) {
	opened, err := s.Root.Open(place)
	if errors.Is(err, rootfs.ErrNotRegular) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", errors.Unwrap(err))
	}
	defer opened.Close()
	return elffile.Read(opened, place.Info.Size())
}

// explain adds to an error about a path that the user gave.
func (s *System) explain(name string, err error) error {
	if _, missing := s.Root.Find(name); missing != nil && name != "" && name[0] == '/' && !s.Root.IsHost() {
		return fmt.Errorf("%w; an absolute path is inside --root, and a relative one can name a file outside it", err)
	}
	return err
}
