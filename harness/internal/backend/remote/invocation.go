package remote

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
)

// invocation is one run of a command.
type invocation struct {
	args, env      []string
	dir            string
	stdin          io.Reader // used only by runOnHost
	stdout, stderr io.Writer
}

// runOnHost runs the command on the host. It keeps the user's environment, which ssh needs to find ssh-agent, and adb
// needs to find its device.
func (inv invocation) runOnHost(ctx context.Context, wrapError func(error) error) (backend.Status, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	cmd := exec.CommandContext(ctx, inv.args[0], inv.args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdin = inv.dir, append(os.Environ(), inv.env...), inv.stdin
	cmd.Stdout = &cancelOnError{inv.stdout, stop}
	if cmd.Stderr = cmd.Stdout; inv.stderr != inv.stdout {
		cmd.Stderr = &cancelOnError{inv.stderr, stop}
	}

	// In a new session ssh has no terminal, so it fails instead of waiting for a password.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// wine and adb leave a server running, which may keep the output pipes open.
	cmd.WaitDelay = time.Second

	if err := cmd.Start(); err != nil && ctx.Err() == nil {
		return 0, wrapError(err)
	}

	err := cmd.Wait()
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	} else if cmd.ProcessState == nil {
		return 0, err
	}

	status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
	return backend.Status(status), nil
}

// cancelOnError is a writer that stops the command when a write fails.
type cancelOnError struct {
	w    io.Writer
	stop func(error)
}

func (s *cancelOnError) Write(p []byte) (int, error) {
	n, err := s.w.Write(p)
	if err != nil {
		s.stop(err)
	}
	return n, err
}

// runInToolbox runs the command in a toolbox (a root filesystem of Debian packages). It redirects stdout and stderr to
// files, because a toolbox merges them.
func (inv invocation) runInToolbox(ctx context.Context, shell *toolbox.Shell, scratch string) (backend.Status, error) {
	dir, err := os.MkdirTemp(scratch, "output")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)

	// The file size limit of 256 MiB stops a program that prints forever from filling the disk.
	const redirect = `ulimit -f 524288; exec "$@" >"$0/1" 2>"$0/2"`
	shellOutput, err := shell.Run(ctx, toolbox.Command{
		Dir: inv.dir, Args: slices.Concat([]string{"sh", "-c", redirect, shell.Path(dir), "env"}, inv.env, inv.args),
	})

	exit, exited := errors.AsType[toolbox.ExitError](err)
	if exited {
		err = nil
	}

	_, _ = io.WriteString(inv.stderr, shellOutput) // if this write fails, copyFile below fails too
	return backend.Status(exit.Status << 8), errors.Join(err,
		copyFile(dir+"/1", inv.stdout), copyFile(dir+"/2", inv.stderr))
}

func copyFile(path string, w io.Writer) error {
	err := cache.CopyTo(w, path)
	if errors.Is(err, os.ErrNotExist) {
		return nil // the command did not start, which its exit status shows
	}
	return err
}
