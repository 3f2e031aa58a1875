package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/abilab-dev/abilab/harness/cache"
	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/harness/system"
	"github.com/abilab-dev/abilab/harness/toolbox"
)

const (
	maxTimeout       = 24 * time.Hour
	maxTimeoutFactor = 1000
)

// listFlag is a comma list that may also be given by repeating the flag, so that no value is dropped.
type listFlag struct{ text *string }

func (l listFlag) String() string { return *l.text }
func (l listFlag) Type() string   { return "list" }

func (l listFlag) Set(value string) error {
	if value == "" {
		return errors.New("it is empty")
	}
	if *l.text != "" {
		value = *l.text + "," + value
	}
	*l.text = value
	return nil
}

// refuseEmptyNames keeps an unset shell variable from standing for the working folder, or for no option at all.
func refuseEmptyNames(cmd *cobra.Command, _ []string) error {
	for _, name := range []string{"kernel", "kconfig", "module", "known", "baseline", "device", "setup"} {
		if slices.Contains(givenFlags(cmd.Flags(), name), "--"+name+"=") {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}

// targetFlags pick targets and what stands in for their parts.
type targetFlags struct{ lab.Selection }

func (t *targetFlags) add(flags *pflag.FlagSet) {
	flags.Var(listFlag{&t.Release}, "release", "Debian releases: bullseye, bookworm, trixie or all (default trixie)")
	flags.Var(listFlag{&t.Arch}, "arch", "kernel architectures: amd64, armv7, arm64")
	flags.Var(listFlag{&t.ABI}, "abi", "program ABIs: amd64, i386, x32, armv7, arm64")
	flags.Var(listFlag{&t.Libc}, "libc", "glibc, musl, or the path of your own: a source tree, a build folder or a DESTDIR")
	flags.StringArrayVar(&t.Kernel, "kernel", nil, "another release's kernel, or the `path` of your own: a source tree, a build folder, an image or .debs")
	flags.StringArrayVar(&t.Kconfig, "kconfig", nil, "an `option`, or a file of them, for a kernel source tree; repeatable")
	flags.StringArrayVar(&t.Systems, "system", nil,
		"in place of Debian's targets, a `system`: "+strings.Join(system.BuiltIn(), ", ")+", all, or your own .toml file; repeatable")
}

// planFlags pick checks and targets.
type planFlags struct {
	targetFlags
	label string
}

func (p *planFlags) add(flags *pflag.FlagSet) {
	p.targetFlags.add(flags)
	flags.StringVar(&p.label, "label", "", "Ginkgo label `filter`, such as 'required && !musl'")
}

func (p *planFlags) plan(catalog run.Catalog, names []string) (run.Plan, lab.Own, error) {
	targets, own, err := p.Resolve()
	if err != nil {
		return run.Plan{}, own, err
	}
	plan, err := catalog.Plan(targets, names, p.label)
	return plan, own, err
}

// labFlags say where parts come from and how they are run.
type labFlags struct {
	mirror, runner, accel string
	timeoutFactor         float64
	modules               []string
}

func (l *labFlags) addMirror(flags *pflag.FlagSet) {
	flags.StringVar(&l.mirror, "mirror", "", "Debian mirror `URL` (default $ABILAB_MIRROR, or the one in the host's apt sources)")
}

func (l *labFlags) add(flags *pflag.FlagSet) {
	flags.StringArrayVar(&l.modules, "module", nil, "load a module of the kernel's by `name`, or your own from a .c, a folder or a .ko; repeatable")
	l.addMirror(flags)
	flags.StringVar(&l.runner, "runner", "", "auto, container, sandbox or host (default $ABILAB_RUNNER, or auto)")
	flags.StringVar(&l.accel, "accel", "", "auto, kvm or tcg, for amd64 guests (default $ABILAB_ACCEL, or auto)")
	flags.Float64Var(&l.timeoutFactor, "timeout-factor", 1, "scale every time limit by this `number`, for slow hosts and debug kernels")
}

func (l *labFlags) mirrorAddress() (string, error) {
	address := l.mirror
	if address == "" {
		address = os.Getenv(lab.MirrorVariable)
	}
	if address == "" {
		return "", nil
	}
	_, err := debian.ParseMirror(address)
	return address, err
}

func (l *labFlags) options(own lab.Own) (options lab.Options, err error) {
	options.Own = own
	if options.Modules, err = lab.LocateModules(l.modules); err != nil {
		return options, err
	}
	if options.TimeoutFactor = l.timeoutFactor; !(l.timeoutFactor > 0 && l.timeoutFactor <= maxTimeoutFactor) {
		return options, errors.New("--timeout-factor must be above 0 and at most 1000")
	}
	if options.Mirror, err = l.mirrorAddress(); err != nil {
		return options, err
	}
	if options.Runner, err = toolbox.ParseRunner(cmp.Or(l.runner, os.Getenv(lab.RunnerVariable))); err != nil {
		return options, err
	}
	if options.Accel, err = lab.ParseAccel(cmp.Or(l.accel, os.Getenv(lab.AccelVariable))); err != nil {
		return options, err
	}
	options.CacheDir, err = cache.DefaultDir()
	return options, couldNotTest(err)
}
