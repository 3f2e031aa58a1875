package provision

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/hosttools"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

func (p *Provisioner) userLibc(ctx context.Context, t target.Target) (sysroot.Libc, error) {
	// A worker process reuses the libc that the main process prepared.
	if p.fromParent.Libc != nil {
		return *p.fromParent.Libc, nil
	}
	if built, ok := p.options.Built[t]; ok && p.options.Overrides.LibcSource() != "" {
		return *cmp.Or(built.Libc, &sysroot.Libc{}), built.Err
	}

	plan, err := p.planLibc(ctx, t)
	input := *p.options.Overrides.Libc
	destDir := input.Path
	if err == nil && input.Packages != nil {
		var tree debian.Tree
		tree, err = p.archive.LocalTree(ctx, input.Packages, input.Omit)
		destDir = tree.Dir
	} else if err == nil && input.Form != sysroot.DestDir {
		err = p.inWorkspace(ctx, plan.workspaceSpec, func(w build.Workspace) (err error) {
			destDir, err = plan.install(w, ctx, input)
			return err
		})
	}
	if err != nil {
		return sysroot.Libc{}, err
	}
	return p.importLibc(ctx, t, destDir, input.Source, plan.gccAndKernelFiles)
}

// importLibc copies an installed libc to the cache. source is a folder with musl's VERSION file, or "".
func (p *Provisioner) importLibc(
	ctx context.Context, t target.Target, destDir, source string, support sysroot.Support,
) (sysroot.Libc, error) {
	overrides := p.options.Overrides
	libc, err := sysroot.Import(ctx, p.cache, destDir, source, support)
	if err == nil && libc.ABI != t.ABI && t.ABI != target.ARMv5 {
		err = fmt.Errorf("the libc that was built from %s is for %s, and not for %s",
			overrides.Libc.Path, libc.ABI, t.ABI)
	}

	libc.Flags = append(overrides.Libc.Settings.Flags(), overrides.LibcFlags...)
	libc.SourceTree = cmp.Or(overrides.Libc.CopyOf, overrides.Libc.Source)
	return libc, err
}

// libcPlan says how to build the user's libc and install it into a DESTDIR. If the user gave a DESTDIR, there is
// nothing to build, and only gccAndKernelFiles is used.
type libcPlan struct {
	workspaceSpec
	gccAndKernelFiles sysroot.Support // gcc's headers and libraries, and the kernel's headers
	install           func(build.Workspace, context.Context, sysroot.Input) (destDir string, err error)
}

func (p *Provisioner) planLibc(ctx context.Context, t target.Target) (plan libcPlan, err error) {
	tree, err := p.abiTree(ctx, "support", t)
	if err != nil {
		return plan, err
	}
	if plan.gccAndKernelFiles, err = sysroot.DebianSupport(tree.Dir, tree.Key, t.ABI); err != nil {
		return plan, err
	}

	// By default run on the host, because the makefiles of a user's build folder name the host's compilers.
	overrides, input := p.options.Overrides, *p.options.Overrides.Libc
	plan.workspaceSpec = workspaceSpec{
		label: fmt.Sprintf("%s for %s", input.Name, t.ABI), treeID: input.Path,
		compiler: build.Compiler{StartShell: p.hostTools.Shell},
	}

	switch {
	case input.Form == sysroot.DestDir:
	case input.Form == sysroot.SourceTree:
		// Use a new workspace (a build folder in the cache) if gcc's or the kernel's headers change, because configure
		// writes their path into the makefiles.
		plan.treeID = fmt.Sprint(input.Source, " with ", plan.gccAndKernelFiles.Key, overrides.LibcFlags)
		plan.compiler, err = p.libcCompiler(ctx, t)
		plan.install = func(w build.Workspace, ctx context.Context, libcInput sysroot.Input) (string, error) {
			return w.LibcFromSource(ctx, libcInput, t.ABI, plan.gccAndKernelFiles, overrides.LibcFlags)
		}
	case input.CopyOf != "": // input.Source is abilab's copy of the user's tree
		plan.treeID = input.Source + " configured like " + input.Path
		if plan.install = build.Workspace.MuslWithUserConfig; input.Name == target.Glibc {
			plan.install = build.Workspace.GlibcWithUserConfig
		}
		plan.compiler, err = p.configuredCompiler(ctx, input)
	case input.Name == target.Glibc:
		plan.install = build.Workspace.GlibcFromBuildFolder
	default:
		err = p.planConfiguredMusl(ctx, input, &plan)
	}
	return plan, err
}

func (p *Provisioner) planConfiguredMusl(ctx context.Context, input sysroot.Input, plan *libcPlan) error {
	if err := hosttools.Require("reading a build of musl", "make"); err != nil {
		return err
	}

	upToDate, err := build.MuslIsCurrent(ctx, p.hostTools.Shell, input)
	if plan.install = build.Workspace.MuslFromBuildFolder; err != nil || upToDate {
		return err
	}

	settings := append([]string{"CC=" + cmp.Or(input.Settings.Value("CC"), "cc")}, input.Settings.Flags()...)
	p.progress.Say(fmt.Sprintf("%s has no up-to-date build: using one in the cache, made with its config.mak (%s)",
		input.Path, strings.Join(settings, ", ")))

	plan.install = build.Workspace.MuslWithUserConfig
	plan.compiler, err = p.configuredCompiler(ctx, input)
	return err
}

// configuredCompiler returns the compiler that a build folder was configured with.
func (p *Provisioner) configuredCompiler(ctx context.Context, input sysroot.Input) (build.Compiler, error) {
	cc, flags := cmp.Or(input.Settings.Value("CC"), "cc"), input.Settings.Flags()
	if program := strings.Fields(cc)[0]; strings.Contains(program, "/") && !strings.HasPrefix(program, "/") {
		cc = input.Path + "/" + cc
	}

	compiler, err := p.hostTools.Compiler(ctx, cc, input.Settings.Value("CROSS_COMPILE"))
	if err != nil {
		return compiler, fmt.Errorf("the CC that %s was configured with: %w", input.Path, err)
	}
	return p.hostTools.AddFlagsToKey(ctx, compiler, flags)
}

// libcCompiler returns the compiler for a libc source tree that is not configured.
func (p *Provisioner) libcCompiler(ctx context.Context, t target.Target) (compiler build.Compiler, err error) {
	overrides, arch := p.options.Overrides, t.ABI.Info().Compiler
	switch {
	case t.CC == target.Clang && t.Libc == target.Musl: // the glibc versions in Debian need gcc
		compiler, err = p.clangForMusl(ctx, t)
	case overrides.CC != "":
		cc, prefix := overrides.CC, arch.Info().Triple+"-"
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
	case overrides.LibcFlags.Paths() != nil: // a toolbox cannot read these host paths
		compiler, err = p.hostTools.GCC(ctx, t.Release.GCC(), arch)
	default:
		compiler, err = p.sourceTreeCompiler(ctx, t, arch, toolbox.Mount{Dir: overrides.Libc.Source})
	}

	if err != nil {
		return compiler, err
	}
	return p.hostTools.AddFlagsToKey(ctx, compiler, overrides.LibcFlags)
}
