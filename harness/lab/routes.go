package lab

import (
	"context"
	"errors"
	"os/exec"
	"path"
	"path/filepath"

	"github.com/abilab-dev/abilab/harness/kernel"
	"github.com/abilab-dev/abilab/harness/remote"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/harness/toolbox"
)

// Place returns where the programs of a system with a run command go. The route there has been proved.
func (l *Lab) Place(ctx context.Context, t target.Target) (*remote.Place, error) {
	return l.places.Get(t.String(), func() (*remote.Place, error) {
		route, err := l.route(ctx, t)
		if err != nil {
			return nil, err
		}
		place, err := remote.Open(ctx, route)
		if err != nil {
			return nil, err
		}
		l.placesMu.Lock()
		l.openPlaces = append(l.openPlaces, place)
		l.placesMu.Unlock()
		return place, l.ProveRoute(ctx, t, place)
	})
}

func (l *Lab) closePlaces() (err error) {
	l.placesMu.Lock()
	defer l.placesMu.Unlock()
	for _, place := range l.openPlaces {
		err = errors.Join(err, place.Close())
	}
	l.openPlaces = nil
	return err
}

func (l *Lab) route(ctx context.Context, t target.Target) (r remote.Route, err error) {
	s := l.System(t)
	toolchain, err := l.Toolchain(ctx, t)
	if err != nil {
		return r, err
	}
	inside := filepath.Clean
	if len(s.Debian.Tools) > 0 {
		if r.Toolbox, err = toolchain.Compiler.Shell(ctx); err != nil {
			return r, err
		}
		inside = r.Toolbox.Path
	}
	places := toolchain.Foreign.Places
	r.Command, r.Env = places.Fill(inside, s.HostCommand(s.Run.Command)...), places.Fill(inside, s.Run.Env...)
	r.Prepare, r.TimeoutFactor = s.Run.Prepare, l.options.TimeoutFactor
	r.Blame = func(cause error) error {
		return s.Errorf("run.command", "%s does not run programs: %w", path.Base(r.Command[0]), cause)
	}
	if s.RemoteShell() {
		r.Folder = s.Run.Folder
	}
	if _, err := exec.LookPath(r.Command[0]); err != nil && r.Toolbox == nil {
		return r, s.Errorf("run.command", "the command is missing: %w", err)
	}
	r.Scratch, err = l.cache.TempDir()
	return r, err
}

// prepareRoute stands in for prepareMachine where there is no guest.
func (l *Lab) prepareRoute(ctx context.Context, t target.Target, p *Prepared) (err error) {
	s := l.System(t)
	if len(l.options.Modules) > 0 {
		return s.Errorf("run.command", "--module needs a guest, and this system runs through a command")
	}
	if _, err := l.Place(ctx, t); err != nil {
		return err
	}
	runner := toolbox.Host
	if s.Compile.Command == nil || len(s.Debian.Tools) > 0 {
		runner, err = l.runner(ctx, t.Arch)
		p.Options.Runner = runner
	}
	// The command's other words stay out: they may name a user and a host.
	p.Kernel, p.Inputs.Kernel, p.Inputs.Runner = &kernel.Kernel{}, "unknown, behind "+path.Base(s.Run.Command[0]), string(runner)
	p.Inputs.QEMU = "none"
	return err
}
