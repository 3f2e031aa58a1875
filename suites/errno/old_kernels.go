package errno

import (
	"maps"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/suites/internal/oldkernel"
)

func init() {
	suite.Check("on-old-kernels",
		"errno starts at zero, stays private and is preserved when newer system calls are refused",
		ImplementationDefined, oldkernel.Scope(), Cites("the sources of the repeated checks; syscalls(2)"),
		oldkernel.Repeat(suite,
			"zero-at-startup", "zero-at-static-startup", "zero-in-new-thread", "threads-isolated", "success-preserves",
			"every-wrapper-stores", "fork-copies", "alive-in-cancellation", "thread-return-preserves"))

	for _, check := range fallbackChecks {
		suite.Check("fallbacks-"+check.idSuffix,
			check.description+" give the same results and errors with and without the newer system calls",
			ImplementationDefined, oldkernel.Scope().Needs(check.kernelConfig...),
			Cites("the manual page of each function; glibc, sysdeps/unix/sysv/linux; musl, src"),
			check.expectOnOldAndCurrentKernel)
	}
}

// fallbackCheck describes one errno/fallbacks-* check. scenario is the argument that selects a group of calls in
// fixtures/errno/old_kernel/fallbacks.c, and kernelConfig lists the options that those calls need.
type fallbackCheck struct {
	idSuffix, scenario, description string
	kernelConfig                    []string
	wants                           []fallbackWants
}

// fallbackWants returns the expected facts for one group of libc calls, such as the timer functions.
type fallbackWants func(*Guest, fallbackRun) Want

// fallbackRun says whether a probe ran on a simulated old kernel, and whether its time_t has 64 bits.
type fallbackRun struct{ isOldKernel, hasTime64 bool }

func (f fallbackCheck) expectOnOldAndCurrentKernel(g *Guest) {
	expect := func(g *Guest, isOldKernel bool, flags Option) {
		facts := g.Probe("errno/old_kernel/fallbacks.c", flags, Flags("-Wl,--no-as-needed", "-lrt"), Args(f.scenario))
		// clone3's error shows whether the old kernel was really simulated.
		clone3 := Equal("EINVAL")
		if isOldKernel {
			clone3 = Equal("ENOSYS")
		}
		Expect(facts).To(HaveFact("clone3", clone3))

		for _, want := range f.wants {
			Expect(facts).To(HaveFacts(want(g, fallbackRun{isOldKernel, facts.Int("time_bits") == 64})))
		}
	}

	const onCurrentKernel, onOldKernel = false, true
	for _, width := range timeWidths(g) {
		expect(g.As(width.label).As("current"), onCurrentKernel, width.flags)
		oldestKernel := oldkernel.Supported(g)[0]
		expect(oldestKernel.Simulate(g.As(width.label).As("old")), onOldKernel, width.flags)
	}
}

type timeWidth struct {
	label string
	flags Option
}

// timeWidths returns the widths of time_t that programs can choose.
func timeWidths(g *Guest) []timeWidth {
	if g.Is(Musl) || !g.Is(ABI(target.I386, target.ARMv7, target.ARMv5)) {
		return []timeWidth{{"time64", Flags()}}
	}

	widths := []timeWidth{{"time32", Flags("-U_TIME_BITS")}}
	if g.LibcAtLeast("2.34") {
		widths = append(widths, timeWidth{"time64", Flags("-U_TIME_BITS", "-D_TIME_BITS=64", "-D_FILE_OFFSET_BITS=64")})
	}
	return widths
}

// wantEach expects each of the named facts to have the given value.
func wantEach[T int | string](value T, facts ...string) Want {
	want := Want{}
	for _, fact := range facts {
		want[fact] = Equal(value)
	}
	return want
}

func mergeWants(parts ...Want) Want {
	want := Want{}
	for _, part := range parts {
		maps.Copy(want, part)
	}
	return want
}

// wantAfter2038 expects the given value from the calls that are passed a time after 2038. On an old kernel, a 32-bit
// libc may refuse such a time, but it must not truncate it to 32 bits.
func wantAfter2038[T int | string](g *Guest, run fallbackRun, value T, facts ...string) Want {
	if !run.hasTime64 {
		return nil
	}

	want := wantEach(value, facts...)
	if run.isOldKernel && g.LongBytes() == 4 {
		for fact := range want {
			want[fact] = Or(want[fact], Equal("EOVERFLOW"), Equal("EOPNOTSUPP"))
		}
	}
	return want
}
