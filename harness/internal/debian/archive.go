// Package debian downloads and unpacks lists of Debian packages. It unpacks only packages
// whose hashes are in an index that Debian has signed.
package debian

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/memo"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/images"
)

// Archive fetches files of Debian's archive from mirrors, and caches them.
type Archive struct {
	// Keys holds the keys that may sign a release, as keys/*.asc.
	Keys fs.FS
	// Host is the host's root file system, from which the apt sources are read.
	Host fs.FS
	// AcceptsExpired reports whether an index may be used after its Valid-Until date.
	AcceptsExpired func(context.Context) bool
	// ReadTimeout is how long a mirror may send no data.
	ReadTimeout time.Duration
	// RetryPause is the pause before the second attempt at a download. Each later pause is twice as long.
	RetryPause time.Duration

	cache         *cache.Cache
	progress      progress.Display
	transferSlots *semaphore.Weighted
	cpuSlots      *semaphore.Weighted

	// mirrors is called only when something must be fetched, so a run with a warm cache needs no mirror.
	mirrors   func() (*mirrorSet, error)
	refreshes memo.Map[bool]
}

// NewArchive returns an Archive that uses the mirrors in addresses, which is the value of --mirror. If that is empty,
// it uses the mirrors that earlier commands saved in the cache, and then those in the host's apt sources.
func NewArchive(c *cache.Cache, addresses string, display progress.Display) *Archive {
	const parallelTransfers = 6
	a := &Archive{
		Keys:           images.Keys,
		Host:           os.DirFS("/"),
		AcceptsExpired: aptAcceptsExpired,
		ReadTimeout:    30 * time.Second,
		RetryPause:     time.Second,
		cache:          c,
		progress:       display,
		transferSlots:  semaphore.NewWeighted(parallelTransfers),
		cpuSlots:       semaphore.NewWeighted(int64(runtime.NumCPU())),
	}
	a.mirrors = sync.OnceValues(func() (*mirrorSet, error) { return a.findMirrors(addresses) })
	return a
}

// Recipe lists the packages to unpack into one folder. images/packages.toml has the recipes.
type Recipe struct {
	Release  target.Release `toml:"-"`
	Arch     string         `toml:"-"`
	HostArch string         `toml:"-"`

	Packages       []string `toml:"packages"`
	Follow         []string `toml:"follow"`    // patterns for the dependencies to unpack too
	Except         []string `toml:"except"`    // patterns for exceptions to Follow
	WithoutDepends []string `toml:"-"`         // packages whose dependencies are not followed
	FromHost       []string `toml:"from_host"` // patterns for the packages to download for HostArch, not Arch
	Omit           []string `toml:"omit"`      // patterns for the paths not to unpack
	Only           []string `toml:"-"`         // if set, the only files to unpack; reading stops after the last
	Folders        []string `toml:"folders"`   // empty folders to create
	Links          []Link   `toml:"links"`
}

// Link is a symbolic link that a recipe adds.
type Link struct {
	Path string `toml:"path"`
	To   string `toml:"to"`
}

// Tree is a folder of unpacked packages, in which /bin, /lib and the like are symlinks into /usr.
type Tree struct {
	Dir      string
	Key      string // a hash of its content
	Packages []Package
}

// Version returns the version of a package in the tree, or "" if it is not there.
func (t Tree) Version(name string) string {
	for _, p := range t.Packages {
		if p.Name == name {
			return p.Version
		}
	}
	return ""
}

// staleIndexError marks a failure that refreshing the index may fix.
type staleIndexError struct{ error }

func (e staleIndexError) Unwrap() error { return e.error }

// Tree downloads and unpacks the packages of a recipe, unless the result is already cached. label names the tree in
// progress messages.
func (a *Archive) Tree(ctx context.Context, label string, recipe Recipe) (tree Tree, err error) {
	err = a.withSuites(ctx, recipe.Release, func(suites []suite) (err error) {
		tree, err = a.tree(ctx, label, recipe, suites)
		return err
	})
	return tree, err
}

// Resolve returns the packages that Tree would unpack. It downloads only indexes.
func (a *Archive) Resolve(ctx context.Context, recipe Recipe) (packages []Package, err error) {
	err = a.withSuites(ctx, recipe.Release, func(suites []suite) (err error) {
		packages, err = a.resolve(ctx, recipe, suites)
		return err
	})
	return packages, err
}

// withSuites calls work with a release's apt suites, such as trixie and trixie-security. If the mirror no longer has a
// file that their cached indexes list, it refreshes the indexes and calls work again.
func (a *Archive) withSuites(ctx context.Context, release target.Release, work func([]suite) error) error {
	suites, err := a.suites(ctx, release)
	if err != nil {
		return err
	}

	err = work(suites)
	// The debug archive has its own cached index, which may be older than the main archive's and so lack the wanted
	// version.
	debugIndexIsOld := isDebugSuite(release) && errors.Is(err, errNoPackage)
	if !errors.Is(err, errNotFound) && !IsAbsent(err) && !errors.As(err, &staleIndexError{}) && !debugIndexIsOld {
		return err
	}

	for _, staleRelease := range slices.Compact([]target.Release{release.Base(), release}) {
		if err := a.refresh(ctx, staleRelease); err != nil {
			return err
		}
	}

	if suites, err = a.suites(ctx, release); err != nil {
		return err
	}
	return work(suites)
}

func (a *Archive) tree(ctx context.Context, label string, recipe Recipe, suites []suite) (Tree, error) {
	packages, err := a.resolve(ctx, recipe, suites)
	if err != nil {
		return Tree{}, err
	}

	var totalBytes int64
	for _, p := range packages {
		totalBytes += p.File.Size
	}

	tree := Tree{Key: treeKey(recipe, packages), Packages: packages}
	tree.Dir, err = a.cache.Dir(ctx, cache.Trees, tree.Key, func(dir string) error {
		totalWork := 2 * totalBytes // each byte is downloaded, then unpacked
		task := a.progress.Begin(fmt.Sprintf("fetching %s (%d MB)", label, (totalBytes+999_999)/1_000_000), totalWork)
		defer task.End()
		return a.downloadAndUnpack(ctx, dir, recipe, packages, task)
	})
	return tree, err
}

// treeKey returns a tree's cache key. The key does not depend on InRelease, so after a Debian point release, a tree is
// unpacked again only if its packages changed.
func treeKey(recipe Recipe, packages []Package) string {
	parts := append([]string{fmt.Sprint(recipe.Omit, recipe.Folders, recipe.Links)}, recipe.Only...)
	for _, p := range packages {
		parts = append(parts, p.File.SHA256)
	}
	return cache.Key(parts...)
}

// Has reports whether Tree would return without downloading or unpacking a package.
func (a *Archive) Has(ctx context.Context, recipe Recipe) bool {
	suites, err := a.suites(ctx, recipe.Release)
	if err != nil {
		return false
	}

	packages, err := a.resolve(ctx, recipe, suites)
	return err == nil && a.cache.Has(cache.Trees, treeKey(recipe, packages))
}

// resolve returns a recipe's packages with their dependencies. The list is cached, so that later runs read no index.
func (a *Archive) resolve(ctx context.Context, recipe Recipe, suites []suite) ([]Package, error) {
	const name = "packages.json"
	key := cache.Key(name, suitesKey(suites), fmt.Sprint(recipe))
	dir, err := a.cache.Dir(ctx, cache.Indexes, key, func(dir string) error {
		// Package indexes are large, so this semaphore also limits how many are in memory at once.
		if err := a.cpuSlots.Acquire(ctx, 1); err != nil {
			return err
		}
		defer a.cpuSlots.Release(1)

		indexes := map[string]index{}
		packages, err := dependencyClosure(recipe, func(arch string) (_ index, err error) {
			if indexes[arch] == "" {
				indexes[arch], err = a.mergedIndex(ctx, suites, arch)
			}
			return indexes[arch], err
		})
		if err != nil {
			return err
		}

		return cache.WriteJSON(filepath.Join(dir, name), packages)
	})
	if err != nil {
		return nil, err
	}

	return cache.ReadJSON[[]Package](filepath.Join(dir, name))
}

func (a *Archive) downloadAndUnpack(
	ctx context.Context, dir string, recipe Recipe, packages []Package, task progress.Task,
) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	if err := createSkeleton(root, recipe); err != nil {
		return err
	}

	largestFirst := slices.SortedFunc(slices.Values(packages), func(a, b Package) int {
		return cmp.Compare(b.File.Size, a.File.Size)
	})

	group, ctx := errgroup.WithContext(ctx)
	for _, p := range largestFirst {
		group.Go(func() error {
			file, err := a.Download(ctx, p.File)
			if err != nil {
				return err
			}

			task.Advance(p.File.Size)
			if err := a.cpuSlots.Acquire(ctx, 1); err != nil {
				return err
			}
			defer a.cpuSlots.Release(1)

			if err := unpack(ctx, file, root, recipe); err != nil {
				return fmt.Errorf("unpacking %s: %w", p.Name, err)
			}

			task.Advance(p.File.Size)
			return nil
		})
	}
	return group.Wait()
}
