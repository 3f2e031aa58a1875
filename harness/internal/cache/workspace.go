package cache

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// workspaceMark ends the name of a file beside each workspace. It tells Prune that the folder is ours.
const workspaceMark = ".abilab"

// Workspace returns a folder that is changed in place, as an incremental build's
// is. It belongs to this process until Close. If another has it, waiting is called.
func (c *Cache) Workspace(ctx context.Context, key string, waiting func()) (string, error) {
	dir := filepath.Join(c.root, string(workspaces), key)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	if err := os.WriteFile(dir+workspaceMark, nil, 0o644); err != nil {
		return "", err
	}

	c.mu.Lock()
	held := c.workspaces[dir] != nil
	c.mu.Unlock()
	if held {
		return dir, nil
	}
	lock := ownerLock(dir)
	if free, _ := lock.TryLock(); !free {
		waiting()
		if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
			return "", err
		}
	}
	c.mu.Lock()
	c.workspaces[dir] = lock
	c.mu.Unlock()
	return dir, os.Chtimes(dir, time.Time{}, time.Now())
}

func release(locks map[string]*flock.Flock) {
	for _, lock := range locks {
		_ = lock.Close() // closing a descriptor that was only locked loses nothing
	}
}
