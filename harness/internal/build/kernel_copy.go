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

// KernelFromConfiguredTree builds a tree that has a .config. It builds in a copy of the tree, because kbuild refuses O=
// for such a tree. It also returns the KCFLAGS that the user's own build of the tree used.
func (w Workspace) KernelFromConfiguredTree(
	ctx context.Context, tree string, arch target.Arch,
) (*kernel.Kernel, Flags, error) {
	flagsFile := w.flagsFile()
	r := recipe{watchedDirs: []string{tree}}
	r.makeWouldMiss = func(c changes) bool {
		// A changed .cmd file means that make has run in the user's tree. Its objects must not be mixed with those of
		// the copy.
		return slices.ContainsFunc(c.all(), func(path string) bool {
			return strings.HasSuffix(path, ".cmd") || !strings.HasPrefix(path, tree+"/") && !exists(path)
		}) || !exists(flagsFile) || w.kbuildWouldMiss(tree, arch, c)
	}

	r.run = func(c changes) error {
		if c.cleanBuild {
			if err := os.RemoveAll(flagsFile); err != nil {
				return err
			}
		}
		if err := w.copyTree(tree, c); err != nil {
			return err
		}

		if err := w.kbuild(ctx, w.objPath(), arch, "olddefconfig"); err != nil {
			return err
		}

		if c.cleanBuild {
			if err := w.recoverKCFLAGS(ctx, w.objPath(), tree, arch); err != nil {
				return err
			}
		}

		// Add the flags for DWARF line tables only if the user's tree has not been built. If it has, changing the flags
		// would make kbuild recompile every copied object.
		flags := slices.Concat(w.Compiler.KbuildVars, w.recoveredFlags())
		if cc, _ := kernel.SavedCommand(tree); cc == "" {
			flags = w.Compiler.withKernelLineTables(flags, kernel.Config(textfile.ReadOrEmpty(w.objPath(".config"))))
		}
		return w.buildKernel(ctx, w.objPath(), arch, flags...)
	}
	if err := w.update(ctx, r); err != nil {
		return nil, nil, err
	}

	k, err := w.builtKernel(w.objPath(), arch)
	return k, w.recoveredFlags(), err
}

func (w Workspace) flagsFile() string { return filepath.Join(w.Dir, "kcflags") }

// recoveredFlags returns the KCFLAGS that recoverKCFLAGS saved.
func (w Workspace) recoveredFlags() Flags {
	return strutil.Split(textfile.ReadOrEmpty(w.flagsFile()), "\n")
}

// recoverKCFLAGS finds the KCFLAGS that the user's build in buildDir used, and writes them to flagsFile. Only kbuild's
// .cmd files record them, so it compiles init/main.o without them and compares the two commands.
func (w Workspace) recoverKCFLAGS(ctx context.Context, source, buildDir string, arch target.Arch) error {
	_, userArgs := kernel.SavedCommand(buildDir)
	configEditedSinceBuild := stampOf(buildDir, ".config").newerThan(stampOf(buildDir, "include/config/auto.conf"))
	if userArgs == nil || configEditedSinceBuild || Flags(w.Compiler.KbuildVars).Value("KCFLAGS") != "" {
		return os.WriteFile(w.flagsFile(), nil, 0o644)
	}

	if err := w.kbuild(ctx, source, arch, "init/main.o"); err != nil {
		return err
	}

	var variable string
	_, defaultArgs := kernel.SavedCommand(w.objPath())
	if source != w.objPath() {
		userArgs, defaultArgs = withoutIncludeFolders(userArgs), withoutIncludeFolders(defaultArgs)
	}
	if flags := appendedFlags(userArgs, defaultArgs); len(flags) > 0 {
		variable = "KCFLAGS=" + strings.Join(flags, " ")
	}
	return os.WriteFile(w.flagsFile(), []byte(variable), 0o644)
}

// appendedFlags returns the KCFLAGS in userArgs, the compile command of the user's build. defaultArgs is the same
// command without KCFLAGS. kbuild puts KCFLAGS after its warning flags, and before the flags for one folder or file. A
// difference earlier in the command comes from a change to the makefiles, and is ignored.
func appendedFlags(userArgs, defaultArgs []string) []string {
	isWarning := func(flag string) bool { return strings.HasPrefix(flag, "-W") }
	for len(userArgs) > 0 && len(defaultArgs) > 0 && userArgs[len(userArgs)-1] == defaultArgs[len(defaultArgs)-1] {
		if isWarning(defaultArgs[len(defaultArgs)-1]) {
			return nil
		}
		userArgs, defaultArgs = userArgs[:len(userArgs)-1], defaultArgs[:len(defaultArgs)-1]
	}

	for i := len(userArgs) - 1; i >= 0 && len(defaultArgs) > 0; i-- {
		if userArgs[i] == defaultArgs[len(defaultArgs)-1] {
			return userArgs[i+1:]
		}
	}
	return nil
}
