package run

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/external"
	"github.com/abilab-dev/abilab/harness/internal/patch"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// The largest values that a user may give.
const (
	MaxTimeout       = 24 * time.Hour
	maxTimeoutFactor = 1000
	maxEffort        = 100_000
)

// Setup is what a user chooses for a run. The zero value means trixie's targets as Debian ships them.
type Setup struct {
	lab.Selection
	// Modules are loaded into every guest. Each is the name of an in-tree module, or the path of the user's own module.
	// Parameters may follow, after a space.
	Modules []string
	// Poison fills the kernel's heap with a pattern, and builds the user's modules without clearing their stack
	// variables.
	Poison bool
	// CFlags are more arguments for the compiler of the user's own C files. They follow the sources, so they may name
	// libraries. Paths in them are relative to the working folder.
	CFlags []string

	// If one of these is empty, ABILAB_MIRROR, ABILAB_RUNNER or ABILAB_ACCEL is used.
	Mirror, Runner, Accel string

	// Timeout is the time limit for one program. TimeoutFactor multiplies every time limit. 0 selects the default.
	Timeout       time.Duration
	TimeoutFactor float64

	// Effort multiplies the number of cases that checks generate, and Seed chooses them. 0 selects the default.
	Effort int
	Seed   uint64

	// Tests are the user's folders and files of tests. Statuses is "ltp" if they have LTP's exit statuses.
	Tests    []string
	Statuses string
	// Repeat is how often each check runs, and 0 means once. Shuffle, unless 0, is the seed for a random order.
	Repeat  int
	Shuffle uint64
	// Jobs is how many guests run at a time. 0 selects one for each core.
	Jobs int

	// Label is a Ginkgo label filter. Shard has the form I/N, and selects shard I of N.
	Label, Shard string
	// Known are files that list more known deviations. Strict makes every known deviation a failure.
	Known  []string
	Strict bool
	// Fixtures is a folder from which the checks' C files are read, in place of the copies in the binary.
	Fixtures string
	// Baseline is the path of earlier results to compare with. Under go test (see Specs), a difference from them does
	// not fail the test.
	Baseline string
	// Base is a git revision of the user's tree. The run then tests the patch: the difference from that revision.
	Base string
	// Coverage writes the line coverage of the kernels and libcs to Out.
	Coverage bool
	// KernelDebugInfo fetches the debug package of Debian's kernel if an oops or a warning from that kernel must be
	// decoded.
	KernelDebugInfo bool
	// Out, if set, receives results.json, junit.xml and the console logs.
	Out report.Folder

	givenFlags []string // the flags that were set, as --name=value
	oneGuest   bool     // set by exec and shell, which start only one guest
}

// Resolve validates the user's choices, and returns the targets and the options with which to fetch or build their
// kernels, libcs and tools. It fetches and builds nothing.
func (s Setup) Resolve() (targets []target.Target, options provision.Options, err error) {
	targets, overrides, err := s.Selection.Resolve()
	if err == nil {
		options, err = s.options(overrides)
	}
	return targets, options, err
}

func (s Setup) options(overrides lab.Overrides) (options provision.Options, err error) {
	if options, err = provision.NewOptions(s.Mirror, s.Runner, s.Accel); err != nil {
		return options, err
	}
	if options.TimeoutFactor = cmp.Or(s.TimeoutFactor, 1); !isValidTimeoutFactor(options.TimeoutFactor) {
		return options, errTimeoutFactor
	}

	for _, disk := range overrides.Guest.Disks {
		if disk.Image != "" && disk.Mode == qemu.Writable && !s.oneGuest {
			return options, fmt.Errorf("--disk %s:rw is only for exec and shell, because this command starts many "+
				"guests: use :snapshot", disk.Image)
		}
	}

	options.Overrides, options.Coverage = overrides, s.coverageToRecord(overrides)
	options.Poison, options.KernelDebugInfo = s.Poison, s.KernelDebugInfo
	options.Modules, err = provision.LocateModules(s.Modules)
	return options, err
}

func (s Setup) jobs() int { return cmp.Or(max(s.Jobs, 0), runtime.GOMAXPROCS(0)) }

var errTimeoutFactor = errors.New("--timeout-factor must be above 0 and at most 1000")

func isValidTimeoutFactor(factor float64) bool { return factor > 0 && factor <= maxTimeoutFactor }

// settings reads the deviation files, and collects the settings that affect a verdict.
func (s Setup) settings(catalog Catalog, overrides lab.Overrides) (session.Settings, error) {
	settings := session.Settings{
		Timeout:  cmp.Or(s.Timeout, session.DefaultTimeout),
		Known:    catalog.Known,
		Strict:   s.Strict,
		Fixtures: s.Fixtures,
		Effort:   s.Effort,
		Seed:     s.Seed,
		Repeat:   s.Repeat,
	}
	// With a negative effort, a check would pass without running a case.
	if s.Effort < 0 || s.Effort > maxEffort {
		return settings, errEffort
	}

	for _, file := range s.Known {
		deviations, err := catalog.readDeviations(file, overrides.Libcs())
		if err != nil {
			return settings, err
		}
		settings.Known = slices.Concat(settings.Known, deviations)
	}
	return settings, nil
}

// Plan selects the checks for each target. See Catalog.Plan for the names.
func (s Setup) Plan(catalog Catalog, names []string) (plan Plan, overrides lab.Overrides, err error) {
	return s.planFor(catalog, names, nil)
}

// planFor is like Plan, and also selects the slow checks that run only if a patch changes the code that they test.
func (s Setup) planFor(
	catalog Catalog, names []string, changes []patch.Change,
) (plan Plan, overrides lab.Overrides, err error) {
	targets, overrides, err := s.Selection.Resolve()
	if err != nil {
		return plan, overrides, err
	}

	selected := selection{highEffort: s.Effort > 1, changes: changes}
	if plan, err = catalog.plan(targets, names, s.Label, selected); err != nil || s.Shard == "" {
		return plan, overrides, err
	}

	shard, err := ParseShard(s.Shard)
	if err != nil {
		return plan, overrides, fmt.Errorf("--shard: %w", err)
	}

	shard.Settings = s.Given("kernel", "kconfig", "module", "system", "known", "strict", "fixtures", "effort", "seed",
		"cflags", "statuses", "repeat", "cc")
	if guestFlags := overrides.Guest.Flags(); len(guestFlags) > 0 {
		shard.Settings = append(shard.Settings, shellword.Quote(guestFlags...))
	}
	if overrides.Libc != nil {
		shard.Settings = append(shard.Settings, s.Given("libc")...)
	}
	// All shards must come from the same build of abilab. Builds with different uncommitted changes have the same
	// version, so record the binary's hash too.
	if strings.HasSuffix(Version(), "dirty") {
		shard.Settings = append(shard.Settings, "abilab "+executableHash())
	}

	slices.Sort(shard.Settings)

	plan, err = plan.Shard(shard)
	return plan, overrides, err
}

// commandLine returns the abilab run or shell command for one check on one target. It keeps the flags that
// affect a verdict. --mirror is left out, because its URL may contain a password.
func (s Setup) commandLine(subcommand, check string, t target.Target, overrides lab.Overrides) string {
	verdictFlags := s.Given("kernel", "kconfig", "module", "runner", "accel", "fixtures", "timeout-factor")
	if subcommand == "run" {
		verdictFlags = append(verdictFlags,
			s.Given("timeout", "known", "strict", "effort", "seed", "base", "repeat")...)
		if suite := report.SuiteOf(check); suite == external.UserTestsSuite || suite == report.AnyCheck {
			verdictFlags = append(verdictFlags, s.Given("tests", "cflags", "statuses")...)
		}
	} else if !t.Offers(target.InGuest) || slices.Contains(external.Suites, report.SuiteOf(check)) {
		return ""
	}
	return shellword.Quote(slices.Concat([]string{os.Args[0], subcommand, check}, overrides.Flags(t), verdictFlags)...)
}
