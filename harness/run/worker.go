package run

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/abilab-dev/abilab/harness/internal/external"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// WorkerCommand is the argument with which Run starts this program again. The program must then call Work. Ginkgo can
// run only once in a process, so each target gets its own worker process.
const WorkerCommand = "judge-target"

// assignment lists the checks that one worker process runs on one target. The worker reads it from its standard input,
// and stops when that input closes.
type assignment struct {
	Handoff  provision.Handoff // what the parent process has already decided and built
	Settings session.Settings
	Target   target.Target
	Checks   []string // in the order in which they run
	// Tests describes those of the Checks that come from --tests, the kselftests or glibc's tests.
	Tests []external.Test
	// Console and Reproducers are paths in the output folder.
	Console, Reproducers string
	// Trace, if set, is the file to which the worker writes the coverage trace of its guests.
	Trace string
}

func (j *job) assign(planned TargetPlan) assignment {
	t, settings := planned.Target, j.settings
	settings.OnlyItems = j.plan.onlyItems

	checks := IDs(planned.Checks)
	if seed := j.setup.Shuffle; seed != 0 {
		random := rand.New(rand.NewPCG(seed, 0))
		random.Shuffle(len(checks), func(a, b int) { checks[a], checks[b] = checks[b], checks[a] })
	}

	// Leave out the known bugs of other suites, because a worker takes long to decode them all.
	suites := map[string]bool{report.SuiteOf(report.BootCheck): true}
	for _, id := range checks {
		suites[strings.ToLower(report.SuiteOf(id))] = true
	}
	settings.Known = slices.DeleteFunc(slices.Clone(settings.Known), func(d known.Deviation) bool {
		return !suites[strings.ToLower(report.SuiteOf(d.Check))]
	})

	return assignment{
		Settings: settings, Target: t, Checks: checks,
		Console: j.out.Console(t.String()), Reproducers: j.out.Reproducers(t.String()),
	}
}

// event is a line of JSON from a worker. Events use their own file descriptor, because Ginkgo or a check may print to
// standard output.
type event struct {
	Progress string         `json:",omitempty"`
	Result   *report.Result `json:",omitempty"`
	// Items are the results of the items (subtests) of Result's check.
	Items []report.Result `json:",omitempty"`
	// BootWarnings are the kernel's warnings in all boots of the target so far. Boot is the verdict on those boots.
	BootWarnings []string       `json:",omitempty"`
	Boot         *report.Result `json:",omitempty"`
}

const eventsFD = 3

// Work runs the checks that the parent process assigns.
func Work(ctx context.Context, catalog Catalog) (err error) {
	// The garbage collector runs when the heap has doubled, which for a worker's small heap is every few checks. This
	// slice makes the heap count as larger. It is never written, so it takes no memory.
	defer runtime.KeepAlive(make([]byte, 16<<20))

	var work assignment
	if err := json.NewDecoder(os.Stdin).Decode(&work); err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()

	var sendMu sync.Mutex
	syscall.CloseOnExec(eventsFD)
	events := json.NewEncoder(os.NewFile(eventsFD, "events"))
	send := func(e event) {
		sendMu.Lock()
		defer sendMu.Unlock()
		// After an interrupt, results are dropped. The parent gives each missing result the outcome error.
		if ctx.Err() == nil {
			_ = events.Encode(e)
		}
	}

	provisioner, err := work.Handoff.Open(ctx, progress.Lines(func(line string) { send(event{Progress: line}) }))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, provisioner.Close()) }()

	addGinkgoSpecs(ctx, provisioner, work, catalog, send)
	suiteConfig := types.NewDefaultSuiteConfig()
	suiteConfig.Timeout = math.MaxInt64 / 2 // disable Ginkgo's timeout, because every step has its own
	ginkgo.RunSpecs(ignoreFailures{}, "abilab", suiteConfig, types.NewDefaultReporterConfig())
	return saveTrace(provisioner, work)
}

// ignoreFailures replaces testing.T for Ginkgo in a worker. It can ignore failures, because the worker sends its
// results to the parent process as events.
type ignoreFailures struct{}

func (ignoreFailures) Fail() {}

// runWorker starts a worker process, and calls handleEvent for each of its events.
func runWorker(ctx context.Context, work assignment, handleEvent func(event)) error {
	events, workerEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer events.Close()
	defer workerEnd.Close()

	var stderr bytes.Buffer
	worker := exec.CommandContext(ctx, "/proc/self/exe")
	worker.Args, worker.Stderr, worker.ExtraFiles = []string{os.Args[0], WorkerCommand}, &stderr, []*os.File{workerEnd}

	// Start the worker in a new session, so that Ctrl-C reaches only the parent. A worker stops, and cleans up, when
	// its input closes.
	worker.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := worker.StdinPipe()
	if err != nil {
		return err
	}

	worker.Cancel, worker.WaitDelay = input.Close, 15*time.Second
	if err := worker.Start(); err != nil {
		return err
	}

	_ = workerEnd.Close()
	// If this write fails, the worker exits with an error, which is reported below.
	_ = json.NewEncoder(input).Encode(work)
	for decoder := json.NewDecoder(events); ; {
		var e event
		if decoder.Decode(&e) != nil {
			break
		}
		handleEvent(e)
	}

	if err := worker.Wait(); err != nil {
		return fmt.Errorf(
			"the process that tested this target ended with %w%s",
			err,
			strings.TrimRight(fmt.Sprintf("\n%.2000s", &stderr), "\n"),
		)
	}
	return nil
}
