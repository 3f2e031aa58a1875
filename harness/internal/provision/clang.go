package provision

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// programCompiler returns the compiler for a target's probes and for the user's C files.
func (p *Provisioner) programCompiler(ctx context.Context, t target.Target) (build.Compiler, error) {
	if t.CC == target.Clang {
		return p.clang(ctx, t, "clang")
	}
	return p.compiler(ctx, t, t.Release, t.ABI.Info().Compiler, "compiler")
}

// clang returns the clang and lld of a target's release. One clang builds for every architecture. recipe names the
// entry of images/packages.toml that lists the packages of its toolbox.
func (p *Provisioner) clang(
	ctx context.Context, t target.Target, recipe string, mounts ...toolbox.Mount,
) (build.Compiler, error) {
	runner, err := p.runner(ctx, t.Arch)
	if err != nil {
		return build.Compiler{}, err
	} else if runner == toolbox.Host {
		return p.hostTools.Clang(ctx)
	}

	tree, err := p.clangTree(ctx, t.Release, recipe)
	box := toolbox.Toolbox{Dir: tree.Dir, Key: tree.Key, Mounts: mounts}
	return build.Compiler{
		Command: "clang", HostCommand: "clang", Prefix: "llvm-", KbuildVars: []string{"LLVM=1"},
		Version: "clang " + llvmVersion(tree, "clang"), LinkerVersion: llvmVersion(tree, "lld"),
		Key: tree.Key, Cache: p.cache,
		StartShell: p.shells.opener(runner, box), HostShell: p.withHostFiles(runner, box),
	}, err
}

func (p *Provisioner) clangTree(ctx context.Context, release target.Release, recipe string) (debian.Tree, error) {
	return p.tree(ctx, treeRequest{recipe: recipe, label: strings.ReplaceAll(recipe, "-", " "), release: release})
}

// llvmVersion returns the version, without its epoch, of a package such as clang-19. It does not use the package clang,
// which is only a metapackage that depends on clang-19.
func llvmVersion(tree debian.Tree, tool string) string {
	versionedName := regexp.MustCompile(`^` + tool + `-\d+$`)
	for _, p := range tree.Packages {
		if versionedName.MatchString(p.Name) {
			return p.Version[strings.Index(p.Version, ":")+1:]
		}
	}
	return ""
}

// clangForKernel returns the compiler that builds the user's kernel source tree with LLVM=1.
func (p *Provisioner) clangForKernel(ctx context.Context, t target.Target, onHost bool) (c build.Compiler, err error) {
	if onHost {
		c, err = p.hostTools.Clang(ctx)
	} else {
		c, err = p.clang(ctx, t, "clang-builder", toolbox.Mount{Dir: p.options.Overrides.Kernel.SourceTree})
	}

	// Before Linux 5.15, kbuild takes clang's --target from CROSS_COMPILE, and uses GNU as unless told otherwise.
	c.KbuildVars = append(c.KbuildVars, "LLVM_IAS=1", "CROSS_COMPILE="+t.Arch.Info().Triple+"-")
	return c, err
}

// clangForMusl returns the compiler that builds the user's musl source tree.
func (p *Provisioner) clangForMusl(ctx context.Context, t target.Target) (c build.Compiler, err error) {
	if overrides := p.options.Overrides; overrides.LibcFlags.Paths() != nil { // a toolbox cannot read these host paths
		c, err = p.hostTools.Clang(ctx)
	} else {
		c, err = p.clang(ctx, t, "clang-builder", toolbox.Mount{Dir: overrides.Libc.Source})
	}

	c.Command = fmt.Sprint(c.Command, " ", strings.Join(build.ClangFlags(t.ABI, target.Musl), " "))
	return c, err
}

// clangOnHost returns clang's version, and the command that runs clang outside any toolbox.
func (p *Provisioner) clangOnHost(ctx context.Context, t target.Target) (version string, command []string, _ error) {
	if p.options.Runner == toolbox.Host {
		compiler, err := p.hostTools.Clang(ctx)
		return compiler.Version, []string{compiler.Command}, err
	} else if t.Release == target.Bullseye {
		return "", nil, errors.New("bullseye's clang cannot run outside a toolbox, because its loader lacks --argv0: " +
			"choose a later --release, or --runner host")
	}

	tree, err := p.clangTree(ctx, t.Release, "clang")
	if err != nil {
		return "", nil, err
	}

	resourceIncludeDirs := hostpath.Glob(tree.Dir, "usr/lib/llvm-*/lib/clang/*/include")
	if len(resourceIncludeDirs) == 0 {
		return "", nil, fmt.Errorf("%s lacks clang's own headers", tree.Dir)
	}

	// clang looks for lld in its own folder, and re-executes itself if it has several inputs. Both must start through
	// the dynamic loader of the unpacked Debian packages. So each gets a wrapper script, and --argv0 makes clang take
	// the script's path for its own.
	loader := p.loaderOf(tree)
	scriptDir, err := p.cache.Dir(ctx, cache.Builds, cache.Key("clang scripts", tree.Dir), func(dir string) error {
		text := fmt.Sprintf("#!/bin/sh\nexec %s --argv0 \"$0\" %s \"$@\"\n",
			shellword.Quote(loader...), shellword.Quote(tree.Dir+"/usr/bin/clang"))
		return errors.Join(os.WriteFile(dir+"/clang", []byte(text), 0o755),
			writeScripts(dir, loader, map[string]string{"ld.lld": tree.Dir + "/usr/bin/ld.lld"}))
	})

	return "clang " + llvmVersion(tree, "clang"), []string{
		scriptDir + "/clang", "-no-canonical-prefixes",
		"-resource-dir=" + filepath.Join(tree.Dir, resourceIncludeDirs[0], ".."),
	}, err
}
