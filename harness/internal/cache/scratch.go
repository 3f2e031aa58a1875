package cache

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// The cache's folders beside its entries. The names are unusual because the
// cache may be pointed at a folder that holds a user's own tmp.
const (
	scratchFolder = "in-progress"
	locksFolder   = "entry-locks"
	pinsFolder    = "pinned"

	// Only folders with this prefix are swept.
	scratchPrefix = "abilab-process-"
)

// claimScratch makes a folder that belongs to this process for as long as it
// holds the lock, and removes those of processes that were killed.
func claimScratch(ctx context.Context, root string) (string, *flock.Flock, error) {
	parent := filepath.Join(root, scratchFolder)
	// Without this, a folder could be swept between being made and being locked.
	sweeping := flock.New(parent + ".lock")
	if _, err := sweeping.TryLockContext(ctx, lockPoll); err != nil {
		return "", nil, err
	}
	defer sweeping.Close()

	others, err := os.ReadDir(parent)
	if err != nil {
		return "", nil, err
	}
	for _, other := range others {
		if !strings.HasPrefix(other.Name(), scratchPrefix) {
			continue
		}
		dir := filepath.Join(parent, other.Name())
		owner := ownerLock(dir)
		if abandoned, _ := owner.TryLock(); abandoned {
			// What cannot go now goes with a later sweep.
			_ = os.RemoveAll(dir)
		}
		_ = owner.Close()
	}

	dir, err := os.MkdirTemp(parent, scratchPrefix)
	if err != nil {
		return "", nil, err
	}
	owner := ownerLock(dir)
	return dir, owner, owner.Lock()
}

func ownerLock(dir string) *flock.Flock { return flock.New(dir, flock.SetFlag(os.O_RDONLY)) }
