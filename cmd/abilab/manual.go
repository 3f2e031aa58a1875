package main

import (
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/abilab-dev/abilab/harness/hostpath"
)

// addManual adds the commands that describe the others. Cobra's own come without examples.
func addManual(root *cobra.Command) {
	root.AddCommand(&cobra.Command{
		Use: "man FOLDER", Short: "Write the manual pages", Hidden: true, Args: takes(cobra.ExactArgs(1)),
		Example: "  abilab man ~/.local/share/man/man1",
		RunE: func(_ *cobra.Command, args []string) error {
			if err := os.MkdirAll(args[0], 0o755); err != nil {
				return couldNotTest(err)
			}
			folder, err := hostpath.Abs(args[0])
			if err != nil {
				return couldNotTest(err)
			}

			root.DisableAutoGenTag = true
			return couldNotTest(doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "abilab " + version(), Manual: "abilab"}, folder))
		},
	})
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	examples := map[string]string{
		"help":       "  abilab help run",
		"completion": "  abilab completion bash > ~/.local/share/bash-completion/completions/abilab",
		"bash":       "  source <(abilab completion bash)",
		"zsh":        "  source <(abilab completion zsh)",
		"fish":       "  abilab completion fish | source",
		"powershell": "  abilab completion powershell | Out-String | Invoke-Expression",
	}
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			cmd.Args, cmd.RunE = cobra.ArbitraryArgs, needsSubcommand
			for _, shell := range cmd.Commands() {
				shell.Example = examples[shell.Name()]
			}
		}
		if cmd.Example == "" {
			cmd.Example = examples[cmd.Name()]
		}
	}
}
