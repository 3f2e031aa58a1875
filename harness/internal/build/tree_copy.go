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

// copyTree copies the changed files of the user's tree to the workspace. It keeps their timestamps, so that make reuses
// the objects that the user has already built.
func (w Workspace) copyTree(tree string, c changes) error {
	copier := treeCopier{tree: tree, cacheRoot: w.CacheRoot, objectStamp: stampOf(tree, "init/main.o")}
	if !c.cleanBuild {
		copier.changedPaths = map[string]bool{}
		for _, path := range c.all() {
			copier.changedPaths[path] = true
			if name, inTree := strings.CutPrefix(path, tree+"/"); inTree && !exists(path) {
				if err := os.RemoveAll(w.objPath(name)); err != nil {
					return err
				}
			}
		}
	}

	if err := copier.copy(tree, w.objPath(), nil); err != nil {
		return err
	}

	// Copy .config every time, because olddefconfig removes the options that the current commit does not define. They
	// would otherwise stay off when the user checks out a commit that defines them.
	config, err := os.ReadFile(filepath.Join(tree, ".config"))
	if err != nil {
		return err
	}

	destPath := w.objPath(".config")
	return errors.Join(os.RemoveAll(destPath), os.WriteFile(destPath, config, 0o644))
}

type treeCopier struct {
	tree, cacheRoot string
	objectStamp     stamp           // the timestamps of init/main.o, which show when the user built the tree
	changedPaths    map[string]bool // nil for all files
}

// copy copies srcDir to destDir. It replaces a symlink that leads out of the tree with a copy of its target, so that
// the build cannot write to the user's files through the symlink.
func (c treeCopier) copy(srcDir, destDir string, followedLinks []string) error {
	return filepath.WalkDir(srcDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}

		destPath := destDir + strings.TrimPrefix(path, srcDir)
		switch skip := path != srcDir && ignoredFile.MatchString(entry.Name()) || path == c.cacheRoot; {
		case skip && entry.IsDir():
			return fs.SkipDir
		case skip:
			return nil
		case entry.IsDir():
			return os.MkdirAll(destPath, 0o755)
		case entry.Type()&fs.ModeSymlink != 0:
			return c.copyLink(path, destPath, followedLinks)
		case entry.Type().IsRegular() && (c.changedPaths == nil || c.changedPaths[path]):
			return c.copyFile(path, destPath)
		}
		return nil
	})
}

func (c treeCopier) copyLink(path, destPath string, followedLinks []string) error {
	linkTarget, _ := filepath.EvalSymlinks(path) // dangling symlinks are skipped
	switch {
	case linkTarget == "" || slices.Contains(followedLinks, linkTarget) ||
		strings.HasPrefix(c.tree, strings.TrimSuffix(linkTarget, "/")+"/"):
		return nil
	case !hostpath.Within(linkTarget, c.tree) || len(followedLinks) > 0:
		return c.copy(linkTarget, destPath, append(followedLinks, linkTarget))
	}

	relative, err := filepath.Rel(filepath.Dir(path), linkTarget)
	return errors.Join(err, os.RemoveAll(destPath), os.Symlink(relative, destPath))
}

func (c treeCopier) copyFile(path, destPath string) error {
	src, err := os.Open(path)
	if err != nil {
		return err
	}
	defer src.Close()

	info, err := src.Stat()
	if err = errors.Join(err, os.RemoveAll(destPath)); err != nil {
		return err
	}

	dst, err := os.OpenFile(destPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm()|0o600)
	if err != nil {
		return err
	}

	_, err = io.Copy(dst, src)

	// An edit that kept an old mtime, as cp -p does, must still cause a rebuild.
	s := stampFrom(info)
	if s.newerThan(c.objectStamp) && c.objectStamp != (stamp{}) {
		s.Modified = max(s.Modified, s.Changed)
	}
	return errors.Join(err, dst.Close(), os.Chtimes(destPath, time.Time{}, time.Unix(0, s.Modified)))
}
