package remote

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend"
)

// Run runs a program. An exit status does not show whether the program failed or the command that starts it, such as
// ssh. So after a failure, or a run with no output, Run repeats the self-test of that command.
func (in *Instance) Run(ctx context.Context, program backend.Program) (backend.Status, error) {
	var output backend.FirstBytes
	program.Stdout = io.MultiWriter(program.Stdout, &output)

	status, err := in.run(ctx, program)
	if (err != nil || status != 0 || output.String() == "") && ctx.Err() == nil {
		err = cmp.Or(in.selfTest(ctx), err)
	}
	return status, err
}

// selfTest runs Config.SelfTestProgram, to check that the command passes arguments, output and exit status
// unchanged.
func (in *Instance) selfTest(ctx context.Context) error {
	// If a shell wrongly interprets this argument, the argument changes, but no command in it is run.
	const argument, wantCode = `one "word's" * $worth;`, 7

	file := path.Join(in.root, filepath.Base(in.config.SelfTestProgram))
	if err := in.Install(ctx, backend.File{Path: file, HostPath: in.config.SelfTestProgram}); err != nil {
		return err
	}

	var stdout, stderr backend.FirstBytes
	gotStatus, err := in.run(ctx, backend.Program{
		Args: []string{file, argument}, Dir: in.root, Limit: requestTimeout, Stdout: &stdout, Stderr: &stderr,
	})
	if err != nil || gotStatus.Code() == wantCode && stdout.String() == argument {
		return in.faultToCommandError(err)
	}

	hint := strings.TrimRight("\n"+stderr.String(), "\r\n")
	if in.config.Folder == "" {
		hint += "\nif the command passes its arguments to a shell on another machine, set run.remote to true"
	}
	return in.config.WrapError(fmt.Errorf(
		"a test program should print %q and exit with %d, but it printed %.200q and ended with %s%s",
		argument, wantCode, stdout.String(), gotStatus, hint))
}
