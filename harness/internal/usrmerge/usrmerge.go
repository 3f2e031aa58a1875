// Package usrmerge describes a root filesystem with a merged /usr, as toolboxes and guests have.
//
// A toolbox is a root filesystem of Debian packages in which abilab runs compilers, QEMU and other tools.
package usrmerge

import (
	"path"
	"slices"
	"strings"
)

// Folders are the top-level names that are symlinks into /usr.
var Folders = []string{"bin", "sbin", "lib", "lib64", "libx32"}

// Path returns the real location of name in a root with a merged /usr, without a leading slash.
func Path(name string) string {
	name = strings.TrimPrefix(path.Clean(name), "/")
	if top, _, _ := strings.Cut(name, "/"); slices.Contains(Folders, top) {
		return "usr/" + name
	}
	return name
}
