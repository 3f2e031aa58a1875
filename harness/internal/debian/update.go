package debian

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/target"
)

// UpdateAll updates the index of the required release, and of each other cached release for which isWanted is true. It
// calls printLine with a line for each release, and continues after a failure.
//
// A stable release that has been removed from every mirror is not an error, unless it is the required one. Its cached
// packages still work, and other releases are not affected.
func (a *Archive) UpdateAll(
	ctx context.Context, required target.Release, isWanted func(target.Release) bool, printLine func(string),
) error {
	if _, err := a.mirrors(); err != nil {
		return err
	}

	releases := []target.Release{required}
	for _, name := range cache.NamedFiles(a.cache.Root()) {
		release := target.Release(name)
		text, _ := a.readCachedRelease(release)
		isIndex := bytes.Contains(text, []byte("\nSHA256:")) // false for other files, such as mirrors.list

		// Skip the debug and security indexes. A debug index is refreshed when it lacks a wanted version, and a
		// security index is refreshed together with its release.
		if isIndex && release != required && !isDebugSuite(release) && !strings.HasSuffix(name, securitySuffix) {
			releases = append(releases, release)
		}
	}

	var failures []error
	for _, release := range releases {
		if release != required && !isWanted(release) {
			continue
		}

		switch changed, err := a.Update(ctx, release); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case IsAbsent(err) && release != required && slices.Contains(target.Releases, release):
			printLine(fmt.Sprintf("%s: not updated, because no mirror has it (add one with --mirror URL,URL)", release))
		case err != nil:
			failures = append(failures, err)
		case changed:
			printLine(string(release) + ": updated")
		default:
			printLine(string(release) + ": up to date")
		}
	}
	return errors.Join(failures...)
}

// indexFile describes an index of a release, such as main/binary-armel/Packages.xz. Debian moves an architecture off
// its mirrors before the rest of the release, so if the cached InRelease lacks the index, it tries each mirror's.
func (a *Archive) indexFile(
	ctx context.Context, cachedInRelease releaseFile, release target.Release, name string,
) (RemoteFile, error) {
	file, err := cachedInRelease.file(release, name)
	if err == nil {
		return file, nil
	}

	_, err = a.fetchRelease(ctx, release, func(mirrorInRelease releaseFile) (err error) {
		if file, err = mirrorInRelease.file(release, name); err != nil {
			return fmt.Errorf("%s is %w", name, errNotFound)
		}
		return nil
	})
	return file, err
}
