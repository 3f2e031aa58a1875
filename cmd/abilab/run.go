package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/progress"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/harness/shellword"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/suites"
)

type runFlags struct {
	plan          planFlags
	lab           labFlags
	rules         harness.Rules
	knownFiles    []string
	out, baseline string
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [SUITE|CHECK]...",
		Short: "Judge checks on real kernels",
		Long: `Judge checks on real kernels: all of them, on trixie's 11 targets, unless told otherwise.
The suites are tls, errno and compat, and abilab list shows their checks.

Exit status: 0 all passed or are known deviations or skips, 1 a check failed, 125 could not test,
129 bad usage.`,
		Example: `  abilab run --arch arm64
  abilab run errno 'tls/initial-exec-*' --release all --libc glibc`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.plan.add(flags)
	addShardFlag(flags)
	f.lab.add(flags)
	flags.DurationVar(&f.rules.Timeout, "timeout", harness.DefaultTimeout, "time limit for one program")
	flags.StringArrayVar(&f.knownFiles, "known", nil, "TOML `file` of more known deviations; repeatable")
	flags.BoolVar(&f.rules.Strict, "strict", false, "fail on known deviations too")
	addFixturesFlag(flags, &f.rules)
	flags.StringVar(&f.baseline, "baseline", "", "earlier `results` to compare with")
	flags.StringVar(&f.out, "out", report.DefaultFolder, "`folder` for results.json, junit.xml and console logs")
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command, names []string) error {
	catalog := suites.Catalog()
	plan, own, err := f.plan.plan(catalog, names)
	if err != nil {
		return err
	}
	if plan, err = shareOf(plan, own, cmd.Flags()); err != nil {
		return err
	}
	options, err := f.options(catalog, own, cmd.Flags())
	if err != nil {
		return err
	}
	var baseline *report.Results
	if cmd.Flags().Changed("baseline") {
		if baseline, err = report.Read(f.baseline); err != nil {
			return fmt.Errorf("--baseline: %w", err)
		} else if report.Folder(f.out).Holds(f.baseline) {
			return fmt.Errorf("the run would replace its baseline in %s: give another --out", f.out)
		}
		options.Rules.BaselineBootWarnings = map[string][]string{}
		for target, inputs := range baseline.Inputs {
			options.Rules.BaselineBootWarnings[target] = inputs.BootWarnings
		}
	}

	var release func()
	if options.Out, release, err = report.ClaimFolder(f.out, plan.Blank().Plan); err != nil {
		return couldNotTest(err)
	}
	defer release()
	display := progress.On(os.Stderr)
	results, nothingRan := run.Run(cmd.Context(), plan, options, display)
	display.Close()
	results.Abilab, results.Rerun = version(), map[string]string{}
	for _, planned := range plan.Targets {
		results.Rerun[planned.Target.String()] = options.Command("run", report.AnyCheck, planned.Target)
	}
	page := report.Report{Results: results}
	if baseline != nil {
		page.Changes = new(report.Compare(baseline.Within(results), results))
	}
	unsaved := options.Out.WriteReport(page)
	if nothingRan != nil {
		return couldNotTest(errors.Join(nothingRan, unsaved))
	}
	cmd.Print("\n", results.Text())
	status := page.Status()
	if unsaved == nil {
		cmd.Println("results are in", f.out)
	} else {
		status = status.Worst(report.CouldNotTest)
	}
	cmd.Print(page.SinceBaseline())
	return exit{status, unsaved}
}

func (f *runFlags) options(catalog run.Catalog, own lab.Own, flags *pflag.FlagSet) (options run.Options, err error) {
	if f.rules.Timeout <= 0 || f.rules.Timeout > maxTimeout {
		return options, errors.New("--timeout must be above 0 and at most 24h")
	}
	if f.out == "" {
		return options, errors.New("--out must name a folder")
	}
	options = run.Options{Rules: f.rules, Command: commandLine(flags, own)}
	options.Rules.Known = catalog.Known
	for _, file := range f.knownFiles {
		more, err := known.ReadFile(file, run.IDs(catalog.Checks), own.Libcs()...)
		if err != nil {
			return options, err
		}
		options.Rules.Known = slices.Concat(options.Rules.Known, more)
	}
	options.Lab, err = f.lab.options(own)
	return options, err
}

// givenFlags returns those of the named flags that the user gave, as words.
func givenFlags(flags *pflag.FlagSet, names ...string) (words []string) {
	flags.Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if repeated, ok := flag.Value.(pflag.SliceValue); ok {
			values = repeated.GetSlice()
		}
		for _, value := range values {
			if slices.Contains(names, flag.Name) {
				words = append(words, "--"+flag.Name+"="+value)
			}
		}
	})
	return words
}

// commandLine keeps the flags that bear on a verdict. The mirror stays out: its URL may hold a password.
func commandLine(flags *pflag.FlagSet, own lab.Own) func(string, string, target.Target) string {
	given := func(names ...string) []string { return givenFlags(flags, names...) }
	parts := given("kernel", "kconfig", "module", "runner", "accel", "fixtures", "timeout-factor")
	kept := map[string][]string{"shell": parts, "run": slices.Concat(parts, given("timeout", "known", "strict"))}
	return func(verb, check string, t target.Target) string {
		if verb == "shell" && !t.Offers(target.InGuest) {
			return ""
		}
		return shellword.Quote(slices.Concat([]string{os.Args[0], verb, check}, own.Flags(t), kept[verb])...)
	}
}

func workerCommand() *cobra.Command {
	return &cobra.Command{Use: run.WorkerCommand, Hidden: true, RunE: func(cmd *cobra.Command, _ []string) error {
		return couldNotTest(run.Work(cmd.Context(), suites.Catalog()))
	}}
}
