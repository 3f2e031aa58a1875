package build

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Kbuild writes beside its sources, so it works on copies. Links around them lead to the host's other files.

// mirrorLevel stands for each folder on the way to the sources, whose names may have spaces.
const mirrorLevel = "_abilab"

var (
	mirrorPrefix = regexp.MustCompile(`[^\s'"]*(?:` + mirrorLevel + `/)+`)
	// kbuildOutput matches what kbuild would write through a link.
	kbuildOutput = regexp.MustCompile(`^\.tmp|\.(o|a|d|ko|cmd|mod|mod\.c|order|symvers)$`)
)

// mirrorFolder is where the copy of a host folder goes. It is as deep, so that ".." can lead anywhere.
func mirrorFolder(dir string) string {
	return filepath.Clean(strings.Repeat(mirrorLevel+"/", strings.Count(dir, "/")))
}

// linkAround adds a link for each entry of a host folder and of those above it that their mirrors lack.
func linkAround(mirror, dir string) error {
	for {
		if err := linkMissing(mirror, dir); err != nil || dir == "/" {
			return err
		}
		mirror, dir = filepath.Dir(mirror), filepath.Dir(dir)
	}
}

func linkMissing(mirror, dir string) error {
	entries, _ := os.ReadDir(dir) // a folder above may be closed to us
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
