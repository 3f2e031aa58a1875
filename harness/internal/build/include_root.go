package build

import (
	"os"
	"path/filepath"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
)

// enclosingFolder returns the innermost folder that contains a C file and everything it includes, such as
// "../include/uapi.h". kbuild sees paths relative to that folder. They should be short, because kbuild fails on a space
// in any folder name.
func enclosingFolder(absolutePath string) string {
	root := filepath.Dir(absolutePath)
	files, _ := readSources(os.DirFS("/"), absolutePath[1:]) // the build reports a file that cannot be read
	for name := range files {
		for name != probeHeader && !hostpath.Within("/"+name, root) {
			root = filepath.Dir(root)
		}
	}
	return root
}
