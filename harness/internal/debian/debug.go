package debian

import (
	"errors"
	"net/url"
	"strings"

	"github.com/abilab-dev/abilab/harness/target"
)

// debugSuffix is added to the names in the debug archive: debian becomes debian-debug, and trixie trixie-debug.
const debugSuffix = "-debug"

// DebugSuite returns the name of a release in the debug archive.
func DebugSuite(release target.Release) target.Release { return release + debugSuffix }

func isDebugSuite(release target.Release) bool {
	return strings.HasSuffix(string(release), debugSuffix)
}

// Debug returns the archive of -dbgsym packages. It expects that archive on the same mirror, in the folder debian-debug
// next to debian. In a Recipe for the debug archive, Release must be the result of DebugSuite.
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
