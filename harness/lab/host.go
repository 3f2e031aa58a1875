package lab

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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

// hostVersion is the first line of a command's --version.
func (l *Lab) hostVersion(ctx context.Context, command string) (string, error) {
	return l.texts.Get("version of "+command, func() (string, error) {
		words := append(strings.Fields(command), "--version")
		cmd := exec.CommandContext(ctx, words[0], words[1:]...)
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
	if err != nil {
		return build.Compiler{}, err
	}

	// kbuild and the libcs' makefiles run these by name, and not through the compiler.
	tools := []string{"gcc"}
	for _, tool := range []string{"ar", "as", "ld", "nm", "objcopy", "ranlib", "strip"} {
		tools = append(tools, prefix+tool)
		if llvm := build.Flags(kbuildVars).Value("LLVM"); llvm != "" {
			tools = append(tools, llvmTool(llvm, "llvm-"+tool), llvmTool(llvm, "ld.lld"))
		}
	}
	key, err := l.compilerKey(ctx, command, tools...)
	return build.Compiler{
		LinkerVersion: l.hostLinkerVersion(ctx, prefix),
		Command:       command, HostCommand: "gcc", Prefix: prefix, KbuildVars: kbuildVars,
		Version: version, Key: cache.Key(version, command, key), Cache: l.cache, Shell: l.hostShell(),
	}, err
}

// hostLinkerVersion returns "" unless the linker is GNU ld.
func (l *Lab) hostLinkerVersion(ctx context.Context, prefix string) string {
	version, err := l.hostVersion(ctx, prefix+"ld")
	if err != nil || !strings.HasPrefix(version, "GNU ld") {
		return ""
	}
	return version[strings.LastIndex(version, " ")+1:]
}

// withFlags keys a compiler on the files that a user's flags name, and on the tools that they pick, as -fuse-ld does.
func (l *Lab) withFlags(ctx context.Context, c build.Compiler, flags build.Flags) (build.Compiler, error) {
	if len(flags) == 0 {
		return c, nil
	}
	shell, err := c.Shell(ctx)
	if err != nil || !shell.OnHost() {
		return c, err
	}

	command := c.Command
	for _, variable := range flags {
		_, value, _ := strings.Cut(variable, "=")
		command += " " + value
	}
	tools, err := l.compilerKey(ctx, command)
	if err != nil {
		return c, err
	}
	files, err := build.StampKey(flags.Paths()...)
	c.Key = cache.Key(c.Key, tools, files)
	return c, err
}

// abiOfCompiler returns "" if the compiler builds for none of ours, or does not run.
func abiOfCompiler(command string, flags ...string) target.ABI {
	args := slices.Concat(strings.Fields(command), flags, []string{"-dM", "-E", "-x", "c", os.DevNull})
	macros, _ := exec.CommandContext(context.Background(), args[0], args[1:]...).Output()
	has := func(macro string) bool { return strings.Contains(string(macros), "#define "+macro+" ") }

	switch {
	case has("__aarch64__"):
		return target.ARM64
	case has("__ARM_PCS_VFP"):
		return target.ARMv7
	case has("__arm__"):
		return target.ARMv5
	case has("__i386__"):
		return target.I386
	case has("__x86_64__") && has("__ILP32__"):
		return target.X32
	case has("__x86_64__"):
		return target.AMD64
	}
	return ""
}

func buildsFor(cc string, abi target.ABI) error {
	if abiOfCompiler(cc, abi.Info().Flags...) != abi {
		return fmt.Errorf("CC=%s does not build for %s: give another --arch or --abi, or unset CC", cc, abi)
	}
	return nil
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

// llvmTool applies kbuild's LLVM, which is 1, a folder or a version suffix.
func llvmTool(llvm, name string) string {
	switch {
	case strings.HasSuffix(llvm, "/"):
		return llvm + name
	case strings.HasPrefix(llvm, "-"):
		return name + llvm
	}
	return name
}

// rememberedCC is the CC of a kernel's build: the saved command if that runs here, or else the name in its config.
func rememberedCC(config kernel.Config, objects string) string {
	if cc, _ := kernel.SavedCommand(objects); objects != "" && cc != "" {
		if _, err := exec.LookPath(strings.Fields(cc)[0]); err == nil {
			return cc
		}
	}

	text := config.Value(kernel.CompilerOption)
	if strings.Contains(text, "clang") {
		return "clang"
	}
	name, _, _ := strings.Cut(text, " ")
	return name
}

// The name of a gcc or a clang, as in "ccache /opt/bin/aarch64-linux-gcc-14".
var compilerName = regexp.MustCompile(`^(.*\s)?([^\s-]\S*)?(gcc|clang)([^\s/]*)(\s+-.*)?$`)

// namedCompiler is the one that CC, CROSS_COMPILE and LLVM pick for kbuild.
// Where they are unset, a kernel's config and build folder, if given, tell what they were.
func (l *Lab) namedCompiler(
	ctx context.Context, arch target.Arch, config kernel.Config, objects string,
) (build.Compiler, error) {
	cc, prefix, llvm := l.kbuildTools(arch, config, objects)
	if _, err := exec.LookPath(strings.Fields(cc)[0]); err != nil {
		return build.Compiler{}, fmt.Errorf(
			"%s is not on the host's PATH: install it, or set CROSS_COMPILE or LLVM as for the kernel's build", cc)
	}

	variables := []string{"CROSS_COMPILE=" + prefix, "CC=" + cc}
	if llvm != "" {
		variables = append(variables, "LLVM="+llvm)
	}
	compiler, err := l.describeHostCompiler(ctx, cc, prefix, variables...)
	// kbuild tells clang its target.
	if err == nil && cc == l.options.Own.CC && !strings.Contains(compiler.Version, "clang") {
		err = buildsFor(cc, arch.Native())
	}
	return compiler, err
}

func (l *Lab) kbuildTools(arch target.Arch, config kernel.Config, objects string) (cc, prefix, llvm string) {
	own, cross := l.options.Own, ""
	if arch != l.host {
		cross = arch.Info().Triple + "-"
	}
	if cc = own.CC; config != "" {
		cc = rememberedCC(config, objects)
	}
	if own.LLVM != "" {
		if config != "" || cc == "" {
			cc = llvmTool(own.LLVM, "clang")
		}
		return cc, own.CrossCompile, own.LLVM
	}

	match := compilerName.FindStringSubmatch(cmp.Or(cc, "gcc"))
	if match == nil {
		return cc, cmp.Or(own.CrossCompile, cross), ""
	}
	launcher, before, name, suffix, options := match[1], match[2], match[3], match[4], match[5]
	switch {
	case name == "clang" && config.Has("CONFIG_LD_IS_LLD"):
		dir, _ := filepath.Split(before)
		return cc, own.CrossCompile, cmp.Or(dir, suffix, "1")
	case name == "clang", cc != "" && config == "":
		// A wrapper has no binutils beside it.
		if _, err := exec.LookPath(before + "ld"); err != nil || name == "clang" {
			before = ""
		}
		return cc, cmp.Or(own.CrossCompile, before, cross), ""
	}

	// With no prefix, it may have been built on a machine of its own kind.
	before = cmp.Or(own.CrossCompile, before, cross)
	if _, err := exec.LookPath(before + "ld"); err == nil {
		cross = before
	}
	return launcher + before + name + suffix + options, cmp.Or(own.CrossCompile, cross), ""
}

// compilerThatBuilt finds a kernel's compiler on the host. Another might lay out its structures otherwise.
func (l *Lab) compilerThatBuilt(ctx context.Context, k *kernel.Kernel) (build.Compiler, error) {
	builtWith := k.Config.Value(kernel.CompilerOption)
	compiler, err := l.namedCompiler(ctx, k.Arch, k.Config, k.Objects)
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
