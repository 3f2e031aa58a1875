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

// remoteInstance returns the backend for a system whose file (--system) sets run.command. That command, such as ssh or
// wine, runs the programs in place of a guest. remoteInstance first checks that it works.
func (p *Provisioner) remoteInstance(ctx context.Context, t target.Target) (*remote.Instance, error) {
	return p.remotes.Get(t.String(), func() (*remote.Instance, error) {
		config, err := p.remoteConfig(ctx, t)
		if err != nil {
			return nil, err
		}

		instance, err := remote.Open(ctx, config)
		if err != nil {
			return nil, err
		}

		p.remotesMu.Lock()
		p.openRemotes = append(p.openRemotes, instance)
		p.remotesMu.Unlock()
		return instance, nil
	})
}

func (p *Provisioner) closeRemotes() (err error) {
	p.remotesMu.Lock()
	defer p.remotesMu.Unlock()
	for _, instance := range p.openRemotes {
		err = errors.Join(err, instance.Remove())
	}
	p.openRemotes = nil
	return err
}

func (p *Provisioner) remoteConfig(ctx context.Context, t target.Target) (config remote.Config, err error) {
	systemFile := p.SystemDescription(t)
	toolchain, err := p.Toolchain(ctx, t)
	if err != nil {
		return config, err
	}

	toolboxPath := filepath.Clean
	if len(systemFile.Debian.Tools) > 0 {
		if config.Toolbox, err = toolchain.Compiler.StartShell(ctx); err != nil {
			return config, err
		}
		toolboxPath = config.Toolbox.Path
	}

	placeholders := toolchain.CustomCompiler.Placeholders
	config.Command = placeholders.Expand(toolboxPath, systemFile.HostCommand(systemFile.Run.Command)...)
	config.Env = placeholders.Expand(toolboxPath, systemFile.Run.Env...)
	config.Prepare, config.TimeoutFactor = systemFile.Run.Prepare, p.options.TimeoutFactor
	config.WrapError = func(cause error) error {
		return systemFile.Errorf("run.command", "%s does not run programs: %w", path.Base(config.Command[0]), cause)
	}
	if systemFile.RemoteShell() {
		config.Folder = systemFile.Run.Folder
	}

	if _, err := exec.LookPath(config.Command[0]); err != nil && config.Toolbox == nil {
		return config, systemFile.Errorf("run.command", "the command is missing: %w", err)
	}

	selfTest, err := buildSelfTest(ctx, systemFile, toolchain)
	if err != nil {
		return config, err
	}

	config.SelfTestProgram = selfTest.Path
	config.Scratch, err = p.cache.TempDir()
	return config, err
}

// prepareRemote replaces prepareMachine for a system that has a run.command instead of a guest.
func (p *Provisioner) prepareRemote(ctx context.Context, t target.Target, prepared *Prepared) (err error) {
	systemFile := p.SystemDescription(t)
	if len(p.options.Modules) > 0 {
		return systemFile.Errorf("run.command", "--module needs a guest, and this system runs through a command")
	}
	if _, err := p.remoteInstance(ctx, t); err != nil {
		return err
	}

	runner := toolbox.Host
	if systemFile.Compile.Command == nil || len(systemFile.Debian.Tools) > 0 {
		runner, err = p.runner(ctx, t.Arch)
		prepared.Handoff.Options.Runner = runner
	}

	// Leave the command's arguments out of the results, because they may contain a user name and a host name.
	prepared.Inputs.Kernel = "unknown, behind " + path.Base(systemFile.Run.Command[0])
	prepared.Kernel, prepared.Inputs.Runner, prepared.Inputs.QEMU = &kernel.Kernel{}, string(runner), "none"
	return err
}
