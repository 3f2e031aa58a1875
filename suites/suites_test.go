package suites_test

import (
	"flag"
	"testing"

	// Without this import the ginkgo command takes the package for plain tests, and drops its flags.
	_ "github.com/onsi/ginkgo/v2"

	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/suites"
)

var selection target.Selection

func init() {
	flag.StringVar(&selection.Release, "release", "", "as for abilab run")
	flag.StringVar(&selection.Arch, "arch", "", "as for abilab run")
	flag.StringVar(&selection.ABI, "abi", "", "as for abilab run")
	flag.StringVar(&selection.Libc, "libc", "", "as for abilab run")
}

func TestSuites(t *testing.T) { run.Specs(t, suites.Catalog(), selection) }
