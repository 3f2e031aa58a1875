package sysroot

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/target"
)

// packageSet lists the Debian packages that make up one libc.
type packageSet struct {
	name target.Libc
	abi  target.ABI // set only if the packages' architecture does not determine it
	// names lists the packages in this order: the shared library, libc.a, and any that is needed only for headers.
	names []string
	omit  []string // paths that are not unpacked
}

var packageSets = []packageSet{
	{name: target.Glibc, names: []string{"libc6", "libc6-dev"}},
	{name: target.Musl, names: []string{"musl", "musl-dev"}},
	{
		name: target.Glibc, abi: target.X32, names: []string{"libc6-x32", "libc6-dev-x32", "libc6-dev"},
		omit: []string{"usr/lib/x86_64-linux-gnu"},
	},
}

// locatePackageFiles recognises .debs that the user named. Other packages of the libc may be in the same folder.
func locatePackageFiles(userPaths []string) (*Input, error) {
	paths := make([]string, len(userPaths))
	for i, userPath := range userPaths {
		var err error
		if paths[i], err = hostpath.Real(userPath); err != nil {
			return nil, fmt.Errorf("--libc %s: %w", userPath, err)
		}
	}

	userPackages, err := debian.ReadLocalPackages(paths...)
	if err != nil {
		return nil, err
	}

	// Match by file name, so that an unrelated damaged file in the folder does no harm.
	var siblingPaths []string
	for _, path := range debian.DebFilesIn(filepath.Dir(paths[0])) {
		if name := filepath.Base(path); strings.HasPrefix(name, "libc6") || strings.HasPrefix(name, "musl") {
			siblingPaths = append(siblingPaths, path)
		}
	}

	siblingPackages, err := debian.ReadLocalPackages(siblingPaths...)
	if err != nil {
		return nil, err
	}
	return locatePackages(strings.Join(paths, ","), userPackages, siblingPackages)
}

// locatePackageFolder recognises the only libc among the .debs of a folder.
func locatePackageFolder(dir string, paths []string) (*Input, error) {
	packages, err := debian.ReadLocalPackages(paths...)
	if err != nil {
		return nil, err
	}
	return locatePackages(dir, packages, nil)
}

// locatePackages finds one libc among userPackages, which the user named. Any other package that the libc needs is
// taken from siblingPackages, which are in the same folder.
func locatePackages(path string, userPackages, siblingPackages []debian.LocalPackage) (*Input, error) {
	var set packageSet
	var libraries []debian.LocalPackage
	for _, candidate := range packageSets {
		for _, p := range userPackages {
			// A build of Debian's glibc for amd64 also has the packages for x32. Use the x32 packages only if the user
			// named no other libc.
			if p.Name == candidate.names[0] && (candidate.abi == "" || set.abi != "" || libraries == nil) {
				set, libraries = candidate, append(libraries, p)
			}
		}
	}

	if len(libraries) == 0 {
		return nil, fmt.Errorf("--libc %s has no package named libc6, libc6-x32 or musl", path)
	} else if len(libraries) > 1 {
		return nil, fmt.Errorf("--libc %s has both %s and %s: give the .deb of one", path, libraries[0], libraries[1])
	}

	library, allPackages := libraries[0], slices.Concat(userPackages, siblingPackages)
	input := &Input{Path: path, Form: DestDir, Name: set.name, ABI: set.abi, Omit: set.omit}
	for _, name := range set.names {
		i := slices.IndexFunc(allPackages, func(p debian.LocalPackage) bool {
			return p.Name == name && p.Version == library.Version && p.Arch == library.Arch
		})
		if i < 0 {
			return nil, fmt.Errorf("%s needs %s of the same version and architecture, to link probes with: "+
				"put that .deb in the same folder", library.Path, name)
		}
		input.Packages = append(input.Packages, allPackages[i].Path)
	}
	return input, input.setABI(library)
}

func (in *Input) setABI(library debian.LocalPackage) error {
	for _, abi := range target.ABIs {
		if info := abi.Info(); in.ABI == "" && info.Debian == library.Arch && info.Multilib == "" {
			in.ABI = abi
		}
	}

	if in.ABI == "" || in.ABI.Info().Debian != library.Arch {
		return fmt.Errorf("%s is for %s, and abilab runs only %s", library.Path, library.Arch, target.Join(target.ABIs))
	}
	return nil
}
