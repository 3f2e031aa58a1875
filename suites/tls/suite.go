// Package tls checks dlopen and static TLS.
//
// A probe is a C test program that prints facts, which are named values. glibc's static TLS surplus is the static TLS
// that is left for dlopened libraries. Check ids call it the reserve.
package tls

import (
	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness"
)

var suite = harness.NewSuite("tls", fixtures.Suites)

// Checks returns the suite's checks.
var Checks = suite.Checks
