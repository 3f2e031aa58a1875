package toolbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/toolbox/sandbox"
)

// Runner selects how commands in a toolbox are run.
type Runner string

// The runners. Auto tries Container and Sandbox, and then Host.
const (
	Auto      Runner = "auto"
	Container Runner = "container"
	Sandbox   Runner = "sandbox"
	Host      Runner = "host"
)

// ParseRunner reads a runner's name, in any letter case. An empty name means Auto.
func ParseRunner(name string) (Runner, error) {
	switch runner := Runner(strings.ToLower(strings.TrimSpace(name))); runner {
	case "":
		return Auto, nil
	case Auto, Container, Sandbox, Host:
		return runner, nil
	default:
		return "", fmt.Errorf("unknown runner %q: choose from auto, container, sandbox, host", name)
	}
}

func (r Runner) start(ctx context.Context, box Toolbox, c *cache.Cache) (connection, error) {
	switch r {
	case Container:
		return startContainer(ctx, box, c)
	case Sandbox:
		return startSandbox(box, c)
	default:
		return startHost()
	}
}

func startSandbox(box Toolbox, c *cache.Cache) (connection, error) {
	config := sandbox.Config{
		Root: box.Dir, TempDir: box.tempDir(), Binds: box.binds(c.Root()),
		Devices: box.Devices, Args: shellCommand, Env: box.environment(),
	}

	cmd, err := config.Command()
	if err != nil {
		return connection{}, err
	}

	conn, err := startProcess(cmd)
	if err != nil {
		return conn, fmt.Errorf("cannot create a user namespace: %w", err)
	}
	return conn, nil
}

// IsolatedRunners returns the runners that use a toolbox (all but Host), in the order that Auto tries them.
func IsolatedRunners() []Runner {
	// Prefer the sandbox to rootless Podman: it isolates as much, and needs neither a service nor a copy of each
	// toolbox.
	if needsPodman() {
		return []Runner{Sandbox, Container}
	}
	return []Runner{Container, Sandbox}
}

// StartError says that a runner does not work on this host.
type StartError struct {
	Runner Runner
	Cause  error
	// Remedy, if set, is the command that would make the runner work.
	Remedy string
}

func (e *StartError) Unwrap() error { return e.Cause }

// Reason is the error without its remedy. It joins Docker's multi-line errors into one line.
func (e *StartError) Reason() string {
	return fmt.Sprintf("the %s runner does not work here: %s", e.Runner, strutil.CollapseSpace(e.Cause.Error()))
}

func (e *StartError) Error() string { return WithRemedy(e.Reason(), e.Remedy) }

// WithRemedy adds a command, if there is one, to the description of a problem.
func WithRemedy(problem, command string) string {
	if command == "" {
		return problem
	}
	return problem + ". To fix this, run: " + command
}

func (r Runner) startError(cause error) error {
	if errors.Is(cause, ErrDockerTimeout) {
		cause = ErrDockerTimeout
	}

	if r == Sandbox && isPermissionError(cause) {
		if restriction, found := sandbox.FindRestriction(); found {
			return &StartError{r, errors.New(restriction.Effect), restriction.Remedy()}
		}
	}
	return &StartError{Runner: r, Cause: cause}
}

// isPermissionError reports whether the kernel refused a namespace or a mount. It compares text, because the error may
// be the output of the sandbox's first process. A limit on namespaces gives ENOSPC.
func isPermissionError(err error) bool {
	return slices.ContainsFunc([]error{unix.EPERM, unix.EACCES, unix.ENOSPC}, func(errno error) bool {
		return strings.Contains(err.Error(), errno.Error())
	})
}
