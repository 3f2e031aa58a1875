package run

import (
	"context"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/onsi/ginkgo/v2"

	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/report"
)

// Specs runs a catalog as the Ginkgo suite of a test, for go test and the ginkgo command.
func Specs(t *testing.T, catalog Catalog, setup Setup) {
	t.Helper()
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}

	must(disableTestCache())
	if setup.Base != "" {
		t.Fatal("Setup.Base needs abilab run, because a test can run its specs only once")
	}
	if len(setup.Tests) > 0 {
		t.Fatal("Setup.Tests needs abilab run")
	}

	suiteConfig, reporterConfig := ginkgo.GinkgoConfiguration()
	suiteConfig.FailOnEmpty = true
	if setup.Out == "" {
		setup.Out = tempFolder(t)
	} else if suiteConfig.ParallelTotal > 1 {
		t.Fatal("-out needs one process: leave out ginkgo's -p")
	}

	j, unlockOut, err := newJob(t.Context(), catalog, setup, nil)
	must(err)
	defer unlockOut()

	ctx, cancel := contextBeforeDeadline(t)
	defer cancel()
	provisioner, err := provision.Open(ctx, j.options, progress.Writer(os.Stderr))
	must(err)
	defer func() { must(provisioner.Close()) }()

	for _, planned := range j.plan.Targets {
		prepare := sync.OnceValues(func() (provision.Prepared, error) {
			return provisioner.Prepare(ctx, planned.Target)
		})

		addGinkgoSpecs(ctx, provisioner, j.assign(planned), catalog, func(e event) {
			if e.Result == nil {
				return
			}

			// Only Prepare detects that the compiler of a --system links the wrong libc, so a verdict is not valid if
			// Prepare fails. e.Result is a pointer, so Ginkgo gets the changed result too.
			prepared, err := prepare()
			if err != nil && e.Result.Outcome.HasVerdict() {
				e.Result.Outcome, e.Result.Message = report.Error, err.Error()
			}
			j.record(planned.Target, prepared.Inputs, e)
		})
	}

	// Ginkgo's result alone is not enough: it passes a suite in which every check was skipped, and it does not see boot
	// warnings.
	passed := ginkgo.RunSpecs(t, "abilab", suiteConfig, reporterConfig)
	if passed && len(j.results.Results) > 0 && j.results.Status() != report.Passed {
		t.Error(j.results.Text())
	}

	// A spec that Ginkgo's focus left out is recorded as an error in results.json, because it was planned but not run.
	_, err = j.finish(func(string) string { return "Ginkgo did not run this spec" })
	must(err)
}

// tempFolder returns a temporary output folder. The folder is kept if the test fails, since each failure names a log in
// it.
func tempFolder(t *testing.T) report.Folder {
	t.Helper()
	dir, err := os.MkdirTemp("", "abilab-results-") //nolint:usetesting // t.TempDir is always removed
	if err != nil {
		t.Fatal(err)
	}

	t.Cleanup(func() {
		if !t.Failed() {
			_ = os.RemoveAll(dir)
		}
	})
	return report.Folder(dir)
}

// disableTestCache stops go test from caching the result, because it does not track the files that the compilers and
// QEMU read. go test caches a run only if it finds its log of the test's inputs, so this removes that log.
func disableTestCache() error {
	inputsLog := flag.Lookup("test.testlogfile")
	if inputsLog == nil || inputsLog.Value.String() == "" {
		return nil
	}
	return os.RemoveAll(inputsLog.Value.String())
}

// contextBeforeDeadline returns a context that ends shortly before go test's -timeout. The run can then stop with a
// clear message, where go test would panic and dump the goroutines.
func contextBeforeDeadline(t *testing.T) (context.Context, context.CancelFunc) {
	t.Helper()
	deadline, ok := t.Deadline()
	if !ok {
		return context.WithCancel(t.Context())
	}

	const margin = 15 * time.Second
	return context.WithDeadlineCause(
		t.Context(),
		deadline.Add(-margin),
		fmt.Errorf(
			"go test's limit of %s is nearly reached. Downloads and builds are cached: run again, or pass -timeout 1h",
			time.Until(deadline).Round(time.Minute),
		),
	)
}
