package build

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// kbuild writes its output beside the sources, so modules are built from copies. The copies are in a mirror: a folder
// tree in which all remaining entries are symlinks to the host's files, so that relative includes still work.

// mirrorLevel is the name of each folder on the path to the copied sources. The real names are not used, because they
// may have spaces.
const mirrorLevel = "_abilab"

var (
	mirrorPrefix = regexp.MustCompile(`[^\s'"]*(?:` + mirrorLevel + `/)+`)
	// kbuildOutput matches kbuild's output files. They get no symlink, so that the originals are not overwritten.
	kbuildOutput = regexp.MustCompile(`^\.tmp|\.(o|a|d|ko|cmd|mod|mod\.c|order|symvers)$`)
)

// mirrorFolder returns the path for the copy of a host folder. It has the same depth, so that ".." still works.
func mirrorFolder(dir string) string {
	return filepath.Clean(strings.Repeat(mirrorLevel+"/", strings.Count(dir, "/")))
}

// linkAround creates a symlink in mirror for each entry of dir that mirror lacks. It repeats this for the parents of
// both folders, up to the host's root.
func linkAround(mirror, dir string) error {
	for {
		if err := linkMissing(mirror, dir); err != nil || dir == "/" {
			return err
		}
		mirror, dir = filepath.Dir(mirror), filepath.Dir(dir)
	}
}

func linkMissing(mirror, dir string) error {
	entries, _ := os.ReadDir(dir) // a parent folder may be unreadable
	for _, entry := range entries {
		if kbuildOutput.MatchString(entry.Name()) || entry.Name() == mirrorLevel {
			continue
		}

		link, original := filepath.Join(mirror, entry.Name()), filepath.Join(dir, entry.Name())
		err := os.Symlink(original, link)
		if errors.Is(err, fs.ErrExist) {
			err = linkMissing(link, original)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
