// Package errno checks that errno and the thread-pointer registers are private to each thread.
//
// A probe is a C test program that prints facts, which are named values.
package errno

import (
	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness"
)

var suite = harness.NewSuite("errno", fixtures.Suites)

// Checks returns the suite's checks.
var Checks = suite.Checks
