package build

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/target"
)

// KernelAsConfigured builds a copy of a tree that has a .config, because kbuild refuses O= for such a tree. It also
// returns the flags that it recovered from the tree's own build.
func (w Workspace) KernelAsConfigured(
	ctx context.Context, tree string, arch target.Arch,
) (*kernel.Kernel, Flags, error) {
	flagsFile := filepath.Join(w.Dir, "kcflags")
	r := recipe{watched: []string{tree}}
	r.overlooked = func(c changes) bool {
		// If make has run in the user's tree, its objects must not be mixed with those of the copy.
		return slices.ContainsFunc(c.all(), func(path string) bool {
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
		return w.buildKernel(ctx, w.objects(), arch, strutil.Split(textfile.ReadOrEmpty(flagsFile), "\n")...)
	}
	if err := w.update(ctx, r); err != nil {
		return nil, nil, err
	}

	k, err := w.builtKernel(w.objects(), arch)
	return k, strutil.Split(textfile.ReadOrEmpty(flagsFile), "\n"), err
}

// recoverKCFLAGS writes the KCFLAGS of the tree's build to file. They are recorded only in kbuild's .cmd files.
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
	_, ours := kernel.SavedCommand(w.objects())
	if flags := appendedFlags(theirs, ours); len(flags) > 0 {
		variable = "KCFLAGS=" + strings.Join(flags, " ")
	}
	return os.WriteFile(file, []byte(variable), 0o644)
}

// appendedFlags returns the extra flags that the user's compile command (theirs) has where kbuild puts KCFLAGS: after
// its warning flags, and before the flags for one folder or file. An earlier difference comes from a change to the
// makefiles.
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
