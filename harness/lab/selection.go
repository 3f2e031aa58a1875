package lab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/hosttools"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

// Selection is what a user typed to select targets, a kernel and a libc. Its Libc may be a release or a path.
type Selection struct {
	target.Selection
	Kernel  []string // a release, a path, or the paths of several .debs
	Kconfig []string // config options, or files that list them
	Systems []string // comma-separated names of built-in systems, or paths of system files
	CC      string   // gcc or clang; empty for gcc
	Guest   Guest

	libcFrom target.Release // set if Libc named an add-on release with a newer glibc, such as experimental
}

func (s Selection) libcIsPath() bool {
	return strings.Contains(s.Libc, "/") || s.Libc == "." || s.Libc == ".." || debian.AllDebFiles([]string{s.Libc})
}

// Resolve returns the selected targets that the user's kernel and libc can run. It builds nothing.
func (s Selection) Resolve() (targets []target.Target, overrides Overrides, err error) {
	systems, err := s.resolveSystems()
	if err != nil {
		return nil, overrides, err
	}

	var kernelRelease target.Release
	if len(s.Kernel) == 1 {
		kernelRelease, _ = target.ParseRelease(s.Kernel[0])
	}

	if len(s.Kernel) > 0 && kernelRelease == "" {
		if overrides, err = s.locateKernel(); err != nil {
			return nil, overrides, err
		}
	}
	if len(s.Kconfig) > 0 && (overrides.Kernel == nil || overrides.Kernel.SourceTree == "") {
		return nil, overrides, errors.New("--kconfig needs a source tree as --kernel, with no .config of its own")
	}

	if s.libcIsPath() {
		err = s.locateLibc(&overrides)
	} else if systems == nil {
		err = s.resolveLibcRelease()
	}
	if err != nil {
		return nil, overrides, err
	}

	if overrides.Systems = systems; systems != nil {
		targets, err = s.systemTargets(overrides, kernelRelease)
	} else {
		targets, err = s.Targets()
	}
	if err != nil {
		return nil, overrides, err
	}

	if targets, err = s.applyOverrides(targets, overrides, kernelRelease); err == nil {
		targets, err = s.applyCompiler(targets, &overrides)
	}
	if err == nil {
		targets = s.omitX32(targets, &overrides)
		err = s.resolveGuest(targets, &overrides)
	}
	return targets, overrides, err
}

func (s Selection) resolveGuest(targets []target.Target, overrides *Overrides) (err error) {
	if overrides.Guest, err = s.Guest.resolve(); err != nil {
		return err
	}

	if overrides.Kernel != nil && overrides.Kernel.SourceTree != "" {
		// If the guest's settings and the user's --kconfig both set an option, the value from --kconfig is used.
		for _, option := range overrides.Guest.requiredKconfig() {
			if name, _, _ := strings.Cut(option, "="); strutil.Lookup(overrides.Kconfig, name) == "" {
				overrides.Kconfig = append(overrides.Kconfig, option)
			}
		}
	}
	return overrides.Guest.checkTargets(targets)
}

func (s Selection) applyOverrides(
	targets []target.Target, overrides Overrides, kernelRelease target.Release,
) (_ []target.Target, err error) {
	for i := range targets {
		targets[i].Kernel = kernelRelease
		targets[i].OwnKernel, targets[i].OwnLibc = overrides.Kernel != nil, overrides.Libc != nil
		targets[i].LibcFrom, targets[i].OneCPU = s.libcFrom, s.Guest.CPUs == 1
	}

	if overrides.Kernel != nil && overrides.Kernel.Arch != "" {
		targets, err = s.keepUsable(targets, func(t target.Target) bool { return t.Arch == overrides.Kernel.Arch })
		if err != nil {
			return nil, fmt.Errorf("the kernel in %s is for %s, %w", overrides.Kernel.Path, overrides.Kernel.Arch, err)
		}
	}

	if overrides.Libc != nil && overrides.Libc.ABI != "" {
		targets, err = s.keepUsable(targets, func(t target.Target) bool { return t.ABI == overrides.Libc.ABI })
		if err != nil {
			return nil, fmt.Errorf("the libc in %s is for %s, %w", overrides.Libc.Path, overrides.Libc.ABI, err)
		}
	}
	return targets, nil
}

// keepUsable returns the targets for which isUsable is true. It fails if that would drop an arch or ABI that the
// user named. The error begins with "and", so put the reason before it.
func (s Selection) keepUsable(targets []target.Target, isUsable func(target.Target) bool) ([]target.Target, error) {
	usableTargets := slices.DeleteFunc(slices.Clone(targets), func(t target.Target) bool { return !isUsable(t) })
	for _, t := range targets {
		hasArch := slices.ContainsFunc(usableTargets, func(kept target.Target) bool { return kept.Arch == t.Arch })
		hasABI := slices.ContainsFunc(usableTargets, func(kept target.Target) bool { return kept.ABI == t.ABI })
		if len(usableTargets) == 0 || !target.IsAll(s.Arch) && !hasArch || !target.IsAll(s.ABI) && !hasABI {
			return nil, fmt.Errorf("and cannot be used for %s: leave out --arch and --abi, or give another build", t)
		}
	}
	return usableTargets, nil
}

func (s *Selection) locateKernel() (overrides Overrides, err error) {
	overrides.Launcher, overrides.CrossCompile = crossCompileFromEnvironment()
	overrides.LLVM = build.CommandFromEnvironment("LLVM")
	if overrides.Kernel, err = kernel.Locate(s.Kernel); err != nil {
		return overrides, err
	}

	// kbuild does not read CFLAGS, so take the user's flags from kbuild's own variables.
	overrides.KernelFlags = build.FlagsFromEnvironment("KCPPFLAGS", "KAFLAGS", "KCFLAGS")
	if overrides.Kernel.SourceTree != "" {
		overrides.CC = userCC()
		if s.Arch == "" && s.ABI == "" && s.Systems == nil {
			s.Arch = string(archFromKbuild(os.Getenv("ARCH"), filepath.Base(overrides.CrossCompile)))
			if s.Arch == "" && overrides.CC != "" {
				s.Arch = string(hosttools.ABIOf(overrides.CC).Info().Compiler)
			}
		}
	}

	for _, optionOrFile := range s.Kconfig {
		lines, err := kernel.ParseFragment(optionOrFile)
		if err != nil {
			return overrides, err
		}
		overrides.Kconfig = append(overrides.Kconfig, lines...)
	}
	return overrides, nil
}

// resolveLibcRelease handles a --libc that names a release, and so means that release's glibc.
func (s *Selection) resolveLibcRelease() error {
	libcRelease, _ := target.ParseRelease(s.Libc)
	if libcRelease == "" {
		return nil
	}

	selectedRelease, _ := target.ParseRelease(cmp.Or(s.Release, string(libcRelease.Base())))
	if selectedRelease != libcRelease && selectedRelease != libcRelease.Base() {
		return fmt.Errorf("%s's glibc goes with the compiler and packages of %s: leave out --release, "+
			"and choose the kernel with --kernel", libcRelease, libcRelease.Base())
	}

	if s.Release, s.Libc = string(selectedRelease), string(target.Glibc); libcRelease != selectedRelease {
		s.libcFrom = libcRelease
	}
	return nil
}

func (s *Selection) locateLibc(overrides *Overrides) (err error) {
	if overrides.Libc, err = sysroot.Locate(s.Libc); err != nil {
		return err
	}
	if s.Libc = string(overrides.Libc.Name); overrides.Libc.Form != sysroot.SourceTree {
		return nil
	}

	overrides.CC, overrides.LibcFlags = userCC(), build.FlagsFromEnvironment(sysroot.FlagVariables...)
	if overrides.CC != "" && s.Arch == "" && s.ABI == "" && s.Systems == nil {
		overrides.Libc.ABI = hosttools.ABIOf(overrides.CC, strings.Fields(overrides.LibcFlags.Value("CFLAGS"))...)
	}
	return nil
}

// crossCompileFromEnvironment splits a CROSS_COMPILE such as "ccache aarch64-linux-gnu-", or "ccache " for a native
// build, after its last space.
func crossCompileFromEnvironment() (launcher, prefix string) {
	value := build.CommandFromEnvironment("CROSS_COMPILE")
	if value != "" && !strings.HasSuffix(value, "-") && strings.HasSuffix(os.Getenv("CROSS_COMPILE"), " ") {
		value += " "
	}

	start := strings.LastIndex(value, " ") + 1
	return value[:start], value[start:]
}

// userCC returns the compiler for the user's kernel or libc. It ignores CC="abilab cc ... --", which is meant for
// building another project and itself needs a libc.
func userCC() string {
	cc := build.CommandFromEnvironment("CC")
	if words := strings.Fields(cc); slices.Contains(words, "--") && slices.Index(words, "cc") > 0 {
		return ""
	}
	return cc
}

// archFromKbuild returns the architecture that ARCH or CROSS_COMPILE names, or "" if it is not supported.
func archFromKbuild(arch, crossCompile string) target.Arch {
	cpu, _, _ := strings.Cut(crossCompile, "-")
	for _, a := range target.Arches {
		for _, word := range []string{arch, cpu} {
			if parsed, _ := target.ParseArch(word); parsed == a || word == a.Info().Kbuild {
				return a
			}
		}
	}
	return ""
}
