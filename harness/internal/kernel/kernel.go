// Package kernel describes a built kernel, and recognises what --kernel names: a source tree, a build folder, an
// image or .debs.
package kernel

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/target"
)

// Kernel is a kernel that can be booted.
type Kernel struct {
	Arch    target.Arch
	Name    string // as uname -r prints it
	Version string // the version that is looked up in the list of known bugs
	Key     string // the cache key: a hash of the image and modules
	Image   string
	// BootImage is the file that QEMU loads: Image, or else the result of UnpackedImage.
	BootImage string
	Config    Config
	// Compiler is the compiler that built the kernel, if that is known, and Flags are the user's variables such as
	// KCFLAGS.
	Compiler string
	Flags    []string
	// Modules is the folder with modules.order, if modules came with the image.
	Modules string
	// Objects is kbuild's objtree (the folder with Module.symvers), and Source is its srctree (the folder with the top
	// Makefile). They are set for a user's kernel that modules can be built for.
	Objects, Source string
	// Vmlinux is the ELF file with the kernel's debug info, if the kernel came with its build folder.
	Vmlinux string
	// SourceTree is the user's source tree, if the kernel came with one.
	SourceTree string
	// Stale is set for an image that is older than its source.
	Stale bool
	// Stock is set for Debian's own kernels. If such a kernel lacks a feature that a check needs, the result is an
	// error and not a skip.
	Stock bool
	// Cache, if set, keeps the aliases of the modules between runs.
	Cache *cache.Cache `json:"-"`
}

const vmlinuzPrefix = "vmlinuz-"

// ReadInstalled reads the kernel that is installed below root, as a linux-image package lays it out.
func ReadInstalled(root string) (*Kernel, error) {
	// Debian's newer packages put the image beside its modules, and a maintainer script copies it to /boot.
	if images := hostpath.Glob(root, "lib/modules/*/vmlinuz"); len(images) == 1 {
		image := filepath.Join(root, images[0])
		k := &Kernel{Image: image, Modules: filepath.Dir(image), Name: filepath.Base(filepath.Dir(image))}
		if exists(k.Modules, "config") {
			return k, k.readConfig(filepath.Join(k.Modules, "config"))
		}
	}

	images, err := fs.Glob(os.DirFS(root), "boot/"+vmlinuzPrefix+"*")
	if err != nil || len(images) != 1 {
		return nil, errors.Join(err, fmt.Errorf("the packages hold %d files named boot/%s*, and should hold one; "+
			"a linux-binary package needs its linux-base and linux-modules", len(images), vmlinuzPrefix))
	}

	k := &Kernel{Image: filepath.Join(root, images[0]), Name: strings.TrimPrefix(images[0], "boot/"+vmlinuzPrefix)}
	k.Modules = filepath.Join(root, "lib/modules", k.Name)
	return k, k.readConfig(filepath.Join(root, "boot", "config-"+k.Name))
}

// FindHeaders sets Objects and Source if linux-headers packages for the kernel are unpacked below root.
func (k *Kernel) FindHeaders(root string) {
	buildDir := filepath.Join(root, "usr/src", "linux-headers-"+k.Name)
	if !exists(buildDir, "Module.symvers") {
		return
	}
	k.Objects, k.Source = buildDir, buildDir
	// Debian puts the top Makefile in a separate -common package. The Makefile in buildDir includes it by a path that
	// is valid only when the packages are installed, so look for that package below root.
	if commonDirs := hostpath.Glob(root, "usr/src/linux-headers-*-common"); len(commonDirs) == 1 {
		k.Source = filepath.Join(root, commonDirs[0])
	}
}

// ReadBuildDir reads the kernel that kbuild has built in buildDir. source is the source tree of that build.
func ReadBuildDir(buildDir, source string) (*Kernel, error) {
	k := &Kernel{Modules: buildDir, SourceTree: source}
	if err := k.readConfig(filepath.Join(buildDir, ".config")); err != nil {
		return nil, err
	}

	k.Image = filepath.Join(buildDir, k.Arch.Info().KernelImage)
	name, err := os.ReadFile(filepath.Join(buildDir, "include/config/kernel.release"))
	if err != nil || !exists(k.Image) {
		return nil, fmt.Errorf("%s has no %s: build the kernel there first", buildDir, k.Arch.Info().KernelImage)
	}

	k.Name = strings.TrimSpace(string(name))
	k.Version = k.Name
	if k.Compiler == "" {
		header := textfile.ReadOrEmpty(filepath.Join(buildDir, "include/generated/compile.h"))
		_, k.Compiler, _ = strings.Cut(header, "LINUX_COMPILER")
		k.Compiler = strings.Trim(k.Compiler, " \t\n\"")
	}
	if !exists(buildDir, "modules.order") {
		k.Modules, k.Config = "", k.Config.builtInOnly()
	}

	if exists(buildDir, "Module.symvers") {
		k.Objects, k.Source = buildDir, source
	}
	if exists(buildDir, "vmlinux") {
		k.Vmlinux = filepath.Join(buildDir, "vmlinux")
	}
	return k, nil
}

// SavedCommand returns the CC and the flags that a build folder's init/main.o was compiled with, if that file has been
// compiled.
func SavedCommand(buildDir string) (cc string, flags []string) {
	line := strutil.FirstLine(textfile.ReadOrEmpty(filepath.Join(buildDir, "init/.main.o.cmd")))
	_, command, _ := strings.Cut(line, " := ")
	cc, rest, ok := strings.Cut(command, " -Wp,-M")
	if !ok {
		return "", nil
	}
	rest, _, _ = strings.Cut(rest, " -DKBUILD_")
	return strings.TrimSpace(cc), strings.Fields(rest)
}

func (k *Kernel) readConfig(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}

	var ok bool
	k.Config = Config(text)
	k.Compiler = k.Config.Value(CompilerOption)
	if k.Arch, ok = k.Config.arch(); !ok {
		return fmt.Errorf("%s is not the config of a kernel for one of %s", path, target.Join(target.Arches))
	}
	return nil
}

var exists = hostpath.Exists
