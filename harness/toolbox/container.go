package toolbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
	tclog "github.com/testcontainers/testcontainers-go/log"

	"github.com/abilab-dev/abilab/harness/cache"
)

// cacheLabel marks our containers with the cache that they came from.
const cacheLabel = "dev.abilab.cache"

const daemonPatience = 10 * time.Second

var configureTestcontainers = sync.OnceValue(func() error {
	tclog.SetDefault(log.New(io.Discard, "", 0))
	// Ryuk would have to be pulled, and our containers end by themselves.
	return os.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true")
})

// DockerAvailable says why no Docker daemon answers, or returns nil.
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
	ctx, cancel := context.WithTimeout(ctx, daemonPatience)
	defer cancel()
	// testcontainers would pass over a dead DOCKER_HOST and use a daemon that the user did not name.
	if os.Getenv(client.EnvOverrideHost) != "" {
		named, err := client.New(client.FromEnv)
		if err != nil {
			return nil, err
		}
		defer named.Close()
		if _, err := named.Ping(ctx, client.PingOptions{}); err != nil {
			return nil, err
		}
	}
	docker, err := testcontainers.NewDockerClientWithOpts(ctx)
	if err != nil {
		return nil, fmt.Errorf("no Docker daemon answers: %w", err)
	}
	return docker, nil
}

func startContainer(ctx context.Context, box Toolbox, c *cache.Cache) (_ connection, err error) {
	docker, err := connectDocker(ctx)
	if err != nil {
		return connection{}, err
	}
	defer func() {
		if err != nil {
			_ = docker.Close()
		}
	}()
	sweepUnstarted(ctx, docker)
	image, err := importImage(ctx, docker, box, c)
	if err != nil {
		return connection{}, err
	}
	created, err := testcontainers.Run(ctx, image, containerOptions(c.Root(), box)...)
	if err != nil {
		return connection{}, err
	}
	id := created.GetContainerID()
	lasting := context.WithoutCancel(ctx)
	stream, err := docker.ContainerAttach(lasting, id, client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	if err == nil {
		if err = created.Start(ctx); err != nil {
			stream.Close()
		}
	}
	if err != nil {
		_, _ = docker.ContainerRemove(lasting, id, client.ContainerRemoveOptions{Force: true})
		return connection{}, err
	}

	output, demultiplexed := io.Pipe()
	go func() {
		_, err := stdcopy.StdCopy(demultiplexed, demultiplexed, stream.Reader)
		demultiplexed.CloseWithError(err)
	}()
	return connection{stream.Conn, output, func() error {
		stream.Close()
		return errors.Join(awaitRemoval(lasting, docker, id), docker.Close())
	}}, nil
}

func containerOptions(cacheRoot string, box Toolbox) []testcontainers.ContainerCustomizer {
	return []testcontainers.ContainerCustomizer{
		testcontainers.WithNoStart(),
		testcontainers.WithCmd(shellCommand...),
		testcontainers.WithLabels(map[string]string{cacheLabel: cacheRoot}),
		testcontainers.WithConfigModifier(func(config *container.Config) {
			config.User = fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid())
			config.Env = environment
			config.OpenStdin, config.StdinOnce = true, true
		}),
		testcontainers.WithHostConfigModifier(func(host *container.HostConfig) {
			host.AutoRemove, host.ReadonlyRootfs = true, true
			host.NetworkMode = "none"
			host.CapDrop = []string{"ALL"}
			host.SecurityOpt = []string{"no-new-privileges"}
			host.LogConfig.Type = "none"
			host.Tmpfs = map[string]string{"/tmp": "exec,mode=1777"}
			host.Mounts = []mount.Mount{{Type: mount.TypeBind, Source: cacheRoot, Target: cacheMount}}
			for i, m := range box.Mounts {
				host.Mounts = append(host.Mounts, mount.Mount{Type: mount.TypeBind, Source: m.Dir, Target: mountPoint(i), ReadOnly: !m.Writable})
			}
			for _, device := range box.Devices {
				host.Devices = append(host.Devices, container.DeviceMapping{PathOnHost: device, PathInContainer: device, CgroupPermissions: "rw"})
				// Docker makes the node anew, with its group and without its access list.
				if stat := new(syscall.Stat_t); syscall.Stat(device, stat) == nil {
					host.GroupAdd = append(host.GroupAdd, fmt.Sprint(stat.Gid))
				}
			}
		}),
	}
}

// awaitRemoval stands in for Terminate, which races with AutoRemove.
func awaitRemoval(ctx context.Context, docker client.APIClient, id string) error {
	ctx, cancel := context.WithTimeout(ctx, daemonPatience)
	defer cancel()
	wait := docker.ContainerWait(ctx, id, client.ContainerWaitOptions{Condition: container.WaitConditionRemoved})
	select {
	case <-wait.Result:
	case err := <-wait.Error:
		if !errdefs.IsNotFound(err) {
			return fmt.Errorf("waiting for container %.12s to go: %w", id, err)
		}
	}
	return nil
}

// sweepUnstarted removes containers whose run was killed before it started them.
// It is housekeeping, so what fails is left for the next run.
func sweepUnstarted(ctx context.Context, docker client.APIClient) {
	filters := client.Filters{}.Add("label", cacheLabel).Add("status", "created")
	list, _ := docker.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filters})
	for _, unstarted := range list.Items {
		if time.Since(time.Unix(unstarted.Created, 0)) > time.Minute {
			_, _ = docker.ContainerRemove(ctx, unstarted.ID, client.ContainerRemoveOptions{})
		}
	}
}
