package build

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/images"
)

// KernelFragment returns the Kconfig options that abilab builds a kernel tree with, on top of allnoconfig.
func KernelFragment(arch target.Arch) (string, error) {
	var fragment []byte
	for _, name := range []string{"common", string(arch)} {
		text, err := fs.ReadFile(images.KernelConfigs, "kernel/"+name+".config")
		if err != nil {
			return "", err
		}
		fragment = append(fragment, text...)
	}
	return string(fragment), nil
}

// Kernel builds a Linux source tree. required and optional are additional config lines, such as CONFIG_KASAN=y. It is
// an error if a required line does not take effect, but Kconfig may drop an optional one.
func (w Workspace) Kernel(
	ctx context.Context, source string, arch target.Arch, required []string, optional ...string,
) (*kernel.Kernel, error) {
	fragment, err := KernelFragment(arch)
	if err != nil {
		return nil, err
	}

	fragment += strings.Join(slices.Concat(optional, required), "\n") + "\n"
	if err := checkOptionsDefined(source, required); err != nil {
		return nil, err
	}

	config := w.objPath(".config")
	r := recipe{watchedDirs: []string{source}, settings: fragment}
	r.makeWouldMiss = func(c changes) bool { return w.kbuildWouldMiss(source, arch, c) }
	r.run = func(c changes) error {
		isKconfig := func(path string) bool { return strings.Contains(filepath.Base(path), "Kconfig") }
		if c.cleanBuild || c.needsConfigure || slices.ContainsFunc(c.all(), isKconfig) {
			const name = "abilab.config"
			if err := w.write(name, fragment); err != nil {
				return err
			}
			if err := w.kbuild(ctx, source, arch, "KCONFIG_ALLCONFIG="+name, "allnoconfig"); err != nil {
				return err
			}
		}

		text, err := os.ReadFile(config)
		if err != nil {
			return err
		}
		if err := checkOptionsApplied(kernel.Config(text), required); err != nil {
			return &CompileError{w.Label, err.Error()}
		}

		flags := w.Compiler.withKernelLineTables(w.Compiler.KbuildVars, kernel.Config(text))
		return w.buildKernel(ctx, source, arch, flags...)
	}
	if err := w.update(ctx, r); err != nil {
		return nil, err
	}
	return w.builtKernel(source, arch)
}

func (w Workspace) kbuild(ctx context.Context, source string, arch target.Arch, args ...string) error {
	return w.runCommands(ctx, func(toolboxPath pathMapper) [][]string {
		folderArgs := []string{"-C", toolboxPath(source), "ARCH=" + arch.Info().Kbuild}
		if source != w.objPath() {
			folderArgs = append(folderArgs, "O="+toolboxPath(w.objPath()))
		}
		return [][]string{parallelMake(slices.Concat(folderArgs, w.Compiler.KbuildVars, args)...)}
	})
}

func (w Workspace) buildKernel(ctx context.Context, source string, arch target.Arch, args ...string) error {
	args = append(args, filepath.Base(arch.Info().KernelImage))
	if kernel.Config(textfile.ReadOrEmpty(w.objPath(".config"))).Has("CONFIG_MODULES") {
		args = append(args, "modules")
	}
	if arch.Info().DeviceTree != "" {
		args = append(args, "dtbs")
	}
	return w.kbuild(ctx, source, arch, args...)
}

func (w Workspace) builtKernel(source string, arch target.Arch) (*kernel.Kernel, error) {
	k, err := kernel.ReadBuildDir(w.objPath(), source)
	if err == nil && arch.Info().DeviceTree != "" {
		k.Image, err = appendDeviceTree(k.Image, arch.Info().DeviceTree)
	}
	return k, err
}

const deviceTreeSuffix = "-dtb"

// appendDeviceTree writes a copy of an image with a device tree appended, and returns the copy's path.
func appendDeviceTree(image, name string) (string, error) {
	folder := filepath.Dir(image)
	matches := hostpath.Glob(folder, "dts/*/"+name) // since Linux 6.5 each vendor has a folder
	dtb, err := os.ReadFile(filepath.Join(folder, append(matches, "dts/"+name)[0]))
	if err != nil {
		return "", err
	}

	imageData, err := os.ReadFile(image)
	if err != nil {
		return "", err
	}
	return image + deviceTreeSuffix, os.WriteFile(image+deviceTreeSuffix, append(imageData, dtb...), 0o644)
}

// checkOptionsDefined detects a misspelt option that is set to n or "". checkOptionsApplied cannot detect it, because
// an option that is missing from .config looks the same as one that is off.
func checkOptionsDefined(source string, options []string) error {
	var names []string
	for _, option := range options {
		if name, value, _ := strings.Cut(option, "="); value == "n" || value == `""` {
			names = append(names, name)
		}
	}

	undefined, err := kernel.UndefinedOptions(source, names)
	if err == nil && len(undefined) > 0 {
		err = fmt.Errorf("--kconfig: no Kconfig in %s has %s", source, strings.Join(undefined, ", "))
	}
	return err
}

// checkOptionsApplied checks that config has the options, because Kconfig silently drops one with unmet dependencies.
func checkOptionsApplied(config kernel.Config, options []string) error {
	for _, option := range options {
		name, want, _ := strings.Cut(option, "=")
		if got := config.Value(name); got != strings.Trim(want, `"`) && (want != "n" || got != "") {
			return fmt.Errorf("--kconfig %s did not take effect: the option does not exist in this tree, "+
				"or depends on others that must be given too", option)
		}
	}
	return nil
}
