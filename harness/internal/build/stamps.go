package build

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
)

// stamp is the metadata that shows whether a file has changed. The field names are saved in the cache, in each
// buildRecord.
type stamp struct {
	Size, Modified, Changed int64  // Modified is the mtime and Changed the ctime, in nanoseconds
	LinkTarget              string `json:"Leads,omitempty"` // fully resolved
}

func stampFrom(info fs.FileInfo) stamp {
	ctime := info.Sys().(*syscall.Stat_t).Ctim
	return stamp{Size: info.Size(), Modified: info.ModTime().UnixNano(), Changed: ctime.Nano()}
}

// stampOf returns a file's stamp, following symlinks. A missing file has the zero stamp, which is older than any other.
func stampOf(parts ...string) stamp {
	info, err := os.Stat(strings.Join(parts, "/"))
	if err != nil {
		return stamp{}
	}
	return stampFrom(info)
}

// newerThan reports whether a file changed after a build output was written. It also compares ctimes, to detect an
// edit that kept an old mtime, as cp -p does. It ignores the ctimes if the output was copied after it was built.
func (s stamp) newerThan(output stamp) bool {
	outputWasNotCopied := output.Changed-output.Modified < int64(time.Second)
	return s.Modified > output.Modified || outputWasNotCopied && s.Changed > output.Changed
}

// ignoredFile matches files that are not build inputs: those of git, editors, patch and quilt, and abilab's results.
var ignoredFile = regexp.MustCompile(`^(\.git|\.pc|.*\.orig|abilab-results|\..*\.sw.|\.?#.*|.*~)$`)

// noCacheRoot tells stampFiles that there is no cache folder to skip.
const noCacheRoot = ""

// stampFiles returns the stamps of all files below dirs, except those in cacheRoot. It also follows symlinks that lead
// outside dirs, because a compiler would follow them.
func stampFiles(dirs []string, cacheRoot string) (map[string]stamp, error) {
	files, roots := map[string]stamp{}, slices.Clone(dirs)
	visit := func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}

		skip := ignoredFile.MatchString(entry.Name()) && !slices.Contains(roots, path) || path == cacheRoot
		if skip && entry.IsDir() {
			return fs.SkipDir
		} else if skip || entry.IsDir() {
			return nil
		}

		var linkTarget string
		if entry.Type()&fs.ModeSymlink != 0 {
			hasTarget := func(root string) bool { return hostpath.Within(linkTarget, root) }
			if linkTarget, err = filepath.EvalSymlinks(path); err == nil && !slices.ContainsFunc(roots, hasTarget) {
				roots = append(roots, linkTarget)
			}
		}

		info, err := entry.Info()
		if err == nil {
			s := stampFrom(info)
			s.LinkTarget = linkTarget
			files[path] = s
		}
		return err
	}

	for i := 0; i < len(roots); i++ {
		if err := filepath.WalkDir(roots[i], visit); err != nil {
			return nil, fmt.Errorf("reading your tree: %w", err)
		}
	}
	return files, nil
}

// StampKey returns a key that changes whenever a file below dirs changes. Missing folders are ignored.
func StampKey(dirs ...string) (string, error) {
	files, err := stampFiles(slices.DeleteFunc(dirs, func(dir string) bool { return !exists(dir) }), noCacheRoot)
	return cache.Key(fmt.Sprint(files)), err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
