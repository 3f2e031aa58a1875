package debian

import (
	"errors"
	"net/url"
	"strings"

	"github.com/abilab-dev/abilab/harness/target"
)

// debugSuffix turns the name of the main archive, and of a release, into that of its debug counterpart.
const debugSuffix = "-debug"

// DebugSuite returns the name of a release in the debug archive.
func DebugSuite(release target.Release) target.Release { return release + debugSuffix }

func isDebugSuite(release target.Release) bool {
	return strings.HasSuffix(string(release), debugSuffix)
}

// Debug returns the archive of -dbgsym packages. A mirror that has it keeps it beside the main one: debian-debug beside
// debian. Its recipes take a DebugSuite as their release.
func (a *Archive) Debug() *Archive {
	debug := NewArchive(a.cache, "", a.progress)
	debug.Keys, debug.ReadTimeout = a.Keys, a.ReadTimeout
	debug.Mirror = func() (*url.URL, error) {
		main, err := a.Mirror()
		if err != nil {
			return nil, err
		}

		folder := strings.TrimRight(main.Path, "/")
		if folder == "" {
			return nil, errors.New("the mirror's address has no folder, so there is no debug archive beside it")
		}

		mirror := *main
		mirror.Path, mirror.RawPath = folder+debugSuffix, ""
		return &mirror, nil
	}
	return debug
}
