package provision

import (
	"context"
	"errors"
	"os/exec"
	"path"
	"path/filepath"

	"github.com/abilab-dev/abilab/harness/internal/backend/remote"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// place returns where the programs of a system with a run command go. The route there has been proved.
func (p *Provisioner) place(ctx context.Context, t target.Target) (*remote.Instance, error) {
	return p.places.Get(t.String(), func() (*remote.Instance, error) {
		route, err := p.route(ctx, t)
		if err != nil {
			return nil, err
		}
		place, err := remote.Open(ctx, route)
		if err != nil {
			return nil, err
		}
		p.placesMu.Lock()
		p.openPlaces = append(p.openPlaces, place)
		p.placesMu.Unlock()
		return place, nil
	})
}

func (p *Provisioner) closePlaces() (err error) {
	p.placesMu.Lock()
	defer p.placesMu.Unlock()
	for _, place := range p.openPlaces {
		err = errors.Join(err, place.Remove())
	}
	p.openPlaces = nil
	return err
}

func (p *Provisioner) route(ctx context.Context, t target.Target) (r remote.Config, err error) {
	s := p.SystemDescription(t)
	toolchain, err := p.Toolchain(ctx, t)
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
	placeholders := toolchain.Foreign.Placeholders
	r.Command, r.Env = placeholders.Expand(inside, s.HostCommand(s.Run.Command)...), placeholders.Expand(inside, s.Run.Env...)
	r.Prepare, r.TimeoutFactor = s.Run.Prepare, p.options.TimeoutFactor
	r.WrapError = func(cause error) error {
		return s.Errorf("run.command", "%s does not run programs: %w", path.Base(r.Command[0]), cause)
	}
	if s.RemoteShell() {
		r.Folder = s.Run.Folder
	}
	if _, err := exec.LookPath(r.Command[0]); err != nil && r.Toolbox == nil {
		return r, s.Errorf("run.command", "the command is missing: %w", err)
	}

	canary, err := p.canary(ctx, t)
	if err != nil {
		return r, err
	}
	r.Canary = canary.Path
	r.Scratch, err = p.cache.TempDir()
	return r, err
}

// prepareRoute stands in for prepareMachine where there is no guest.
func (p *Provisioner) prepareRoute(ctx context.Context, t target.Target, prepared *Prepared) (err error) {
	s := p.SystemDescription(t)
	if len(p.options.Modules) > 0 {
		return s.Errorf("run.command", "--module needs a guest, and this system runs through a command")
	}
	if _, err := p.place(ctx, t); err != nil {
		return err
	}
	runner := toolbox.Host
	if s.Compile.Command == nil || len(s.Debian.Tools) > 0 {
		runner, err = p.runner(ctx, t.Arch)
		prepared.Handoff.Options.Runner = runner
	}
	// The command's other words stay out: they may name a user and a host.
	prepared.Kernel, prepared.Inputs.Kernel, prepared.Inputs.Runner = &kernel.Kernel{}, "unknown, behind "+path.Base(s.Run.Command[0]), string(runner)
	prepared.Inputs.QEMU = "none"
	return err
}
