package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

var errDiskFull = errors.New("the disk of the cache is full")

// blameDisk names a full disk as the cause of err, if it is.
// The cause stays only as text, so that it is not taken for an answer of a tool's.
func (c *Cache) blameDisk(err error) error {
	if err == nil || errors.Is(err, errDiskFull) || !refusedRoom(err) && !c.nearlyFull() {
		return err
	}
	return fmt.Errorf("%w; free some room in %s or set ABILAB_CACHE: %s", errDiskFull, c.root, err.Error())
}

// refusedRoom holds even if another entry has failed too, and given its room back.
// A guest's ENOSPC is no PathError.
func refusedRoom(err error) bool {
	write, ok := errors.AsType[*fs.PathError](err)
	return ok && (errors.Is(write, syscall.ENOSPC) || errors.Is(write, syscall.EDQUOT))
}

// nearlyFull is for tools: QEMU shows a full disk as SIGBUS, and a linker as a refusal.
func (c *Cache) nearlyFull() bool {
	const nearlyNone = 1 << 20
	var disk syscall.Statfs_t
	return syscall.Statfs(c.root, &disk) == nil && disk.Bavail*uint64(disk.Bsize) <= nearlyNone
}
