// Package remote runs programs through a command, such as wine, ssh or adb, instead of in a QEMU guest.
//
// A toolbox is a root filesystem of Debian packages in which abilab runs compilers, QEMU and other tools.
package remote

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/clock"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
)

const requestTimeout = time.Minute

// Config describes the command that runs programs.
type Config struct {
	Command []string
	// Folder is set if Command passes a command line to a shell on another machine. Files are copied to this folder on
	// that machine.
	Folder string
	Env    []string
	// Prepare is run.prepare of the --system file: a shell script that Open runs in the instance's folder.
	Prepare string

	// Toolbox is where Command runs. If it is nil, Command runs on the host.
	Toolbox *toolbox.Shell
	// Scratch is a temporary folder on the host, for the instance's files.
	Scratch       string
	TimeoutFactor float64
	// SelfTestProgram is the host path of fixtures/probe/selftest.c, built for this system.
	SelfTestProgram string
	// WrapError extends an error from Command, so that it says where the user configured Command.
	WrapError func(error) error
}

// Instance is a backend.Instance that installs programs in a private folder and runs them through a command.
type Instance struct {
	root   string
	config Config
}

// Open creates the instance's folder, runs the Prepare script, and tests the command.
func Open(ctx context.Context, config Config) (*Instance, error) {
	in := &Instance{root: config.Scratch, config: config}
	if config.Toolbox != nil {
		in.root = config.Toolbox.Path(config.Scratch)
	}

	if config.Folder != "" {
		in.root = path.Join(config.Folder, "abilab-"+strings.ToLower(rand.Text()))
		mkdir := shellword.Quote("mkdir", "-m", "700", in.root)
		if err := in.runScript(ctx, "creating a folder in "+config.Folder, mkdir, nil); err != nil {
			return nil, err
		}
	}

	if config.Prepare != "" {
		prepare := shellword.Quote("cd", in.root) + " && " +
			shellword.Quote(slices.Concat([]string{"env"}, config.Env, []string{"sh", "-ec", config.Prepare})...)
		if err := in.runScript(ctx, "run.prepare", prepare, nil); err != nil {
			return nil, errors.Join(err, in.Remove())
		}
	}

	if err := in.selfTest(ctx); err != nil {
		return nil, errors.Join(err, in.Remove())
	}
	return in, nil
}

// Root returns the path of the instance's folder, as programs see it.
func (in *Instance) Root() string { return in.root }

// BootLog returns an empty log, because abilab did not boot the kernel.
func (in *Instance) BootLog() backend.BootLog { return backend.BootLog{} }

// Load returns an error if it is given any module.
func (in *Instance) Load(_ context.Context, modules ...kernel.Module) error {
	if len(modules) > 0 {
		return errors.New("modules need a guest, and this system runs through a command")
	}
	return nil
}

// EndCheck does nothing, because there is no kernel log to read.
func (in *Instance) EndCheck(context.Context) (reusable bool, err error) { return true, nil }

// Close does nothing. The folder is kept for the next check, because preparing it is slow. Remove deletes it.
func (in *Instance) Close() {}

// Remove deletes the folder if it is on another machine. A local folder is deleted with the cache's temporary files.
func (in *Instance) Remove() error {
	if in.config.Folder == "" {
		return nil
	}
	return in.runScript(context.Background(), "removing "+in.root, shellword.Quote("rm", "-rf", in.root), nil)
}

// Install copies a host file to a path below Root.
func (in *Instance) Install(ctx context.Context, file backend.File) error {
	destPath := file.Path
	content, err := os.ReadFile(file.HostPath)
	if err != nil {
		return err
	}

	if in.config.Folder != "" {
		// Remove the old file first, because a program with that name may still be running.
		script := fmt.Sprintf("mkdir -p %s && rm -f %[2]s && cat >%[2]s && chmod 755 %[2]s",
			shellword.Quote(path.Dir(destPath)), shellword.Quote(destPath))
		return in.runScript(ctx, "copying "+path.Base(destPath), script, bytes.NewReader(content))
	}

	localPath := filepath.Join(in.config.Scratch, strings.TrimPrefix(destPath, in.root))
	return errors.Join(os.MkdirAll(filepath.Dir(localPath), 0o755), os.RemoveAll(localPath),
		os.WriteFile(localPath, content, 0o755))
}

// killOnDisconnect runs a program, and kills it when standard input closes. abilab keeps that input open during the
// run. Without this script, a remote program would outlive its connection. The script discards the shell's own message
// about a signal. If it cannot enter the folder, it exits with 255, as ssh does for its own errors.
const (
	killOnDisconnect = `cd %s || exit 255; exec 3<&0; %s </dev/null 3<&- & program=$!; exec >/dev/null 2>&1; ` +
		`{ read -r _ <&3; kill -9 $program; } & watcher=$!; ` +
		`wait $program; status=$?; kill $watcher; exit $status`
	connectionFailed = 255
)

// run runs a program once. It returns a *backend.Fault if the program times out.
func (in *Instance) run(ctx context.Context, program backend.Program) (backend.Status, error) {
	name := path.Base(program.Args[0])
	if program.User != 0 {
		return 0, in.config.WrapError(fmt.Errorf("only a guest can run %s as user %d", name, program.User))
	}

	env := slices.Concat(in.config.Env, program.Env)
	var output backend.FirstBytes
	inv := invocation{
		args: slices.Concat(in.config.Command, program.Args), dir: program.Dir, env: env,
		stdout: program.Stdout, stderr: io.MultiWriter(program.Stderr, &output),
	}

	if in.config.Folder != "" {
		input, inputWriteEnd, err := os.Pipe()
		if err != nil {
			return 0, err
		}
		defer input.Close()
		defer inputWriteEnd.Close()

		// Use a relative path, because env treats an argument that contains "=" as a variable.
		relativePath := "./" + strings.TrimPrefix(program.Args[0], program.Dir+"/")
		line := shellword.Quote(slices.Concat([]string{"env", "-i"}, env, []string{relativePath}, program.Args[1:])...)
		inv.args = in.shellCommand(fmt.Sprintf(killOnDisconnect, shellword.Quote(program.Dir), line))
		inv.dir, inv.env, inv.stdin = "", nil, input
	}

	status, err := in.runWithTimeout(ctx, program.Limit, name, inv)
	if err == nil && in.config.Folder != "" && status.Code() == connectionFailed {
		err = in.exitError("running "+name, status, &output)
	}
	return status, err
}

// shellCommand returns the command line that runs script in sh. The remote login shell may not be a POSIX shell, so it
// is given only quoted words.
func (in *Instance) shellCommand(script string) []string {
	if in.config.Folder == "" {
		return []string{"sh", "-c", script}
	}
	return append(slices.Clip(in.config.Command), shellword.Quote("sh", "-c", script))
}

// runScript runs one of abilab's own scripts. Its errors are never a *backend.Fault.
func (in *Instance) runScript(ctx context.Context, action, script string, input io.Reader) error {
	var output backend.FirstBytes
	status, err := in.runWithTimeout(ctx, requestTimeout, action,
		invocation{args: in.shellCommand(script), stdin: input, stdout: &output, stderr: &output})
	if err == nil && status != 0 {
		return in.exitError(action, status, &output)
	}
	return in.faultToCommandError(err)
}

// faultToCommandError turns a *backend.Fault into an error that names Config.Command as the cause, because the program
// under test did not cause it.
func (in *Instance) faultToCommandError(err error) error {
	if fault, ok := errors.AsType[*backend.Fault](err); ok {
		return in.config.WrapError(errors.New(fault.Summary))
	}
	return err
}

func (in *Instance) exitError(action string, status backend.Status, output *backend.FirstBytes) error {
	return in.config.WrapError(fmt.Errorf("%s failed with %s%s",
		action, status, strings.TrimRight(fmt.Sprintf("\n%.2000s", output), "\r\n")))
}

func (in *Instance) runWithTimeout(
	ctx context.Context, limit time.Duration, action string, inv invocation,
) (backend.Status, error) {
	limit = time.Duration(float64(limit) * in.config.TimeoutFactor)
	timeoutFault := &backend.Fault{TimedOut: true, Summary: fmt.Sprintf("%s did not finish within %s", action, limit)}

	hostClock := clock.Start(clock.HostShare)
	defer hostClock.Stop()
	defer func() { timeoutFault.HostBusy = hostClock.Now().HostBusy() }()

	ctx, cancel := hostClock.WithTimeout(ctx, limit, timeoutFault)
	defer cancel()

	if in.config.Toolbox != nil {
		return inv.runInToolbox(ctx, in.config.Toolbox, in.config.Scratch)
	}
	return inv.runOnHost(ctx, in.config.WrapError)
}
