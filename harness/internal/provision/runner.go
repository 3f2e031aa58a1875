package provision

import (
	"context"
	"errors"
	"strings"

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
		for _, runner := range []toolbox.Runner{toolbox.Container, toolbox.Sandbox} {
			if _, err = p.shells.opener(runner, toolbox.Toolbox{Dir: tree.Dir, Key: tree.Key})(ctx); err == nil {
				return runner, nil
			}
			reasons = append(reasons, err.Error())
			if errors.Is(err, toolbox.ErrDockerTimeout) {
				p.progress.Say(err.Error())
			}
		}

		if _, err := p.hostTools.Emulator(ctx, arch); err != nil {
			return "", errors.New(strings.Join(append(reasons, err.Error()), "; "))
		}

		p.progress.Say(strings.Join(reasons, "\n"))
		return toolbox.Host, nil
	})
}
