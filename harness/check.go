// Package harness is the API for writing a suite: checks, the guest that they run programs in, and matchers for facts.
// It is meant to be dot-imported together with Gomega.
//
// A probe is a C test program that prints facts, which are named values. A fixture is a program, library or driver that
// a check builds from C. A system file is a TOML file, given with --system, that describes another libc or operating
// system.
package harness

import (
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/session"
)

// Suite is a named group of checks and the fixtures that they build.
type Suite struct {
	name     string
	fixtures fs.FS
	checks   []*Check
}

// NewSuite returns an empty suite. Its checks name their C files by paths in fixtures.
func NewSuite(name string, fixtures fs.FS) *Suite {
	mustBeValidName(name)
	return &Suite{name: name, fixtures: fixtures}
}

// Checks returns the suite's checks in the order in which they were registered.
func (s *Suite) Checks() []*Check { return slices.Clone(s.checks) }

// Level says whether a document guarantees the behaviour that a check tests.
type Level string

const (
	// Required behaviour is promised by a standard, an ABI document or a manual.
	Required Level = "required"
	// ImplementationDefined behaviour is one implementation's choice, which programs have come to rely on.
	ImplementationDefined Level = "implementation-defined"
)

// Source is the reference for the behaviour that a check tests.
type Source string

// Cites names the standard, manual or source code that states the behaviour that a check tests.
func Cites(source string) Source { return Source(source) }

// Check tests one statement about the ABI, called its claim. It runs once on each target in its scope.
type Check struct {
	session.Runnable // ID is suite/name

	Claim  string
	Level  Level
	Scope  Scope
	Source Source

	// HasItems is set by CheckItems. An item is a subtest with its own result, such as one ioctl.
	HasItems bool
	// Trigger is set for a check that is too slow for a default run. It says which kernel patches make the check run.
	Trigger *Trigger
	// WhyNoShell, if set, says why abilab shell cannot set up the check's guest.
	WhyNoShell string

	body func(*Guest)
}

// Check registers a check and runs nothing. It panics if the check is malformed.
func (s *Suite) Check(name, claim string, level Level, scope Scope, source Source, body func(g *Guest)) {
	mustBeValidName(name)
	s.add(name, claim, level, scope, source, body)
}

func (s *Suite) add(name, claim string, level Level, scope Scope, source Source, body func(g *Guest)) *Check {
	id := s.name + "/" + name
	if slices.ContainsFunc(s.checks, func(c *Check) bool { return c.ID == id }) {
		panic("two checks are named " + id)
	}

	if strings.TrimSpace(claim) == "" || strings.TrimSpace(string(source)) == "" ||
		(level != Required && level != ImplementationDefined) {
		panic(id + " needs a claim, a level and a source")
	}

	check := &Check{Claim: claim, Level: level, Scope: scope, Source: source, body: body}
	check.Runnable = session.Runnable{ID: id, Fixtures: s.fixtures, Body: func(a *session.Attempt) {
		g := &Guest{attempt: a, scope: scope, target: a.Target, files: map[string]installedFile{}}
		g.hasItems = check.HasItems
		g.requireScope()
		body(g)
	}}

	s.checks = append(s.checks, check)
	return check
}

var validName = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)

func mustBeValidName(name string) {
	if !validName.MatchString(name) {
		panic(fmt.Sprintf("%q is not a valid name for a suite or a check: use lower-case words and hyphens", name))
	}
}
