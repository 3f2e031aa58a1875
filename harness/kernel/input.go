package kernel

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/target"
)

// Input is a user's own kernel. Exactly one of SourceTree, Packages and Ready is set.
type Input struct {
	Path string      // as the results show it
	Arch target.Arch `json:",omitempty"` // empty for a source tree, which can be built for any

	SourceTree string
	Packages   []string
	Ready      *Kernel // a build folder or an image
}

// Locate recognises a source tree, a build folder, an image, or any number of .debs. It builds nothing.
func Locate(paths []string) (*Input, error) {
	paths = slices.Clone(paths)
	for i, given := range paths {
		absolute, err := filepath.Abs(given)
		if err == nil {
			paths[i], err = filepath.EvalSymlinks(absolute)
		}
		if err != nil {
			return nil, fmt.Errorf("--kernel %s is neither a release (bullseye, bookworm, trixie) nor a path: %w", given, err)
		}
	}
	path := paths[0]
	switch {
	case !slices.ContainsFunc(paths, func(p string) bool { return !strings.EqualFold(filepath.Ext(p), ".deb") }):
		return locatePackages(paths)
	case len(paths) > 1:
		return nil, errors.New("--kernel may be repeated only for the .debs of one kernel")
	case isSourceTree(path):
		return locateSource(path)
	}
	var ready *Kernel
	var err error
	if objects, ok := buildFolderOf(path); ok {
		ready, err = locateBuild(objects)
	} else if info, _ := os.Stat(path); info != nil && info.IsDir() {
		err = fmt.Errorf("%s is neither the top of a kernel's source tree nor a build folder with a .config", path)
	} else {
		ready, err = bareImage(path)
	}
	if err != nil {
		return nil, err
	}
	return &Input{Path: path, Arch: ready.Arch, Ready: ready}, nil
}

func isSourceTree(dir string) bool { return exists(dir, "Kconfig") && exists(dir, "init/main.c") }

// locateSource never takes a build that it finds in the tree: under git bisect that would be a stale one.
func locateSource(dir string) (*Input, error) {
	if exists(dir, ".config") || exists(dir, "include/config") {
		return nil, fmt.Errorf("%s has a build inside it, so kbuild cannot build it elsewhere: run make mrproper there, "+
			"or give the image under arch/*/boot to test that build as it is", dir)
	}
	return &Input{Path: dir, SourceTree: dir}, nil
}

// buildFolderOf also takes the image in a build folder, where more can be known about it.
func buildFolderOf(path string) (string, bool) {
	for _, arch := range target.Arches {
		if objects, ok := strings.CutSuffix(path, "/"+arch.Info().KernelImage); ok {
			return objects, exists(objects, ".config") && exists(objects, "include/config/kernel.release")
		}
	}
	return path, exists(path, ".config")
}

var sourceInclude = regexp.MustCompile(`(?m)^include (.*)/Makefile$`)

func locateBuild(objects string) (*Kernel, error) {
	source := objects
	if makefile, _ := os.ReadFile(filepath.Join(objects, "Makefile")); !isSourceTree(objects) {
		match := sourceInclude.FindSubmatch(makefile)
		if match == nil {
			return nil, fmt.Errorf("%s has a .config, and no Makefile that names its source: build the kernel there with O=", objects)
		}
		if source = string(match[1]); !filepath.IsAbs(source) {
			source = filepath.Join(objects, source)
		}
		if !isSourceTree(source) {
			return nil, fmt.Errorf("%s was built from %s, which is no longer there: move the source back, or run make O=%[1]s from where it is now", objects, source)
		}
	}
	return Built(objects, source)
}

// locatePackages takes the headers that lie beside a lone linux-image package, as make bindeb-pkg leaves them.
func locatePackages(paths []string) (*Input, error) {
	input := &Input{Packages: paths}
	for _, path := range paths {
		name, debianArch, err := debian.Identify(path)
		if err != nil {
			return nil, err
		}
		if !strings.HasPrefix(name, "linux-image-") && !strings.HasPrefix(name, "linux-binary-") {
			continue
		}
		i := slices.IndexFunc(target.Arches, func(a target.Arch) bool { return a.Info().Debian == debianArch })
		if i < 0 {
			return nil, fmt.Errorf("%s is for %s, and abilab boots amd64, armhf and arm64 kernels", path, debianArch)
		}
		input.Path, input.Arch = path, target.Arches[i]
	}
	if input.Path == "" {
		return nil, errors.New("none of the .debs given to --kernel is a linux-image or linux-binary package")
	}
	if dir, name := filepath.Split(input.Path); len(paths) == 1 {
		headers := strings.Replace(name, "linux-image-", "linux-headers-", 1)
		if _, err := fs.Stat(os.DirFS(dir), headers); err == nil && headers != name {
			input.Packages = append(input.Packages, dir+headers)
		}
	}
	return input, nil
}
