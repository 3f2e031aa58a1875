// Package tls checks dlopen and static TLS.
package tls

import (
	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness"
)

var suite = harness.NewSuite("tls", fixtures.Suites)

// Checks returns the suite's checks.
var Checks = suite.Checks
