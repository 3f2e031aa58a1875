// Package sandbox enters a root filesystem in a user namespace, by executing this program again. It is a separate
// package so that its init function runs before the slow init functions of Docker's libraries.
package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// sandboxName is the argv[0] that makes this program set up a sandbox instead of running main.
const sandboxName = "abilab-sandbox"

// The sandbox is entered from an init function, so that it works in any program that links this package, test binaries
// included.
func init() {
	if len(os.Args) == 2 && os.Args[0] == sandboxName {
		var config Config
		err := json.Unmarshal([]byte(os.Args[1]), &config)
		if err == nil {
			err = config.enter()
		}
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Config describes the mounts of a sandbox and the command that it runs.
type Config struct {
	Root    string
	TempDir string // a path inside the sandbox
	Binds   []Bind
	Devices []string // in addition to null, zero and urandom
	Args    []string
	Env     []string
}

// Bind mounts the host folder or file Dir at the path At inside the sandbox.
type Bind struct {
	Dir, At  string
	Writable bool
	// NonRecursive omits the submounts of Dir. The cache needs this: the sandbox's root may be mounted below it.
	NonRecursive bool
}

// Command returns the command that starts the sandbox's first process, which has no network and no capabilities.
func (c Config) Command() (*exec.Cmd, error) {
	config, err := json.Marshal(c)
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{sandboxName, string(config)},
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID |
				unix.CLONE_NEWNET | unix.CLONE_NEWIPC,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		},
	}, err
}

// enter runs in the new namespaces, and returns only if it fails.
func (c Config) enter() error {
	var err error
	if c.Root, err = filepath.EvalSymlinks(c.Root); err != nil {
		return err
	}
	if err := mountRoot(c.Root, c.Devices); err != nil {
		return err
	}
	if err := c.mountBinds(); err != nil {
		return err
	}

	err = errors.Join(unix.Chdir(c.Root), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"))
	if err != nil {
		return fmt.Errorf("changing the root: %w", err)
	}

	// With an empty bounding set the shell starts with no capabilities, as in the container.
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break
		} else if err != nil {
			return fmt.Errorf("dropping capabilities: %w", err)
		}
	}

	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("setting no_new_privs: %w", err)
	}

	return fmt.Errorf("starting the shell: %w", unix.Exec(c.Args[0], c.Args, c.Env))
}

func mountRoot(root string, devices []string) error {
	for _, m := range []struct {
		source, target, fsType string
		flags                  uintptr
		options                string
	}{
		{"", "/", "", unix.MS_REC | unix.MS_PRIVATE, ""},
		{root, root, "", unix.MS_BIND, ""},
		// /dev must not be sticky, or the kernel refuses >/dev/null to a user who does not own the device.
		{"tmpfs", root + "/dev", "tmpfs", 0, "mode=755"},
		{"proc", root + "/proc", "proc", unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC, ""},
	} {
		if err := unix.Mount(m.source, m.target, m.fsType, m.flags, m.options); err != nil {
			return fmt.Errorf("mounting %s in a user namespace: %w", m.target, err)
		}
	}

	for _, device := range append([]string{"/dev/null", "/dev/zero", "/dev/urandom"}, devices...) {
		mountPoint := filepath.Join(root, device)
		err := errors.Join(os.WriteFile(mountPoint, nil, 0o644), unix.Mount(device, mountPoint, "", unix.MS_BIND, ""))
		if err != nil {
			return fmt.Errorf("mounting %s: %w", device, err)
		}
	}
	return makeReadOnly(root)
}

func (c Config) mountBinds() error {
	var replacedDirs tmpfsDirs // read-only folders that were covered with a tmpfs to add a mount point
	if err := replacedDirs.createMountPoint(c.Root+c.TempDir, true); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", c.Root+c.TempDir, "tmpfs", 0, ""); err != nil {
		return fmt.Errorf("mounting %s in a user namespace: %w", c.TempDir, err)
	}

	for _, bind := range c.Binds {
		if err := bind.mount(c.Root+bind.At, &replacedDirs); err != nil {
			return fmt.Errorf("mounting %s: %w", bind.Dir, err)
		}
	}

	for _, dir := range replacedDirs {
		if err := makeReadOnly(dir); err != nil {
			return err
		}
	}
	return nil
}

func (b Bind) mount(mountPoint string, replacedDirs *tmpfsDirs) error {
	info, err := os.Stat(b.Dir)
	if err != nil {
		return err
	}
	if err := replacedDirs.createMountPoint(mountPoint, info.IsDir()); err != nil {
		return err
	}

	flags := uintptr(unix.MS_BIND | unix.MS_REC)
	if b.NonRecursive {
		flags = unix.MS_BIND
	}
	if err := unix.Mount(b.Dir, mountPoint, "", flags, ""); err != nil || b.Writable {
		return err
	}

	// The path may go through a symlink in the root, such as /lib.
	if mountPoint, err = filepath.EvalSymlinks(mountPoint); err != nil {
		return err
	}
	return makeTreeReadOnly(mountPoint)
}
