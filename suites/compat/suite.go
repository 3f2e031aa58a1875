// Package compat checks 32-bit programs on 64-bit kernels, especially their ioctls.
//
// A probe is a C test program that prints facts, which are named values.
package compat

import (
	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness"
)

var suite = harness.NewSuite("compat", fixtures.Suites)

// Checks returns the suite's checks.
var Checks = suite.Checks
