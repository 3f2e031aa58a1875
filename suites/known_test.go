package suites_test

import (
	"strings"
	"testing"

	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/suites"
)

// known.toml lists ranges of kernel versions that have a bug. Debian's kernels cover only a few versions in each range,
// so this test checks where the ranges begin and end.
func TestKernelDeviationsFollowUpstreamFixes(t *testing.T) {
	list := suites.Catalog().Known
	for _, c := range []struct{ check, broken, fixed string }{
		{
			"errno/registers-private-across-abis",
			"5.10.230 5.11.0-rc1 5.15.173 6.1.119-1 6.6.63 6.11.10 6.12.0-rc1 6.12.0-dirty 6.12.1+",
			"5.10.231 5.15.174 6.1.120-1 6.6.64 6.11.11 6.12.2 6.13.0-rc1 7.3.0",
		},
		{
			"compat/block-size",
			"5.10.223-1 6.12.117-1 7.2.13-1 7.3~rc7-1~exp1 7.4.0-rc1",
			"6.1.193 6.12.118-1 7.3.5 7.4.0-rc2 7.4.0",
		},
		{"compat/namespace-type", "6.1.176-1 6.2.16", "6.3.0-rc1 6.6.0"},
	} {
		for versions, want := range map[string]int{c.broken: 1, c.fixed: 0} {
			for version := range strings.FieldsSeq(versions) {
				environment := known.Environment{Arch: target.ArchARM64, ABI: target.ARMv7, KernelVersion: version}
				if got := len(list.For(c.check, environment)); got != want {
					t.Errorf("%s on %s: got %d deviations, want %d", c.check, version, got, want)
				}
			}
		}
	}
}

func TestSweepCheckInheritsEnottyDeviationsUnlessItHasItsOwn(t *testing.T) {
	list := suites.Catalog().Known
	environment := known.Environment{Arch: target.ArchARM64, ABI: target.ARMv7, KernelVersion: "6.12.117"}
	for _, check := range []string{"compat/sweep/atm-socket/ATM_GETTYPE", "compat/sweep/atm-socket/ATM_GETNAMES"} {
		if got := len(list.For(check, environment)); got != 1 {
			t.Errorf("%s has %d deviations, want 1", check, got)
		}
	}
}
