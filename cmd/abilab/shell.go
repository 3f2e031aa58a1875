package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/progress"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/suites"
)

func shellCommand() *cobra.Command {
	var f visitFlags
	rules := harness.Rules{Timeout: harness.DefaultTimeout}
	cmd := &cobra.Command{
		Use:   "shell [CHECK]",
		Short: "Open a shell in a guest",
		Long: `Open a busybox shell in a guest. Given a check, the guest is a fresh one with that check's
fixtures and modules in place. Ctrl-] leaves a guest that has stopped answering.`,
		Example: `  abilab shell --arch armv7 --share .
  abilab shell compat/no-handler --arch arm64 --abi armv7`,
		Args: takes(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, names []string) error {
			v, options, err := f.visit([]string{"sh"})
			if err != nil {
				return err
			}
			check, err := oneCheck(names, v.Target)
			if err != nil {
				return err
			}
			display := progress.On(os.Stderr)
			return f.say(cmd.Context(), inLab(cmd, options, display, func(workshop *lab.Lab) (int, error) {
				if check != nil {
					session := harness.Session{Lab: workshop, Target: v.Target, Rules: rules, Console: io.Discard}
					result, scene := session.Rehearse(cmd.Context(), check)
					session.Close()
					display.Say(report.Printable(fmt.Sprintf("%s: %s %s\nit ran:\n  %s", check.ID, result.Outcome, result.Message, strings.Join(scene.Commands, "\n  "))))
					v.Scene = &scene
				}
				return v.Run(cmd.Context(), workshop, display)
			}))
		},
	}
	f.add(cmd.Flags())
	addFixturesFlag(cmd.Flags(), &rules)
	return cmd
}

func oneCheck(names []string, t target.Target) (*harness.Check, error) {
	if len(names) == 0 {
		return nil, nil
	}
	plan, err := suites.Catalog().Plan([]target.Target{t}, names, "")
	if err != nil {
		return nil, err
	}
	checks := plan.Checks()
	if len(checks) > 1 {
		return nil, fmt.Errorf("a shell can hold one check's fixtures, and %s names %d", names[0], len(checks))
	}
	return checks[0], nil
}
