// Package hostpath resolves the paths that users type, as the kernel does.
package hostpath

import (
	"os"
	"path/filepath"
	"strings"
)

// Abs returns an absolute path without ".." that names the same file as path, so the result is safe to join and split.
// filepath.Abs removes "link/.." textually, which can name a different file. Symlinks after the last ".." are kept.
func Abs(path string) (string, error) {
	if !filepath.IsAbs(path) {
		workingDir, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = workingDir + "/" + path
	}

	last := strings.LastIndex(path+"/", "/../")
	if last < 0 {
		return filepath.Clean(path), nil
	}

	end := last + len("/..")
	parent, err := filepath.EvalSymlinks(path[:end])
	if err != nil {
		return "", err
	}
	return filepath.Join(parent, path[end:]), nil
}

// Real is Abs with every symlink resolved. The file must exist.
func Real(path string) (string, error) {
	absolute, err := Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}
