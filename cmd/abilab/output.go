package main

import (
	"encoding/json"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/abilab-dev/abilab/harness/report"
)

// output is where cmd.Print and cmd.OutOrStdout write. It keeps the first error, so no command has to check.
type output struct {
	file   *os.File
	used   bool
	failed error
}

func (o *output) Write(text []byte) (n int, err error) {
	if o.used = true; o.failed == nil {
		n, o.failed = o.file.Write(text)
	}
	return n, o.failed
}

// finish closes the file, since NFS may report a failed write only then, and adds any failure to a command's result.
func (o *output) finish(result report.Exit) report.Exit {
	if o.used && o.failed == nil {
		o.failed = o.file.Close()
	}
	if o.failed == nil {
		return result
	}

	if !errors.Is(result.Cause, o.failed) {
		result.Cause = errors.Join(result.Cause, o.failed)
	}
	return report.Exit{Status: result.Status.Worst(report.CouldNotTest), Cause: result.Cause}
}

// printJSON returns only errors of encoding. Write errors are recorded by the output type.
func printJSON[T any](cmd *cobra.Command, value T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		cmd.Println(string(text))
	}
	return err
}
