// Package lab selects targets, and finds the kernel, libc or system that a user gives in place of Debian's.
//
// A system file is a TOML file, given with --system, that describes another libc or operating system.
package lab

import (
	"cmp"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/hosttools"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/system"
	"github.com/abilab-dev/abilab/harness/target"
)

// Overrides holds the kernel, libc or systems that a user gives in place of Debian's.
type Overrides struct {
	Kernel  *kernel.Input
	Kconfig []string // additional config lines for a kernel source tree
	Libc    *sysroot.Input
	hosttools.UserToolchain
	// KernelFlags and LibcFlags are the compiler flags that abilab uses when it builds the kernel or the libc.
	KernelFlags, LibcFlags build.Flags
	// OmitsX32 is set if x32 was left out of the targets, because Kernel cannot run it.
	OmitsX32 bool
	// Systems, if set, replace all of Debian's targets.
	Systems []*system.Description
	Guest   ResolvedGuest
}

// SystemDescription returns the system file of a target. It is empty for Debian's targets.
func (o Overrides) SystemDescription(t target.Target) *system.Description {
	for _, s := range o.Systems {
		if s.Name == t.System.Name {
			return s
		}
	}
	return &system.Description{}
}

// Flags returns the command-line flags that select exactly the target t, followed by the flags for the guest.
func (o Overrides) Flags(t target.Target) []string {
	flags := o.targetFlags(t)
	if t.CC != target.GCC {
		flags = append(flags, "--cc", string(t.CC))
	}
	return append(flags, o.Guest.Flags()...)
}

func (o Overrides) targetFlags(t target.Target) []string {
	if s := o.SystemDescription(t); s.Dir != "" { // the user's own system file
		return []string{"--system", s.File, "--libc", string(t.Libc)}
	} else if s.Name != "" { // a built-in system
		return []string{"--system", s.Name, "--libc", string(t.Libc)}
	}

	libc := cmp.Or(string(t.LibcFrom), string(t.Libc))
	if o.Libc != nil {
		libc = o.Libc.Path
	}
	return []string{"--release", string(t.Release), "--arch", string(t.Arch), "--abi", string(t.ABI), "--libc", libc}
}

// Libcs returns the names of the systems' libcs, which a list of known bugs may refer to.
func (o Overrides) Libcs() (libcs []target.Libc) {
	for _, s := range o.Systems {
		libcs = append(libcs, s.Libcs...)
	}
	return libcs
}

// KernelSource returns the source tree of the user's kernel, or "" if the kernel was given as an image or packages.
func (o Overrides) KernelSource() string {
	if o.Kernel == nil {
		return ""
	} else if o.Kernel.Path == o.Kernel.Objects { // --kernel named a kbuild output folder
		return o.Kernel.Source
	}
	return o.Kernel.SourceTree
}

// LibcSource returns the source tree of the user's libc, or "" if it was given as a DESTDIR.
func (o Overrides) LibcSource() string {
	if o.Libc == nil {
		return ""
	}
	return o.Libc.Source
}

// WithCopy returns overrides that build from dir, which is a copy of the user's kernel or libc source tree. Results
// still name the user's paths.
func (o Overrides) WithCopy(dir string) Overrides {
	if o.KernelSource() == "" {
		o.Libc = new(*o.Libc)
		o.Libc.Source, o.Libc.CopyOf = dir, o.Libc.Source
	} else if o.Kernel.SourceTree != "" {
		o.Kernel = new(*o.Kernel)
		o.Kernel.SourceTree = dir
	}
	return o
}

// Trees returns the user's kernel and libc trees that abilab may have to compile.
func (o Overrides) Trees() (paths []string) {
	if o.Kernel != nil && (o.Kernel.SourceTree != "" || o.Kernel.InTree()) {
		paths = append(paths, o.Kernel.Path)
	}
	if o.Libc != nil && o.Libc.Form != sysroot.DestDir {
		paths = append(paths, o.Libc.Path)
	}
	return paths
}
