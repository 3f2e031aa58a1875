// Package oldkernel runs programs as if the kernel were older: a seccomp filter refuses the newer system calls.
package oldkernel

import (
	"path"
	"slices"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// Kernel is a simulated old kernel. Supports selects the targets whose libc can run on it.
type Kernel struct {
	// Name is used in the labels of facts. The seccomp filter refuses the calls that fixtures/errno/old_kernel/calls.h
	// lists as newer than Version.
	Name, Version string
	Supports      harness.Condition
}

// kernels are ordered from the oldest, which refuses the most calls.
var kernels = []Kernel{
	// No pipe2, dup3, accept4 or prlimit64. arm64 never had the calls that they replaced.
	{"linux-2-6-22", "2.6.22", func(t target.Target) bool { return harness.Musl(t) && t.ABI != target.ARM64 }},
	// glibc's minimum: no statx, rseq, membarrier, getrandom or execveat.
	{"linux-3-2", "3.2.0", everywhere},
	// No clone3, faccessat2 or time64.
	{"linux-4-19", "4.19.0", everywhere},
}

func everywhere(target.Target) bool { return true }

// Supported returns the old kernels that the target's libc supports, from the oldest.
func Supported(g *harness.Guest) []Kernel {
	return slices.DeleteFunc(slices.Clone(kernels), func(k Kernel) bool { return !g.Is(k.Supports) })
}

// Scope returns the scope for a check that uses an old kernel.
func Scope(conditions ...harness.Condition) harness.Scope {
	return harness.On(conditions...).Needs("CONFIG_SECCOMP_FILTER")
}

// Simulate returns a handle to the same guest. Programs that are started through the handle run as if on this kernel
// version. A launcher installs the seccomp filter, and exits with an error if any newer system call is not refused.
func (k Kernel) Simulate(g *harness.Guest) *harness.Guest {
	// The launcher is linked statically, so that variables such as LD_PRELOAD affect only the program that it starts.
	return g.StartedBy(g.Program("errno/old_kernel/launcher.c", harness.Static), k.Version)
}

// Repeat returns the body of a check that runs the named checks on the oldest kernel that the libc supports. With
// --effort N, it runs them on the N oldest.
func Repeat(suite *harness.Suite, names ...string) func(*harness.Guest) {
	return func(g *harness.Guest) {
		supported, checks := Supported(g), suite.Checks()
		for _, kernel := range supported[:min(g.Effort(), len(supported))] {
			view := kernel.Simulate(g.As(kernel.Name))
			for _, name := range names {
				index := slices.IndexFunc(checks, func(c *harness.Check) bool { return path.Base(c.ID) == name })
				if index < 0 {
					panic("there is no check " + name + " to repeat")
				}
				view.Repeat(checks[index])
			}
		}
	}
}
