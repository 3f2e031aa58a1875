// Package suites gathers abilab's own checks and the deviations that are known for them.
//
// A known deviation is a listed bug in a kernel, libc or linker that makes a check fail.
package suites

import (
	_ "embed"
	"slices"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/suites/compat"
	"github.com/abilab-dev/abilab/suites/errno"
	"github.com/abilab-dev/abilab/suites/tls"
)

//go:embed known.toml
var deviations string

//go:embed known_sweep.toml
var sweepDeviations string

//go:embed known_upstream.toml
var upstreamTestDeviations string

//go:embed systems.toml
var otherSystemDeviations string

// Checks returns every check.
func Checks() []*harness.Check { return slices.Concat(tls.Checks(), errno.Checks(), compat.Checks()) }

// Catalog returns every check and known deviation. It panics if a built-in list of deviations is invalid.
func Catalog() run.Catalog {
	checks := Checks()
	list, err := known.Parse(deviations, run.IDs(checks))
	if err != nil {
		panic("suites/known.toml: " + err.Error())
	}

	sweepList, err := known.Parse(sweepDeviations, run.IDs(checks))
	if err != nil {
		panic("suites/known_sweep.toml: " + err.Error())
	}

	// A bug that a compat/enotty check finds also fails the matching compat/sweep check, with the same fact.
	sweepList = sweepList.WithAlias("compat/enotty/", "compat/sweep/")

	otherSystemList, err := known.Parse(otherSystemDeviations, run.IDs(checks),
		"bionic", "freebsd", "klibc", "uclibc-ng")
	if err != nil {
		panic("suites/systems.toml: " + err.Error())
	}

	upstreamTestList, err := known.Parse(upstreamTestDeviations, []string{"kselftest", "glibc"})
	if err != nil {
		panic("suites/known_upstream.toml: " + err.Error())
	}
	return run.Catalog{
		Checks: checks, Known: slices.Concat(list, sweepList, otherSystemList, upstreamTestList),
		Summary: compat.SweepSummary,
	}
}
