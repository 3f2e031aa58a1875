// Package toolbox runs commands inside a root filesystem of Debian packages.
//
// Every runner starts a shell as the toolbox's first process, with its input and output connected to abilab. Each
// command is a background job of that shell, so it costs only a fork. When abilab's end of the connection closes,
// even after kill -9, the shell exits and the kernel kills every other process in its PID namespace.
//
// A toolbox is a root filesystem of Debian packages in which abilab runs compilers, QEMU and other tools. The runner is
// how those tools are run: in a user-namespace sandbox, in a container, or directly on the host.
package toolbox

import (
	"fmt"

	"github.com/abilab-dev/abilab/harness/internal/toolbox/sandbox"
)

// Toolbox is a root filesystem in the cache. The host runner uses the host's own tools instead.
type Toolbox struct {
	Dir string
	Key string // a hash of its content
	// Mounts are the host folders that are mounted in addition to the cache.
	Mounts []Mount
	// HostFiles are host paths that are mounted read-only at the same paths in the toolbox. WithHostFiles sets them.
	HostFiles []string
	// Devices are the host devices that commands may open, such as /dev/kvm.
	Devices []string
}

// Mount is a host folder to mount.
type Mount struct {
	Dir      string
	Writable bool
}

// CacheMount is the cache's path inside a toolbox. Mount points are fixed paths and not the host's paths, because a
// host path may contain spaces, which make kbuild fail.
const CacheMount = "/cache"

// FirstMountPoint returns the path of Mounts[0] inside a toolbox that does not see the host's files.
func FirstMountPoint() string { return Toolbox{}.mountPoint(0) }

func (b Toolbox) mountPoint(index int) string { return fmt.Sprint(b.tempDir(), "/host/", index) }

func (b Toolbox) binds(cacheRoot string) []sandbox.Bind {
	binds := []sandbox.Bind{{Dir: cacheRoot, At: CacheMount, Writable: true, NonRecursive: true}}
	for i, mount := range b.Mounts {
		binds = append(binds, sandbox.Bind{Dir: mount.Dir, At: b.mountPoint(i), Writable: mount.Writable})
	}
	for _, path := range b.HostFiles {
		binds = append(binds, sandbox.Bind{Dir: path, At: path})
	}
	return binds
}

func (b Toolbox) environment() []string {
	env := []string{"PATH=/usr/bin:/usr/sbin", "LC_ALL=C", "HOME=" + b.tempDir()}
	// Set TMPDIR only when it is needed, because Debian's wineserver aborts if it is set.
	if b.HostFiles != nil {
		env = append(env, "TMPDIR="+b.tempDir())
	}
	return env
}
