// Package cache stores entries. An entry is a folder whose content depends only on its key, which is a hash of its
// inputs. Any number of processes may share the cache, and none ever sees a half-written entry.
//
// A workspace is a cache folder for incremental builds of a user's kernel or libc tree.
package cache

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
)

// Kind is a category of entries, and the name of their subfolder in the cache.
type Kind string

// The kinds of entry.
const (
	Indexes    Kind = "indexes" // Debian's package lists
	Downloads  Kind = "downloads"
	Trees      Kind = "trees" // unpacked packages and sources
	Builds     Kind = "builds"
	Snapshots  Kind = "snapshots" // of booted guests
	workspaces Kind = "workspaces"
)

var kinds = []Kind{Indexes, Downloads, Trees, Builds, Snapshots, workspaces}

const lockPollInterval = 10 * time.Millisecond

// Cache is an open cache. While it is open, nothing is pruned from it.
type Cache struct {
	root        string
	inUse       *flock.Flock
	scratch     string
	scratchLock *flock.Flock
	// VerifyInterval is how long an entry counts as intact after any process has verified its checksums. Set it before
	// the first call of Dir.
	VerifyInterval time.Duration

	mu         sync.Mutex
	verified   map[string]bool
	workspaces map[string]*flock.Flock
}

// DefaultDir is ABILAB_CACHE, else abilab under the user's cache folder.
func DefaultDir() (string, error) {
	if dir := os.Getenv("ABILAB_CACHE"); dir != "" {
		return hostpath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no folder for the cache, set ABILAB_CACHE: %w", err)
	}
	return hostpath.Abs(dir + "/abilab")
}

// Open opens the cache in the absolute folder root, and creates it if need be.
func Open(ctx context.Context, root string) (*Cache, error) {
	c := &Cache{root: root, inUse: inUseLock(root), verified: map[string]bool{}, workspaces: map[string]*flock.Flock{}}
	if err := c.open(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("opening the cache: %w", c.explainDiskFull(err)), c.inUse.Close())
	}
	return c, nil
}

func (c *Cache) open(ctx context.Context) (err error) {
	if err := os.MkdirAll(filepath.Join(c.root, scratchFolder), 0o755); err != nil {
		return err
	}
	if _, err := c.inUse.TryRLockContext(ctx, lockPollInterval); err != nil {
		return err
	}
	c.scratch, c.scratchLock, err = createScratchDir(ctx, c.root)
	return err
}

func inUseLock(root string) *flock.Flock { return flock.New(filepath.Join(root, "in-use.lock")) }

// Close removes this process's temporary folders and releases its locks.
func (c *Cache) Close() error {
	for _, lock := range c.workspaces {
		_ = lock.Close() // nothing was written, so an error does not matter
	}
	return errors.Join(os.RemoveAll(c.scratch), c.scratchLock.Close(), c.inUse.Close())
}

// Root is the cache's folder.
func (c *Cache) Root() string { return c.root }

// TempDir creates a temporary folder in the cache. Close removes it if it still exists.
func (c *Cache) TempDir() (string, error) { return os.MkdirTemp(c.scratch, "") }

// Key hashes everything that an entry depends on.
func Key(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		hash.Write(fmt.Appendf(nil, "%d:%s", len(part), part))
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// Dir returns the folder of an entry. If the entry is missing or damaged, fill
// is called on an empty folder, which becomes the entry only if fill succeeds.
func (c *Cache) Dir(ctx context.Context, kind Kind, key string, fill func(dir string) error) (string, error) {
	entry := filepath.Join(c.root, string(kind), key)
	content := filepath.Join(entry, contentFolder)
	if c.isUsable(entry) {
		return content, nil
	}

	unlock, err := c.Lock(ctx, string(kind)+"-"+key)
	if err != nil {
		return "", c.explainDiskFull(err)
	}
	defer unlock()

	if c.isUsable(entry) {
		return content, nil
	}

	workDir, err := c.TempDir()
	if err != nil {
		return "", c.explainDiskFull(err)
	}
	defer os.RemoveAll(workDir)

	if err := buildEntry(entry, workDir, fill); err != nil {
		return "", c.explainDiskFull(err)
	}
	return content, nil
}

// Has reports whether Dir would return an entry without filling it.
func (c *Cache) Has(kind Kind, key string) bool {
	return c.isUsable(filepath.Join(c.root, string(kind), key))
}

// buildEntry builds a new entry under workDir and renames it into place. A damaged old entry is moved to workDir.
func buildEntry(entry, workDir string, fill func(dir string) error) error {
	newEntry := filepath.Join(workDir, "new")
	if err := os.MkdirAll(filepath.Join(newEntry, contentFolder), 0o755); err != nil {
		return err
	}
	if err := fill(filepath.Join(newEntry, contentFolder)); err != nil {
		return err
	}
	if err := saveChecksums(newEntry); err != nil {
		return err
	}

	if err := os.MkdirAll(filepath.Dir(entry), 0o755); err != nil {
		return err
	}
	if err := os.Rename(entry, filepath.Join(workDir, "damaged")); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return os.Rename(newEntry, entry)
}

// Lock takes a named lock that is shared by all processes that use this cache.
func (c *Cache) Lock(ctx context.Context, name string) (unlock func(), err error) {
	dir := filepath.Join(c.root, locksFolder)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, name))
	if _, err := lock.TryLockContext(ctx, lockPollInterval); err != nil {
		return nil, fmt.Errorf("locking %s: %w", lock.Path(), err)
	}
	return func() { _ = lock.Close() }, nil
}

// isUsable reports whether an entry exists and matches its checksums, and records the time of use. Each process
// verifies an entry only once.
func (c *Cache) isUsable(entry string) bool {
	c.mu.Lock()
	verified := c.verified[entry]
	c.mu.Unlock()
	if verified || c.wasVerifiedRecently(entry) {
		return true
	}
	if !isIntact(entry) {
		return false
	}

	// If this fails, the entry is only verified again or pruned sooner.
	_ = os.Chtimes(entry, time.Time{}, time.Now())
	c.MarkVerified([]string{entry})
	return true
}

func (c *Cache) wasVerifiedRecently(entry string) bool {
	if c.VerifyInterval == 0 {
		return false
	}

	info, err := os.Stat(entry)
	return err == nil && time.Since(info.ModTime()).Abs() < c.VerifyInterval
}

// IsIntact reports whether dir, which Dir returned to this or an earlier process, is still there and undamaged.
func (c *Cache) IsIntact(dir string) bool {
	return hostpath.Within(dir, c.root) && c.isUsable(filepath.Dir(dir))
}

// Verified lists the entries that this process has found intact.
func (c *Cache) Verified() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.verified))
}

// MarkVerified marks entries as verified. A worker process, which runs checks, calls it for the entries that the main
// abilab process has already verified.
func (c *Cache) MarkVerified(entries []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entry := range entries {
		c.verified[entry] = true
	}
}
