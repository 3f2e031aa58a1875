// Package external turns existing tests into checks: the C files, programs and scripts in a user's folders, the
// kernel's selftests, and glibc's tests.
//
// The main process finds the tests, and keeps them in a Set. For each target, Set.Build returns the Test values that a
// worker process then runs.
package external

import (
	"time"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/internal/session"
)

// The suites of external tests.
const (
	UserTestsSuite = "tests" // the user's tests, from --tests
	KselftestSuite = "kselftest"
	GlibcSuite     = "glibc"
)

// Suites lists all suites of external tests.
var Suites = []string{UserTestsSuite, KselftestSuite, GlibcSuite}

// abilab's own checks are labelled "required" if a standard or a manual promises what they test, and otherwise
// "implementation-defined". abilab cannot tell which applies to someone else's test, so its label is "external".
const externalLevel harness.Level = "external"

// Test says how to run one test on one target.
type Test struct {
	ID         string
	Convention Convention
	// ExpectsFailure is set if the test's makefile lists it as an expected failure.
	ExpectsFailure bool `json:",omitempty"`
	// Internal is set for a test of glibc that uses the libc's private headers.
	Internal bool `json:",omitempty"`
	// KernelOptions are the CONFIG_ options in a kselftest's config file. A failure names those that the kernel lacks.
	KernelOptions []string `json:",omitempty"`
	// SkipReason or BuildError, if set, is why the test cannot run.
	SkipReason, BuildError string `json:",omitempty"`

	// File is the test on the host: a C file, a program or a script. It is in one of the Folders.
	File string
	// CFlags are the user's compiler flags, if File is a C file.
	CFlags  []string `json:",omitempty"`
	Folders []Folder
	// Needs are the host paths of files in Folders that must be copied even if the test does not mention them.
	Needs []string `json:",omitempty"`
	// LibraryDirs are the host folders in which to look for the libraries of a program.
	LibraryDirs []string `json:",omitempty"`

	// Command, if set, is run in place of File, and must find its own libraries. Dir is the working folder in the
	// guest, and is File's folder by default.
	Command []string `json:",omitempty"`
	Dir     string   `json:",omitempty"`
	Env     []string `json:",omitempty"`
	// Timeout is the time limit, unless the user gives one. 0 selects the default.
	Timeout time.Duration `json:",omitempty"`
}

// Check returns a check that runs a test.
func (r *Runner) Check(test Test) *harness.Check {
	return &harness.Check{
		Runnable: session.Runnable{ID: test.ID, Body: func(a *session.Attempt) { r.run(a, test) }},
		Claim:    test.Convention.claim(), Level: externalLevel, HasItems: true,
	}
}
