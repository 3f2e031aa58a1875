package run

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/abilab-dev/abilab/harness/internal/external"
)

// A part is the share of one target's checks that one worker process runs. minTestsPerPart avoids the cost of starting
// another guest for only a few tests.
const minTestsPerPart = 4

// split divides an assignment's external tests (--tests, kselftests and glibc's tests) among at most count workers. The
// first worker also runs all other checks.
func (work assignment) split(count int) []assignment {
	count = max(1, min(count, len(work.Tests)/minTestsPerPart))
	tests := map[string]external.Test{}
	for _, test := range work.Tests {
		tests[test.ID] = test
	}

	workWithoutChecks := work
	workWithoutChecks.Checks, workWithoutChecks.Tests = nil, nil
	parts, testCount := slices.Repeat([]assignment{workWithoutChecks}, count), 0
	for _, id := range work.Checks {
		part := &parts[0]
		if test, isExternal := tests[id]; isExternal {
			part = &parts[testCount%count]
			part.Tests, testCount = append(part.Tests, test), testCount+1
		}
		part.Checks = append(part.Checks, id)
	}
	return parts
}

// runInParts runs a target's checks. If the run has more --jobs than targets, several workers share the external tests,
// each with its own guest. It never calls handleEvent concurrently.
func (s *scheduler) runInParts(ctx context.Context, work assignment, handleEvent func(event)) error {
	parts := work.split(s.setup.jobs() / len(s.plan.Targets))
	if len(parts) == 1 || s.options.Coverage.Any() {
		return s.runWorkerWithCoverage(ctx, work, handleEvent)
	}

	for i := range parts {
		log, err := os.CreateTemp("", "abilab-console-")
		if err != nil {
			return err
		}
		defer os.Remove(log.Name())
		parts[i].Console, _ = log.Name(), log.Close() // nothing was written
	}

	var handleMu sync.Mutex
	var workers sync.WaitGroup
	errs := make([]error, len(parts))
	for i, part := range parts {
		workers.Go(func() {
			errs[i] = runWorker(ctx, part, func(e event) {
				handleMu.Lock()
				defer handleMu.Unlock()
				handleEvent(e)
			})
		})
	}

	workers.Wait()
	return errors.Join(append(errs, joinConsoles(work.Console, parts))...)
}

func joinConsoles(path string, parts []assignment) error {
	joined, err := os.Create(path)
	if err != nil {
		return err
	}

	for _, part := range parts {
		log, openErr := os.Open(part.Console)
		if openErr != nil {
			return errors.Join(openErr, joined.Close())
		}

		_, copyErr := io.Copy(joined, log)
		err = errors.Join(err, copyErr, log.Close())
	}
	return errors.Join(err, joined.Close())
}
