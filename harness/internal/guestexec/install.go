package guestexec

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/rootfs"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/usrmerge"
)

const (
	programDir   = "/abilab"
	maxFileBytes = 96 << 20 // a guest's root filesystem is in its RAM
)

// installer copies host files into a guest whose shares (--share folders) are mounted. It never writes to a share.
type installer struct {
	Command
	vm   *qemu.VM
	libc sysroot.Libc
	host *rootfs.Root
	// recreated is the set of host paths that have been recreated in the guest.
	recreated map[string]bool
	// usesWorkDir is set once a library has been found through a relative path. The program must then start in the same
	// working folder as on the host.
	usesWorkDir bool
}

// install copies the program and its libraries into the guest, and sets p.Args and p.Dir.
func (c Command) install(ctx context.Context, vm *qemu.VM, file string, libc sysroot.Libc, p *backend.Program) error {
	host, err := rootfs.Open("") // the host's root filesystem
	if err != nil {
		return err
	}

	in := &installer{Command: c, vm: vm, libc: libc, host: host, recreated: map[string]bool{}}

	for _, share := range c.Shares {
		for _, alias := range share.aliases {
			if _, err := in.recreateInGuest(ctx, alias); err != nil {
				return err
			}
		}
	}

	command, err := in.installProgram(ctx, file)
	if err != nil {
		return err
	}

	p.Args = slices.Concat([]string{command}, c.Program.Args[1:])

	if c.Program.ABI == "" && file == c.Program.File {
		file = "" // a script or a busybox command has no libraries to look up
	}

	libraries, err := in.dependencies(file)
	for i := 0; i < len(libraries) && err == nil; i++ {
		err = in.installLibrary(ctx, libraries[i])
	}

	if in.usesWorkDir || c.resolvesIntoShare(host.WorkDir) {
		p.Dir = host.WorkDir
	}
	return err
}

// installProgram returns the program's path in the guest.
func (in *installer) installProgram(ctx context.Context, file string) (string, error) {
	p := in.Program
	switch {
	case file == "":
		return in.commandPath(p.Args[0]), nil
	case file == p.File && (in.resolvesIntoShare(file) || in.resolvesIntoShare(filepath.Dir(file)) || in.usesOrigin()):
		_, err := in.recreateInGuest(ctx, file)
		return file, err
	default:
		guestPath := path.Join(programDir, path.Base(file))
		return guestPath, in.copy(ctx, guestPath, file)
	}
}

// commandPath returns the guest's path of a command. A package's command is preferred to busybox's.
func (in *installer) commandPath(name string) string {
	if dir, file := in.vm.PackageDir(), path.Join("/usr/sbin", name); dir != "" && hostpath.Exists(dir, file) {
		return file
	}
	return path.Join("/usr/bin", name)
}

// usesOrigin reports whether a library path contains $ORIGIN, so that the program must keep its host path in the guest.
func (in *installer) usesOrigin() bool {
	return in.Program.usesOrigin || originVariable.MatchString(in.getenv("LD_LIBRARY_PATH")+":"+in.getenv("LD_PRELOAD"))
}

func (in *installer) copy(ctx context.Context, guestPath, hostPath string) error {
	if info, err := os.Stat(hostPath); err == nil && info.Size() > maxFileBytes {
		return fmt.Errorf("%s is over %d MiB, too large to copy into a guest: --share its folder",
			hostPath, maxFileBytes>>20)
	}
	return in.vm.Copy(ctx, guestPath, hostPath)
}

// recreateInGuest recreates a host file or folder at the same path in the guest, with the symlinks that lead to it. It
// returns the path with symlinks resolved.
func (in *installer) recreateInGuest(ctx context.Context, name string) (string, error) {
	hostEntry, err := in.host.Find(name)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}

	in.usesWorkDir = in.usesWorkDir || !path.IsAbs(name)

	finalEntry := rootfs.Entry{Path: hostEntry.Path}
	if !hostEntry.Info.IsDir() {
		finalEntry.HostFile = hostEntry.Host
	}

	for _, entry := range append(in.host.Visited(), finalEntry) {
		// Skip the host's working folder, unless name is that folder, or a relative path or ".." may need it.
		needed := entry.Path != in.host.WorkDir || entry == finalEntry || in.usesWorkDir || strings.Contains(name, "..")
		if !needed || in.recreated[entry.Path] || in.inShare(entry.Path) {
			continue
		}

		switch in.recreated[entry.Path] = true; {
		case entry.LinkTo != "":
			err = in.link(ctx, entry.Path, entry.LinkTo)
		case entry.HostFile != "":
			err = in.copy(ctx, entry.Path, entry.HostFile)
		default:
			err = in.vm.Mkdir(ctx, entry.Path)
		}

		if err != nil {
			return "", err
		}
	}
	return hostEntry.Path, nil
}

// link creates a symlink in the guest, unless name is in a share or is one of the guest's merged-/usr folders, such as
// /lib or /usr/lib64.
func (in *installer) link(ctx context.Context, name, linkTarget string) error {
	if in.inShare(name) || slices.Contains(usrmerge.Folders, strings.TrimPrefix(usrmerge.Path(name), "usr/")) {
		return nil
	}
	if err := in.vm.Link(ctx, name, linkTarget); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil // the guest already has a folder with this name
}
