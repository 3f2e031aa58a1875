package cache

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// workspaceMarkerSuffix is the suffix of a marker file beside each workspace. It tells Prune that abilab created the
// folder.
const workspaceMarkerSuffix = ".abilab"

// Workspace returns a folder that may be changed in place, for an incremental build. It is locked until Close. If
// another process holds the lock, Workspace calls onWait and then blocks.
func (c *Cache) Workspace(ctx context.Context, key string, onWait func()) (string, error) {
	dir, err := c.createWorkspace(key)
	if err != nil {
		return "", err
	}

	c.mu.Lock()
	alreadyLocked := c.workspaces[dir] != nil
	c.mu.Unlock()
	if alreadyLocked {
		return dir, nil
	}

	lock := ownerLock(dir)
	if err := lockOrWait(ctx, lock, onWait); err != nil {
		return "", err
	}

	c.mu.Lock()
	c.workspaces[dir] = lock
	c.mu.Unlock()
	return dir, os.Chtimes(dir, time.Time{}, time.Now())
}

// WithWorkspace is like Workspace, but holds the lock only while work runs.
func (c *Cache) WithWorkspace(ctx context.Context, key string, work func(dir string) error) error {
	dir, err := c.createWorkspace(key)
	if err != nil {
		return err
	}

	lock := ownerLock(dir)
	if _, err := lock.TryLockContext(ctx, lockPollInterval); err != nil {
		return err
	}
	return errors.Join(os.Chtimes(dir, time.Time{}, time.Now()), work(dir), lock.Close())
}

func (c *Cache) createWorkspace(key string) (string, error) {
	dir := filepath.Join(c.root, string(workspaces), key)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	return dir, os.WriteFile(dir+workspaceMarkerSuffix, nil, 0o644)
}

// lockOrWait takes a lock. If another process holds it, lockOrWait calls onWait and then blocks.
func lockOrWait(ctx context.Context, lock *flock.Flock, onWait func()) (err error) {
	if acquired, _ := lock.TryLock(); !acquired {
		onWait()
		_, err = lock.TryLockContext(ctx, lockPollInterval)
	}
	return err
}
