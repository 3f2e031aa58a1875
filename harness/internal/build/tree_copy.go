package build

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
)

// copyTree copies the changed files and keeps their timestamps, so that make reuses the tree's objects.
func (w Workspace) copyTree(tree string, c changes) error {
	copier := treeCopier{tree: tree, skip: w.CacheRoot, built: stampOf(tree, "init/main.o")}
	if !c.fresh {
		copier.only = map[string]bool{}
		for _, path := range c.all() {
			copier.only[path] = true
			if name, inTree := strings.CutPrefix(path, tree+"/"); inTree && !exists(path) {
				if err := os.RemoveAll(w.objects(name)); err != nil {
					return err
				}
			}
		}
	}

	if err := copier.copy(tree, w.objects(), nil); err != nil {
		return err
	}

	// Copy .config every time. Otherwise an option that one commit lacks would stay off for the next commit.
	config, err := os.ReadFile(filepath.Join(tree, ".config"))
	if err != nil {
		return err
	}

	copied := w.objects(".config")
	return errors.Join(os.RemoveAll(copied), os.WriteFile(copied, config, 0o644))
}

type treeCopier struct {
	tree, skip string
	built      stamp           // the stamp of one object in the tree
	only       map[string]bool // nil for all files
}

// copy dereferences symlinks that lead out of the tree, so that the build cannot write through one.
func (c treeCopier) copy(from, to string, followed []string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}

		copied := to + strings.TrimPrefix(path, from)
		switch skipped := path != from && ignoredFile.MatchString(entry.Name()) || path == c.skip; {
		case skipped && entry.IsDir():
			return fs.SkipDir
		case skipped:
			return nil
		case entry.IsDir():
			return os.MkdirAll(copied, 0o755)
		case entry.Type()&fs.ModeSymlink != 0:
			return c.copyLink(path, copied, followed)
		case entry.Type().IsRegular() && (c.only == nil || c.only[path]):
			return c.copyFile(path, copied)
		}
		return nil
	})
}

func (c treeCopier) copyLink(path, copied string, followed []string) error {
	to, _ := filepath.EvalSymlinks(path) // dangling symlinks are skipped
	switch {
	case to == "" || slices.Contains(followed, to) || strings.HasPrefix(c.tree, strings.TrimSuffix(to, "/")+"/"):
		return nil
	case !hostpath.Within(to, c.tree) || len(followed) > 0:
		return c.copy(to, copied, append(followed, to))
	}

	relative, err := filepath.Rel(filepath.Dir(path), to)
	return errors.Join(err, os.RemoveAll(copied), os.Symlink(relative, copied))
}

func (c treeCopier) copyFile(path, copied string) error {
	from, err := os.Open(path)
	if err != nil {
		return err
	}
	defer from.Close()

	info, err := from.Stat()
	if err = errors.Join(err, os.RemoveAll(copied)); err != nil {
		return err
	}

	to, err := os.OpenFile(copied, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm()|0o600)
	if err != nil {
		return err
	}

	_, err = io.Copy(to, from)

	// An edit that kept an old mtime, as cp -p does, must still cause a rebuild.
	s := stampFrom(info)
	if s.newerThan(c.built) && c.built != (stamp{}) {
		s.Modified = max(s.Modified, s.Changed)
	}
	return errors.Join(err, to.Close(), os.Chtimes(copied, time.Time{}, time.Unix(0, s.Modified)))
}
