package patch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// CopyDir returns the folder of abilab's private copy of the tree. The path is the same for the base and the patched
// tree, and in every run, so that make can build incrementally.
func (t *Tree) CopyDir() string { return filepath.Join(t.workDir, "source") }

// CheckOutBase makes the copy equal to the base.
func (t *Tree) CheckOutBase(ctx context.Context) error { return t.checkOut(ctx, t.base) }

// CheckOutPatched makes the copy equal to the tree as it was when it was read.
func (t *Tree) CheckOutPatched(ctx context.Context) error { return t.checkOut(ctx, t.patched) }

// checkOut makes the copy equal to wanted. It writes only the files whose content differs, so make rebuilds only what
// depends on them. It also rewrites a file whose size, times or inode have changed since the last checkOut, which
// repairs an interrupted or damaged copy.
func (t *Tree) checkOut(ctx context.Context, wanted fileList) error {
	recordFile := filepath.Join(t.workDir, "copied")
	records, err := t.removeOtherFiles(wanted, readHashRecords(recordFile))
	if err != nil {
		return fmt.Errorf("copying your tree: %w", err)
	}

	var missing []string
	for name := range wanted {
		if _, ok := records[name]; !ok {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 {
		return nil
	}

	// Set the same mtime on all the files. Otherwise make could regenerate a checked-in file because its input was
	// copied later.
	now := time.Now()
	var mu sync.Mutex
	err = forEachFile(ctx, missing, func(name string) error {
		info, err := t.copyFile(name, wanted[name], now)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			records[name] = hashRecord{wanted[name], fileStampOf(info)}
		}
		return err
	})
	if err = errors.Join(err, records.write(recordFile)); err != nil {
		return fmt.Errorf("copying your tree: %w", err)
	}
	return nil
}

// removeOtherFiles removes each file of the copy that is not in wanted or has other content, and returns the remaining
// files.
func (t *Tree) removeOtherFiles(wanted fileList, records hashRecords) (hashRecords, error) {
	top, kept, wantedFolders := t.CopyDir(), make(hashRecords, len(wanted)), map[string]bool{".": true}
	for name := range wanted {
		for dir := path.Dir(name); !wantedFolders[dir]; dir = path.Dir(dir) {
			if _, isFile := wanted[dir]; isFile {
				return nil, fmt.Errorf("%s is a file at the base, and now a folder with ignored files", dir)
			}
			wantedFolders[dir] = true
		}
	}

	return kept, filepath.WalkDir(top, func(hostPath string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(hostPath, top+"/")
		switch {
		case err != nil || hostPath == top || entry.IsDir() && wantedFolders[name]:
			return err
		case entry.IsDir():
			if err := os.RemoveAll(hostPath); err != nil {
				return err
			}
			return fs.SkipDir
		}

		info, err := entry.Info()
		if err != nil {
			return err
		}
		if file, ok := wanted[name]; !ok || records[name] != (hashRecord{file, fileStampOf(info)}) {
			return os.Remove(hostPath)
		}

		kept[name] = records[name]
		return nil
	})
}

func (t *Tree) copyFile(name string, file blob, mtime time.Time) (fs.FileInfo, error) {
	destPath := filepath.Join(t.CopyDir(), name)
	content, err := t.content(name, file)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(destPath), 0o755)
	}
	if err != nil {
		return nil, err
	}

	if file.Mode == modeSymlink {
		err = os.Symlink(t.linkTargetInCopy(name, string(content)), destPath)
	} else {
		permissions := fs.FileMode(0o644)
		if file.Mode == modeExecutable {
			permissions = 0o755
		}
		err = errors.Join(os.WriteFile(destPath, content, permissions), os.Chtimes(destPath, time.Time{}, mtime))
	}
	if err != nil {
		return nil, err
	}
	return os.Lstat(destPath)
}

// linkTargetInCopy returns the target for a symlink in the copy. A link to a file in the tree must point into the copy,
// and a link to a file outside the tree must still point to that file.
func (t *Tree) linkTargetInCopy(name, target string) string {
	destination, isOutside := t.linkDestination(name, target)
	if isOutside {
		return destination
	}

	if relative, err := filepath.Rel(filepath.Join(t.Dir, path.Dir(name)), destination); err == nil &&
		filepath.IsAbs(target) {
		return relative
	}
	return target
}
