package toolbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moby/moby/api/types/system"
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
	if needsPodman() {
		if err := startPodman(); err != nil {
			return nil, err
		}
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

// daemon describes the server of Docker's API, which may be Podman.
type daemon struct {
	rootDir string
	// rootless means that the daemon runs in a user namespace, in which this user is root.
	rootless bool
	// remapsUsers means that the daemon gives each container a user namespace, unless the container opts out.
	remapsUsers  bool
	selinux      bool
	hasCPUShares bool
}

func inspectDaemon(ctx context.Context, docker client.APIClient) (daemon, error) {
	info, err := readDaemonInfo(ctx, docker)
	if err != nil {
		return daemon{}, err
	}

	// Docker from a snap is not supported. Even without no-new-privileges, a compiler would see the snap's folders in
	// place of the host's.
	if strings.HasPrefix(info.DockerRootDir, "/var/snap/") {
		return daemon{}, errors.New("the Docker snap refuses no-new-privileges, and has its own /tmp and /usr")
	}

	hasSecurityOption := func(name string) bool {
		return slices.ContainsFunc(info.SecurityOptions, func(option string) bool {
			return strings.HasPrefix(option+",", "name="+name+",")
		})
	}
	return daemon{
		rootDir: info.DockerRootDir, rootless: hasSecurityOption("rootless") || info.Rootless,
		remapsUsers: hasSecurityOption("userns"), selinux: hasSecurityOption("selinux"),
		// Rootless Podman claims CPU weights even if it has no cgroup controller for them.
		hasCPUShares: info.CPUShares && !info.Rootless,
	}, nil
}

// daemonInfo is the answer to GET /info.
type daemonInfo struct {
	system.Info
	// Rootless is Podman's own field. Podman 4.3 does not list "rootless" among its security options.
	Rootless bool
}

// readDaemonInfo does not call docker.Info, because that drops the fields that only Podman has.
func readDaemonInfo(ctx context.Context, docker client.APIClient) (info daemonInfo, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+client.DummyHost+"/info", nil)
	if err != nil {
		return info, err
	}

	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return docker.Dialer()(ctx) }
	response, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return info, err
	}
	defer response.Body.Close()

	if response.StatusCode != http.StatusOK {
		return info, fmt.Errorf("the daemon answered a request for its settings with %s", response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&info)
	return info, err
}
