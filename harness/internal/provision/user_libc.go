package provision

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/hosttools"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

func (p *Provisioner) userLibc(ctx context.Context, t target.Target) (sysroot.Libc, error) {
	user := p.options.Overrides
	// A worker process reuses the libc that the main process prepared.
	if p.fromParent.Libc != nil {
		return *p.fromParent.Libc, nil
	}

	tree, err := p.abiTree(ctx, "support", t)
	if err != nil {
		return sysroot.Libc{}, err
	}

	support, err := sysroot.DebianSupport(tree.Dir, tree.Key, t.ABI)
	if err != nil {
		return sysroot.Libc{}, err
	}

	destDir, err := p.installLibc(ctx, t, support)
	if err != nil {
		return sysroot.Libc{}, err
	}

	libc, err := sysroot.Import(ctx, p.cache, destDir, user.Libc.Source, support)
	if err == nil && libc.ABI != t.ABI && t.ABI != target.ARMv5 {
		err = fmt.Errorf("the libc that was built from %s is for %s, and not for %s", user.Libc.Path, libc.ABI, t.ABI)
	}

	libc.Flags = append(user.Libc.Settings.Flags(), user.LibcFlags...)
	libc.SourceRoots = libcSourceRoots(*user.Libc, destDir)
	return libc, err
}

func libcSourceRoots(in sysroot.Input, destDir string) []string {
	switch {
	case in.Form == sysroot.DestDir:
		return nil
	case in.Form == sysroot.SourceTree:
		return []string{in.Source, toolbox.FirstMountPoint()}
	case in.Name == target.Musl:
		// A configured musl is rebuilt through symlinks, in the folder that contains the DESTDIR.
		return []string{in.Source, filepath.Dir(destDir)}
	}
	return []string{in.Source}
}

func (p *Provisioner) installLibc(
	ctx context.Context, t target.Target, support sysroot.Support,
) (destDir string, err error) {
	user, input := p.options.Overrides, *p.options.Overrides.Libc
	// By default run on the host, because the makefiles of a user's build folder name the host's compilers.
	compiler, key := build.Compiler{Shell: p.hostTools.Shell}, input.Path
	var install func(build.Workspace, context.Context, sysroot.Input) (string, error)

	switch {
	case input.Form == sysroot.DestDir:
		return input.Path, nil
	case input.Form == sysroot.SourceTree:
		// The key includes the tree with gcc's and the kernel's headers (support), because configure writes its path
		// into the makefiles.
		key = fmt.Sprint(input.Path, " with ", support.Key, user.LibcFlags)
		compiler, err = p.libcBuilder(ctx, t)
		install = func(w build.Workspace, ctx context.Context, in sysroot.Input) (string, error) {
			return w.LibcFromSource(ctx, in, t.ABI, support, user.LibcFlags)
		}
	case input.Name == target.Glibc:
		install = build.Workspace.GlibcFromBuildFolder
	default:
		var upToDate bool
		if err = hosttools.Require("reading a build of musl", "make"); err == nil {
			upToDate, err = build.MuslIsCurrent(ctx, p.hostTools.Shell, input)
		}
		if install = build.Workspace.MuslAsBuilt; err == nil && !upToDate {
			install = build.Workspace.MuslAsConfigured
			compiler, err = p.configuredCompiler(ctx, input)
		}
	}

	if err != nil {
		return "", err
	}

	label := fmt.Sprintf("%s for %s", input.Name, t.ABI)
	err = p.inWorkspace(ctx, label, key, compiler, func(w build.Workspace) (err error) {
		destDir, err = install(w, ctx, input)
		return err
	})
	return destDir, err
}

// configuredCompiler returns the compiler that musl's config.mak names.
func (p *Provisioner) configuredCompiler(ctx context.Context, in sysroot.Input) (build.Compiler, error) {
	cc, flags := cmp.Or(in.Settings.Value("CC"), "cc"), in.Settings.Flags()
	p.progress.Say(fmt.Sprintf("%s has no up-to-date build: using one in the cache, made with its config.mak (%s)",
		in.Path, strings.Join(append([]string{"CC=" + cc}, flags...), ", ")))

	if program := strings.Fields(cc)[0]; strings.Contains(program, "/") && !strings.HasPrefix(program, "/") {
		cc = in.Path + "/" + cc
	}

	compiler, err := p.hostTools.Compiler(ctx, cc, in.Settings.Value("CROSS_COMPILE"))
	if err != nil {
		return compiler, fmt.Errorf("the CC of %s/config.mak: %w", in.Path, err)
	}
	return p.hostTools.WithFlags(ctx, compiler, flags)
}

// libcBuilder returns the compiler for a libc source tree that is not configured.
func (p *Provisioner) libcBuilder(ctx context.Context, t target.Target) (compiler build.Compiler, err error) {
	user, arch := p.options.Overrides, t.ABI.Info().Compiler
	switch {
	case user.CC != "":
		cc, prefix := user.CC, arch.Info().Triple+"-"
		if !hosttools.Installed(prefix + "ar") {
			prefix = "" // the host's ar accepts ELF files of any architecture
		}
		if compiler, err = p.hostTools.Compiler(ctx, cc, prefix); err != nil {
			return compiler, fmt.Errorf("CC: %w", err)
		}

		if hosttools.ABIOf(cc, t.ABI.Info().Flags...) != t.ABI && strings.Contains(compiler.Version, "clang") &&
			!strings.Contains(cc, "-target") {
			compiler, err = p.hostTools.Compiler(ctx, cc+" --target="+arch.Info().Triple, prefix)
		}
		if err == nil {
			err = hosttools.CheckABI(compiler.Command, t.ABI)
		}
	case user.LibcFlags.Paths() != nil: // a toolbox cannot see these host paths
		compiler, err = p.hostTools.ReleaseCompiler(ctx, t.Release, arch)
	default:
		compiler, err = p.builder(ctx, t, arch, toolbox.Mount{Dir: user.Libc.Source})
	}

	if err != nil {
		return compiler, err
	}
	return p.hostTools.WithFlags(ctx, compiler, user.LibcFlags)
}
