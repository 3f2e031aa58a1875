package remote

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
)

// launch is one start of a command.
type launch struct {
	args, env      []string
	dir            string
	stdin          io.Reader // only on the host
	stdout, stderr io.Writer
}

// onHost keeps the user's environment, in which ssh finds its agent and adb its device.
func (l launch) onHost(ctx context.Context, blame func(error) error) (backend.Status, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	cmd := exec.CommandContext(ctx, l.args[0], l.args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdin = l.dir, append(os.Environ(), l.env...), l.stdin
	cmd.Stdout = &stopping{l.stdout, stop}
	if cmd.Stderr = cmd.Stdout; l.stderr != l.stdout {
		cmd.Stderr = &stopping{l.stderr, stop}
	}
	// With no terminal, ssh fails where it would wait for a password.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// A server that the command leaves behind, as wine and adb do, may hold its output open.
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil && ctx.Err() == nil {
		return 0, blame(err)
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

// stopping ends a command whose output is refused.
type stopping struct {
	to   io.Writer
	stop func(error)
}

func (s *stopping) Write(p []byte) (int, error) {
	n, err := s.to.Write(p)
	if err != nil {
		s.stop(err)
	}
	return n, err
}

// inToolbox sends the two streams through files, as a toolbox would merge them.
func (l launch) inToolbox(ctx context.Context, shell *toolbox.Shell, scratch string) (backend.Status, error) {
	dir, err := os.MkdirTemp(scratch, "output")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	// The limit, 256 MiB, keeps a program that prints for ever from filling the disk.
	const apart = `ulimit -f 524288; exec "$@" >"$0/1" 2>"$0/2"`
	said, err := shell.Run(ctx, toolbox.Command{Dir: l.dir, Args: slices.Concat([]string{"sh", "-c", apart, shell.Path(dir), "env"}, l.env, l.args)})
	exit, exited := errors.AsType[toolbox.ExitError](err)
	if exited {
		err = nil
	}
	_, _ = io.WriteString(l.stderr, said) // whatever refuses this refuses the rest below
	return backend.Status(exit.Status << 8), errors.Join(err, replay(filepath.Join(dir, "1"), l.stdout), replay(filepath.Join(dir, "2"), l.stderr))
}

func replay(path string, to io.Writer) error {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil // the command never started, and its status says so
	} else if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(to, file)
	return err
}
