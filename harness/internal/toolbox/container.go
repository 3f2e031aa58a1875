package toolbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
	"golang.org/x/sys/unix"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/toolbox/sandbox"
)

// cacheLabel is the Docker label on abilab's containers. Its value is the path of the abilab cache that the container
// uses.
const cacheLabel = "dev.abilab.cache"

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

	server, err := inspectDaemon(ctx, docker)
	if err != nil {
		return connection{}, err
	}

	removeUnstartedContainers(ctx, docker)
	image, err := importImage(ctx, docker, box, c)
	if err != nil {
		return connection{}, err
	}

	mounts, err := dockerMounts(server, box.binds(c.Root()))
	if err != nil {
		return connection{}, err
	}

	newContainer, err := testcontainers.Run(ctx, image, containerOptions(server, c.Root(), box, mounts)...)
	if err != nil {
		return connection{}, err
	}

	id := newContainer.GetContainerID()
	noCancelCtx := context.WithoutCancel(ctx)
	stream, err := docker.ContainerAttach(noCancelCtx, id,
		client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	if err != nil {
		// Podman sets a container up during the attach call, but only the start call reports why the setup failed.
		err = cmp.Or(newContainer.Start(ctx), err)
	} else if err = newContainer.Start(ctx); err != nil {
		stream.Close()
	}

	if err != nil {
		_, _ = docker.ContainerRemove(noCancelCtx, id, client.ContainerRemoveOptions{Force: true})
		return connection{}, err
	}

	if inspection, err := docker.ContainerInspect(ctx, id, client.ContainerInspectOptions{}); err == nil {
		inheritScheduling(inspection.Container.State.Pid, id)
	}

	output, outputWriter := io.Pipe()
	go func() {
		_, err := stdcopy.StdCopy(outputWriter, outputWriter, stream.Reader)
		outputWriter.CloseWithError(err)
	}()

	return connection{stream.Conn, output, func() error {
		stream.Close()
		return errors.Join(awaitRemoval(noCancelCtx, docker, id), docker.Close())
	}}, nil
}

func containerOptions(
	server daemon, cacheRoot string, box Toolbox, mounts []mount.Mount,
) []testcontainers.ContainerCustomizer {
	user, groups := containerIDs(server, box.Devices)
	return []testcontainers.ContainerCustomizer{
		testcontainers.WithNoStart(),
		testcontainers.WithCmd(shellCommand...),
		testcontainers.WithLabels(map[string]string{cacheLabel: cacheRoot}),
		testcontainers.WithConfigModifier(func(config *container.Config) {
			config.User, config.Env = user, box.environment()
			config.OpenStdin, config.StdinOnce = true, true
		}),
		testcontainers.WithHostConfigModifier(func(host *container.HostConfig) {
			host.AutoRemove, host.ReadonlyRootfs = true, true
			host.NetworkMode = "none"
			host.CapDrop = []string{"ALL"}
			host.SecurityOpt = []string{"no-new-privileges"}
			host.LogConfig.Type = "none"
			host.Tmpfs = map[string]string{box.tempDir(): "exec,mode=1777"}
			host.Mounts, host.GroupAdd = mounts, groups

			// A rootless daemon may have no cgroups, and then refuses a container that has a CPU weight.
			if server.hasCPUShares {
				host.CPUShares = cpuShares()
			}
			if server.remapsUsers {
				host.UsernsMode = "host"
			}
			// With SELinux labelling, the container could not open the user's files or abilab's sockets.
			if server.selinux {
				host.SecurityOpt = append(host.SecurityOpt, "label=disable")
			}

			for _, device := range box.Devices {
				host.Devices = append(host.Devices, container.DeviceMapping{
					PathOnHost: device, PathInContainer: device, CgroupPermissions: "rw",
				})
			}
		}),
	}
}

// containerIDs returns the user and the extra groups with which a container can open the same files as this process.
func containerIDs(server daemon, devices []string) (user string, groups []string) {
	// In a rootless daemon's namespace, every other ID is a subordinate ID, which owns none of the user's files.
	if server.rootless {
		return "0:0", nil
	}

	ids, _ := os.Getgroups()
	for _, id := range ids {
		groups = append(groups, fmt.Sprint(id))
	}

	// Add each device's group, because Docker creates a new device node that has the same group but no ACL.
	for _, device := range devices {
		if stat := new(syscall.Stat_t); syscall.Stat(device, stat) == nil {
			groups = append(groups, fmt.Sprint(stat.Gid))
		}
	}
	return fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid()), groups
}

// dockerMounts converts binds to Docker mounts. It adds a read-only mount for each submount of a read-only folder,
// because Docker before version 25 leaves submounts writable.
func dockerMounts(server daemon, binds []sandbox.Bind) ([]mount.Mount, error) {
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

		submounts, err := sandbox.WritableMounts(dir)
		if err != nil {
			return nil, err
		}

		for _, m := range submounts {
			if !strings.HasPrefix(m.Mountpoint, server.rootDir+"/") && daemonCanBind(m) {
				add(m.Mountpoint, bind.At+m.Mountpoint[len(dir):], true)
			}
		}
	}
	return mounts, nil
}

// daemonCanBind reports whether the Docker daemon can bind-mount m. It is false for a FUSE mount without allow_other
// (even root cannot access one), for an automount point, and for a path that this user cannot reach.
func daemonCanBind(m sandbox.Mount) bool {
	isPrivateFUSE := strings.HasPrefix(m.FSType, "fuse") && !strings.Contains(m.Options, "allow_other")
	return !isPrivateFUSE && m.FSType != "autofs" && unix.Access(m.Mountpoint, unix.F_OK) == nil
}

// awaitRemoval waits until Docker has removed the container. abilab does not call Terminate of testcontainers, because
// that races with Docker's AutoRemove.
func awaitRemoval(ctx context.Context, docker client.APIClient, id string) error {
	ctx, cancel := withDaemonTimeout(ctx)
	defer cancel()

	removal := docker.ContainerWait(ctx, id, client.ContainerWaitOptions{Condition: container.WaitConditionRemoved})
	select {
	case <-removal.Result:
	case err := <-removal.Error:
		// A timeout is not an error: the container's input is closed, so it will exit and be removed.
		if !errdefs.IsNotFound(err) && ctx.Err() == nil {
			return fmt.Errorf("waiting for container %.12s to be removed: %w", id, err)
		}
	}
	return nil
}

// removeUnstartedContainers cleans up after runs that were killed between creating a container and starting it. Errors
// are ignored, because the next run tries again.
func removeUnstartedContainers(ctx context.Context, docker client.APIClient) {
	filters := client.Filters{}.Add("label", cacheLabel).Add("status", "created")
	list, _ := docker.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filters})

	for _, unstarted := range list.Items {
		// Remove only containers that are over a day old. A newer one may belong to a run that is slow, or was
		// suspended overnight.
		if time.Since(time.Unix(unstarted.Created, 0)) > 24*time.Hour {
			_, _ = docker.ContainerRemove(ctx, unstarted.ID, client.ContainerRemoveOptions{})
		}
	}
}
