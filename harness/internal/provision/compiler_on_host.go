package provision

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// ToolchainOnHost returns a target's libc and packages, and the command that runs its compiler outside any toolbox. It
// starts no toolbox unless the user's libc has to be built. withLTO adds the programs that -flto needs.
func (p *Provisioner) ToolchainOnHost(
	ctx context.Context, t target.Target, withLTO bool,
) (toolchain build.Toolchain, command []string, err error) {
	// The user's build runs `abilab cc` for every source file, and verifying the cached packages takes longer than most
	// compiles.
	p.cache.VerifyInterval = time.Minute
	toolchain.ABI = t.ABI

	var group errgroup.Group
	group.Go(func() (err error) {
		if t.CC == target.Clang {
			toolchain.Compiler.Version, command, err = p.clangOnHost(ctx, t)
		} else {
			command, err = p.compilerOnHost(ctx, t, withLTO)
		}
		return err
	})

	group.Go(func() (err error) {
		if t.OwnLibc {
			toolchain.Libc, err = p.userLibcRebuiltIfChanged(ctx, t)
		} else {
			toolchain.Libc, err = p.Libc(ctx, t)
		}
		return err
	})

	group.Go(func() (err error) {
		toolchain.Packages, err = p.PackagesToLink(ctx, t)
		return err
	})

	if err := group.Wait(); err != nil {
		return toolchain, nil, err
	}

	toolchain.Libc.LinkDirs = slices.Clone(toolchain.Libc.LinkDirs)
	for i, dir := range toolchain.Libc.LinkDirs {
		if toolchain.Libc.LinkDirs[i], err = p.withoutIncludeFolder(ctx, dir); err != nil {
			break
		}
	}
	return toolchain, command, err
}

// withoutIncludeFolder returns a folder that has all entries of dir except "include". With -B DIR, gcc would search
// DIR/include before the libc's headers, even with -nostdinc.
func (p *Provisioner) withoutIncludeFolder(ctx context.Context, dir string) (string, error) {
	if !hostpath.IsDir(filepath.Join(dir, "include")) {
		return dir, nil
	}

	return p.cache.Dir(ctx, cache.Builds, cache.Key("without include", dir), func(linkDir string) error {
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			if name := entry.Name(); name != "include" && err == nil {
				err = os.Symlink(filepath.Join(dir, name), filepath.Join(linkDir, name))
			}
		}
		return err
	})
}

// compilerOnHost returns a command that runs Debian's gcc with the dynamic loader and libraries that were unpacked with
// it, so that it does not depend on the host's libc. gcc's subprograms, such as cc1, are wrapped in scripts that start
// them in the same way.
func (p *Provisioner) compilerOnHost(ctx context.Context, t target.Target, withLTO bool) ([]string, error) {
	arch := t.ABI.Info().Compiler
	if p.options.Runner == toolbox.Host {
		compiler, err := p.hostTools.GCC(ctx, t.Release.GCC(), arch)
		return strings.Fields(compiler.Command), err
	}

	version, err := p.gccVersion(ctx, t.Release)
	if err != nil {
		return nil, err
	}

	debianCompiler := debianGCC{t.Release, version}
	tree, _, err := p.compilerTree(ctx, debianCompiler, arch, "compiler")
	if err != nil {
		return nil, err
	}

	var ltoTree debian.Tree
	if withLTO {
		if ltoTree, _, err = p.compilerTree(ctx, debianCompiler, arch, "lto"); err != nil {
			return nil, err
		}
	}

	loader := p.loaderOf(tree)
	gcc := tree.Dir + "/usr/bin/" + arch.Info().Triple + "-" + debianCompiler.name()

	key := cache.Key("compiler scripts", shellword.Quote(loader...), ltoTree.Dir)
	scriptDir, err := p.cache.Dir(ctx, cache.Builds, key, func(dir string) error {
		programs := subprograms(tree, arch)
		if withLTO {
			programs["lto1"], programs["lto-driver"] = gccProgram(ltoTree, arch, "lto1"), gcc
			programs["lto-wrapper"] = gccProgram(tree, arch, "lto-wrapper")
		}
		return writeScripts(dir, loader, programs)
	})
	return append(loader, gcc, "-B"+scriptDir+"/"), err
}

// loaderOf returns the ld.so command that runs a program from unpacked Debian packages on the host, with the libraries
// of those packages.
func (p *Provisioner) loaderOf(tree debian.Tree) []string {
	host := p.hostTools.Arch.Native().Info()
	return []string{tree.Dir + host.GlibcLoader, "--library-path", tree.Dir + host.GlibcDir}
}

// writeScripts writes a script for each program, which starts it with a loader.
func writeScripts(dir string, loader []string, programs map[string]string) error {
	for name, program := range programs {
		text := "#!/bin/sh\n"
		if name == "lto-wrapper" { // it runs gcc again
			text += "export COLLECT_GCC=\"${0%/*}/lto-driver\"\n"
		}

		text += fmt.Sprintf("exec %s %s \"$@\"\n", shellword.Quote(loader...), shellword.Quote(program))
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755); err != nil {
			return err
		}
	}
	return nil
}

// gccProgram returns the host path of one of gcc's own programs, such as cc1.
func gccProgram(tree debian.Tree, arch target.Arch, name string) (file string) {
	for _, match := range hostpath.Glob(tree.Dir, path.Join("usr/lib*/gcc*", arch.Info().Triple, "*", name)) {
		file = filepath.Join(tree.Dir, match)
	}
	return file
}

// subprograms returns the host paths of gcc's own programs and of the binutils, by the names that gcc may look for.
func subprograms(tree debian.Tree, arch target.Arch) map[string]string {
	triple := arch.Info().Triple
	programs := map[string]string{"cc1": gccProgram(tree, arch, "cc1"), "collect2": gccProgram(tree, arch, "collect2")}

	for _, file := range hostpath.Glob(tree.Dir, "usr/bin/"+triple+"-*") {
		if name := path.Base(file); !strings.Contains(name, "-gcc-") && !strings.Contains(name, "-cpp-") {
			programs[name] = filepath.Join(tree.Dir, file)
			programs[strings.TrimPrefix(name, triple+"-")] = programs[name]
		}
	}
	return programs
}

// libcBuildRecord describes the latest build of the user's libc.
type libcBuildRecord struct {
	Stamps string // a hash of the metadata of the files that it was built from
	Libc   sysroot.Libc
}

// userLibcRebuiltIfChanged is like Libc, but does not run make if no file has changed since its last call in any
// process. That matters because a build that uses `abilab cc` calls it for every source file.
func (p *Provisioner) userLibcRebuiltIfChanged(ctx context.Context, t target.Target) (sysroot.Libc, error) {
	gccAndKernelFiles, err := p.abiTree(ctx, "support", t)
	if err != nil {
		return sysroot.Libc{}, err
	}

	input, builtOnHost := p.options.Overrides.Libc, p.options.Runner == toolbox.Host
	name := "libc-" + cache.Key(input.Path, string(t.Release), string(t.ABI), fmt.Sprint(builtOnHost, t.CC))
	paths := slices.Compact([]string{input.Path, cmp.Or(input.Source, input.Path)})
	sourceKey, err := build.StampKey(append(paths, input.Packages...)...)
	if err != nil {
		return sysroot.Libc{}, err
	}

	sourceKey = cache.Key(sourceKey, gccAndKernelFiles.Dir)
	if libc, ok := p.recordedLibc(name, sourceKey); ok {
		return libc, nil
	}

	// Under a parallel make, one job builds the libc. The others wait for the lock, and then read the record of that
	// build.
	unlock, err := p.cache.Lock(ctx, name)
	if err != nil {
		return sysroot.Libc{}, err
	}
	defer unlock()

	if libc, ok := p.recordedLibc(name, sourceKey); ok {
		return libc, nil
	}

	libc, err := p.Libc(ctx, t)
	if err != nil {
		return libc, err
	}

	record, err := json.Marshal(libcBuildRecord{sourceKey, libc})
	if err != nil {
		return libc, err
	}
	return libc, p.cache.WriteNamedFile(name, record)
}

func (p *Provisioner) recordedLibc(name, sourceKey string) (libc sysroot.Libc, ok bool) {
	var lastBuild libcBuildRecord
	record, err := p.cache.ReadNamedFile(name)
	ok = err == nil && json.Unmarshal(record, &lastBuild) == nil && lastBuild.Stamps == sourceKey &&
		p.cache.IsIntact(lastBuild.Libc.Root)
	return lastBuild.Libc, ok
}
