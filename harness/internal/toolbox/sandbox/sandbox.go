// Package sandbox enters a root filesystem in a user namespace, by starting this program again.
// It stands alone so that its init hook runs before the slow ones of Docker's libraries.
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

// sandboxName is the argv[0] under which this program sets up a sandbox in place of running.
const sandboxName = "abilab-sandbox"

// An init hook works in any program that links this package, test binaries included.
func init() {
	if len(os.Args) == 2 && os.Args[0] == sandboxName {
		var plan Plan
		err := json.Unmarshal([]byte(os.Args[1]), &plan)
		if err == nil {
			err = plan.enter()
		}
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Plan says what a sandbox holds and runs.
type Plan struct {
	Root    string
	TempDir string // inside
	Binds   []Bind
	Devices []string // beyond null, zero and urandom
	Args    []string
	Env     []string
}

// Bind shows a folder or file of the host's inside.
type Bind struct {
	Dir, At  string
	Writable bool
	// Shallow leaves out what is mounted below it, as the root itself may be.
	Shallow bool
}

// Command returns the process that becomes the sandbox's first. It has no network and no capabilities.
func (p Plan) Command() (*exec.Cmd, error) {
	plan, err := json.Marshal(p)
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{sandboxName, string(plan)},
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		},
	}, err
}

// enter runs in the new namespaces, and returns only if it fails.
func (p Plan) enter() error {
	var err error
	if p.Root, err = filepath.EvalSymlinks(p.Root); err != nil {
		return err
	}
	if err := mountRoot(p.Root, p.Devices); err != nil {
		return err
	}
	if err := p.mountBinds(); err != nil {
		return err
	}

	if err := errors.Join(unix.Chdir(p.Root), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/")); err != nil {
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
	return fmt.Errorf("starting the shell: %w", unix.Exec(p.Args[0], p.Args, p.Env))
}

func mountRoot(root string, devices []string) error {
	type mount struct {
		source, target, kind string
		flags                uintptr
		options              string
	}
	for _, m := range []mount{
		{"", "/", "", unix.MS_REC | unix.MS_PRIVATE, ""},
		{root, root, "", unix.MS_BIND, ""},
		// In a sticky folder, the kernel refuses >/dev/null to a user who does not own the device.
		{"tmpfs", root + "/dev", "tmpfs", 0, "mode=755"},
		{"proc", root + "/proc", "proc", unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC, ""},
	} {
		if err := unix.Mount(m.source, m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("mounting %s in a user namespace: %w", m.target, err)
		}
	}
	for _, device := range append([]string{"/dev/null", "/dev/zero", "/dev/urandom"}, devices...) {
		inside := filepath.Join(root, device)
		if err := errors.Join(os.WriteFile(inside, nil, 0o644), unix.Mount(device, inside, "", unix.MS_BIND, "")); err != nil {
			return fmt.Errorf("mounting %s: %w", device, err)
		}
	}
	return makeReadOnly(root)
}

func (p Plan) mountBinds() error {
	var points mountPoints
	if err := points.make(p.Root+p.TempDir, true); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", p.Root+p.TempDir, "tmpfs", 0, ""); err != nil {
		return fmt.Errorf("mounting %s in a user namespace: %w", p.TempDir, err)
	}

	for _, bind := range p.Binds {
		if err := bind.mount(p.Root+bind.At, &points); err != nil {
			return fmt.Errorf("mounting %s: %w", bind.Dir, err)
		}
	}

	for _, dir := range points {
		if err := makeReadOnly(dir); err != nil {
			return err
		}
	}
	return nil
}

func (b Bind) mount(at string, points *mountPoints) error {
	info, err := os.Stat(b.Dir)
	if err != nil {
		return err
	}
	if err := points.make(at, info.IsDir()); err != nil {
		return err
	}

	flags := uintptr(unix.MS_BIND | unix.MS_REC)
	if b.Shallow {
		flags = unix.MS_BIND
	}
	if err := unix.Mount(b.Dir, at, "", flags, ""); err != nil || b.Writable {
		return err
	}

	// A link of the root's, such as /lib, may be on the way.
	if at, err = filepath.EvalSymlinks(at); err != nil {
		return err
	}
	return makeTreeReadOnly(at)
}
