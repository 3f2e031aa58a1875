package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// CacheInfo returns where the cache is and what it holds.
func CacheInfo() (string, error) {
	dir, err := cache.DefaultDir()
	if err != nil {
		return "", err
	}

	heading := dir + "\n"
	for _, mirror := range debian.RememberedMirrors(dir) {
		heading += fmt.Sprintln("remembered mirror:", mirror)
	}

	usages, err := cache.Measure(dir)
	return heading + "\n" + usageTable(usages), err
}

// UpdateCache refreshes Debian's indexes, and calls printLine with a line for each release. If releases are given, it
// refreshes only the indexes that they use.
func UpdateCache(
	ctx context.Context, options provision.Options, printLine func(string), releases ...target.Release,
) (err error) {
	c, err := cache.Open(ctx, options.CacheDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()

	isWanted := func(cachedRelease target.Release) bool {
		usesCachedRelease := func(r target.Release) bool { return cachedRelease == r || cachedRelease == r.Base() }
		return len(releases) == 0 || slices.ContainsFunc(releases, usesCachedRelease)
	}

	// Every run takes QEMU from trixie.
	archive := debian.NewArchive(c, options.Mirror, progress.Writer(os.Stderr))
	return archive.UpdateAll(ctx, target.Trixie, isWanted, printLine)
}

// PruneCache removes the cache entries that were last used before cutoff, and their container images. It returns a
// table of what it removed.
func PruneCache(ctx context.Context, cutoff time.Time) (string, error) {
	dir, err := cache.DefaultDir()
	if err != nil {
		return "", err
	}

	freed, err := cache.Prune(
		ctx, dir, cutoff, func() { fmt.Fprintln(os.Stderr, "waiting for the runs that use the cache") },
	)
	if err != nil {
		return "", err
	}

	images, err := toolbox.PruneImages(ctx, dir)
	return fmt.Sprintf("removed:\n\n%s\ncontainer images: %d\n", usageTable(freed), images), err
}

func usageTable(usages []cache.Usage) string {
	rows := [][]string{{"kind", "entries", "MB"}}
	total := cache.Usage{Kind: "total"}
	for _, usage := range usages {
		total.Entries, total.Bytes = total.Entries+usage.Entries, total.Bytes+usage.Bytes
	}
	for _, usage := range append(usages, total) {
		rows = append(rows, []string{string(usage.Kind), fmt.Sprint(usage.Entries), fmt.Sprint(usage.Bytes / 1e6)})
	}
	return report.Table(rows)
}
