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

// coverageToRecord says whether to measure the kernel, the libc or both. If the user supplied a kernel or a libc, only
// what they supplied is measured. Otherwise Debian's kernel and libc are both measured.
func (s Setup) coverageToRecord(overrides lab.Overrides) provision.CoverageScope {
	userSupplied := provision.CoverageScope{Kernel: overrides.Kernel != nil, Libc: overrides.Libc != nil}
	switch {
	case !s.Coverage && s.Base == "":
		return provision.CoverageScope{}
	case userSupplied.Any():
		return userSupplied
	default:
		return provision.CoverageScope{Kernel: true, Libc: true}
	}
}

// runWorkerWithCoverage runs checks in a child process (a worker), and adds what its guests executed to the run's
// coverage. It reads the debug info while the worker runs.
func (s *scheduler) runWorkerWithCoverage(ctx context.Context, work assignment, handleEvent func(event)) (err error) {
	if !s.options.Coverage.Any() {
		return runWorker(ctx, work, handleEvent)
	}
	if work.Trace, err = s.provisioner.TraceFile(); err != nil {
		return err
	}
	defer os.Remove(work.Trace)

	workerCtx, stopWorker := context.WithCancel(ctx)
	defer stopWorker()
	prepareErr := make(chan error, 1)
	go func() {
		err := s.measurement.Prepare(ctx, work.Target)
		if prepareErr <- err; err != nil {
			stopWorker()
		}
	}()

	workerErr := runWorker(workerCtx, work, handleEvent)
	if err = <-prepareErr; err == nil && workerErr == nil {
		err = s.addTrace(work.Target, work.Trace)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err = cmp.Or(err, workerErr); s.coverageErr == nil {
		s.coverageErr = err
	}
	return err
}

// addTrace adds a worker's trace (the code that each check executed) to the coverage. It leaves out the checks that
// were skipped or ended in an error, because they tested nothing.
func (s *scheduler) addTrace(t target.Target, file string) error {
	hasVerdict := map[string]bool{}
	s.mu.Lock()
	for _, result := range s.results.Results {
		if result.Target == t.String() {
			hasVerdict[result.Check] = result.Outcome.HasVerdict()
		}
	}
	s.mu.Unlock()

	err := coverage.WithSavedTrace(file, func(trace *coverage.Trace) error {
		return s.measurement.Add(t, trace, func(check string) bool { return hasVerdict[check] })
	})
	if err != nil {
		return fmt.Errorf("reading the coverage of %s: %w", t, err)
	}
	return nil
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

// saveTrace writes a worker's coverage trace to the file work.Trace, which the parent process reads.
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
