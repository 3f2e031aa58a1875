package main

import (
	"errors"
	"os"

	"github.com/spf13/pflag"

	"github.com/abilab-dev/abilab/harness/cache"
	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/harness/toolbox"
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

// planFlags pick checks and targets.
type planFlags struct {
	selection target.Selection
	label     string
}

func (p *planFlags) add(flags *pflag.FlagSet) {
	flags.Var(listFlag{&p.selection.Release}, "release", "Debian releases: bullseye, bookworm, trixie or all (default trixie)")
	flags.Var(listFlag{&p.selection.Arch}, "arch", "kernel architectures: amd64, armv7, arm64 (default all)")
	flags.Var(listFlag{&p.selection.ABI}, "abi", "program ABIs: amd64, i386, x32, armv7, arm64 (default all)")
	flags.Var(listFlag{&p.selection.Libc}, "libc", "C libraries: glibc, musl (default all)")
	flags.StringVar(&p.label, "label", "", "Ginkgo label `filter`, such as 'required && !musl'")
}

func (p *planFlags) plan(catalog run.Catalog, names []string) (run.Plan, error) {
	targets, err := p.selection.Targets()
	if err != nil {
		return run.Plan{}, err
	}
	return catalog.Plan(targets, names, p.label)
}

// labFlags say where parts come from and how they are run.
type labFlags struct {
	mirror, runner string
	timeoutFactor  float64
}

func (l *labFlags) addMirror(flags *pflag.FlagSet) {
	flags.StringVar(&l.mirror, "mirror", "", "Debian mirror `URL` (default $ABILAB_MIRROR, or the one in the host's apt sources)")
}

func (l *labFlags) add(flags *pflag.FlagSet) {
	l.addMirror(flags)
	flags.StringVar(&l.runner, "runner", "", "auto, container or sandbox (default $ABILAB_RUNNER, or auto)")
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

func (l *labFlags) options() (options lab.Options, err error) {
	const maxFactor = 1000
	if options.TimeoutFactor = l.timeoutFactor; !(l.timeoutFactor > 0 && l.timeoutFactor <= maxFactor) {
		return options, errors.New("--timeout-factor must be above 0 and at most 1000")
	}
	if options.Mirror, err = l.mirrorAddress(); err != nil {
		return options, err
	}
	if l.runner == "" {
		l.runner = os.Getenv(lab.RunnerVariable)
	}
	if options.Runner, err = toolbox.ParseRunner(l.runner); err != nil {
		return options, err
	}
	options.CacheDir, err = cache.DefaultDir()
	return options, couldNotTest(err)
}
