package sysroot

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/target"
)

// Form says whether a user's libc is a source tree, a build folder or installed.
type Form string

// The forms that --libc accepts.
const (
	SourceTree  Form = "source tree"
	BuildFolder Form = "build folder"
	DestDir     Form = "DESTDIR"
)

// Input is a user's own libc.
type Input struct {
	Path     string
	Form     Form
	Name     target.Libc
	ABI      target.ABI `json:",omitempty"` // empty for a source tree, which can be built for any ABI
	Source   string     // the source tree; empty for a DESTDIR
	Settings Settings   `json:",omitempty"` // set only for a build folder
	// CopyOf is the user's source tree, if Source is abilab's copy of that tree. The copy is then built with the
	// configuration that is found in Path.
	CopyOf string `json:",omitempty"`
	// Packages, if set, are .deb files that are unpacked to make the DESTDIR. The paths in Omit are left out.
	Packages, Omit []string `json:",omitempty"`
}

// InTree reports whether a build folder is its own source tree, as musl's usually is.
func (in Input) InTree() bool { return in.Form == BuildFolder && in.Path == in.Source }

// libcLayouts lists the files that identify each libc's source tree and build folder.
var libcLayouts = []struct {
	name                            target.Libc
	sourceFile, configFile, library string
}{
	{target.Glibc, "elf/rtld.c", "config.make", "libc.so"},
	{target.Musl, "ldso/dynlink.c", "config.mak", "lib/libc.so"},
}

// Locate recognises a source tree, a build folder, a DESTDIR or Debian packages of glibc or musl. Packages are given as
// a folder of .deb files, or as a comma-separated list of them. It builds nothing.
func Locate(userPath string) (*Input, error) {
	if debian.AllDebFiles([]string{userPath}) && !hostpath.IsDir(userPath) {
		if exists(userPath) {
			return locatePackageFiles([]string{userPath})
		}
		return locatePackageFiles(strings.Split(userPath, ","))
	}

	dir, err := hostpath.Real(userPath)
	if err != nil {
		return nil, fmt.Errorf("--libc %s: %w", userPath, err)
	}

	for _, layout := range libcLayouts {
		isSource := exists(dir, layout.sourceFile)
		if isSource && layout.name == target.Musl && (exists(dir, layout.configFile) || exists(dir, layout.library)) {
			return locateConfiguredMusl(dir)
		} else if isSource {
			return &Input{Path: dir, Form: SourceTree, Name: layout.name, Source: dir}, nil
		}
		if !exists(dir, layout.configFile) {
			continue
		}

		input := &Input{Path: dir, Form: BuildFolder, Name: layout.name, Settings: readSettings(dir, layout.configFile)}
		input.Source = sourceOf(dir)
		if !exists(input.Source, layout.sourceFile) {
			return nil, fmt.Errorf("%s was configured from %s, which is no longer there: move the source back, "+
				"or configure again", dir, input.Source)
		}
		if input.ABI, err = target.ABIOfFile(filepath.Join(dir, layout.library)); errors.Is(err, os.ErrNotExist) {
			err = fmt.Errorf("%s has no %s: run make there first", dir, layout.library)
		}
		return input, err
	}

	return locateInstalled(dir)
}

func locateInstalled(dir string) (*Input, error) {
	installed, err := scanDestDir(dir)
	if debs := debian.DebFilesIn(dir); err != nil && len(debs) > 0 {
		return locatePackageFolder(dir, debs)
	} else if err != nil {
		return nil, err
	}
	return &Input{Path: dir, Form: DestDir, Name: installed.name, ABI: installed.abi}, nil
}

func locateConfiguredMusl(dir string) (*Input, error) {
	settings := readSettings(dir, "config.mak")
	arch := settings.Value("ARCH") + settings.Value("SUBARCH")
	if arch == "" {
		return nil, fmt.Errorf("%s has no config.mak that sets ARCH: run ./configure there, or make distclean", dir)
	}

	if strings.Contains(string(settings), "\nSHARED_LIBS =\n") ||
		strings.Contains(string(settings), "\nSTATIC_LIBS =\n") {
		return nil, fmt.Errorf("%s has --disable-shared or --disable-static, and the checks need both libraries", dir)
	}

	for _, abi := range target.AllABIs {
		if abi.Info().MuslLoader == "/lib/ld-musl-"+arch+".so.1" {
			return &Input{
				Path: dir, Form: BuildFolder, Name: target.Musl, ABI: abi, Source: dir, Settings: settings,
			}, nil
		}
	}
	return nil, fmt.Errorf("%s is configured for %s, and abilab runs only %s", dir, arch, target.Join(target.ABIs))
}

func readSettings(dir, name string) Settings {
	return Settings(textfile.ReadOrEmpty(filepath.Join(dir, name)))
}

// sourceOf returns a build folder's srcdir, which musl records in config.mak and glibc in the Makefile.
func sourceOf(buildDir string) string {
	source := cmp.Or(readSettings(buildDir, "config.mak").Value("srcdir"),
		readSettings(buildDir, "Makefile").Value("srcdir"))
	if source == "" {
		return "an unknown folder"
	}
	if !filepath.IsAbs(source) {
		source = buildDir + "/" + source
	}
	resolved, _ := hostpath.Real(source) // Locate reports a missing folder
	return cmp.Or(resolved, source)
}

var exists = hostpath.Exists
