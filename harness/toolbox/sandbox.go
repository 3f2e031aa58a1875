package toolbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/abilab-dev/abilab/harness/cache"
)

// sandboxName is the argv[0] under which this program sets up a sandbox in place of running.
const sandboxName = "abilab-sandbox"

// An init hook works in any program that links this package, test binaries included.
func init() {
	if len(os.Args) == 3 && os.Args[0] == sandboxName {
		fmt.Fprintln(os.Stderr, enterSandbox(os.Args[1], os.Args[2]))
		os.Exit(1)
	}
}

func startSandbox(box Toolbox, c *cache.Cache) (connection, error) {
	output, shellOutput, err := os.Pipe()
	if err != nil {
		return connection{}, err
	}
	defer shellOutput.Close()
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{sandboxName, box.Dir, c.Root()}, Stdout: shellOutput, Stderr: shellOutput,
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
			// Ctrl-C is ours to handle: a QEMU that it killed would look like a lost guest.
			Setsid: true,
		},
	}
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = output.Close()
		return connection{}, fmt.Errorf("cannot make a user namespace: %w", err)
	}
	return connection{input, output, func() error {
		_ = input.Close()
		// The shell's own status says nothing: each command has reported its own.
		_ = cmd.Wait()
		return output.Close()
	}}, nil
}

// enterSandbox runs in the new namespaces, and returns only if it fails.
func enterSandbox(root, cacheRoot string) error {
	if err := mountToolbox(root, cacheRoot); err != nil {
		return err
	}
	if err := errors.Join(unix.Chdir(root), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/")); err != nil {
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
		return fmt.Errorf("giving up privileges: %w", err)
	}
	return fmt.Errorf("starting the shell: %w", unix.Exec(shellCommand[0], shellCommand, environment))
}

func mountToolbox(root, cacheRoot string) error {
	type mount struct {
		source, target, kind string
		flags                uintptr
	}
	for _, m := range []mount{
		{"", "/", "", unix.MS_REC | unix.MS_PRIVATE},
		{root, root, "", unix.MS_BIND},
		{cacheRoot, root + cacheMount, "", unix.MS_BIND},
		{"tmpfs", root + "/tmp", "tmpfs", 0},
		{"tmpfs", root + "/dev", "tmpfs", 0},
		{"proc", root + "/proc", "proc", unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC},
	} {
		if err := unix.Mount(m.source, m.target, m.kind, m.flags, ""); err != nil {
			return fmt.Errorf("mounting %s in a user namespace: %w", m.target, err)
		}
	}
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/urandom"} {
		inside := filepath.Join(root, device)
		if err := errors.Join(os.WriteFile(inside, nil, 0o644), unix.Mount(device, inside, "", unix.MS_BIND, "")); err != nil {
			return fmt.Errorf("mounting %s: %w", device, err)
		}
	}
	return makeReadOnly(root)
}

func makeReadOnly(mountPoint string) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(mountPoint, &stat); err != nil {
		return err
	}
	// A user namespace may not clear the flags that the mount came with.
	locked := uintptr(stat.Flags) & (unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC)
	if err := unix.Mount("", mountPoint, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|locked, ""); err != nil {
		return fmt.Errorf("making %s read-only: %w", mountPoint, err)
	}
	return nil
}
