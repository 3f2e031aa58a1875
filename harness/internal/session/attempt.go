package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/report"
)

// Attempt is one run of one check.
type Attempt struct {
	*Session
	Context  context.Context
	Check    string // the id of the check, or of the item (subtest) that is running
	Fixtures fs.FS
	Facts    report.Facts
	Setup    Setup

	// UsedEffort and UsedSeed are the effort and the seed with which the check generated its cases. Each is 0 if the
	// check has not read it.
	UsedEffort int
	UsedSeed   uint64

	// Dirty means that the check has changed the guest, so the next one needs a fresh guest.
	Dirty bool
	// UnconfirmedOptions are the config options that the check needs, but that cannot be confirmed because the kernel's
	// config is unknown.
	UnconfirmedOptions []string
	// PartlySkipped is set if the check could run only some of its tests. If nothing failed, the result is
	// PartlySkipped.Outcome instead of a pass.
	PartlySkipped *Abort

	// StartGuest starts the guest if Setup.ExternalTests is set.
	StartGuest func(provision.Boot) (backend.Instance, error)

	// Reproducer is the path of a program that shows the failure.
	Reproducer string

	// Crashes collects the crashes of the check's programs. If the check or item fails, its result gets their
	// backtraces.
	Crashes backend.Crashes

	items     []report.Result
	itemNames []string
	itemKeys  map[string]bool // itemNames in lower case
	inItem    bool

	// ended is set once Finish has read the kernel log for the last time.
	ended bool

	fault *backend.Fault // the hang, kernel warning or similar problem that ended the check, if any
	// failedBeforeFault is set if an assertion had failed before the fault.
	failedBeforeFault bool
}

// Setup is what a check did to its guest, so that abilab shell can set up another guest in the same way.
type Setup struct {
	Boot provision.Boot
	// ExternalTests selects the kind of guest that runs --tests, kselftests and glibc's tests. That guest has busybox,
	// and detects what a test changes in it.
	ExternalTests bool
	Dir           string
	Commands      []string // the commands that the check ran, quoted for a shell
	Steps         []Step
}

// guestKind identifies the guests that checks can share.
type guestKind struct {
	boot          provision.Boot
	externalTests bool
}

func (s Setup) guestKind() guestKind { return guestKind{s.Boot, s.ExternalTests} }

// Step installs a file or loads modules.
type Step func(context.Context, backend.Instance) error

// RunSetupStep performs a Step in the check's guest or remote system, and records it.
func (a *Attempt) RunSetupStep(step Step) {
	a.Setup.Steps = append(a.Setup.Steps, step)
	Must(step(a.Context, a.Instance()))
}

// Restart continues the check in a fresh guest, in which it repeats the check's steps.
func (a *Attempt) Restart(boot provision.Boot) {
	if len(a.Setup.Commands) > 0 {
		Must(errors.New("cannot restart the guest to apply module parameters, because the check has already run a " +
			"program: call g.Modules before any program"))
	}

	if boot == a.Setup.Boot || len(a.Setup.Steps) > 0 {
		a.discard(a.Setup.guestKind())
	}

	a.Setup.Boot = boot
	for _, step := range a.Setup.Steps {
		Must(step(a.Context, a.Instance()))
	}
}

// Instance returns the guest or remote system, which starts when a check first needs it.
func (a *Attempt) Instance() backend.Instance {
	s, boot, kind := a.Session, a.Setup.Boot, a.Setup.guestKind()
	if instance := s.instances[kind]; instance != nil {
		return instance
	}

	Must(s.startErr)
	// Keep at most one guest whose boot settings are not the default.
	for runningKind := range s.instances {
		if boot != defaultBoot && runningKind.boot != defaultBoot {
			s.discard(runningKind)
		}
	}

	instance, err := a.start(boot)
	if err != nil && (boot == defaultBoot || kind.externalTests) && len(s.bootsStarted) == 0 {
		s.startErr = err
	}

	Must(err)

	if s.instances == nil {
		s.instances = map[guestKind]backend.Instance{}
	}

	s.instances[kind] = instance
	if !slices.Contains(s.bootsStarted, boot) {
		s.bootsStarted, s.bootLogs = append(s.bootsStarted, boot), append(s.bootLogs, instance.BootLog())
		s.log(instance.BootLog().Log + "=== booted\n")
	}

	modules, err := s.Provisioner.UserModules(a.Context, s.Target, boot)
	Must(err)
	Must(instance.Load(a.Context, modules...))
	return instance
}

func (a *Attempt) start(boot provision.Boot) (backend.Instance, error) {
	if a.Setup.ExternalTests {
		return a.StartGuest(boot)
	}
	return a.Provisioner.Start(a.Context, a.Target, boot, a.Console)
}

// Finish reads the kernel log one last time, and finds out whether the next check can use the guest. The session calls
// it after the check's body, unless the body has already called it.
func (a *Attempt) Finish() error {
	instance := a.instances[a.Setup.guestKind()]
	if instance == nil || a.fault != nil || a.ended {
		return nil //nolint:nilerr // the session reports the fault
	}

	reusable, err := instance.EndCheck(a.Context)
	a.ended, a.Dirty = true, a.Dirty || !reusable
	return err
}

// Kernel returns the kernel of the check's guest.
func (a *Attempt) Kernel() *kernel.Kernel {
	k, err := a.Provisioner.Kernel(a.Context, a.Target, a.Setup.Boot)
	Must(err)
	return k
}

// NoConfigMessage says that the kernel's config is unknown, and how to supply it.
func (a *Attempt) NoConfigMessage() string {
	return fmt.Sprintf("the config of kernel %s is unknown: put it next to the image, as config-%[1]s", a.Kernel().Name)
}

// evaluate runs a check's body, and derives the verdict from its assertions.
func (a *Attempt) evaluate(id string, body func()) report.Result {
	// If body is an item, its result must not include the crashes that the enclosing check has collected.
	outerCrashes := a.Crashes.List
	a.Crashes.List = nil
	defer func() { a.Crashes.List = outerCrashes }()

	var deviations known.List
	record := RecordAssertions
	if a.inItem {
		record = recordNested
	}

	assertions := record(func() {
		abort := Catch(body)

		versions, err := a.Provisioner.Versions(a.Context, a.Target, a.Setup.Boot)
		if err == nil {
			deviations = a.Settings.Known.For(id, versions)
		}

		// If a probe died, the check's body may have stopped early. The early stop does not by itself fail the check,
		// because a known deviation may expect the probe to die.
		if abort == nil || abort.ProbeDied {
			Must(err)
			abort = cmp.Or(a.PartlySkipped, abort)
		}
		if abort != nil {
			panic(abort)
		}
	})

	result := report.Result{
		Check: id, Target: a.Target.String(), Facts: a.Facts, Effort: a.UsedEffort, Seed: a.UsedSeed,
		Reproducer: a.Reproducer,
	}
	result.Outcome, result.Message = assertions.Verdict(deviations, a.Settings.Strict)

	if abort := assertions.abort; abort != nil && abort.fault != nil {
		a.fault, result.Console = abort.fault, abort.fault.Console
		a.failedBeforeFault = assertions.hasUnlistedFailure(deviations)
	}

	if result.Outcome == report.Fail && len(a.UnconfirmedOptions) > 0 && result.Console == "" {
		result.Outcome = report.Error
		result.Message += fmt.Sprintf("\nthe kernel may lack %s: %s",
			strings.Join(a.UnconfirmedOptions, ", "), a.NoConfigMessage())
	}

	a.addBacktraces(&result)
	return result
}
