package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend"
)

// Run runs a program. A command cannot say whether it failed or the program did, so after a failure it must
// show that it still works.
func (p *Instance) Run(ctx context.Context, program backend.Program) (backend.Status, error) {
	var printed backend.FirstBytes
	program.Stdout = io.MultiWriter(program.Stdout, &printed)

	status, err := p.run(ctx, program)
	if (err != nil || status != 0 || printed.String() == "") && ctx.Err() == nil {
		err = cmp.Or(p.runCanary(ctx), err)
	}
	return status, err
}

// runCanary shows that the command runs a program, and passes its argument, output and status on unchanged.
func (p *Instance) runCanary(ctx context.Context) error {
	// A shell that reads this changes it, and finds no command in it to run.
	const argument, status = `one "word's" * $worth;`, 7

	file := path.Join(p.root, filepath.Base(p.route.Canary))
	if err := p.Install(ctx, backend.File{Path: file, HostPath: p.route.Canary}); err != nil {
		return err
	}

	var stdout, stderr backend.FirstBytes
	ended, err := p.run(ctx, backend.Program{
		Args: []string{file, argument}, Dir: p.root, Limit: requestLimit, Stdout: &stdout, Stderr: &stderr,
	})
	if fault, ok := errors.AsType[*backend.Fault](err); ok {
		return p.route.WrapError(errors.New(fault.Summary))
	} else if err != nil || ended.Code() == status && stdout.String() == argument {
		return err
	}

	hint := strings.TrimRight("\n"+stderr.String(), "\r\n")
	if p.route.Folder == "" {
		hint += "\nif it hands its arguments to a shell on another machine, set run.remote to true"
	}
	return p.route.WrapError(fmt.Errorf("one that prints %q and exits with %d printed %.200q and ended with %s%s",
		argument, status, stdout.String(), ended, hint))
}
