package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

var errDiskFull = errors.New("the disk of the cache is full")

// explainDiskFull replaces err with errDiskFull if a full disk caused err. It does not wrap err, so that callers do not
// mistake a full disk for a tool that rejected its input.
func (c *Cache) explainDiskFull(err error) error {
	if err == nil || errors.Is(err, errDiskFull) || !isNoSpace(err) && !c.nearlyFull() {
		return err
	}
	return fmt.Errorf("%w; free some space in %s or set ABILAB_CACHE: %s", errDiskFull, c.root, err.Error())
}

// isNoSpace detects a full disk from the error, which works even if space has been freed since. It accepts only a
// PathError, so that ENOSPC from inside a guest does not count.
func isNoSpace(err error) bool {
	pathErr, ok := errors.AsType[*fs.PathError](err)
	return ok && (errors.Is(pathErr, syscall.ENOSPC) || errors.Is(pathErr, syscall.EDQUOT))
}

// nearlyFull checks the free space, because tools hide ENOSPC: QEMU is killed by SIGBUS, and a linker reports a link
// error.
func (c *Cache) nearlyFull() bool {
	const minFreeBytes = 1 << 20
	var disk syscall.Statfs_t
	return syscall.Statfs(c.root, &disk) == nil && disk.Bavail*uint64(disk.Bsize) <= minFreeBytes
}
