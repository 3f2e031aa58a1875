package main

import (
	"encoding/json"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/abilab-dev/abilab/harness/report"
)

// checkedStdout is where cmd.Print and cmd.OutOrStdout write. It saves the first write error, so commands need not
// check their writes.
type checkedStdout struct {
	file     *os.File
	written  bool
	writeErr error
}

func (o *checkedStdout) Write(text []byte) (n int, err error) {
	if o.written = true; o.writeErr == nil {
		n, o.writeErr = o.file.Write(text)
	}
	return n, o.writeErr
}

// finish closes the file, and adds any write error to the command's result. NFS may report a failed write only at
// close.
func (o *checkedStdout) finish(result report.Exit) report.Exit {
	if o.written && o.writeErr == nil {
		o.writeErr = o.file.Close()
	}
	if o.writeErr == nil {
		return result
	}

	if !errors.Is(result.Cause, o.writeErr) {
		result.Cause = errors.Join(result.Cause, o.writeErr)
	}
	return report.Exit{Status: result.Status.Worst(report.CouldNotTest), Cause: result.Cause}
}

// printJSON returns only errors of encoding. Write errors are recorded by checkedStdout.
func printJSON[T any](cmd *cobra.Command, value T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		cmd.Println(string(text))
	}
	return err
}
