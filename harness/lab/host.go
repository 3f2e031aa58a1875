package lab

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/build"
	"github.com/abilab-dev/abilab/harness/cache"
	"github.com/abilab-dev/abilab/harness/kernel"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/harness/toolbox"
)

// onPath returns the first of some commands that the host has, or names the Debian package to install.
func onPath(debianPackage string, commands ...string) (string, error) {
	for _, command := range commands {
		if _, err := exec.LookPath(command); err == nil {
			return command, nil
		}
	}
	return "", fmt.Errorf("%s is not on the host's PATH: install the package %s", commands[0], debianPackage)
}

// needOnHost checks for commands whose packages have their names, and names all that are missing at once.
func needOnHost(purpose string, commands ...string) error {
	missing := slices.DeleteFunc(slices.Clone(commands), func(command string) bool {
		_, err := exec.LookPath(command)
		return err == nil
	})
	if len(missing) > 0 {
		return fmt.Errorf("%s with the host's tools needs these packages installed: %s", purpose, strings.Join(missing, " "))
	}
	return nil
}

func hostEmulator(arch target.Arch) (string, error) {
	return onPath(arch.Info().QEMUPackage, arch.Info().QEMU)
}

func (l *Lab) hostShell() toolbox.Opener { return l.shells.opener(toolbox.Host, toolbox.Toolbox{}) }

// hostVersion is the first line of a command's --version, which stands in for a toolbox's hash.
func (l *Lab) hostVersion(ctx context.Context, command string) (string, error) {
	return l.texts.Get("version of "+command, func() (string, error) {
		cmd := exec.CommandContext(ctx, command, "--version")
		cmd.Env = append(cmd.Environ(), "LC_ALL=C")
		output, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("running the host's %s: %w", command, err)
		}
		line, _, _ := strings.Cut(string(output), "\n")
		return line, nil
	})
}

func (l *Lab) describeHostCompiler(ctx context.Context, command, prefix string, kbuildVars ...string) (build.Compiler, error) {
	version, err := l.hostVersion(ctx, command)
	return build.Compiler{
		Command: command, HostCommand: "gcc", Prefix: prefix, KbuildVars: kbuildVars,
		Version: version, Key: cache.Key(version, command), Cache: l.cache, Shell: l.hostShell(),
	}, err
}

// hostCompiler prefers the release's own version of gcc.
func (l *Lab) hostCompiler(ctx context.Context, release target.Release, arch target.Arch) (build.Compiler, error) {
	prefix, name := arch.Info().Triple+"-", "gcc"+l.crossSuffix(arch)
	commands := []string{prefix + "gcc-" + release.GCC(), prefix + "gcc"}
	if arch == l.host {
		commands, prefix = append(commands, "gcc"), ""
	}
	command, err := onPath(name, commands...)
	if err != nil {
		return build.Compiler{}, err
	}
	return l.describeHostCompiler(ctx, command, prefix, "CROSS_COMPILE="+prefix, "CC="+command)
}

// namedCompiler is the one that CROSS_COMPILE and LLVM pick for kbuild. cc, if set, is the
// name that a kernel's config remembers, which tells what the variables were when they are unset now.
func (l *Lab) namedCompiler(ctx context.Context, arch target.Arch, cc string) (build.Compiler, error) {
	prefix, llvm := l.options.Own.CrossCompile, l.options.Own.LLVM
	if llvm == "" && strings.Contains(cc, "clang") {
		llvm = "1"
	}
	if llvm != "" {
		clang := "clang"
		if strings.HasSuffix(llvm, "/") {
			clang = llvm + clang
		} else if strings.HasPrefix(llvm, "-") {
			clang += llvm
		}
		if _, err := onPath("clang, with lld and llvm", clang); err != nil {
			return build.Compiler{}, err
		}
		return l.describeHostCompiler(ctx, clang, prefix, "LLVM="+llvm, "CROSS_COMPILE="+prefix)
	}
	cc, _, _ = strings.Cut(cc, " ")
	builtPrefix, suffix, _ := strings.Cut(cc, "gcc")
	if prefix = cmp.Or(prefix, builtPrefix); prefix == "" && arch != l.host {
		prefix = arch.Info().Triple + "-" // it was built on a machine of its own kind
	}
	command := prefix + "gcc" + suffix
	if _, err := exec.LookPath(command); err != nil {
		return build.Compiler{}, fmt.Errorf("%s is not on the host's PATH: install it, or set CROSS_COMPILE or LLVM as for the kernel's build", command)
	}
	return l.describeHostCompiler(ctx, command, prefix, "CROSS_COMPILE="+prefix, "CC="+command)
}

const compilerOption = "CONFIG_CC_VERSION_TEXT"

// compilerThatBuilt finds a kernel's compiler on the host. Another might lay out its structures otherwise.
func (l *Lab) compilerThatBuilt(ctx context.Context, k *kernel.Kernel) (build.Compiler, error) {
	builtWith := k.Config.Value(compilerOption)
	compiler, err := l.namedCompiler(ctx, k.Arch, builtWith)
	if err == nil {
		err = needOnHost("building a module", "make")
	}
	// The first word is the name that it was called by.
	version := func(text string) string { return text[strings.Index(text, " ")+1:] }
	if err == nil && builtWith != "" && version(compiler.Version) != version(builtWith) {
		err = fmt.Errorf("the host has %q: set CROSS_COMPILE or LLVM as for the kernel's build", compiler.Version)
	}
	if err != nil {
		return compiler, fmt.Errorf("modules for kernel %s need the compiler that built it, %q, and %w", k.Name, builtWith, err)
	}
	return compiler, nil
}
