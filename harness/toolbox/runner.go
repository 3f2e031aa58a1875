package toolbox

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/abilab-dev/abilab/harness/cache"
)

// Runner is a way into a toolbox.
type Runner string

// The runners. Auto stands for the first of the others that works.
const (
	Auto      Runner = "auto"
	Container Runner = "container"
	Sandbox   Runner = "sandbox"
)

// ParseRunner reads a runner's name, in any letter case. An empty one is Auto.
func ParseRunner(name string) (Runner, error) {
	switch runner := Runner(strings.ToLower(strings.TrimSpace(name))); runner {
	case "":
		return Auto, nil
	case Auto, Container, Sandbox:
		return runner, nil
	default:
		return "", fmt.Errorf("unknown runner %q: choose from auto, container, sandbox", name)
	}
}

func (r Runner) start(ctx context.Context, box Toolbox, c *cache.Cache) (connection, error) {
	if r == Container {
		return startContainer(ctx, box, c)
	}
	return startSandbox(box, c)
}

// Choose opens a toolbox with the wanted runner, or for Auto with the first that works.
func Choose(ctx context.Context, wanted Runner, box Toolbox, c *cache.Cache) (Runner, *Shell, error) {
	candidates := []Runner{wanted}
	if wanted == Auto {
		candidates = []Runner{Container, Sandbox}
	}
	var reasons []string
	for _, runner := range candidates {
		shell, err := Open(ctx, runner, box, c)
		if err == nil {
			return runner, shell, nil
		}
		reasons = append(reasons, strings.Join(strings.Fields(err.Error()), " "))
	}
	return "", nil, errors.New(strings.Join(reasons, "; "))
}
