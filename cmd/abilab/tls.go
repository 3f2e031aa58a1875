package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/harness/statictls"
)

type tlsFlags struct {
	scenario                              statictls.Scenario // the program, its environment and what it loads
	steps                                 stepFlags
	root, scan                            string
	preload, audit, tunables, libraryPath []string
	json, verify                          bool
	setup                                 run.Setup
}

func (f *tlsFlags) add(flags *pflag.FlagSet) {
	flags.SortFlags = false
	f.steps.add(flags, &f.scenario.Loads)
	flags.StringVar(&f.scan, "scan", "",
		"rank the libraries in `DIR` or a Python wheel by static TLS use, and check that they fit together")
	flags.StringVar(&f.root, "root", "", "look up absolute paths, the loader and its libraries inside `DIR`")
	flags.StringArrayVar(&f.preload, "preload", nil, "`LIBS` as in LD_PRELOAD; repeatable (default $LD_PRELOAD)")
	flags.StringArrayVar(&f.audit, "audit", nil, "`LIBS` as in LD_AUDIT; repeatable (default $LD_AUDIT)")
	flags.StringArrayVar(&f.tunables, "tunables", nil,
		"`SETTINGS` as in GLIBC_TUNABLES; repeatable (default $GLIBC_TUNABLES)")
	flags.StringArrayVar(&f.libraryPath, "library-path", nil,
		"`DIRS` as in LD_LIBRARY_PATH; repeatable (default $LD_LIBRARY_PATH)")
	flags.IntVar(&f.scenario.X86Level, "x86-level", 0,
		"the CPU's x86-64 `LEVEL`, 1 to 4, which selects glibc-hwcaps folders (default: this CPU's)")
	flags.Int64Var(&f.scenario.RseqBytes, "rseq-bytes", 0,
		"`SIZE` of the kernel's rseq area: 32, or 64 as on Linux 7.2 "+
			"(default: this kernel's, but 32 with --root or --verify)")

	flags.BoolVar(&f.json, "json", false, "print JSON")
	flags.BoolVar(&f.verify, "verify", false,
		"rerun COMMAND with each fix; for a PROGRAM, repeat the loads and fixes with the real loader in a guest")
	addFlags(flags, &f.setup, hostFlags...)
	flags.Lookup("module").Hidden = true // kernel modules do not affect the loader
}

// inheritEnvironment takes each of the loader's variables from abilab's own environment, unless a flag replaces it.
func (f *tlsFlags) inheritEnvironment() {
	inherit := func(variable string, values *[]string) {
		if value := os.Getenv(variable); value != "" && *values == nil {
			*values, f.scenario.Inherited = []string{value}, append(f.scenario.Inherited, variable)
		}
	}

	inherit(statictls.PreloadVariable, &f.preload)
	inherit(statictls.AuditVariable, &f.audit)
	inherit(statictls.TunablesVariable, &f.tunables)
	f.scenario.BindNow = os.Getenv("LD_BIND_NOW") != ""
}

// fillScenario validates the flags and arguments, and fills in the rest of f.scenario from them.
func (f *tlsFlags) fillScenario(flags *pflag.FlagSet, args []string) error {
	s := &f.scenario
	if len(args) > 0 {
		s.Program = args[0]
	}
	if s.Program == "" && (f.scan == "" || len(s.Loads) > 0) {
		return errors.New("name a program or a library, or a folder with --scan")
	}

	if err := f.steps.validate(); err != nil {
		return err
	}

	if !flags.Changed("x86-level") {
		s.X86Level = statictls.HostX86Level()
	} else if s.X86Level < 1 || s.X86Level > statictls.MaxX86Level {
		return fmt.Errorf("--x86-level must be from 1 to %d", statictls.MaxX86Level)
	}

	if f.root == "" {
		f.inheritEnvironment()
	}

	s.Preload = strings.Fields(strings.ReplaceAll(strings.Join(f.preload, ":"), ":", " "))
	s.Audit = strings.FieldsFunc(strings.Join(f.audit, ":"), func(c rune) bool { return c == ':' })
	s.Tunables = strings.TrimPrefix(strings.Join(f.tunables, ":"), "GLIBC_TUNABLES=")
	s.LibraryPath = strings.Join(f.libraryPath, ":")
	if f.libraryPath == nil {
		s.LibraryPath = os.Getenv("LD_LIBRARY_PATH")
	}

	if flags.Changed("rseq-bytes") &&
		s.RseqBytes != statictls.SmallRseqBytes && s.RseqBytes != statictls.LargeRseqBytes {
		return fmt.Errorf("--rseq-bytes must be %d or %d", statictls.SmallRseqBytes, statictls.LargeRseqBytes)
	} else if s.RseqBytes == 0 && f.root == "" && !f.verify {
		s.RseqBytes = statictls.HostRseqBytes()
	}
	return nil
}

func tlsCommand() *cobra.Command {
	var f tlsFlags
	var watchFlags tlsWatchFlags
	cmd := &cobra.Command{
		Use:   "tls -- COMMAND [ARG]... | --pid PID | --trace FILE | PROGRAM|LIBRARY [--dlopen LIB]...",
		Short: "Find out whether dlopened libraries fit in static TLS, and if not, why",
		Long: `Find out whether the libraries that a program loads fit in static TLS. If not, show the cause and
the fixes.

With -- COMMAND, abilab runs the command on this machine and traces its loader with ptrace, also in
scripts and child processes. The command's output goes to standard error.

With a PROGRAM, abilab predicts the result of the loads that you name. A library that is given
without a program is checked as if a minimal program loaded it. Without --verify, the files are only
read, and nothing is downloaded or run.

The exit status is 1 if a load fails. It is 125 if abilab cannot tell: a dependency is missing,
--verify disagrees with a prediction, or the command failed for another reason.`,
		Example: `  abilab tls -- python3 -c 'import cv2, sklearn'
  abilab tls --verify --save-trace report.json -- java -jar app.jar
  abilab tls --pid 4242
  abilab tls /usr/sbin/nginx --dlopen ./mod.so
  abilab tls --root ./arm64-rootfs /usr/bin/python3 --dlopen a.so --dlopen b.so --verify
  abilab tls --scan ./site-packages`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if source, err := watchFlags.source(cmd, args); err != nil {
				return err
			} else if source != "" {
				return watchFlags.printResult(cmd, &f, source, args)
			}

			if err := f.fillScenario(cmd.Flags(), args); err != nil {
				return err
			}

			rootFS, err := statictls.OpenRootFS(f.root)
			if err != nil {
				return fmt.Errorf("--root: %w", err)
			}

			if f.scan != "" {
				err = f.rankLibraries(cmd, rootFS)
			} else {
				err = f.predict(cmd, rootFS)
			}

			if errors.As(err, new(statictls.IncompleteError)) {
				return report.AsCouldNotTest(err)
			}
			return err
		},
	}

	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if _, isUnknown := errors.AsType[*pflag.NotExistError](err); isUnknown && cmd.Flags().NArg() > 0 {
			return fmt.Errorf("%w; to run a command, write -- before %s", err, cmd.Flags().Arg(0))
		}
		return err
	})

	watchFlags.add(cmd.Flags())
	f.add(cmd.Flags())
	cmd.MarkFlagsMutuallyExclusive("scan", "verify")
	cmd.MarkFlagsMutuallyExclusive("rseq-bytes", "verify") // with --verify, the guest's kernel sets the rseq size
	return cmd
}

func (f *tlsFlags) rankLibraries(cmd *cobra.Command, rootFS *statictls.RootFS) error {
	ranking, err := rootFS.Scan(f.scan, f.scenario)
	if err != nil {
		return err
	}

	status := report.Passed
	if ranking.Has(statictls.Fails) {
		status = report.Failed
	} else if ranking.Has(statictls.NotJudged) {
		status = report.CouldNotTest
	}
	return f.print(cmd, ranking, status, nil)
}

type tlsResult struct {
	statictls.Prediction
	Verified statictls.LoaderRuns `json:"verified,omitempty"`
}

func (r tlsResult) String() string { return r.Prediction.String() + "\n" + r.Verified.String() }

func (f *tlsFlags) predict(cmd *cobra.Command, rootFS *statictls.RootFS) error {
	prediction, err := rootFS.Predict(f.scenario)
	if err != nil {
		return err
	}

	result, status := tlsResult{Prediction: prediction}, report.Passed
	if prediction.Verdict == statictls.Fails {
		status = report.Failed
	}
	if !f.verify {
		return f.print(cmd, result, status, nil)
	}

	_, options, err := f.setup.Resolve()
	if err != nil {
		return err
	}

	var exit report.Exit
	result.Verified, exit = statictls.Verify(cmd.Context(), options, rootFS, prediction)
	if len(result.Verified) > 0 && len(prediction.LocalExec) == 0 {
		// The real loader's result overrides the prediction. The exception is a library that uses the local-exec TLS
		// model, which is a bug that the loader cannot detect.
		status = result.Verified.Status()
	}
	return f.print(cmd, result, status.Worst(exit.Status), exit.Cause)
}

func (f *tlsFlags) print(cmd *cobra.Command, result fmt.Stringer, status report.Status, cause error) (err error) {
	if !f.json {
		cmd.Println(report.Printable(strings.TrimRight(result.String(), "\n")))
	} else if err = printJSON(cmd, result); err != nil {
		status = status.Worst(report.CouldNotTest)
	}
	return report.Exit{Status: status, Cause: errors.Join(cause, err)}
}
