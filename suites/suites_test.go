package suites_test

import (
	"testing"

	// Without this import, the ginkgo command treats the package as plain Go tests and drops its flags.
	_ "github.com/onsi/ginkgo/v2"

	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/suites"
)

var setup = run.Flags(run.Setup{})

func TestSuites(t *testing.T) { run.Specs(t, suites.Catalog(), *setup) }
