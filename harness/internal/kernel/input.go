package kernel

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/target"
)

// Input is the kernel that a user gave with --kernel. Only one of SourceTree, Packages, Prebuilt and Objects is set,
// except that a build folder with an image sets both Prebuilt and Objects.
type Input struct {
	Path string      // the path as the results show it
	Arch target.Arch `json:",omitempty"` // empty for a source tree, which can be built for any architecture

	SourceTree string // a tree with no .config
	Packages   []string
	Prebuilt   *Kernel // a build folder or an image
	// Objects is kbuild's output folder (objtree), and Source is its source tree. They may be the same folder.
	Objects, Source string
	// Config is empty if it is not known before a build.
	Config Config `json:"-"`
}

// InTree reports whether the input is a source tree that contains its own .config. The tree may also have been built.
func (in *Input) InTree() bool { return in.Path == in.Source }

// Locate recognises a source tree, a build folder, an image, any number of .debs, or a folder of them. It builds
// nothing.
func Locate(paths []string) (*Input, error) {
	paths = slices.Clone(paths)
	for i, userPath := range paths {
		var err error
		if paths[i], err = hostpath.Real(userPath); err != nil {
			return nil, fmt.Errorf("--kernel %s is neither a release (%s) nor a path: %w",
				userPath, target.Join(target.AllReleases), err)
		}
	}

	path := paths[0]
	switch {
	case debian.AllDebFiles(paths):
		return locatePackages(paths)
	case len(paths) > 1:
		return nil, errors.New("--kernel may be repeated only for the .debs of one kernel")
	case isSourceTree(path):
		return locateSource(path)
	}

	if buildDir, ok := buildFolderOf(path); ok {
		return locateBuild(path, buildDir)
	}

	if debs := debian.DebFilesIn(path); len(debs) > 0 {
		return locatePackageFolder(path, debs)
	} else if hostpath.IsDir(path) {
		return nil, fmt.Errorf("%s is neither the top of a kernel's source tree nor a build folder with a .config, "+
			"and has no .debs", path)
	}

	prebuilt, err := readStandaloneImage(path)
	if err != nil {
		return nil, err
	}
	return &Input{Path: path, Arch: prebuilt.Arch, Prebuilt: prebuilt, Config: prebuilt.Config}, nil
}

func isSourceTree(dir string) bool { return exists(dir, "Kconfig") && exists(dir, "init/main.c") }

func locateSource(dir string) (*Input, error) {
	if !exists(dir, ".config") {
		if exists(dir, "include/config") {
			return nil, fmt.Errorf("%s has a build and no .config: configure it, or run make mrproper there", dir)
		}
		return &Input{Path: dir, SourceTree: dir}, nil
	}

	var configuredKernel Kernel
	if err := configuredKernel.readConfig(filepath.Join(dir, ".config")); err != nil {
		return nil, fmt.Errorf("%w: configure it again, or run make mrproper there", err)
	}

	prebuilt, _ := ReadBuildDir(dir, dir) // if there is no build yet, a copy is built later
	return &Input{
		Path: dir, Arch: configuredKernel.Arch, Prebuilt: prebuilt, Objects: dir, Source: dir,
		Config: configuredKernel.Config,
	}, nil
}

// buildFolderOf returns path if it is a build folder. If path is a kernel image inside a build folder, it returns that
// folder.
func buildFolderOf(path string) (string, bool) {
	for _, arch := range target.Arches {
		if buildDir, ok := strings.CutSuffix(path, "/"+arch.Info().KernelImage); ok {
			return buildDir, exists(buildDir, ".config") && exists(buildDir, "include/config/kernel.release")
		}
	}
	return path, exists(path, ".config")
}

var sourceInclude = regexp.MustCompile(`(?m)^include (.*)/Makefile$`)

func locateBuild(path, buildDir string) (*Input, error) {
	source := buildDir
	if !isSourceTree(buildDir) {
		match := sourceInclude.FindStringSubmatch(textfile.ReadOrEmpty(filepath.Join(buildDir, "Makefile")))
		if match == nil {
			return nil, fmt.Errorf("%s has a .config, and no Makefile that names its source: "+
				"build the kernel there with O=", buildDir)
		}
		if source = match[1]; !filepath.IsAbs(source) {
			source = buildDir + "/" + source
		}

		resolved, err := hostpath.Real(source)
		if err != nil || !isSourceTree(resolved) {
			return nil, fmt.Errorf("%s was built from %s, which is no longer there: move the source back, "+
				"or run make O=%[1]s from where it is now", buildDir, source)
		}

		source = resolved
	}

	prebuilt, err := ReadBuildDir(buildDir, source)
	if err != nil {
		return nil, err
	}
	return &Input{
		Path: path, Arch: prebuilt.Arch, Prebuilt: prebuilt, Objects: buildDir, Source: source, Config: prebuilt.Config,
	}, nil
}
