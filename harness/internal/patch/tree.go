package patch

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
)

// maxPatchBytes limits the total size of the changed files, because they are held in memory. The limit applies
// separately to the base and to the patched tree.
const maxPatchBytes = 512 << 20

var errPatchTooLarge = fmt.Errorf("the changed files are larger than %d MiB: use a more recent commit as --base, "+
	"or tell git to ignore the large untracked files", maxPatchBytes>>20)

// Tree is a user's source tree in two versions: at the base, and patched (as it is now). abilab keeps one private
// copy of the tree, which holds one version at a time.
type Tree struct {
	Base
	Changes []Change
	// Ignored are the files that git ignores, other than build products. They are copied into both the base and the
	// patched tree.
	Ignored []string
	// Notes are remarks for the user about anything surprising in the patch.
	Notes []string

	workDir       string
	base, patched fileList
	contents      map[string][]byte // the contents of the changed files, by blob id
}

// ReadTree compares the current files of the user's tree with the base. workDir is a folder that is kept between runs,
// and it must be locked before this call. Untracked files in the excluded folders are left out of both the base and the
// patched tree.
//
// ReadTree hashes the files itself, because git would trust its index. git would then miss an edit that kept the file's
// mtime, or an edit to a file that is marked assume-unchanged.
func (b Base) ReadTree(ctx context.Context, workDir string, excluded ...string) (*Tree, error) {
	committed, err := b.committedFiles(ctx)
	if err != nil {
		return nil, err
	}

	s, err := b.scan(ctx, committed, excluded)
	if err != nil {
		return nil, err
	}

	t := &Tree{Base: b, workDir: workDir, Ignored: s.ignored, Notes: s.notes}
	if err := os.MkdirAll(t.CopyDir(), 0o755); err != nil {
		return nil, err
	}
	if note := b.ancestryNote(ctx); note != "" {
		t.Notes = append(t.Notes, note)
	}
	if t.patched, err = b.hashFiles(ctx, s.files, filepath.Join(workDir, "hashes")); err != nil {
		return nil, err
	}

	maps.DeleteFunc(committed, func(_ string, file blob) bool { return file.Mode == modeSubmodule })
	t.base = committed
	for _, name := range t.Ignored {
		t.base[name] = t.patched[name]
	}

	// A file that a sparse checkout left out is not deleted. Its content is in the index.
	var onlyInIndex []string
	for name, file := range s.sparse {
		if _, onDisk := t.patched[name]; !onDisk && file == t.base[name] {
			delete(t.base, name)
		} else if !onDisk && file.Mode != modeSubmodule {
			t.patched[name], onlyInIndex = file, append(onlyInIndex, file.ID)
		}
	}

	pairs, err := t.readChangedFiles(ctx, onlyInIndex)
	if err != nil {
		return nil, err
	}

	t.Changes, err = diffPairs(ctx, filepath.Join(workDir, "diff"), pairs)
	return t, err
}

// readChangedFiles returns the base version and the patched version of each file that differs.
func (t *Tree) readChangedFiles(ctx context.Context, onlyInIndex []string) (pairs []filePair, err error) {
	names, err := t.changedNames(ctx)
	if err != nil {
		return nil, err
	}

	ids := onlyInIndex
	for _, name := range names {
		if file, ok := t.base[name]; ok {
			ids = append(ids, file.ID)
		}
	}
	if t.contents, err = t.readBlobs(ctx, ids); err != nil {
		return nil, err
	}

	total := 0
	for _, name := range names {
		pair := filePair{path: name, old: t.contents[t.base[name].ID]}
		if file, ok := t.patched[name]; ok {
			if pair.new, err = t.content(name, file); err != nil {
				return nil, err
			}
			if total += len(pair.new); total > maxPatchBytes {
				return nil, errPatchTooLarge
			}
			t.contents[file.ID] = pair.new
		}
		pairs = append(pairs, pair)
	}
	return pairs, nil
}

// changedNames returns the sorted paths of the files that differ between the base and the patched tree. It ignores
// differences that come from git's checkout: CRLF line endings, or a missing executable bit. For such a file, it
// records the same content and mode for the base and the patched tree.
func (t *Tree) changedNames(ctx context.Context) (names []string, err error) {
	fileMode, _ := t.git(ctx, "config", "--bool", "core.fileMode") // fails if it is not set
	for name, current := range t.patched {
		old, existed := t.base[name]
		if existed && fileMode == "false" && old.Mode != modeSymlink && current.Mode != modeSymlink {
			current.Mode = old.Mode // the file system has no executable bit
			t.patched[name] = current
		}

		if old.ID != current.ID && old.Mode == current.Mode && hostpath.IsRegular(filepath.Join(t.Dir, name)) {
			content, err := t.content(name, current)
			if err != nil {
				return nil, err
			}
			if bytes.Contains(content, []byte("\r\n")) && t.blobID(withUnixNewlines(content)) == old.ID {
				old, t.base[name] = current, current
			}
		}

		if old != current {
			names = append(names, name)
		}
	}

	for name := range t.base {
		if _, ok := t.patched[name]; !ok {
			names = append(names, name)
		}
	}

	slices.Sort(names)
	return names, nil
}

// content returns the content of a file in the base or in the patched tree.
func (t *Tree) content(name string, file blob) ([]byte, error) {
	if content, ok := t.contents[file.ID]; ok {
		return content, nil
	}

	path := filepath.Join(t.Dir, name)
	content, err := readFileOrLink(path, file.Mode)
	if err == nil && t.blobID(content) != file.ID {
		err = fmt.Errorf("%s changed while it was being read: run again", path)
	}
	return content, err
}

// BaseKey returns a hash of all the files at the base.
func (t *Tree) BaseKey() string {
	parts := make([]string, 0, 3*len(t.base))
	for _, name := range slices.Sorted(maps.Keys(t.base)) {
		parts = append(parts, name, t.base[name].ID, string(t.base[name].Mode))
	}
	return cache.Key(parts...)
}

// LinkedPaths returns the files and folders outside the tree that the base's symlinks lead to.
func (t *Tree) LinkedPaths() (paths []string) {
	for name, file := range t.base {
		if file.Mode != modeSymlink {
			continue
		}
		// Skip a link that cannot be read. CheckOutBase reports that error.
		if target, err := t.content(name, file); err == nil {
			if path, isOutside := t.linkDestination(name, string(target)); isOutside {
				paths = append(paths, path)
			}
		}
	}

	slices.Sort(paths)
	return paths
}

// linkDestination returns the host path that the symlink called name points to, and whether that path is outside the
// user's tree.
func (t *Tree) linkDestination(name, target string) (path string, isOutside bool) {
	if path = filepath.Clean(target); !filepath.IsAbs(target) {
		path = filepath.Join(t.Dir, filepath.Dir(name), target)
	}
	return path, !hostpath.Within(path, t.Dir)
}
