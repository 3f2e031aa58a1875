package cache_test

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/cache"
)

var key = cache.Key("an entry")

// getEntry opens the cache as a new process would, and gets the entry for key. It returns the entry's only file, and
// whether the entry had to be created.
func getEntry(t *testing.T, root string) (file string, filled bool) {
	t.Helper()
	g := NewWithT(t)
	c, err := cache.Open(t.Context(), root)
	g.Expect(err).NotTo(HaveOccurred())
	dir, err := c.Dir(t.Context(), cache.Builds, key, func(dir string) error {
		filled = true
		return os.WriteFile(filepath.Join(dir, "file"), []byte("content"), 0o644)
	})

	g.Expect(errors.Join(err, c.Close())).To(Succeed())
	file = filepath.Join(dir, "file")
	g.Expect(os.ReadFile(file)).To(BeEquivalentTo("content"))
	return file, filled
}

func TestKeyDependsOnTheBoundariesBetweenParts(t *testing.T) {
	NewWithT(t).Expect(cache.Key("ab", "c")).NotTo(Equal(cache.Key("a", "bc")))
}

func TestFullDiskIsReportedEvenIfSpaceWasFreed(t *testing.T) {
	g := NewWithT(t)
	c, err := cache.Open(t.Context(), t.TempDir())
	g.Expect(err).NotTo(HaveOccurred())
	_, err = c.Dir(t.Context(), cache.Builds, key, func(string) error {
		return os.WriteFile("/dev/full", []byte("x"), 0o644)
	})

	g.Expect(err).To(MatchError(HavePrefix("the disk of the cache is full")))
	_, err = c.Dir(t.Context(), cache.Builds, key, func(string) error { return syscall.ENOSPC })
	g.Expect(err).To(MatchError(syscall.ENOSPC), "ENOSPC from a guest does not mean that the cache is full")
	g.Expect(c.Close()).To(Succeed())
}

func TestConcurrentClientsFillAnEntryOnce(t *testing.T) {
	root := t.TempDir()
	var fills atomic.Int32
	var clients sync.WaitGroup
	for range 8 {
		clients.Go(func() {
			if _, filled := getEntry(t, root); filled {
				fills.Add(1)
			}
		})
	}

	clients.Wait()
	NewWithT(t).Expect(fills.Load()).To(BeEquivalentTo(1))
}

func TestFailedFillLeavesNothing(t *testing.T) {
	g, root := NewWithT(t), t.TempDir()
	c, err := cache.Open(t.Context(), root)
	g.Expect(err).NotTo(HaveOccurred())
	_, err = c.Dir(t.Context(), cache.Builds, key, func(dir string) error {
		return errors.Join(os.WriteFile(filepath.Join(dir, "half"), nil, 0o644), os.ErrClosed)
	})

	g.Expect(err).To(MatchError(os.ErrClosed))
	g.Expect(cache.Has(root, cache.Builds, key)).To(BeFalse())
	g.Expect(filepath.Glob(filepath.Join(root, "in-progress/*/*"))).To(BeEmpty())
	g.Expect(c.Close()).To(Succeed())
}

// alterWithNewCtime changes a file but not its size. It first waits, so that the file gets a new ctime: timestamps are
// coarse before Linux 6.13.
func alterWithNewCtime(file string) error {
	time.Sleep(20 * time.Millisecond)
	return os.WriteFile(file, []byte("CONTENT"), 0o644)
}

func TestDamagedEntryIsRebuilt(t *testing.T) {
	for name, damage := range map[string]func(file string) error{
		"truncated":    func(file string) error { return os.Truncate(file, 3) },
		"altered":      alterWithNewCtime,
		"removed":      os.Remove,
		"extra file":   func(file string) error { return os.WriteFile(file+".more", nil, 0o644) },
		"no checksums": func(file string) error { return os.Remove(filepath.Join(file, "../../seal.json")) },
	} {
		t.Run(name, func(t *testing.T) {
			g, root := NewWithT(t), t.TempDir()
			file, _ := getEntry(t, root)
			g.Expect(damage(file)).To(Succeed())
			_, filled := getEntry(t, root)
			g.Expect(filled).To(BeTrue())
		})
	}
}

func TestEntryInACopiedCacheIsNotRebuilt(t *testing.T) {
	g, root, copiedRoot := NewWithT(t), t.TempDir(), t.TempDir()
	getEntry(t, root)
	g.Expect(os.CopyFS(copiedRoot, os.DirFS(root))).To(Succeed())
	_, filled := getEntry(t, copiedRoot)
	g.Expect(filled).To(BeFalse())
}

func TestTempDirOfAKilledProcessIsRemoved(t *testing.T) {
	g, root := NewWithT(t), t.TempDir()
	openCache, err := cache.Open(t.Context(), root)
	g.Expect(err).NotTo(HaveOccurred())
	dirInUse, err := openCache.TempDir()
	g.Expect(err).NotTo(HaveOccurred())
	abandonedDir := filepath.Join(root, "in-progress", "abilab-process-killed")
	g.Expect(os.Mkdir(abandonedDir, 0o755)).To(Succeed())
	getEntry(t, root)
	g.Expect(abandonedDir).NotTo(BeADirectory())
	g.Expect(dirInUse).To(BeADirectory())
	g.Expect(openCache.Close()).To(Succeed())
}

func TestPruneWaitsForRunsAndRemovesOnlyEntries(t *testing.T) {
	g, root := NewWithT(t), t.TempDir()
	file, _ := getEntry(t, root)
	usersFile := filepath.Join(root, string(cache.Builds), "notes.txt")
	g.Expect(os.WriteFile(usersFile, nil, 0o644)).To(Succeed())

	_, err := cache.Prune(t.Context(), root, time.Now().Add(-time.Hour), func() { t.Error("nothing uses the cache") })
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(file).To(BeARegularFile())

	openCache, err := cache.Open(t.Context(), root)
	g.Expect(err).NotTo(HaveOccurred())
	waited := false
	freed, err := cache.Prune(t.Context(), root, time.Now().Add(time.Hour), func() {
		waited = true
		g.Expect(file).To(BeARegularFile())
		g.Expect(openCache.Close()).To(Succeed())
	})

	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(waited).To(BeTrue())
	g.Expect(freed).To(ContainElement(And(HaveField("Kind", cache.Builds), HaveField("Entries", 1))))
	g.Expect(file).NotTo(BeAnExistingFile())
	g.Expect(usersFile).To(BeARegularFile())
}

func TestUserFilesInTheCacheFolderAreNotRemoved(t *testing.T) {
	g, root := NewWithT(t), t.TempDir()
	const hash = "d41d8cd98f00b204e9800998ecf8427e"
	userFiles := []string{
		"in-progress/notes", "in-progress/2024/notes", "entry-locks/notes",
		"downloads/" + hash, "builds/" + hash + "/notes", "workspaces/" + hash + "/notes",
	}

	for i, name := range userFiles {
		userFiles[i] = filepath.Join(root, name)
		g.Expect(os.MkdirAll(filepath.Dir(userFiles[i]), 0o755)).To(Succeed())
		g.Expect(os.WriteFile(userFiles[i], nil, 0o644)).To(Succeed())
	}

	c, err := cache.Open(t.Context(), root)
	g.Expect(err).NotTo(HaveOccurred())
	workspace, err := c.Workspace(t.Context(), cache.Key("ours"), func() {})
	g.Expect(errors.Join(err, c.Close())).To(Succeed())

	_, err = cache.Prune(t.Context(), root, time.Now().Add(time.Hour), func() {})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(userFiles).To(HaveEach(BeARegularFile()))
	g.Expect(workspace).NotTo(BeADirectory())
}
