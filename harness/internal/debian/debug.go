package debian

import (
	"errors"
	"strings"
	"sync"

	"github.com/abilab-dev/abilab/harness/target"
)

// debugSuffix is added to the names in the debug archive: debian becomes debian-debug, and trixie trixie-debug.
const debugSuffix = "-debug"

// DebugSuite returns the name of a release in the debug archive.
func DebugSuite(release target.Release) target.Release { return release + debugSuffix }

func isDebugSuite(release target.Release) bool {
	return strings.HasSuffix(string(release), debugSuffix)
}

// Debug returns the archive of -dbgsym packages. It expects that archive on the same mirrors, in the folder
// debian-debug next to debian. In a Recipe for the debug archive, Release must be the result of DebugSuite.
func (a *Archive) Debug() *Archive {
	debug := NewArchive(a.cache, "", a.progress)
	debug.Keys, debug.ReadTimeout, debug.RetryPause = a.Keys, a.ReadTimeout, a.RetryPause
	debug.AcceptsExpired = a.AcceptsExpired
	debug.mirrors = sync.OnceValues(func() (*mirrorSet, error) {
		mirrors, err := a.mirrors()
		if err != nil {
			return nil, err
		}

		addresses := siblingArchives(addressesOf(mirrors.main), debugSuffix)
		if len(addresses) == 0 {
			return nil, errors.New("the mirror's address has no folder, so there is no debug archive beside it")
		}
		return &mirrorSet{main: newMirrors(addresses)}, nil
	})
	return debug
}
