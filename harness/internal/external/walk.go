package external

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/report"
)

// hostFile is a regular file or a folder, or a symlink to one.
type hostFile struct {
	path string
	info fs.FileInfo // of the symlink's target
	// linkTo is the resolved target of a symlink, if that is inside the folder that was listed.
	linkTo string
}

var ignoredNames = []string{".git", report.DefaultFolder}

// walk lists the files and folders below root, breadth first. It follows the symlinks that lead out of root. It
// enters no more folders once it has more than limit files. After an error it continues, and returns the first error.
func walk(root string, limit int) (files []hostFile, firstErr error) {
	entered := map[string]bool{root: true}
	for queue := []string{root}; len(queue) > 0 && len(files) <= limit; queue = queue[1:] {
		entries, err := os.ReadDir(queue[0])
		firstErr = cmp.Or(firstErr, err)

		for _, entry := range entries {
			file := hostFile{path: filepath.Join(queue[0], entry.Name())}
			if file.info, err = os.Stat(file.path); err != nil || slices.Contains(ignoredNames, entry.Name()) {
				continue // a dangling symlink, or an ignored name
			}

			if entry.Type()&fs.ModeSymlink != 0 {
				resolved, _ := hostpath.Real(file.path) // os.Stat has just resolved it
				if hostpath.Within(resolved, root) {
					file.linkTo = resolved
				} else if file.info.IsDir() && (entered[resolved] || hostpath.Within(root, resolved)) {
					continue // a loop
				}
				entered[resolved] = true
			}

			if file.info.IsDir() && file.linkTo == "" {
				queue = append(queue, file.path)
			}
			if file.info.IsDir() || file.info.Mode().IsRegular() {
				files = append(files, file)
			}
		}
	}
	return files, firstErr
}
