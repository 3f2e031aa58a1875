package build

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/target"
)

// KernelAsConfigured brings a copy of a tree with a .config up to date, as make would the tree itself.
// kbuild refuses O= for such a tree. The flags are those that it took over from the tree's build.
func (w Workspace) KernelAsConfigured(
	ctx context.Context, tree string, arch target.Arch,
) (*kernel.Kernel, Flags, error) {
	flagsFile := filepath.Join(w.Dir, "kcflags")
	r := recipe{watched: []string{tree}}
	r.overlooked = func(c changes) bool {
		// After a make in the tree, its objects and ours cannot be mixed.
		return slices.ContainsFunc(slices.Concat(c.edited, c.addedOrRemoved), func(path string) bool {
			return strings.HasSuffix(path, ".cmd") || !strings.HasPrefix(path, tree+"/") && !exists(path)
		}) || !exists(flagsFile)
	}
	r.run = func(c changes) error {
		if c.fresh {
			if err := os.RemoveAll(flagsFile); err != nil {
				return err
			}
		}
		if err := w.copyTree(tree, c); err != nil {
			return err
		}
		if err := w.kbuild(ctx, w.objects(), arch, "olddefconfig"); err != nil {
			return err
		}
		if c.fresh {
			if err := w.recoverKCFLAGS(ctx, tree, arch, flagsFile); err != nil {
				return err
			}
		}
		return w.buildKernel(ctx, w.objects(), arch, strings.FieldsFunc(readText(flagsFile), isNewline)...)
	}
	if err := w.update(ctx, r); err != nil {
		return nil, nil, err
	}

	k, err := w.builtKernel(w.objects(), arch)
	return k, strings.FieldsFunc(readText(flagsFile), isNewline), err
}

func isNewline(r rune) bool { return r == '\n' }

// readText returns "" for a file that cannot be read.
func readText(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

// recoverKCFLAGS writes down the KCFLAGS of the tree's build. Only the saved commands remember them.
func (w Workspace) recoverKCFLAGS(ctx context.Context, tree string, arch target.Arch, file string) error {
	_, theirs := kernel.SavedCommand(tree)
	reconfigured := stampOf(tree, ".config").newerThan(stampOf(tree, "include/config/auto.conf"))
	if theirs == nil || reconfigured || Flags(w.Compiler.KbuildVars).Value("KCFLAGS") != "" {
		return os.WriteFile(file, nil, 0o644)
	}

	if err := w.kbuild(ctx, w.objects(), arch, "init/main.o"); err != nil {
		return err
	}
	var variable string
	if _, ours := kernel.SavedCommand(w.objects()); len(appendedFlags(theirs, ours)) > 0 {
		variable = "KCFLAGS=" + strings.Join(appendedFlags(theirs, ours), " ")
	}
	return os.WriteFile(file, []byte(variable), 0o644)
}

// appendedFlags returns what one command has more than another at the place of KCFLAGS: after kbuild's warnings,
// and before the flags of one folder or file. A difference further left comes from a change to the makefiles.
func appendedFlags(theirs, ours []string) []string {
	isWarning := func(flag string) bool { return strings.HasPrefix(flag, "-W") }
	for len(theirs) > 0 && len(ours) > 0 && theirs[len(theirs)-1] == ours[len(ours)-1] {
		if isWarning(ours[len(ours)-1]) {
			return nil
		}
		theirs, ours = theirs[:len(theirs)-1], ours[:len(ours)-1]
	}

	for i := len(theirs) - 1; i >= 0 && len(ours) > 0; i-- {
		if theirs[i] == ours[len(ours)-1] {
			return theirs[i+1:]
		}
	}
	return nil
}

// copyTree copies what has changed, with its times, so that make goes on from the tree's own objects.
func (w Workspace) copyTree(tree string, c changes) error {
	copier := treeCopier{tree: tree, skip: w.CacheRoot, built: stampOf(tree, "init/main.o")}
	if !c.fresh {
		copier.only = map[string]bool{}
	}
	for _, path := range slices.Concat(c.edited, c.addedOrRemoved) {
		name, inTree := strings.CutPrefix(path, tree+"/")
		if c.fresh {
			break
		} else if copier.only[path] = true; inTree && !exists(path) {
			if err := os.RemoveAll(filepath.Join(w.objects(), name)); err != nil {
				return err
			}
		}
	}
	if err := copier.copy(tree, w.objects(), nil); err != nil {
		return err
	}

	// Anew each time, or an option that one commit lacks would stay off for the next.
	config, err := os.ReadFile(filepath.Join(tree, ".config"))
	if err != nil {
		return err
	}
	copied := filepath.Join(w.objects(), ".config")
	return errors.Join(os.RemoveAll(copied), os.WriteFile(copied, config, 0o644))
}

type treeCopier struct {
	tree, skip string
	built      stamp           // one of the tree's objects
	only       map[string]bool // nil for all files
}

// copy follows the links that lead out of the tree, so that the build cannot write through one.
func (c treeCopier) copy(from, to string, followed []string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}

		copied := to + strings.TrimPrefix(path, from)
		switch skipped := path != from && bystander.MatchString(entry.Name()) || path == c.skip; {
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
	to, _ := filepath.EvalSymlinks(path) // one that dangles is no source
	switch {
	case to == "" || slices.Contains(followed, to) || strings.HasPrefix(c.tree, strings.TrimSuffix(to, "/")+"/"):
		return nil
	case !strings.HasPrefix(to+"/", c.tree+"/") || len(followed) > 0:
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

	// An edit that kept an old time, as cp -p does, must not look old to make.
	s := stampFrom(info)
	if s.newerThan(c.built) && c.built != (stamp{}) {
		s.Modified = max(s.Modified, s.Changed)
	}
	return errors.Join(err, to.Close(), os.Chtimes(copied, time.Time{}, time.Unix(0, s.Modified)))
}
