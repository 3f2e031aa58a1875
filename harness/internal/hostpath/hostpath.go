// Package hostpath resolves the paths that users type, as the kernel does, and tests the type and existence of host
// files.
package hostpath

import (
	"io/fs"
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

	lastDotDot := strings.LastIndex(path+"/", "/../")
	if lastDotDot < 0 {
		return filepath.Clean(path), nil
	}

	end := lastDotDot + len("/..")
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

// Within reports whether path is dir or is below it. It compares only the text of the two clean paths.
func Within(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

// IsDir reports whether path leads to a folder.
func IsDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// IsRegular reports whether path leads to a regular file.
func IsRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// Glob returns the names, relative to dir, that match pattern. A malformed pattern matches nothing.
// Unlike in filepath.Glob, characters such as [ in dir have no special meaning.
func Glob(dir, pattern string) []string {
	names, _ := fs.Glob(os.DirFS(dir), pattern)
	return names
}

// Exists reports whether the path that filepath.Join makes of parts leads to a file or folder.
func Exists(parts ...string) bool {
	_, err := os.Stat(filepath.Join(parts...))
	return err == nil
}
