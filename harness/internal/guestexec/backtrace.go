package guestexec

import (
	"context"
	"errors"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/provision"
)

// backtraces returns the kernel's backtraces if err is a *backend.Fault or a *backend.StartError, and otherwise the
// backtraces of the crashed processes. It returns nil if there are none.
func (c Command) backtraces(
	ctx context.Context, provisioner *provision.Provisioner, err error, crashes backend.Crashes,
) error {
	fault, isFault := errors.AsType[*backend.Fault](err)
	if startErr, ok := errors.AsType[*backend.StartError](err); ok {
		fault, isFault = startErr.Cause, true
	}

	var text string
	if isFault {
		text = provisioner.KernelBacktraces(ctx, c.Target, c.bootSettings(), fault.Console, fault.Modules)
	} else if ctx.Err() == nil {
		text = provisioner.ProgramBacktraces(ctx, c.Target, crashes)
	}

	if text == "" {
		return nil
	}
	return errors.New(text)
}
