package main

import (
	"io"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"

	"github.com/abilab-dev/abilab/harness/run"
)

// invocation finds abilab's arguments in a line of shell.
var invocation = regexp.MustCompile(`(?m)(?:^ +|\(|\| )abilab ([^|>)#\n]*)`)

func TestEveryHelpHasAnExampleThatParses(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Name() == run.WorkerCommand {
			return
		}
		t.Run(cmd.CommandPath(), func(t *testing.T) {
			g := NewWithT(t)
			g.Expect(cmd.UsageString()).To(MatchRegexp(`(?s)\nExamples:\n.*%s`, cmd.CommandPath()))
			for _, example := range invocation.FindAllStringSubmatch(cmd.Example, -1) {
				exampleCmd, args, err := rootCommand(io.Discard).Find(strings.Fields(example[1]))
				g.Expect(err).NotTo(HaveOccurred())
				g.Expect(exampleCmd.CommandPath()).To(HavePrefix("abilab "), example[0])
				g.Expect(exampleCmd.ParseFlags(args)).To(Succeed(), example[0])
				g.Expect(exampleCmd.ValidateArgs(exampleCmd.Flags().Args())).To(Succeed(), example[0])
			}
		})
		for _, subcommand := range cmd.Commands() {
			visit(subcommand)
		}
	}
	visit(rootCommand(io.Discard))
}
