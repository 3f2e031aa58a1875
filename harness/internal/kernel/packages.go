package kernel

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/target"
)

// packageName splits the name of one of a kernel's packages into its kind and the kernel's release. A package that
// several flavours share, such as linux-kbuild-6.1, has only the start of the release.
var packageName = regexp.MustCompile(
	`^linux-(image|binary|base|modules|headers|kbuild)-(?:[a-z]+-)?(\d.*?)(?:-unsigned|-common(?:-rt)?)?$`)

func kindAndRelease(p debian.LocalPackage) (kind, release string) {
	match := packageName.FindStringSubmatch(p.Name)
	if match == nil || strings.HasSuffix(p.Name, "-dbg") || strings.HasSuffix(p.Name, "-dbgsym") {
		return "", ""
	}
	return match[1], match[2]
}

func isImagePackage(p debian.LocalPackage) bool {
	return strings.HasPrefix(p.Name, "linux-image-") || strings.HasPrefix(p.Name, "linux-binary-")
}

// locatePackages identifies .deb files. If only a linux-image package is given, it adds the matching linux-headers
// package from the same folder, where make bindeb-pkg puts it.
func locatePackages(paths []string) (*Input, error) {
	packages, err := debian.ReadLocalPackages(paths...)
	if err != nil {
		return nil, err
	}

	input, err := inputOfPackages(packages)
	if err != nil {
		return nil, err
	}

	if dir, name := filepath.Split(input.Path); len(paths) == 1 {
		headers := strings.Replace(name, "linux-image-", "linux-headers-", 1)
		if exists(dir, headers) && headers != name {
			input.Packages = append(input.Packages, dir+headers)
		}
	}
	return input, nil
}

// locatePackageFolder selects the packages of the only kernel among the .debs of a folder.
func locatePackageFolder(dir string, paths []string) (*Input, error) {
	allPackages, err := debian.ReadLocalPackages(paths...)
	if err != nil {
		return nil, err
	}

	var releases []string
	for _, p := range allPackages {
		if _, release := kindAndRelease(p); release != "" && isImagePackage(p) {
			releases = append(releases, release)
		}
	}

	const remedy = "give the .debs of one, each with its own --kernel"
	switch releases = strutil.SortedSet(releases); {
	case len(releases) == 0:
		return nil, fmt.Errorf("%s has .debs, but no linux-image or linux-binary package", dir)
	case len(releases) > 1:
		return nil, fmt.Errorf("%s has several kernels (%s): %s", dir, strings.Join(releases, ", "), remedy)
	}

	packages := slices.DeleteFunc(allPackages, func(p debian.LocalPackage) bool { return !belongsTo(p, releases[0]) })
	if first, second, found := debian.FindDuplicate(packages); found {
		return nil, fmt.Errorf("%s has both %s and %s: %s", dir, first, second, remedy)
	}

	input, err := inputOfPackages(packages)
	if err == nil {
		input.Path = dir
	}
	return input, err
}

// belongsTo reports whether a package is needed to boot a kernel release, or to build its modules.
func belongsTo(p debian.LocalPackage, kernelRelease string) bool {
	_, release := kindAndRelease(p)
	rest, ok := strings.CutPrefix(kernelRelease, release)
	return release != "" && ok && (rest == "" || strings.ContainsAny(rest[:1], ".-+"))
}

func inputOfPackages(packages []debian.LocalPackage) (*Input, error) {
	input := &Input{}
	for _, p := range packages {
		if input.Packages = append(input.Packages, p.Path); !isImagePackage(p) {
			continue
		}

		i := slices.IndexFunc(target.Arches, func(a target.Arch) bool { return a.Info().Debian == p.Arch })
		if i < 0 {
			return nil, fmt.Errorf("%s is for %s, and abilab boots only kernels for %s",
				p.Path, p.Arch, target.Join(target.Arches))
		}

		input.Path, input.Arch = p.Path, target.Arches[i]
	}

	if input.Path == "" {
		return nil, errors.New("none of the .debs given to --kernel is a linux-image or linux-binary package")
	}

	input.Config = configOfPackages(packages)
	return input, nil
}

// configOfPackages returns the config without unpacking the modules, or "" if it finds none. A damaged package is
// reported later, when it is unpacked.
func configOfPackages(packages []debian.LocalPackage) Config {
	for _, wantedKind := range []string{"base", "image"} {
		for _, p := range packages {
			if kind, _ := kindAndRelease(p); kind != wantedKind {
				continue
			}
			if text, err := p.ReadFile("boot/config-*", "usr/lib/modules/*/config"); err == nil {
				return Config(text)
			}
		}
	}
	return ""
}
