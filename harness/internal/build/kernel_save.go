package build

import (
	"os"
	"path/filepath"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
)

const savedFlagsFile = "flags.json"

// SaveKernel copies a kernel from the workspace (the folder that it was built in) to dir, with its modules and the
// files that a linux-headers package would contain. Drivers can then be built for this kernel even after the workspace
// and the source have changed.
func (w Workspace) SaveKernel(k *kernel.Kernel, source, dir string) error {
	arch := "arch/" + k.Arch.Info().Kbuild
	neededForModules := []string{
		"Makefile", "include", "scripts", arch + "/Makefile*", arch + "/include", arch + "/*/include", arch + "/tools",
		arch + "/kernel/module.lds",
	}
	if err := copyMatches(source, dir+"/source", neededForModules); err != nil {
		return err
	}

	buildOutputs := append([]string{
		".config", "Module.symvers", "modules.order", "modules.builtin*", "init/.main.o.cmd",
		"tools/objtool/objtool", "tools/bpf/resolve_btfids/resolve_btfids",
	}, neededForModules...)
	for _, module := range w.modulePathsWithoutExtension() {
		buildOutputs = append(buildOutputs, module+".ko")
	}
	if err := copyMatches(w.objPath(), dir+"/objects", buildOutputs); err != nil {
		return err
	}

	if err := copyAll(k.Image, filepath.Join(dir, "objects", k.Arch.Info().KernelImage)); err != nil {
		return err
	}
	return cache.WriteJSON(filepath.Join(dir, savedFlagsFile), k.Flags)
}

// SavedKernel returns the kernel that SaveKernel put in dir.
func SavedKernel(dir string) (*kernel.Kernel, error) {
	k, err := kernel.ReadBuildDir(dir+"/objects", dir+"/source")
	if err == nil {
		k.Flags, err = cache.ReadJSON[[]string](filepath.Join(dir, savedFlagsFile))
	}
	return k, err
}

func copyMatches(fromDir, toDir string, patterns []string) error {
	for _, pattern := range patterns {
		for _, name := range hostpath.Glob(fromDir, pattern) {
			if err := copyAll(filepath.Join(fromDir, name), filepath.Join(toDir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyAll copies a file or a folder. Symlinks stay as they are.
func copyAll(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	if hostpath.IsDir(from) {
		return os.CopyFS(to, os.DirFS(from))
	}
	return treeCopier{}.copyFile(from, to)
}
