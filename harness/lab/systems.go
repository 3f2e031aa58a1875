package lab

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/system"
	"github.com/abilab-dev/abilab/harness/target"
)

func loadSystems(flagValues []string) (systems []*system.Description, err error) {
	host, err := target.Host()
	if err != nil {
		return nil, err
	}

	var names []string
	for _, value := range flagValues {
		switch {
		case system.IsFile(value):
			names = append(names, value) // a path may contain a comma
		case value != "" && target.IsAll(value):
			names = append(names, builtInSystems(host)...)
		default:
			names = append(names, strings.Split(value, ",")...)
		}
	}

	for _, name := range names {
		s, err := system.Load(name)
		if err != nil {
			return nil, err
		}
		if !system.IsFile(name) && !runsOn(host, s) {
			return nil, fmt.Errorf("the system %s runs without a guest, so it needs an %s host", s.Name, s.Arch)
		}

		if i := slices.IndexFunc(systems, func(other *system.Description) bool { return other.Name == s.Name }); i < 0 {
			systems = append(systems, s)
		} else if systems[i].File != s.File {
			return nil, s.Errorf("name", "%s is named %s too, and their results could not be told apart",
				systems[i].File, s.Name)
		}
	}
	return systems, nil
}

// builtInSystems returns the built-in systems that a host can run.
func builtInSystems(host target.Arch) []string {
	return slices.DeleteFunc(slices.Clone(system.BuiltIn()), func(name string) bool {
		s, err := system.Load(name)
		return err == nil && !runsOn(host, s)
	})
}

// runsOn reports whether a host can run a built-in system. A system that runs outside QEMU, such as Wine, needs a host
// of the same architecture.
func runsOn(host target.Arch, builtIn *system.Description) bool {
	return builtIn.InGuest() || builtIn.Arch == host
}

// resolveSystems loads the --system files. If a file sets run.kernel and the user gave no --kernel, run.kernel is used
// as the value of --kernel.
func (s *Selection) resolveSystems() (systems []*system.Description, err error) {
	if systems, err = loadSystems(s.Systems); err != nil || len(systems) == 0 {
		return nil, err
	}

	if s.Release != "" || s.libcIsPath() {
		return nil, errors.New("--system cannot be combined with --release or a path as --libc: " +
			"the system file says where the compiler and the libc come from")
	}

	for _, sys := range systems {
		_, releaseErr := target.ParseRelease(sys.Run.Kernel)
		namesARelease := releaseErr == nil
		switch {
		case len(s.Kernel) > 0 && !sys.InGuest():
			return nil, sys.Errorf("run.command", "--kernel needs a guest, and this system runs through a command")
		case sys.Run.Kernel == "" || len(s.Kernel) > 0: // leave s.Kernel as it is
		case len(systems) > 1:
			return nil, sys.Errorf("run.kernel", "a system that names its kernel must be run alone")
		case namesARelease:
			s.Kernel = []string{sys.Run.Kernel}
		default:
			s.Kernel = []string{sys.HostPath(sys.Run.Kernel)}
			if _, err := kernel.Locate(s.Kernel); err != nil {
				return nil, sys.Errorf("run.kernel", "%w", err)
			}
		}
	}
	return systems, nil
}

// systemTargets returns the targets of the --system files that match --arch, --abi and --libc.
func (s Selection) systemTargets(
	overrides Overrides, kernelRelease target.Release,
) (targets []target.Target, err error) {
	userKernel := overrides.Kernel
	for _, sys := range overrides.Systems {
		if kernelRelease != "" && sys.Arch.Info().Flavour == "" { // Debian has no kernel for this architecture
			return nil, fmt.Errorf("%s has no kernel for %s's machine: give --kernel a path, or leave it out",
				kernelRelease, sys.Name)
		}

		// A zImage without a config does not show whether it is for ARMv5 or ARMv7, so trust the system file.
		if userKernel != nil && userKernel.Prebuilt != nil && userKernel.Prebuilt.Config == "" &&
			userKernel.Arch == target.ArchARMv7 && sys.Arch == target.ArchARMv5 {
			userKernel.Arch, userKernel.Prebuilt.Arch = sys.Arch, sys.Arch
		}

		if userKernel != nil && userKernel.Arch != "" && userKernel.Arch != sys.Arch {
			return nil, fmt.Errorf("the kernel in %s is for %s, and the system %s is for %s",
				userKernel.Path, userKernel.Arch, sys.Name, sys.Arch)
		}

		targets = append(targets, sys.Targets()...)
	}
	return s.Filter(targets)
}
