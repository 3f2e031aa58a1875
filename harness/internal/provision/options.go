package provision

import (
	"cmp"
	"os"

	"github.com/abilab-dev/abilab/harness/internal/accel"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// These environment variables give the defaults for --mirror, --runner and --accel.
const (
	MirrorVariable = "ABILAB_MIRROR"
	RunnerVariable = "ABILAB_RUNNER"
	AccelVariable  = "ABILAB_ACCEL"
)

// PoisonArgs make a kernel with CONFIG_SLUB_DEBUG fill kmalloc's memory with a pattern, and check for overruns of it.
// They also name memdup_user-*, because with CONFIG_SLAB_BUCKETS, memdup_user() has its own slab caches.
const PoisonArgs = "slub_debug=FZP,kmalloc-*,memdup_user-* init_on_alloc=0"

// Options are the user's choices, validated.
type Options struct {
	CacheDir string
	Mirror   string // the value of --mirror; if empty, the mirrors saved by earlier runs and apt's are used
	Runner   toolbox.Runner
	Accel    accel.Mode
	// TimeoutFactor multiplies every timeout.
	TimeoutFactor float64
	// Coverage selects the code whose coverage is recorded. Recording needs emulation, so Accel is then ignored.
	Coverage CoverageScope

	// Poison exposes uses of uninitialised kernel memory: guests boot with PoisonArgs, and the user's modules are built
	// without automatic zeroing of stack variables.
	Poison bool
	// KernelDebugInfo allows abilab to download the debug package of Debian's kernel, to decode a backtrace.
	KernelDebugInfo bool

	// Overrides has the user's own kernel, libc, toolchain and guest settings, which replace the defaults.
	Overrides lab.Overrides
	// Modules are loaded into every guest.
	Modules []UserModule
	// Shares are host folders that are mounted in every guest.
	Shares []toolbox.Mount
	// Built, if set, has the user's kernel or libc for each target, as a PatchBuilder built it.
	Built map[target.Target]BuildResult `json:"-"`
}

// NewOptions validates the values of --mirror, --runner and --accel. If a value is empty, it uses the matching
// environment variable. The cache folder always comes from the environment.
func NewOptions(mirror, runner, accelerator string) (o Options, err error) {
	if o.Mirror = cmp.Or(mirror, os.Getenv(MirrorVariable)); o.Mirror != "" {
		if _, err := debian.ParseMirrors(o.Mirror); err != nil {
			return o, err
		}
	}
	if o.Runner, err = toolbox.ParseRunner(cmp.Or(runner, os.Getenv(RunnerVariable))); err != nil {
		return o, err
	}

	if o.Accel, err = accel.Parse(cmp.Or(accelerator, os.Getenv(AccelVariable))); err != nil {
		return o, err
	}

	o.TimeoutFactor = 1
	o.CacheDir, err = cache.DefaultDir()
	return o, report.AsCouldNotTest(err)
}
