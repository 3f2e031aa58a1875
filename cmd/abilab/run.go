package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/progress"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/harness/toolbox"
	"github.com/abilab-dev/abilab/suites"
)

type runFlags struct {
	plan       planFlags
	lab        labFlags
	rules      harness.Rules
	knownFiles []string
	out        string
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [SUITE|CHECK]...",
		Short: "Judge checks on real kernels",
		Long:  "Judge checks on real kernels: all of them, on trixie's 11 targets, unless told otherwise.",
		Example: `  abilab run --arch arm64
  abilab run errno 'tls/initial-exec-*' --release all --libc glibc`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.plan.add(flags)
	f.lab.add(flags)
	flags.DurationVar(&f.rules.Timeout, "timeout", harness.DefaultTimeout, "time limit for one program")
	flags.StringArrayVar(&f.knownFiles, "known", nil, "TOML `file` of more known deviations; repeatable")
	flags.BoolVar(&f.rules.Strict, "strict", false, "fail on known deviations too")
	flags.StringVar(&f.out, "out", "abilab-results", "`folder` for results.json, junit.xml and console logs")
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command, names []string) error {
	catalog := suites.Catalog()
	plan, err := f.plan.plan(catalog, names)
	if err != nil {
		return err
	}
	options, err := f.options(catalog, cmd.Flags())
	if err != nil {
		return err
	}
	if err := options.Out.Reset(); err != nil {
		return couldNotTest(err)
	}
	display := progress.On(os.Stderr)
	results, nothingRan := run.Run(cmd.Context(), plan, options, display)
	display.Close()
	unsaved := options.Out.Write(results)
	if nothingRan != nil {
		return couldNotTest(errors.Join(nothingRan, unsaved))
	}
	fmt.Print("\n", results.Text())
	status := results.Status()
	if unsaved == nil {
		fmt.Println("results are in", options.Out)
	} else if status == report.Passed {
		status = report.CouldNotTest
	}
	return exit{status, unsaved}
}

func (f *runFlags) options(catalog run.Catalog, flags *pflag.FlagSet) (options run.Options, err error) {
	if f.rules.Timeout <= 0 || f.rules.Timeout > 24*time.Hour {
		return options, errors.New("--timeout must be above 0 and at most 24h")
	}
	if f.out == "" {
		return options, errors.New("--out must name a folder")
	}
	options = run.Options{Rules: f.rules, Out: report.Folder(f.out), Rerun: rerunCommand(flags)}
	options.Rules.Known = catalog.Known
	for _, file := range f.knownFiles {
		more, err := known.ReadFile(file, run.IDs(catalog.Checks))
		if err != nil {
			return options, err
		}
		options.Rules.Known = slices.Concat(options.Rules.Known, more)
	}
	options.Lab, err = f.lab.options()
	return options, err
}

// rerunCommand keeps the flags that bear on a verdict. The mirror stays out: its URL may hold a password.
func rerunCommand(flags *pflag.FlagSet) func(string, target.Target) string {
	var kept []string
	flags.Visit(func(flag *pflag.Flag) {
		if slices.Contains([]string{"release", "arch", "abi", "libc", "label", "out", "mirror"}, flag.Name) {
			return
		}
		values := []string{flag.Value.String()}
		if repeated, ok := flag.Value.(pflag.SliceValue); ok {
			values = repeated.GetSlice()
		}
		for _, value := range values {
			kept = append(kept, "--"+flag.Name+"="+value)
		}
	})
	return func(check string, t target.Target) string {
		return toolbox.Quote(slices.Concat([]string{
			os.Args[0], "run", check, "--release", string(t.Release), "--arch", string(t.Arch), "--abi", string(t.ABI), "--libc", string(t.Libc),
		}, kept)...)
	}
}

func workerCommand() *cobra.Command {
	return &cobra.Command{Use: run.WorkerCommand, Hidden: true, RunE: func(cmd *cobra.Command, _ []string) error {
		return couldNotTest(run.Work(cmd.Context(), suites.Catalog()))
	}}
}
