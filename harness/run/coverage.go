package run

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/coverage"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/target"
)

// measured says whose coverage a command records: that of the user's own kernel and libc, or with neither, Debian's.
func (s Setup) measured(overrides lab.Overrides) provision.Measure {
	own := provision.Measure{Kernel: overrides.Kernel != nil, Libc: overrides.Libc != nil}
	switch {
	case !s.Coverage && s.Base == "":
		return provision.Measure{}
	case own.Any():
		return own
	default:
		return provision.Measure{Kernel: true, Libc: true}
	}
}

// measureWorker calls runWorker, and adds what the worker's guests executed to the run's coverage. The debug info is
// read meanwhile.
func (s *scheduler) measureWorker(ctx context.Context, work assignment, handle func(event)) (err error) {
	if !s.options.Coverage.Any() {
		return runWorker(ctx, work, handle)
	}
	if work.Trace, err = s.provisioner.TraceFile(); err != nil {
		return err
	}
	defer os.Remove(work.Trace)

	workerCtx, stopWorker := context.WithCancel(ctx)
	defer stopWorker()
	prepared := make(chan error, 1)
	go func() {
		err := s.measurement.Prepare(ctx, work.Target)
		if prepared <- err; err != nil {
			stopWorker()
		}
	}()

	workerErr := runWorker(workerCtx, work, handle)
	if err = <-prepared; err == nil && workerErr == nil {
		err = s.addTrace(work.Target, work.Trace)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err = cmp.Or(err, workerErr); s.coverageErr == nil {
		s.coverageErr = err
	}
	return err
}

// addTrace counts only the checks that reached a verdict, because the others tested nothing.
func (s *scheduler) addTrace(t target.Target, file string) error {
	trace, err := coverage.ReadTrace(file)
	if err != nil {
		return fmt.Errorf("reading the coverage of %s: %w", t, err)
	}

	judged := map[string]bool{}
	s.mu.Lock()
	for _, result := range s.results.Results {
		if result.Target == t.String() {
			judged[result.Check] = result.Outcome.Judged()
		}
	}
	s.mu.Unlock()
	return s.measurement.Add(t, trace, func(check string) bool { return judged[check] })
}

// finishCoverage writes the files of --coverage.
func (s *scheduler) finishCoverage() error {
	if s.coverageErr != nil || !s.setup.Coverage || len(s.results.Results) == 0 {
		return s.coverageErr
	}

	summary, err := s.measurement.Write(s.out)
	s.display.Say(strings.TrimSuffix(summary, "\n"))
	return err
}

// saveTrace leaves a worker's trace where the parent process reads it.
func saveTrace(provisioner *provision.Provisioner, work assignment) error {
	if work.Trace == "" {
		return nil
	}

	trace, err := provisioner.Trace(work.Target)
	if err != nil {
		return err
	}
	return trace.Save(work.Trace)
}
