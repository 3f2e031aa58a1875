package sysroot

import (
	"context"
	"debug/elf"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
)

// DynamicLinkKey hashes what a compiler or linker reads from the named files in dir. It does not change if only the
// code of a shared library does.
func DynamicLinkKey(dir string, names []string) (string, error) {
	parts := slices.Clone(names)
	for _, name := range names {
		fileKey, err := linkInputKey(filepath.Join(dir, name))
		if err != nil {
			return "", err
		}
		parts = append(parts, fileKey)
	}
	return cache.Key(parts...), nil
}

func linkInputKey(path string) (string, error) {
	if file, err := elf.Open(path); err == nil {
		defer file.Close()
		if file.Type == elf.ET_DYN && file.SectionByType(elf.SHT_DYNSYM) != nil {
			return elffile.LinkInterface(file)
		}
	}
	return cache.HashFile(path)
}

// dynamicLinkRoot returns a sysroot for dynamic links against the user's libc in root. It is a cached copy of the first
// build that had the same headers, start files and exported symbols. Programs link the same against both, so most edits
// to a libc do not recompile the probes. The copy has no libc.a, so that no program can contain the code of that
// earlier build.
func dynamicLinkRoot(
	ctx context.Context, c *cache.Cache, root, rootKey string, names []string,
) (dir, key string, err error) {
	names = slices.DeleteFunc(names, func(name string) bool { return name == "lib/libc.a" })

	const keyFile = "dynamic link key"
	keyDir, err := c.Dir(ctx, cache.Builds, cache.Key(keyFile, rootKey), func(dir string) error {
		key, err := DynamicLinkKey(root, names)
		if err != nil {
			return err
		}
		return cache.WriteJSON(filepath.Join(dir, keyFile), key)
	})
	if err == nil {
		key, err = cache.ReadJSON[string](filepath.Join(keyDir, keyFile))
	}
	if err != nil {
		return "", "", err
	}

	dir, err = c.Dir(ctx, cache.Builds, key, func(dir string) error {
		if err := os.CopyFS(dir, os.DirFS(root)); err != nil {
			return err
		}
		return os.Remove(filepath.Join(dir, "lib/libc.a"))
	})
	return dir, key, err
}

// ForDynamicLink returns the libc to compile and link against, if the output is not linked statically. Never install
// the result in a guest: its shared libraries may be those of an earlier build.
func (l Libc) ForDynamicLink() Libc {
	if l.DynamicLinkRoot == "" {
		return l
	}

	inLinkRoot := func(dirs []string) (newDirs []string) {
		for _, dir := range dirs {
			if hostpath.Within(dir, l.Root) {
				dir = l.DynamicLinkRoot + strings.TrimPrefix(dir, l.Root)
			}
			newDirs = append(newDirs, dir)
		}
		return newDirs
	}

	l.IncludeDirs, l.LinkDirs = inLinkRoot(l.IncludeDirs), inLinkRoot(l.LinkDirs)
	l.Root, l.Key = l.DynamicLinkRoot, l.DynamicLinkKey
	return l
}
