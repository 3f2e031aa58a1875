// Package remote runs programs through a command, such as wine, ssh or adb, in place of a guest.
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

const requestLimit = time.Minute

// Config says how programs get to where they run.
type Config struct {
	Command []string
	// Folder is set if Command takes a line for another machine's shell. Files are then copied to there.
	Folder string
	Env    []string
	// Prepare is a script to run first, in the place's folder.
	Prepare string

	// Toolbox holds the command. If it is nil, the host does.
	Toolbox *toolbox.Shell
	// Scratch is a folder in the cache.
	Scratch       string
	TimeoutFactor float64
	// Canary is a build of fixtures/probe/canary.c for the system.
	Canary string
	// WrapError turns trouble with the command into an error that says where it was asked for.
	WrapError func(error) error
}

// Instance is a folder of our own at the end of a route.
type Instance struct {
	root  string
	route Config
}

// Open makes the folder, prepares it, and runs the canary there.
func Open(ctx context.Context, route Config) (*Instance, error) {
	p := &Instance{root: route.Scratch, route: route}
	if route.Toolbox != nil {
		p.root = route.Toolbox.Path(route.Scratch)
	}
	if route.Folder != "" {
		p.root = path.Join(route.Folder, "abilab-"+strings.ToLower(rand.Text()))
		if err := p.script(ctx, "making a folder in "+route.Folder, shellword.Quote("mkdir", "-m", "700", p.root), nil); err != nil {
			return nil, err
		}
	}
	if route.Prepare != "" {
		prepare := shellword.Quote("cd", p.root) + " && " + shellword.Quote(slices.Concat([]string{"env"}, route.Env, []string{"sh", "-ec", route.Prepare})...)
		if err := p.script(ctx, "run.prepare", prepare, nil); err != nil {
			return nil, errors.Join(err, p.Remove())
		}
	}

	if err := p.runCanary(ctx); err != nil {
		return nil, errors.Join(err, p.Remove())
	}
	return p, nil
}

// Root is the folder's path as programs see it.
func (p *Instance) Root() string { return p.root }

// BootLog is empty: the kernel is not ours.
func (p *Instance) BootLog() backend.BootLog { return backend.BootLog{} }

// Load refuses any module.
func (p *Instance) Load(_ context.Context, modules ...kernel.Module) error {
	if len(modules) > 0 {
		return errors.New("modules need a guest, and this system runs through a command")
	}
	return nil
}

// EndCheck has nothing to look at.
func (p *Instance) EndCheck(context.Context) (reusable bool, err error) { return true, nil }

// Close keeps the folder for the next check, since preparing it is slow. See Remove.
func (p *Instance) Close() {}

// Remove removes the folder on another machine. One on this machine goes with the cache's scratch.
func (p *Instance) Remove() error {
	if p.route.Folder == "" {
		return nil
	}
	return p.script(context.Background(), "removing "+p.root, shellword.Quote("rm", "-rf", p.root), nil)
}

// Install copies a file of the host's to a path below Root.
func (p *Instance) Install(ctx context.Context, file backend.File) error {
	to := file.Path
	content, err := os.ReadFile(file.HostPath)
	if err != nil {
		return err
	}
	if p.route.Folder != "" {
		// A new file, because a program of that name may not yet have gone.
		script := fmt.Sprintf("mkdir -p %s && rm -f %[2]s && cat >%[2]s && chmod 755 %[2]s", shellword.Quote(path.Dir(to)), shellword.Quote(to))
		return p.script(ctx, "copying "+path.Base(to), script, bytes.NewReader(content))
	}
	local := filepath.Join(p.route.Scratch, strings.TrimPrefix(to, p.root))
	return errors.Join(os.MkdirAll(filepath.Dir(local), 0o755), os.RemoveAll(local), os.WriteFile(local, content, 0o755))
}

// A remote program would outlive its connection, so it is killed when the input that we hold open ends.
// The shell's own word of a signal is dropped. 255 is also what ssh gives for trouble of its own.
const (
	watched = `cd %s || exit 255; exec 3<&0; %s </dev/null 3<&- & program=$!; exec >/dev/null 2>&1; ` +
		`{ read -r _ <&3; kill -9 $program; } & watcher=$!; wait $program; status=$?; kill $watcher; exit $status`
	shellTrouble = 255
)

// run runs a program as a guest would. One that takes too long is a *backend.Fault.
func (p *Instance) run(ctx context.Context, program backend.Program) (backend.Status, error) {
	if program.User != 0 {
		return 0, p.route.WrapError(fmt.Errorf("only a guest can run %s as user %d", path.Base(program.Args[0]), program.User))
	}
	env := slices.Concat(p.route.Env, program.Env)
	var said backend.FirstBytes
	l := launch{args: slices.Concat(p.route.Command, program.Args), dir: program.Dir, env: env, stdout: program.Stdout, stderr: io.MultiWriter(program.Stderr, &said)}
	if p.route.Folder != "" {
		input, held, err := os.Pipe()
		if err != nil {
			return 0, err
		}
		defer input.Close()
		defer held.Close()
		// env would take a path with = in it for a variable.
		relative := "./" + strings.TrimPrefix(program.Args[0], program.Dir+"/")
		line := shellword.Quote(slices.Concat([]string{"env", "-i"}, env, []string{relative}, program.Args[1:])...)
		l.args, l.dir, l.env, l.stdin = p.shellCommand(fmt.Sprintf(watched, shellword.Quote(program.Dir), line)), "", nil, input
	}
	status, err := p.within(ctx, program.Limit, path.Base(program.Args[0]), l)
	if err == nil && p.route.Folder != "" && status.Code() == shellTrouble {
		err = p.failure("running "+path.Base(program.Args[0]), status, &said)
	}
	return status, err
}

// shellCommand gives a remote login shell, which may be any, nothing but quoted words to read.
func (p *Instance) shellCommand(script string) []string {
	if p.route.Folder == "" {
		return []string{"sh", "-c", script}
	}
	return append(slices.Clip(p.route.Command), shellword.Quote("sh", "-c", script))
}

// script does work of our own, so nothing that goes wrong with it is a program's fault.
func (p *Instance) script(ctx context.Context, doing, script string, input io.Reader) error {
	var said backend.FirstBytes
	status, err := p.within(ctx, requestLimit, doing, launch{args: p.shellCommand(script), stdin: input, stdout: &said, stderr: &said})
	if fault, ok := errors.AsType[*backend.Fault](err); ok {
		return p.route.WrapError(errors.New(fault.Summary))
	} else if err == nil && status != 0 {
		return p.failure(doing, status, &said)
	}
	return err
}

func (p *Instance) failure(doing string, status backend.Status, said *backend.FirstBytes) error {
	return p.route.WrapError(fmt.Errorf("%s failed with %s%s", doing, status, strings.TrimRight(fmt.Sprintf("\n%.2000s", said), "\r\n")))
}

func (p *Instance) within(ctx context.Context, limit time.Duration, doing string, l launch) (backend.Status, error) {
	limit = time.Duration(float64(limit) * p.route.TimeoutFactor)
	timedOut := &backend.Fault{TimedOut: true, Summary: fmt.Sprintf("%s did not finish within %s", doing, limit)}

	host := clock.Start(clock.HostShare)
	defer host.Stop()
	defer func() { timedOut.HostDisturbed = host.Now().Disturbed() }()
	ctx, cancel := host.WithTimeout(ctx, limit, timedOut)
	defer cancel()

	if p.route.Toolbox != nil {
		return l.inToolbox(ctx, p.route.Toolbox, p.route.Scratch)
	}
	return l.onHost(ctx, p.route.WrapError)
}
