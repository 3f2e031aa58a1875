package build

import (
	"os"
	"path/filepath"
	"strings"
)

// enclosingFolder returns the innermost folder that holds a C file and all that it includes,
// as a driver does its "../include/uapi.h". The folders above it may have spaces, on which kbuild breaks.
func enclosingFolder(absolutePath string) string {
	root := filepath.Dir(absolutePath)
	all, _ := readSources(os.DirFS("/"), absolutePath[1:]) // the build reports a file that cannot be read
	for name := range all {
		for name != probeHeader && root != "/" && !strings.HasPrefix("/"+name, root+"/") {
			root = filepath.Dir(root)
		}
	}
	return root
}
