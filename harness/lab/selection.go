package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/hosttools"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

// Selection is what a user typed to pick targets and their parts. Its Libc may be a path.
type Selection struct {
	target.Selection
	Kernel  []string // a release, a path, or the paths of several .debs
	Kconfig []string // options, or files of them
	Systems []string // lists of names, or files
}

func (s Selection) libcIsPath() bool {
	return strings.Contains(s.Libc, "/") || s.Libc == "." || s.Libc == ".."
}

// Resolve returns the targets, narrowed to what the user's own parts can run. It builds nothing.
func (s Selection) Resolve() (targets []target.Target, own Overrides, err error) {
	systems, err := s.adoptSystems()
	if err != nil {
		return nil, own, err
	}
	var release target.Release
	if len(s.Kernel) == 1 {
		release, _ = target.ParseRelease(s.Kernel[0])
	}
	if len(s.Kernel) > 0 && release == "" {
		if own, err = s.locateKernel(); err != nil {
			return nil, own, err
		}
	}
	if len(s.Kconfig) > 0 && (own.Kernel == nil || own.Kernel.SourceTree == "") {
		return nil, own, errors.New("--kconfig needs a source tree as --kernel, with no .config of its own")
	}
	if s.libcIsPath() {
		if err = s.locateLibc(&own); err != nil {
			return nil, own, err
		}
	}
	if own.Systems = systems; systems != nil {
		targets, err = s.systemTargets(own, release)
	} else {
		targets, err = s.Targets()
	}
	if err != nil {
		return nil, own, err
	}
	targets, err = s.withOwn(targets, own, release)
	return targets, own, err
}

func (s Selection) withOwn(targets []target.Target, own Overrides, release target.Release) (_ []target.Target, err error) {
	for i := range targets {
		targets[i].Kernel, targets[i].OwnKernel, targets[i].OwnLibc = release, own.Kernel != nil, own.Libc != nil
	}
	if own.Kernel != nil && own.Kernel.Arch != "" {
		if targets, err = s.keep(targets, func(t target.Target) bool { return t.Arch == own.Kernel.Arch }); err != nil {
			return nil, fmt.Errorf("the kernel in %s is for %s, %w", own.Kernel.Path, own.Kernel.Arch, err)
		}
	}
	if own.Libc != nil && own.Libc.ABI != "" {
		if targets, err = s.keep(targets, func(t target.Target) bool { return t.ABI == own.Libc.ABI }); err != nil {
			return nil, fmt.Errorf("the libc in %s is for %s, %w", own.Libc.Path, own.Libc.ABI, err)
		}
	}
	return targets, nil
}

// keep narrows the targets, unless that would drop an arch or ABI that the user named.
func (s Selection) keep(targets []target.Target, fits func(target.Target) bool) ([]target.Target, error) {
	kept := slices.DeleteFunc(slices.Clone(targets), func(t target.Target) bool { return !fits(t) })
	for _, t := range targets {
		hasArch := slices.ContainsFunc(kept, func(k target.Target) bool { return k.Arch == t.Arch })
		hasABI := slices.ContainsFunc(kept, func(k target.Target) bool { return k.ABI == t.ABI })
		if len(kept) == 0 || !target.IsAll(s.Arch) && !hasArch || !target.IsAll(s.ABI) && !hasABI {
			return nil, fmt.Errorf("and cannot serve %s: leave out --arch and --abi, or give a build for that", t)
		}
	}
	return kept, nil
}

func (s *Selection) locateKernel() (own Overrides, err error) {
	own.CrossCompile, own.LLVM = build.CommandFromEnvironment("CROSS_COMPILE"), build.CommandFromEnvironment("LLVM")
	if own.Kernel, err = kernel.Locate(s.Kernel); err != nil {
		return own, err
	}
	// kbuild does not read CFLAGS, which are for programs.
	own.KernelFlags = build.FlagsFromEnvironment("KCPPFLAGS", "KAFLAGS", "KCFLAGS")
	if own.Kernel.SourceTree != "" {
		own.CC = build.CommandFromEnvironment("CC")
		if s.Arch == "" && s.ABI == "" && s.Systems == nil {
			s.Arch = string(archFromKbuild(os.Getenv("ARCH"), filepath.Base(own.CrossCompile)))
			if s.Arch == "" && own.CC != "" {
				s.Arch = string(hosttools.ABIOf(own.CC).Info().Compiler)
			}
		}
	}

	for _, given := range s.Kconfig {
		lines, err := kernel.ParseFragment(given)
		if err != nil {
			return own, err
		}
		own.Kconfig = append(own.Kconfig, lines...)
	}
	return own, nil
}

func (s *Selection) locateLibc(own *Overrides) (err error) {
	if own.Libc, err = sysroot.Locate(s.Libc); err != nil {
		return err
	}
	if s.Libc = string(own.Libc.Name); own.Libc.Form != sysroot.SourceTree {
		return nil
	}

	own.CC, own.LibcFlags = build.CommandFromEnvironment("CC"), build.FlagsFromEnvironment(sysroot.FlagVariables...)
	if own.CC != "" && s.Arch == "" && s.ABI == "" && s.Systems == nil {
		own.Libc.ABI = hosttools.ABIOf(own.CC, strings.Fields(own.LibcFlags.Value("CFLAGS"))...)
	}
	return nil
}

// archFromKbuild returns "" if kbuild's variables name no architecture of ours.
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
