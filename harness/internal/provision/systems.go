package provision

import (
	"cmp"
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/system"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/internal/version"
	"github.com/abilab-dev/abilab/harness/target"
)

// SystemDescription returns a target's system file: the TOML file, selected with --system, that describes another libc
// or operating system. It is empty for Debian's targets.
func (p *Provisioner) SystemDescription(t target.Target) *system.Description {
	return p.options.Overrides.SystemDescription(t)
}

// systemToolchain returns the compiler and libc of a system that has a [compile] table.
func (p *Provisioner) systemToolchain(ctx context.Context, t target.Target) (build.Toolchain, error) {
	return p.toolchains.Get(t.String(), func() (toolchain build.Toolchain, err error) {
		s := p.SystemDescription(t)
		custom := customCompilerOf(s)
		toolchain = build.Toolchain{ABI: t.ABI, CustomCompiler: custom}
		if toolchain.Libc, err = p.systemLibc(ctx, t, custom.Placeholders); err != nil {
			return toolchain, err
		}

		if s.Compile.Sysroot != "" {
			dir, err := hostpath.Abs(custom.Placeholders.Expand(filepath.Clean, s.HostPath(s.Compile.Sysroot))[0])
			if err == nil {
				_, err = os.ReadDir(dir)
			}
			if err != nil {
				return toolchain, s.Errorf("compile.sysroot", "%w", err)
			}
			custom.Flags = append(custom.Flags, "--sysroot="+dir)
		}

		toolchain.Compiler, err = p.systemCompiler(ctx, t, custom)
		return toolchain, err
	})
}

// customCompilerOf converts the [compile] table of a system file to the settings that package build uses.
func customCompilerOf(s *system.Description) *build.CustomCompiler {
	c := s.Compile
	defines := []string{"-DPROBE_SYSTEM", "-DPROBE_THREADS_" + strings.ToUpper(c.Threads)}
	if !slices.Contains(s.Offers, "posix") {
		defines = append(defines, "-DPROBE_WITHOUT_POSIX")
	}
	if c.Errno != "" {
		defines = append(defines, "-DPROBE_ERRNO_ACCESSOR="+c.Errno)
	}

	return &build.CustomCompiler{
		Flags: slices.Concat(defines, c.Flags), OtherCRT: slices.Concat(defines, c.OtherCRT), Link: c.Link,
		Placeholders: build.Placeholders{"{here}": s.Dir}, Windows: c.Threads == system.Win32Threads,
		WarningsAreErrors: s.IsBuiltIn(),
	}
}

// systemCompiler returns a system's compiler, and sets custom.Command.
func (p *Provisioner) systemCompiler(
	ctx context.Context, t target.Target, custom *build.CustomCompiler,
) (c build.Compiler, err error) {
	s := p.SystemDescription(t)
	if s.Compile.Command == nil {
		c, err = p.compiler(ctx, t, t.Release, t.ABI.Info().Compiler, "compiler")
		custom.Command = append([]string{c.Command}, t.ABI.Info().Flags...)
		// With the host runner, do not cache builds. The flags in the user's system file can name any file on the host,
		// and the cache key would not change with that file.
		if err == nil && !s.IsBuiltIn() {
			if runner, _ := p.runner(ctx, t.Arch); runner == toolbox.Host {
				c.TempBuildDir, err = p.cache.TempDir()
			}
		}
		return c, err
	}

	custom.Command = s.HostCommand(s.Compile.Command)
	c = build.Compiler{Command: s.Compile.Command[0], Cache: p.cache, StartShell: p.hostTools.Shell}
	if len(s.Debian.Tools) > 0 {
		err = p.useSystemTools(ctx, t, &c)
	} else if _, err = exec.LookPath(custom.Placeholders.Expand(filepath.Clean, custom.Command[0])[0]); err != nil {
		err = s.Errorf("compile.command", "the compiler is missing: %w", err)
	} else {
		c.TempBuildDir, err = p.cache.TempDir()
	}

	if err != nil {
		return c, err
	}

	shell, err := c.StartShell(ctx)
	if err != nil {
		return c, err
	}

	// Ignore errors, because a wrapper may not support --version. buildSelfTest tests the compiler.
	args := append(custom.Placeholders.Expand(shell.Path, custom.Command...), "--version")
	output, _ := shell.Run(ctx, toolbox.Command{Args: args})
	c.Version = strutil.FirstLine(output)
	return c, nil
}

// useSystemTools makes a compiler run in the toolbox that is built from a system's debian.tools.
func (p *Provisioner) useSystemTools(ctx context.Context, t target.Target, c *build.Compiler) error {
	s := p.SystemDescription(t)
	runner, err := p.runner(ctx, t.Arch)
	if err != nil {
		return err
	} else if runner == toolbox.Host {
		return s.Errorf("debian.tools", "these tools need the container or the sandbox runner; "+
			"to use the host's tools, copy the file and leave them out")
	}

	tree, err := p.toolsTree(ctx, t)
	box := toolbox.Toolbox{Dir: tree.Dir, Key: tree.Key}
	c.StartShell, c.HostShell, c.Key = p.shells.opener(runner, box), p.withHostFiles(runner, box), tree.Key
	return err
}

func (p *Provisioner) toolsTree(ctx context.Context, t target.Target) (tree debian.Tree, err error) {
	s := p.SystemDescription(t)
	if d := s.Debian; len(d.Tools) > 0 {
		tree, err = p.tree(ctx, treeRequest{
			recipe: "system-tools", label: "tools for " + s.Name, release: t.Release, extraPackages: d.Tools,
			withoutDepends: d.ToolsNoDepends,
		})
	}
	if err != nil {
		err = s.Errorf("debian.tools", "%w", err)
	}
	return tree, err
}

// systemLibc fetches and builds the libc that a system file describes, and adds its folders to placeholders.
func (p *Provisioner) systemLibc(
	ctx context.Context, t target.Target, placeholders build.Placeholders,
) (libc sysroot.Libc, err error) {
	s := p.SystemDescription(t)
	var packages debian.Tree
	if len(s.Debian.Sysroot) > 0 {
		packages, err = p.tree(ctx, treeRequest{
			recipe: "system-sysroot", label: s.Debian.Sysroot[0], release: t.Release, arch: t.ABI.Info().Debian,
			extraPackages: s.Debian.Sysroot,
		})
		if err != nil {
			return libc, s.Errorf("debian.sysroot", "%w", err)
		}
		placeholders["{sysroot}"] = packages.Dir
	}

	tools, err := p.toolsTree(ctx, t)
	if err != nil {
		return libc, err
	}

	// If the libc's version is unknown, treat it as the newest. A known bug that was fixed in some version then
	// does not apply.
	versionPackage := s.Debian.VersionOf
	libc = sysroot.Libc{
		Name: t.Libc, ABI: t.ABI, Key: packages.Key, GuestDir: "/usr/lib", FromSystemFile: true,
		Version: cmp.Or(packages.Version(versionPackage), tools.Version(versionPackage),
			s.LibcVersion, version.Unknown),
	}

	if s.Debian.Setup != "" {
		setupOutput, err := p.runSetup(ctx, t, packages)
		if err != nil {
			return libc, err
		}
		placeholders["{built}"], libc.Key = setupOutput.Dir, setupOutput.Key
	}

	err = addGuestFiles(s, placeholders, &libc)
	return libc, err
}

// runSetup runs a system file's debian.setup script, which builds the libc. It returns the output folder.
func (p *Provisioner) runSetup(ctx context.Context, t target.Target, packages debian.Tree) (build.CachedDir, error) {
	s := p.SystemDescription(t)
	script := build.Script{
		Label: s.Name, Text: s.Debian.Setup, Sysroot: build.CachedDir{Dir: packages.Dir, Key: packages.Key},
	}

	name, release, err := s.Debian.SourcePackage()
	if err == nil && name != "" {
		script.Source.Path, script.Source.Key, err = p.archive.SourceTarball(ctx, release, name)
	}
	if err != nil {
		return build.CachedDir{}, s.Errorf("debian.source", "%w", err)
	}

	compiler, err := p.sourceTreeCompiler(ctx, t, t.ABI.Info().Compiler)
	if err != nil {
		return build.CachedDir{}, err
	}

	p.kernelOrLibcBuildMu.Lock()
	defer p.kernelOrLibcBuildMu.Unlock()

	setupOutput, err := compiler.Setup(ctx, script, p.progress)
	if err != nil {
		err = s.Errorf("debian.setup", "%w", err)
	}
	return setupOutput, err
}

// addGuestFiles adds the files of run.libraries and run.files to a system's libc.
func addGuestFiles(s *system.Description, placeholders build.Placeholders, libc *sysroot.Libc) error {
	expand := func(path string) string { return placeholders.Expand(filepath.Clean, s.HostPath(path))[0] }

	if s.Run.Libraries != "" {
		dir, err := hostpath.Abs(expand(s.Run.Libraries))
		if err == nil {
			_, err = os.ReadDir(dir)
		}
		if err == nil {
			err = libc.AddFiles(libc.GuestDir, dir)
		}
		if err != nil {
			return s.Errorf("run.libraries", "%w", err)
		}
	}

	for _, guestPath := range slices.Sorted(maps.Keys(s.Run.Files)) {
		if err := libc.AddFiles(guestPath, expand(s.Run.Files[guestPath])); err != nil {
			return s.Errorf("run.files", "%w", err)
		}
	}
	return nil
}
