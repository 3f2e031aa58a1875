package provision

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// runner returns the runner in use. For Auto that is the first with which arch's emulator can be entered.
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

// shells keeps toolboxes open between commands.
type shells struct {
	cache *cache.Cache
	mu    sync.Mutex
	open  map[string]*toolbox.Shell
}

// opener returns a function that gives a toolbox's shell, opened anew if the last one was lost.
func (s *shells) opener(runner toolbox.Runner, box toolbox.Toolbox) toolbox.Opener {
	key := fmt.Sprint(runner, box)
	return func(ctx context.Context) (*toolbox.Shell, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if shell := s.open[key]; shell != nil {
			if shell.Alive() {
				return shell, nil
			}
			delete(s.open, key)
			if err := shell.Close(); err != nil {
				return nil, fmt.Errorf("closing a lost toolbox: %w", err)
			}
		}
		shell, err := toolbox.Open(ctx, runner, box, s.cache)
		if err == nil {
			s.open[key] = shell
		}
		return shell, err
	}
}

func (s *shells) close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	closed := make(chan error)
	for _, shell := range s.open {
		go func() { closed <- shell.Close() }()
	}
	for range s.open {
		err = errors.Join(err, <-closed)
	}
	clear(s.open)
	return err
}
