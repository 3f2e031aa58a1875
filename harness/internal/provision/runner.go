package provision

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// runner returns the runner in use. For Auto it picks the first one that can open the toolbox of arch's QEMU.
func (p *Provisioner) runner(ctx context.Context, arch target.Arch) (toolbox.Runner, error) {
	if p.options.Runner != toolbox.Auto {
		return p.options.Runner, nil
	}
	return p.autoRunner.Get("", func() (toolbox.Runner, error) {
		tree, err := p.emulatorTree(ctx, arch)
		if err != nil {
			return "", err
		}

		var reasons []string
		var remedy string
		for _, runner := range toolbox.IsolatedRunners() {
			_, err := p.shells.opener(runner, toolbox.Toolbox{Dir: tree.Dir, Key: tree.Key})(ctx)
			failure, isStartError := errors.AsType[*toolbox.StartError](err)
			if !isStartError || ctx.Err() != nil {
				return runner, err
			}

			reasons, remedy = append(reasons, failure.Reason()), cmp.Or(remedy, failure.Remedy)
			if errors.Is(err, toolbox.ErrDockerTimeout) {
				p.progress.Say(err.Error())
			}
		}

		if _, err := p.hostTools.Emulator(ctx, arch); err != nil {
			reasons = append(reasons, "the host runner does not work here: it has no usable "+arch.Info().QEMU)
			remedy = cmp.Or(remedy, p.installCommand(arch))
			return "", errors.New(toolbox.WithRemedy(strings.Join(reasons, "; "), remedy))
		}

		p.progress.Say(toolbox.WithRemedy(strings.Join(reasons, "\n"), remedy))
		return toolbox.Host, nil
	})
}

// installCommand returns the command that installs what the host runner needs for an architecture.
func (p *Provisioner) installCommand(arch target.Arch) string {
	packages := []string{arch.Info().QEMUPackage, "make"}
	for _, abi := range arch.Info().ABIs {
		packages = append(packages, "gcc"+p.hostTools.CrossSuffix(abi.Info().Compiler))
	}
	return "sudo apt install " + strings.Join(strutil.SortedSet(packages), " ")
}
