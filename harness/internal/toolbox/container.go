package toolbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
	"golang.org/x/sys/unix"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/clock"
	"github.com/abilab-dev/abilab/harness/internal/toolbox/sandbox"
)

// cacheLabel marks our containers with the cache that they came from.
const cacheLabel = "dev.abilab.cache"

const daemonPatience = 10 * time.Second

// ErrDockerTimeout means that there is a daemon, and that it took too long.
var ErrDockerTimeout = fmt.Errorf("the Docker daemon did not answer within %s", daemonPatience)

// withDaemonLimit gives the daemon more time while the host is busy or suspended.
func withDaemonLimit(ctx context.Context) (context.Context, func()) {
	timer := clock.Start(clock.HostShare)
	ctx, cancel := timer.WithTimeout(ctx, daemonPatience, ErrDockerTimeout)
	return ctx, func() {
		cancel()
		timer.Stop()
	}
}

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
	ctx, cancel := withDaemonLimit(ctx)
	defer cancel()
	// testcontainers would pass over a dead DOCKER_HOST and use a daemon that the user did not name.
	if os.Getenv(client.EnvOverrideHost) != "" {
		named, err := client.New(client.FromEnv)
		if err != nil {
			return nil, err
		}
		defer named.Close()
		if _, err := named.Ping(ctx, client.PingOptions{}); err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
	}
	docker, err := testcontainers.NewDockerClientWithOpts(ctx)
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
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
	mounts, err := dockerMounts(ctx, docker, box.binds(c.Root()))
	if err != nil {
		return connection{}, err
	}
	created, err := testcontainers.Run(ctx, image, containerOptions(c.Root(), box, mounts)...)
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

	if started, err := docker.ContainerInspect(ctx, id, client.ContainerInspectOptions{}); err == nil {
		inheritScheduling(started.Container.State.Pid, id)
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

func containerOptions(cacheRoot string, box Toolbox, mounts []mount.Mount) []testcontainers.ContainerCustomizer {
	return []testcontainers.ContainerCustomizer{
		testcontainers.WithNoStart(),
		testcontainers.WithCmd(shellCommand...),
		testcontainers.WithLabels(map[string]string{cacheLabel: cacheRoot}),
		testcontainers.WithConfigModifier(func(config *container.Config) {
			config.User = fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid())
			config.Env = box.environment()
			config.OpenStdin, config.StdinOnce = true, true
		}),
		testcontainers.WithHostConfigModifier(func(host *container.HostConfig) {
			host.AutoRemove, host.ReadonlyRootfs = true, true
			host.NetworkMode = "none"
			host.CapDrop = []string{"ALL"}
			host.SecurityOpt = []string{"no-new-privileges"}
			host.LogConfig.Type = "none"
			host.Tmpfs = map[string]string{box.tempDir(): "exec,mode=1777"}
			host.Mounts, host.CPUShares = mounts, cpuShares()
			// Without our groups, a file that we can read may be closed to the compiler.
			groups, _ := os.Getgroups()
			for _, group := range groups {
				host.GroupAdd = append(host.GroupAdd, fmt.Sprint(group))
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

// dockerMounts adds a read-only mount for each one below a read-only folder, which Docker before 25 leaves writable.
func dockerMounts(ctx context.Context, docker client.APIClient, binds []sandbox.Bind) ([]mount.Mount, error) {
	daemon, err := docker.Info(ctx, client.InfoOptions{})
	if err != nil {
		return nil, err
	}

	var mounts []mount.Mount
	add := func(source, target string, readOnly bool) {
		if !slices.ContainsFunc(mounts, func(m mount.Mount) bool { return m.Target == target }) {
			mounts = append(mounts, mount.Mount{
				Type: mount.TypeBind, Source: source, Target: target, ReadOnly: readOnly,
			})
		}
	}
	for _, bind := range binds {
		if add(bind.Dir, bind.At, !bind.Writable); bind.Writable {
			continue
		}

		dir, err := filepath.EvalSymlinks(bind.Dir)
		if err != nil {
			return nil, err
		}
		below, err := sandbox.WritableMounts(dir)
		if err != nil {
			return nil, err
		}
		for _, m := range below {
			if !strings.HasPrefix(m.Mountpoint, daemon.Info.DockerRootDir+"/") && daemonCanBind(m) {
				add(m.Mountpoint, bind.At+m.Mountpoint[len(dir):], true)
			}
		}
	}
	return mounts, nil
}

// daemonCanBind leaves out a user's private FUSE mount, which is closed even to root, and what is not mounted yet.
func daemonCanBind(m sandbox.Mount) bool {
	private := strings.HasPrefix(m.FSType, "fuse") && !strings.Contains(m.Options, "allow_other")
	return !private && m.FSType != "autofs" && unix.Access(m.Mountpoint, unix.F_OK) == nil
}

// awaitRemoval stands in for Terminate, which races with AutoRemove.
func awaitRemoval(ctx context.Context, docker client.APIClient, id string) error {
	ctx, cancel := withDaemonLimit(ctx)
	defer cancel()
	wait := docker.ContainerWait(ctx, id, client.ContainerWaitOptions{Condition: container.WaitConditionRemoved})
	select {
	case <-wait.Result:
	case err := <-wait.Error:
		// A slow daemon is no failure: the container has lost its input, and goes by itself.
		if !errdefs.IsNotFound(err) && ctx.Err() == nil {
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
		// Its run may only be slow, or suspended overnight.
		if time.Since(time.Unix(unstarted.Created, 0)) > 24*time.Hour {
			_, _ = docker.ContainerRemove(ctx, unstarted.ID, client.ContainerRemoveOptions{})
		}
	}
}
