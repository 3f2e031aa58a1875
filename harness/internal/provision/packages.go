package provision

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/usrmerge"
	"github.com/abilab-dev/abilab/harness/target"
)

const maxPackagesMiB = 1 << 10

// packageTree unpacks the packages of --package with their dependencies, except Debian's glibc. recipe names an entry
// of images/packages.toml.
func (p *Provisioner) packageTree(ctx context.Context, t target.Target, recipe string) (debian.Tree, error) {
	names := slices.DeleteFunc(slices.Clone(p.options.Overrides.Guest.Packages), func(name string) bool {
		return name == "libc6" || name == "libc6-dev" && recipe != "guest-packages"
	})

	arch := t.ABI.Info().Debian
	tree, err := p.tree(ctx, treeRequest{
		recipe: recipe, label: strings.Join(names, ", ") + " for " + arch, release: t.LibcRelease(), arch: arch,
		extraPackages: names,
	})
	if err != nil {
		return tree, fmt.Errorf("--package: %w", err)
	}
	return tree, nil
}

// PackagesToLink returns the packages whose headers and libraries the user's programs can use. It is empty unless the
// target has glibc, because Debian's libraries are built for glibc.
func (p *Provisioner) PackagesToLink(ctx context.Context, t target.Target) (build.CachedDir, error) {
	if len(p.options.Overrides.Guest.Packages) == 0 || t.Libc != target.Glibc || !t.Offers(target.DebianLibc) ||
		t.ABI.Info().Multilib != "" {
		return build.CachedDir{}, nil
	}

	tree, err := p.packageTree(ctx, t, "guest-packages")
	if tree.Version("libc6-dev") != "" {
		tree, err = p.packageTree(ctx, t, "packages-to-link")
	}
	return build.CachedDir{Dir: tree.Dir, Key: tree.Key}, err
}

// packageVersions returns NAME=VERSION for each package that the user named. A virtual package has no version.
func (p *Provisioner) packageVersions(ctx context.Context, t target.Target) (versions []string, err error) {
	for _, name := range p.options.Overrides.Guest.Packages {
		tree, err := p.packageTree(ctx, t, "guest-packages")
		if err != nil {
			return nil, err
		}
		versions = append(versions, strings.TrimSuffix(name+"="+tree.Version(name), "="))
	}
	return versions, nil
}

// guestPackages returns the files of --package, and how much of a guest's memory they take.
func (p *Provisioner) guestPackages(ctx context.Context, t target.Target) (packages qemu.Packages, mib int, err error) {
	if len(p.options.Overrides.Guest.Packages) == 0 {
		return packages, 0, nil
	}

	tree, err := p.packageTree(ctx, t, "guest-packages")
	if err != nil {
		return packages, 0, err
	}

	arch := t.ABI.Info().Debian
	glibc, err := p.tree(ctx, treeRequest{
		recipe: "libc6", label: "libc6 for " + arch, release: t.LibcRelease(), arch: arch,
	})
	if err != nil {
		return packages, 0, err
	}

	files, treeBytes, treeErr := listFiles(tree.Dir)
	glibcFiles, glibcBytes, glibcErr := listFiles(glibc.Dir)
	if err := errors.Join(treeErr, glibcErr); err != nil {
		return packages, 0, err
	}

	if mib = int((treeBytes+glibcBytes)>>20) + 1; mib > maxPackagesMiB {
		return packages, 0, fmt.Errorf(
			"--package: the packages and their dependencies take %d MiB, and the limit is %d", mib, maxPackagesMiB)
	}

	// Debian's packages need Debian's glibc. Move it to other paths (see privateGlibc) if its files could clash with
	// the libc under test. They cannot if that libc is musl, or is Debian's glibc itself.
	key := cache.Key(tree.Key, glibc.Key)
	if t.Libc != target.Musl && (t.OwnLibc || !t.Offers(target.DebianLibc)) {
		libc, err := p.Libc(ctx, t)
		if err != nil {
			return packages, 0, err
		}

		layout := newPrivateGlibc(t, libc)
		key = cache.Key(key, fmt.Sprint(layout))
		files, glibcFiles = layout.packageFiles(files), layout.glibcFiles(glibc.Dir, glibcFiles)
	}
	return qemu.Packages{Dir: tree.Dir, Key: key, Files: append(files, glibcFiles...)}, mib, nil
}

// memoryFor returns the size of a guest's memory, or 0 for the default. The root filesystem may fill half of it.
func memoryFor(packagesMiB, requestedMiB int) (int, error) {
	const kernelMiB, stepMiB = 160, 64

	switch neededMiB := kernelMiB + 2*packagesMiB; {
	case packagesMiB == 0 || requestedMiB >= neededMiB:
		return requestedMiB, nil
	case requestedMiB > 0:
		return 0, fmt.Errorf("--memory must be at least %dM, because the packages take %d MiB of it",
			neededMiB, packagesMiB)
	default:
		return qemu.DefaultMemoryMiB + (2*packagesMiB/stepMiB+1)*stepMiB, nil
	}
}

// listFiles returns the entries of a tree, parents first, and the memory that they take in a guest.
func listFiles(root string) (files []qemu.PackageFile, bytes int64, err error) {
	const pageBytes = 4096

	err = filepath.WalkDir(root, func(hostPath string, entry fs.DirEntry, err error) error {
		if err != nil || hostPath == root || slices.Contains(usrmerge.Folders, hostPath[len(root)+1:]) {
			return err
		}

		info, err := entry.Info()
		if err != nil {
			return err
		}

		// The permissions in the cache depend on the user's umask.
		file := qemu.TreeFile{Path: hostPath[len(root):], HostPath: hostPath, Mode: info.Mode().Type() | 0o644}
		if info.Mode()&0o100 != 0 {
			file.Mode |= 0o111
		}

		if info.Mode()&fs.ModeSymlink != 0 {
			var linkTarget string
			linkTarget, err = os.Readlink(hostPath)
			file.Content = []byte(linkTarget)
		}

		files, bytes = append(files, qemu.PackageFile{TreeFile: file}), bytes+info.Size()+pageBytes
		return err
	})
	return files, bytes, err
}
