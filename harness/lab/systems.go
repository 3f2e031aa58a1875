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

func loadSystems(given []string) (systems []*system.Description, err error) {
	var each []string
	for _, value := range given {
		switch {
		case system.IsFile(value):
			each = append(each, value) // a path may hold a comma
		case value != "" && target.IsAll(value):
			each = append(each, system.BuiltIn()...)
		default:
			each = append(each, strings.Split(value, ",")...)
		}
	}
	for _, one := range each {
		s, err := system.Load(one)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(systems, func(other *system.Description) bool { return other.Name == s.Name }); i < 0 {
			systems = append(systems, s)
		} else if systems[i].File != s.File {
			return nil, s.Errorf("name", "%s is named %s too, and their results could not be told apart", systems[i].File, s.Name)
		}
	}
	return systems, nil
}

// adoptSystems reads the systems, and takes a kernel that one of them names as if --kernel had.
func (s *Selection) adoptSystems() (systems []*system.Description, err error) {
	if systems, err = loadSystems(s.Systems); err != nil || len(systems) == 0 {
		return nil, err
	}
	if s.Release != "" || s.libcIsPath() {
		return nil, errors.New("--system does not go with --release or a path as --libc: its file says where its parts come from")
	}
	for _, one := range systems {
		_, notRelease := target.ParseRelease(one.Run.Kernel)
		switch {
		case len(s.Kernel) > 0 && !one.InGuest():
			return nil, one.Errorf("run.command", "--kernel needs a guest, and this system runs through a command")
		case one.Run.Kernel == "" || len(s.Kernel) > 0:
		case len(systems) > 1:
			return nil, one.Errorf("run.kernel", "a system that names its kernel must be run alone")
		case notRelease == nil:
			s.Kernel = []string{one.Run.Kernel}
		default:
			s.Kernel = []string{one.HostPath(one.Run.Kernel)}
			if _, err := kernel.Locate(s.Kernel); err != nil {
				return nil, one.Errorf("run.kernel", "%w", err)
			}
		}
	}
	return systems, nil
}

// systemTargets narrows the systems' targets by arch, ABI and libc.
func (s Selection) systemTargets(own Overrides, kernelRelease target.Release) (targets []target.Target, err error) {
	for _, one := range own.Systems {
		if kernelRelease != "" && one.Arch.Info().Flavour == "" {
			return nil, fmt.Errorf("%s has no kernel for %s's machine: give --kernel a path, or leave it out", kernelRelease, one.Name)
		}
		// A bare zImage does not tell which ARM it is for.
		if k := own.Kernel; k != nil && k.Prebuilt != nil && k.Prebuilt.Config == "" && k.Arch == target.ArchARMv7 && one.Arch == target.ArchARMv5 {
			k.Arch, k.Prebuilt.Arch = one.Arch, one.Arch
		}
		if k := own.Kernel; k != nil && k.Arch != "" && k.Arch != one.Arch {
			return nil, fmt.Errorf("the kernel in %s is for %s, and the system %s is for %s", k.Path, k.Arch, one.Name, one.Arch)
		}
		targets = append(targets, one.Targets()...)
	}
	return s.Among(targets)
}
