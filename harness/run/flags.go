package run

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/internal/system"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/target"
)

// Flag is a command-line flag that sets one field of a Setup (the options of a run). It implements both flag.Value
// and pflag.Value.
type Flag struct {
	Name, Usage string

	setup     *Setup
	valueType string
	// set stores a value. isRepeat is true if the flag was given before: the first value of a list replaces the
	// default, and later values are appended.
	set func(value string, isRepeat bool) error
}

func (f Flag) String() string { return "" }

// Type names the value in pflag's help.
func (f Flag) Type() string { return f.valueType }

// IsBoolFlag reports whether the flag takes no value.
func (f Flag) IsBoolFlag() bool { return f.valueType == "bool" }

// Set parses a value.
func (f Flag) Set(value string) error {
	isRepeat := len(f.setup.Given(f.Name)) > 0
	f.setup.givenFlags = append(f.setup.givenFlags, "--"+f.Name+"="+value)
	return f.set(value, isRepeat)
}

// GivenEmpty reports whether any value of the flag was empty.
func (f Flag) GivenEmpty() bool { return slices.Contains(f.setup.givenFlags, "--"+f.Name+"=") }

// Given returns the flags that the user gave and whose name is in names. Each is written as --name=value, and they are
// sorted by name.
func (s Setup) Given(names ...string) (words []string) {
	for _, name := range slices.Sorted(slices.Values(names)) {
		for _, word := range s.givenFlags {
			if strings.HasPrefix(word, "--"+name+"=") {
				words = append(words, word)
			}
		}
	}
	return words
}

// AllFlags returns all flags of a run. The abilab binary and go test share these definitions.
func (s *Setup) AllFlags() []Flag {
	define := func(name, valueType, usage string, set func(string, bool) error) Flag {
		return Flag{Name: name, Usage: usage, setup: s, valueType: valueType, set: set}
	}

	text := func(name string, field *string, usage string) Flag {
		return define(name, "string", usage, func(value string, _ bool) error { *field = value; return nil })
	}

	repeated := func(name string, field *[]string, usage string) Flag {
		return define(name, "stringArray", usage, func(value string, isRepeat bool) error {
			if !isRepeat {
				*field = nil
			}
			*field = append(*field, value)
			return nil
		})
	}

	// If such a flag is repeated, its values are joined with commas, so that the last value does not replace the
	// others.
	commaList := func(name string, field *string, usage string) Flag {
		return define(name, "list", usage, func(value string, isRepeat bool) error {
			if value == "" {
				return errors.New("it is empty")
			} else if isRepeat {
				value = *field + "," + value
			}
			*field = value
			return nil
		})
	}

	shellWords := func(name string, field *[]string, usage string) Flag {
		return define(name, "stringArray", usage, func(value string, isRepeat bool) error {
			if !isRepeat {
				*field = nil
			}

			words, err := shellword.Split(value)
			*field = append(*field, words...)
			return err
		})
	}

	boolean := func(name string, field *bool, usage string) Flag {
		return define(name, "bool", usage, func(value string, _ bool) (err error) {
			*field, err = strconv.ParseBool(value)
			return err
		})
	}

	return []Flag{
		commaList("release", &s.Release,
			"Debian releases: "+target.Join(target.AllReleases)+", or all for the stable ones (default trixie)"),
		commaList("arch", &s.Arch, "kernel architectures: "+target.Join(target.Arches)),
		commaList("abi", &s.ABI, "program ABIs: "+target.Join(target.ABIs)),
		commaList("libc", &s.Libc,
			target.Join(target.Libcs)+", experimental (the glibc of Debian experimental), "+
				"or the path of your own: a source tree, a build folder, a DESTDIR or .debs"),
		repeated("kernel", &s.Kernel,
			"another release's kernel, or the `path` of your own: a source tree, a build folder, an image or .debs"),
		repeated("kconfig", &s.Kconfig, "a config `option` or fragment for a kernel source tree; repeatable"),
		repeated("system", &s.Systems, "in place of Debian's targets, a `system`: "+
			target.Join(system.BuiltIn())+", all, or your own .toml file; repeatable"),
		text("cc", &s.CC, "the `compiler` for C programs, and for your kernel or musl source: gcc (default), "+
			"or clang with lld"),
		repeated("module", &s.Modules,
			"load an in-tree module by `name`, or your own from a .c, a folder or a .ko; "+
				"parameters may follow, as in 'brd rd_nr=1'; repeatable"),
		shellWords("cflags", &s.CFlags,
			"more `flags` for compiling and linking your C files, as in '-O0 -Iinc -lrt'; repeatable"),

		repeated("package", &s.Guest.Packages,
			"add Debian's `packages` to the guest, with their dependencies; repeatable"),
		text("cpu", &s.Guest.CPU, "QEMU's CPU `model`, such as cortex-a76 or max"),
		define("cpus", "N", "give the guest `N` CPUs (default 2)", s.setCPUs),
		text("memory", &s.Guest.Memory, "the `size` of the guest's memory (default 256M, plus room for --package)"),
		repeated("append", &s.Guest.Append, "more `arguments` for the kernel's command line; repeatable"),
		repeated("disk", &s.Guest.Disks, "add /dev/vda, vdb, ...: a blank disk of a size such as 1G, or an `image`, "+
			"read-only unless IMAGE:rw, or IMAGE:snapshot to discard writes; repeatable"),
		shellWords("qemu-arg", &s.Guest.QEMUArgs, "more `arguments` for QEMU, as in '-device i6300esb'; repeatable"),

		define("mirror", "list", "Debian mirrors' `URLs`, tried in turn "+
			"(default $ABILAB_MIRROR, or those given earlier and those in the host's apt sources)", s.addMirrors),
		text("runner", &s.Runner, "auto, container, sandbox or host (default $ABILAB_RUNNER, or auto)"),
		text("accel", &s.Accel, "auto, kvm or tcg, for amd64 guests (default $ABILAB_ACCEL, or auto)"),
		define("timeout-factor", "number", "scale every time limit, for slow hosts and debug kernels (default 1)",
			s.setTimeoutFactor),

		repeated("tests", &s.Tests,
			"run your own tests: a `folder` or file with C sources, programs or scripts; repeatable"),
		text("statuses", &s.Statuses, "what the exit statuses of --tests mean: `default` (77 and 4 mean skip), or ltp"),
		define("repeat", "N", "run each check `N` times, and report its worst outcome", setCount(&s.Repeat, maxRepeat)),
		define("shuffle", "bool", "run the checks in a random order; --shuffle=SEED repeats an order", s.setShuffle),
		define("jobs", "N", "run `N` guests at a time (default: one for each core)", setCount(&s.Jobs, maxJobs)),

		text("label", &s.Label, "Ginkgo label `filter`, such as 'required && !musl'"),
		define("effort", "N",
			"generate `N` times as many cases in the checks that generate their cases (default 1)",
			s.setEffort),
		define("seed", "N", "generate other cases, from the seed `N` (default 1)", s.setSeed),
		text("shard", &s.Shard, "run only shard `I/N` of the checks; abilab report merges the N results"),
		define("timeout", "duration", "time limit for one program (default 30s)", s.setTimeout),
		repeated("known", &s.Known, "TOML `file` of more known deviations; repeatable"),
		boolean("strict", &s.Strict, "fail on known deviations too"),
		define("fixtures", "folder",
			"read the checks' C files from an abilab checkout's fixtures/ folder, not from the binary",
			func(path string, _ bool) error {
				s.Fixtures = path
				_, err := os.ReadDir(path)
				return err
			}),
		text("base", &s.Base, "test your patch: compare the tree with this git `revision`, and show which lines ran"),
		boolean("coverage", &s.Coverage, "write the line coverage of the kernel and the libc, as lcov and as HTML"),
		boolean("kernel-debug-info", &s.KernelDebugInfo,
			"if Debian's kernel crashes or warns, fetch its debug package (about 1 GB) for source line numbers"),
		text("baseline", &s.Baseline, "earlier `results` to compare with"),
		text("out", (*string)(&s.Out), "`folder` for results.json, junit.xml and console logs"),
	}
}

func (s *Setup) setTimeoutFactor(value string, _ bool) (err error) {
	if s.TimeoutFactor, err = strconv.ParseFloat(value, 64); err == nil && !isValidTimeoutFactor(s.TimeoutFactor) {
		return errTimeoutFactor
	}
	return err
}

var errEffort = fmt.Errorf("--effort must be a whole number from 1 to %d", maxEffort)

func (s *Setup) setEffort(value string, _ bool) (err error) {
	if s.Effort, err = strconv.Atoi(value); err != nil || s.Effort < 1 || s.Effort > maxEffort {
		return errEffort
	}
	return nil
}

func (s *Setup) setCPUs(value string, _ bool) (err error) {
	if s.Guest.CPUs, err = strconv.Atoi(value); err != nil || s.Guest.CPUs < 1 {
		return lab.ErrCPUs
	}
	return nil
}

func (s *Setup) setSeed(value string, _ bool) (err error) {
	if s.Seed, err = strconv.ParseUint(value, 10, 64); err != nil || s.Seed == 0 {
		return errors.New("--seed must be a whole number from 1 to 2^64-1")
	}
	return nil
}

func (s *Setup) setTimeout(value string, _ bool) (err error) {
	if s.Timeout, err = time.ParseDuration(value); err == nil && (s.Timeout <= 0 || s.Timeout > MaxTimeout) {
		return errors.New("--timeout must be above 0 and at most 24h")
	}
	return err
}

// Flags registers the flags of abilab run in a test binary, and returns the copy of setup in which those flags store
// their values. If the test has already defined a flag of the same name, that definition is kept.
func Flags(setup Setup) *Setup {
	for _, f := range setup.AllFlags() {
		if flag.Lookup(f.Name) == nil && !slices.Contains(binaryOnlyFlags, f.Name) {
			flag.Var(f, f.Name, f.Usage)
		}
	}
	return &setup
}

// These flags are not available under go test. There, Ginkgo's flags select the specs, and environment variables set
// the mirror, the runner and the accelerator.
var binaryOnlyFlags = []string{
	"label", "shard", "base", "baseline", "coverage", "fixtures", "mirror", "runner", "accel",
	"tests", "statuses", "cflags", "shuffle", "jobs",
}
