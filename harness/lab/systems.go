package lab

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/build"
	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/hostpath"
	"github.com/abilab-dev/abilab/harness/sysroot"
	"github.com/abilab-dev/abilab/harness/system"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/harness/toolbox"
)

// System returns the file behind a target. For one of Debian's it is empty.
func (o Own) System(t target.Target) *system.System {
	for _, s := range o.Systems {
		if s.Name == t.System.Name {
			return s
		}
	}
	return &system.System{}
}

// System returns the file behind a target.
func (l *Lab) System(t target.Target) *system.System { return l.options.Own.System(t) }

// systemToolchain is the compiler and libc of a system that has a [compile] table.
func (l *Lab) systemToolchain(ctx context.Context, t target.Target) (build.Toolchain, error) {
	return l.toolchains.Get(t.String(), func() (toolchain build.Toolchain, err error) {
		s := l.System(t)
		foreign := describeForeign(s)
		toolchain = build.Toolchain{ABI: t.ABI, Foreign: foreign}
		if toolchain.Libc, err = l.systemLibc(ctx, t, foreign.Places); err != nil {
			return toolchain, err
		}
		if s.Compile.Sysroot != "" {
			dir, err := hostpath.Abs(foreign.Places.Fill(filepath.Clean, s.HostPath(s.Compile.Sysroot))[0])
			if err == nil {
				_, err = os.ReadDir(dir)
			}
			if err != nil {
				return toolchain, s.Errorf("compile.sysroot", "%w", err)
			}
			foreign.Flags = append(foreign.Flags, "--sysroot="+dir)
		}
		toolchain.Compiler, err = l.systemCompiler(ctx, t, foreign)
		return toolchain, err
	})
}

func describeForeign(s *system.System) *build.Foreign {
	c := s.Compile
	defines := []string{"-DPROBE_SYSTEM", "-DPROBE_THREADS_" + strings.ToUpper(c.Threads)}
	if !slices.Contains(s.Offers, "posix") {
		defines = append(defines, "-DPROBE_WITHOUT_POSIX")
	}
	if c.Errno != "" {
		defines = append(defines, "-DPROBE_ERRNO_ACCESSOR="+c.Errno)
	}
	return &build.Foreign{
		Flags: slices.Concat(defines, c.Flags), OtherCRT: slices.Concat(defines, c.OtherCRT), Link: c.Link,
		Places: build.Places{"{here}": s.Dir}, Windows: c.Threads == system.Win32Threads, Strict: s.Dir == "",
	}
}

// systemCompiler also sets the foreign command.
func (l *Lab) systemCompiler(ctx context.Context, t target.Target, foreign *build.Foreign) (c build.Compiler, err error) {
	s := l.System(t)
	if s.Compile.Command == nil {
		c, err = l.compiler(ctx, t, t.Release, t.ABI.Info().Compiler)
		foreign.Command = append([]string{c.Command}, t.ABI.Info().Flags...)
		// The host's compiler can read any file that a user's flags name.
		if err == nil && s.Dir != "" {
			if runner, _ := l.runner(ctx, t.Arch); runner == toolbox.Host {
				c.Scratch, err = l.cache.TempDir()
			}
		}
		return c, err
	}
	foreign.Command = s.HostCommand(s.Compile.Command)
	c = build.Compiler{Command: s.Compile.Command[0], Cache: l.cache, Shell: l.hostShell()}
	if len(s.Debian.Tools) > 0 {
		err = l.useSystemTools(ctx, t, &c)
	} else if _, err := exec.LookPath(foreign.Places.Fill(filepath.Clean, foreign.Command[0])[0]); err != nil {
		return c, s.Errorf("compile.command", "the compiler is missing: %w", err)
	} else if c.Scratch, err = l.cache.TempDir(); err != nil {
		return c, err
	}
	if err != nil {
		return c, err
	}
	shell, err := c.Shell(ctx)
	if err != nil {
		return c, err
	}
	// A wrapper may have no --version. Whether it compiles is found out next.
	said, _ := shell.Run(ctx, toolbox.Command{Args: append(foreign.Places.Fill(shell.Path, foreign.Command...), "--version")})
	c.Version, _, _ = strings.Cut(said, "\n")
	return c, nil
}

// useSystemTools puts a compiler in the toolbox of a system that names its own.
func (l *Lab) useSystemTools(ctx context.Context, t target.Target, c *build.Compiler) error {
	s := l.System(t)
	runner, err := l.runner(ctx, t.Arch)
	if err != nil {
		return err
	} else if runner == toolbox.Host {
		return s.Errorf("debian.tools", "these tools need the container or the sandbox runner; for the host's own, copy the file and leave them out")
	}
	tree, err := l.toolsTree(ctx, t)
	box := toolbox.Toolbox{Dir: tree.Dir, Key: tree.Key}
	c.Shell, c.HostShell, c.Key = l.shells.opener(runner, box), l.withHostFiles(runner, box), tree.Key
	return err
}

func (l *Lab) toolsTree(ctx context.Context, t target.Target) (tree debian.Tree, err error) {
	s := l.System(t)
	if d := s.Debian; len(d.Tools) > 0 {
		tree, err = l.tree(ctx, order{recipe: "system-tools", label: "tools for " + s.Name, release: t.Release, arch: l.host.Info().Debian, extra: d.Tools, bare: d.BareTools})
	}
	if err != nil {
		err = s.Errorf("debian.tools", "%w", err)
	}
	return tree, err
}

// systemLibc fetches and builds what the file asks for, and adds those folders to places.
func (l *Lab) systemLibc(ctx context.Context, t target.Target, places build.Places) (libc sysroot.Libc, err error) {
	s := l.System(t)
	var packages debian.Tree
	if len(s.Debian.Sysroot) > 0 {
		packages, err = l.tree(ctx, order{recipe: "system-sysroot", label: s.Debian.Sysroot[0], release: t.Release, arch: t.ABI.Info().Debian, extra: s.Debian.Sysroot})
		if err != nil {
			return libc, s.Errorf("debian.sysroot", "%w", err)
		}
		places["{sysroot}"] = packages.Dir
	}
	tools, err := l.toolsTree(ctx, t)
	if err != nil {
		return libc, err
	}
	// As the newest, a libc of no known version is excused no bug that has been fixed.
	version := cmp.Or(packages.Version(s.Debian.VersionOf), tools.Version(s.Debian.VersionOf), s.LibcVersion, sysroot.UnknownVersion)
	libc = sysroot.Libc{Name: t.Libc, ABI: t.ABI, Version: version, Key: packages.Key, GuestDir: "/usr/lib", Foreign: true}
	if s.Debian.Setup != "" {
		builder, err := l.builder(ctx, t, t.ABI.Info().Compiler)
		if err != nil {
			return libc, err
		}
		l.bigBuildMu.Lock()
		built, err := builder.Setup(ctx, build.Script{Label: s.Name, Text: s.Debian.Setup, Sysroot: build.Headers{Dir: packages.Dir, Key: packages.Key}}, l.progress)
		l.bigBuildMu.Unlock()
		if err != nil {
			return libc, s.Errorf("debian.setup", "%w", err)
		}
		places["{built}"], libc.Key = built.Dir, built.Key
	}
	if s.Run.Libraries != "" {
		dir, err := hostpath.Abs(places.Fill(filepath.Clean, s.HostPath(s.Run.Libraries))[0])
		if err == nil {
			err = libc.AddLibraries(dir)
		}
		if err != nil {
			return libc, s.Errorf("run.libraries", "%w", err)
		}
	}
	return libc, nil
}
