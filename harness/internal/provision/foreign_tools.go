package provision

import (
	"context"
	"debug/elf"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/target"
)

// In the copy of the kernel's headers, these folders hold QEMU and the libraries that the emulated programs need.
const emulatorFolder, librariesFolder = "emulator", "libraries"

// withRunnableTools takes a kernel from the user's .deb packages, and makes the kbuild tools in its linux-headers
// package runnable on this host. Since Linux 6.12, a cross build of make bindeb-pkg compiles fixdep and modpost for the
// target.
func (p *Provisioner) withRunnableTools(ctx context.Context, k *kernel.Kernel) (*kernel.Kernel, error) {
	abi, err := target.ABIOfFile(filepath.Join(k.Objects, "scripts/basic/fixdep"))
	if isForeign := err == nil && abi != p.hostTools.Arch.Native(); !isForeign {
		return k, nil
	}

	// Emulate the programs, because Debian's linux-kbuild package does not have their source.
	qemu := strings.Replace(abi.Info().Compiler.Info().QEMU, "-system", "", 1)
	emulator, err := p.tree(ctx, treeRequest{
		recipe: "user-emulator", label: qemu, release: target.Trixie, onlyFiles: []string{"usr/bin/" + qemu},
	})
	if err != nil {
		return nil, err
	}

	libraries, err := p.tree(ctx, treeRequest{
		recipe: "kbuild-libraries", label: "libraries for " + string(abi), release: target.Trixie,
		arch: abi.Info().Debian,
	})
	if err != nil {
		return nil, err
	}

	packages, err := p.archive.LocalTree(ctx, p.options.Overrides.Kernel.Packages, omittedKernelFiles)
	if err != nil {
		return nil, err
	}

	key := cache.Key("emulated headers", packages.Key, emulator.Key, libraries.Key)
	dir, err := p.cache.Dir(ctx, cache.Trees, key, func(dir string) error {
		if err := os.CopyFS(filepath.Join(dir, emulatorFolder), os.DirFS(emulator.Dir)); err != nil {
			return err
		}
		if err := os.CopyFS(filepath.Join(dir, librariesFolder), os.DirFS(libraries.Dir)); err != nil {
			return err
		}
		return copyWithEmulatedPrograms(packages.Dir, dir, qemu, abi.Info().Machine)
	})

	kernelWithTools := *k
	kernelWithTools.FindHeaders(dir)
	return &kernelWithTools, err
}

// copyWithEmulatedPrograms copies unpacked kernel packages, except for the modules. It replaces each program for
// machine with a script that runs it in QEMU.
func copyWithEmulatedPrograms(srcDir, dstDir, qemu string, machine elf.Machine) error {
	return fs.WalkDir(os.DirFS(srcDir), ".", func(name string, entry fs.DirEntry, err error) error {
		srcPath, dstPath := filepath.Join(srcDir, name), filepath.Join(dstDir, name)
		switch isModules, _ := filepath.Match("usr/lib/modules/*/kernel", name); {
		case err != nil:
			return err
		case isModules && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir():
			return os.MkdirAll(dstPath, 0o755)
		case entry.Type() == fs.ModeSymlink:
			linkTarget, err := os.Readlink(srcPath)
			if err != nil {
				return err
			}
			return os.Symlink(linkTarget, dstPath)
		}

		info, err := entry.Info()
		if err != nil {
			return err
		}

		if info.Mode()&0o100 != 0 && isELFFor(srcPath, machine) {
			if err := os.WriteFile(dstPath, []byte(emulatorScript(name, qemu)), 0o755); err != nil {
				return err
			}
			dstPath += emulatedSuffix
		}

		content, err := os.ReadFile(srcPath)
		if err != nil {
			return err
		}
		return os.WriteFile(dstPath, content, info.Mode())
	})
}

const emulatedSuffix = ".emulated"

func isELFFor(path string, machine elf.Machine) bool {
	abi, err := target.ABIOfFile(path)
	return err == nil && abi.Info().Machine == machine
}

// emulatorScript returns a script that runs a program in QEMU. name is the program's path within the unpacked packages.
// The script uses relative paths, because a toolbox mounts those packages elsewhere. It keeps argv[0], which Debian's
// modpost uses to find its helper programs.
func emulatorScript(name, qemu string) string {
	root := `"${0%/*}"/` + strings.Repeat("../", strings.Count(name, "/"))
	return fmt.Sprintf("#!/bin/sh\nexec %[1]s%[2]s -L %[1]s%[3]s -0 \"$0\" \"$0%[4]s\" \"$@\"\n",
		root, shellword.Quote(emulatorFolder+"/usr/bin/"+qemu), librariesFolder, emulatedSuffix)
}
