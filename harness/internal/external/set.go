package external

import (
	"context"
	"maps"
	"slices"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/target"
)

// Set has the tests that a run can choose from: the user's, kselftests and glibc's. The zero value is empty.
type Set struct {
	entries map[string]*entry // by id
	// Notes tell the user about tests that are left out.
	Notes []string
}

// entry is a test that has been found.
type entry struct {
	convention Convention
	source     string                    // the test's file, as reports show it
	builders   map[target.Target]builder // for each target that the test runs on
}

func (e *entry) runsOn(t target.Target) bool { return e.builders[t] != nil }

// builder builds the tests of one folder for a target, and returns a Test for each id.
type builder interface {
	build(ctx context.Context, p *provision.Provisioner, t target.Target, ids []string) ([]Test, error)
}

// add returns the entry of an id, and creates it if it is new.
func (s *Set) add(id string, convention Convention, source string) *entry {
	if s.entries == nil {
		s.entries = map[string]*entry{}
	}
	if s.entries[id] == nil {
		s.entries[id] = &entry{convention, source, map[target.Target]builder{}}
	}
	return s.entries[id]
}

// Checks returns the tests as checks that can be listed and selected, sorted by id. To run one, use Runner.Check.
func (s *Set) Checks() (checks []*harness.Check) {
	for _, id := range slices.Sorted(maps.Keys(s.entries)) {
		e := s.entries[id]
		checks = append(checks, &harness.Check{
			Runnable: session.Runnable{ID: id}, Claim: e.convention.claim(), Level: externalLevel,
			Source: harness.Cites(e.source), Scope: harness.Wherever(target.InGuest, e.runsOn), HasItems: true,
		})
	}
	return checks
}

// Build builds the tests of the set that are among ids. If one cannot be built, its Test says why.
func (s *Set) Build(ctx context.Context, p *provision.Provisioner, t target.Target, ids []string) (tests []Test) {
	var builders []builder
	idsOf := map[builder][]string{}
	for _, id := range ids {
		if e := s.entries[id]; e != nil {
			b := e.builders[t]
			if idsOf[b] = append(idsOf[b], id); len(idsOf[b]) == 1 {
				builders = append(builders, b)
			}
		}
	}

	for _, b := range builders {
		built, err := b.build(ctx, p, t, idsOf[b])
		if err == nil {
			tests = append(tests, built...)
			continue
		}
		for _, id := range idsOf[b] {
			tests = append(tests, Test{ID: id, Convention: s.entries[id].convention, BuildError: err.Error()})
		}
	}
	return tests
}
