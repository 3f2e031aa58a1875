package toolbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"time"

	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
	tclog "github.com/testcontainers/testcontainers-go/log"

	"github.com/abilab-dev/abilab/harness/internal/clock"
)

const daemonTimeout = 10 * time.Second

// ErrDockerTimeout means that a Docker daemon exists but did not respond in time.
var ErrDockerTimeout = fmt.Errorf("the Docker daemon did not answer within %s", daemonTimeout)

// withDaemonTimeout applies daemonTimeout, extended while the host is busy or suspended.
func withDaemonTimeout(ctx context.Context) (context.Context, func()) {
	timer := clock.Start(clock.HostShare)
	ctx, cancel := timer.WithTimeout(ctx, daemonTimeout, ErrDockerTimeout)
	return ctx, func() {
		cancel()
		timer.Stop()
	}
}

var configureTestcontainers = sync.OnceValue(func() error {
	tclog.SetDefault(log.New(io.Discard, "", 0))
	// Disable Ryuk, the testcontainers reaper: its image would have to be pulled, and our containers exit by
	// themselves.
	return os.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true")
})

// DockerAvailable returns nil if it can connect to a Docker daemon, and otherwise the connection error.
func DockerAvailable(ctx context.Context) error {
	docker, err := connectDocker(ctx)
	if err != nil {
		return err
	}
	return docker.Close()
}

func connectDocker(ctx context.Context) (*testcontainers.DockerClient, error) {
	if err := configureTestcontainers(); err != nil {
		return nil, err
	}

	ctx, cancel := withDaemonTimeout(ctx)
	defer cancel()

	// Check DOCKER_HOST first. If it is unreachable, testcontainers would silently use a different daemon.
	if os.Getenv(client.EnvOverrideHost) != "" {
		envClient, err := client.New(client.FromEnv)
		if err != nil {
			return nil, err
		}
		defer envClient.Close()
		if _, err := envClient.Ping(ctx, client.PingOptions{}); err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
	}

	docker, err := testcontainers.NewDockerClientWithOpts(ctx)
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return nil, fmt.Errorf("no Docker daemon answers: %w", err)
	}
	return docker, nil
}
