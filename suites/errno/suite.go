// Package errno holds the checks of errno and the thread pointer, each a thread's own.
package errno

import (
	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness"
)

var suite = harness.NewSuite("errno", fixtures.Suites)

// Checks returns the suite's checks.
func Checks() []*harness.Check { return suite.Checks() }
