//go:build tlsmodel

package loadertest_test

import (
	"flag"
	"testing"

	"github.com/abilab-dev/abilab/harness/target"
)

var (
	cases   = flag.Int("cases", 1000, "number of cases to generate")
	release = flag.String("release", "all", "releases to run on")
	abi     = flag.String("abi", "", "ABIs to run on")
	libc    = flag.String("libc", "", "libcs to run on")
)

func TestModelAgreesWithTheLoaderEverywhere(t *testing.T) {
	counts := runCases(t, target.Selection{Release: *release, ABI: *abi, Libc: *libc}, *cases)
	for _, category := range []string{
		"fits", "fails for space", "fails for alignment", "fails for unsupported",
		"fails at start-up", "forced by another library", "audited",
		"has dlclose", "has dlmopen", "has use", "fails for in use", "gets space back", "loses space",
		"unloads several blocks at once", "withholds preload",
		"fixed by tunable", "fixed by preload", "fixed by order", "fixed by rebuild", "fixed by shrink",
	} {
		if counts[category] == 0 {
			t.Errorf("no case is in the category %q", category)
		}
	}
}
