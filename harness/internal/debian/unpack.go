package debian

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"pault.ag/go/debian/deb"

	"github.com/abilab-dev/abilab/harness/internal/usrmerge"
)

var docDirs = []string{"usr/share/doc", "usr/share/man", "usr/share/info", "usr/share/locale", "usr/share/lintian"}

// createSkeleton creates the folders and symlinks that an installed system has, but that no package contains.
func createSkeleton(root *os.Root, recipe Recipe) error {
	for _, name := range usrmerge.Folders {
		if err := errors.Join(root.MkdirAll("usr/"+name, 0o755), root.Symlink("usr/"+name, name)); err != nil {
			return err
		}
	}

	for _, name := range recipe.Folders {
		if err := root.MkdirAll(name, 0o755); err != nil {
			return err
		}
	}

	for _, link := range recipe.Links {
		if err := root.Symlink(link.To, link.Path); err != nil {
			return err
		}
	}
	return nil
}

// unpack writes the files of a .deb below root. It runs no maintainer script.
func unpack(ctx context.Context, file string, root *os.Root, recipe Recipe) error {
	archive, closeArchive, err := deb.LoadFile(file)
	if err != nil {
		return err
	}
	defer func() { _ = closeArchive() }()

	omit, filesLeft := slices.Concat(recipe.Omit, docDirs), slices.Clone(recipe.Only)
	for ctx.Err() == nil && (recipe.Only == nil || len(filesLeft) > 0) {
		header, err := archive.Data.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !filepath.IsLocal(header.Name) {
			return fmt.Errorf("the path %q escapes its folder", header.Name)
		}

		name := usrmerge.Path(header.Name)
		if i := slices.Index(filesLeft, name); i >= 0 {
			filesLeft = slices.Delete(filesLeft, i, i+1)
			if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
				return err
			}
		} else if recipe.Only != nil || isOmitted(omit, name) {
			continue
		}

		if err := unpackEntry(root, name, header, archive.Data); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func isOmitted(omit []string, name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if matchesAny(omit, name) {
			return true
		}
	}
	return false
}

func unpackEntry(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(name, 0o755)
	case tar.TypeSymlink:
		return unpackSymlink(root, name, header)
	case tar.TypeLink:
		return root.Link(usrmerge.Path(header.Linkname), name)
	case tar.TypeReg:
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644|fs.FileMode(header.Mode)&0o111)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close())
	default:
		return fmt.Errorf("%s is neither a file, a folder nor a link", name)
	}
}

// unpackSymlink makes every link relative, so that it resolves inside the tree wherever the tree is stored or mounted.
func unpackSymlink(root *os.Root, name string, header *tar.Header) error {
	linkTarget := header.Linkname
	if !path.IsAbs(linkTarget) {
		if linkTarget = path.Join(path.Dir(header.Name), linkTarget); !filepath.IsLocal(linkTarget) {
			return fmt.Errorf("the link %q escapes its folder", header.Name)
		}
	}
	if linkTarget = usrmerge.Path(linkTarget); linkTarget == name {
		return nil // skip a link between /bin and /usr/bin, which are one folder here
	}

	relative, err := filepath.Rel("/"+path.Dir(name), "/"+linkTarget)
	if err != nil {
		return err
	}
	return root.Symlink(relative, name)
}
