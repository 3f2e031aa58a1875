package debian

import (
	"context"
	"fmt"
	"os"

	"pault.ag/go/debian/deb"

	"github.com/abilab-dev/abilab/harness/internal/cache"
)

// Identify returns the name and architecture of the package in a .deb file.
func Identify(path string) (name, arch string, err error) {
	archive, closeArchive, err := deb.LoadFile(path)
	if err != nil {
		return "", "", fmt.Errorf("%s is not a Debian package: %w", path, err)
	}
	return archive.Control.Package, archive.Control.Architecture.String(), closeArchive()
}

// LocalTree unpacks a user's .deb files. It checks no signature, but still rejects paths that leave the tree.
func (a *Archive) LocalTree(ctx context.Context, paths []string) (tree Tree, err error) {
	hashes := make([]string, len(paths))
	for i, path := range paths {
		if hashes[i], err = cache.HashFile(path); err != nil {
			return tree, err
		}
	}

	// Omit vmlinux from the linux-headers package: if vmlinux is present, kbuild needs pahole for every module.
	omit := []string{"usr/src/*/vmlinux"}
	tree.Key = cache.Key(hashes...)
	tree.Dir, err = a.cache.Dir(ctx, cache.Trees, tree.Key, func(dir string) error {
		task := a.progress.Begin("unpacking your packages", int64(len(paths)))
		defer task.End()
		root, err := os.OpenRoot(dir)
		if err != nil {
			return err
		}
		defer root.Close()

		if err := createSkeleton(root, Recipe{}); err != nil {
			return err
		}

		for _, path := range paths {
			if err := unpack(ctx, path, root, Recipe{Omit: omit}); err != nil {
				return fmt.Errorf("unpacking %s: %w", path, err)
			}
			task.Advance(1)
		}
		return nil
	})
	return tree, err
}
