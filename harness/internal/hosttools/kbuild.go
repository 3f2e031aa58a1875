package hosttools

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/target"
)

// llvmTool returns the command for an LLVM tool. llvm is kbuild's LLVM variable: 1, a folder or a version suffix.
func llvmTool(llvm, name string) string {
	switch {
	case strings.HasSuffix(llvm, "/"):
		return llvm + name
	case strings.HasPrefix(llvm, "-"):
		return name + llvm
	}
	return name
}

// recordedCC returns the CC of a kernel build. This is the command in init/.main.o.cmd if that command is on PATH, and
// otherwise the compiler name in CONFIG_CC_VERSION_TEXT.
func recordedCC(config kernel.Config, buildDir string) string {
	if cc, _ := kernel.SavedCommand(buildDir); buildDir != "" && cc != "" {
		if Installed(strings.Fields(cc)[0]) {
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

// compilerCommandPattern splits a gcc or clang command, such as "ccache /opt/bin/aarch64-linux-gcc-14", into a
// launcher, a prefix, the name gcc or clang, a suffix and options.
var compilerCommandPattern = regexp.MustCompile(`^(.*\s)?([^\s-]\S*)?(gcc|clang)([^\s/]*)(\s+-.*)?$`)

// KbuildCompiler returns the compiler that CC, CROSS_COMPILE and LLVM select. Unset variables are recovered from a
// kernel's config and build folder, if those are given.
func (h *Tools) KbuildCompiler(
	ctx context.Context, arch target.Arch, config kernel.Config, buildDir string,
) (build.Compiler, error) {
	cc, prefix, llvm := h.kbuildTools(arch, config, buildDir)
	if !Installed(strings.Fields(cc)[0]) {
		return build.Compiler{}, fmt.Errorf(
			"%s is not on the host's PATH: install it, or set CROSS_COMPILE or LLVM as for the kernel's build", cc)
	}

	variables := []string{"CROSS_COMPILE=" + prefix, "CC=" + cc}
	if llvm != "" {
		variables = append(variables, "LLVM="+llvm)
	}

	compiler, err := h.Compiler(ctx, cc, prefix, variables...)
	// clang needs no ABI check, because kbuild passes it --target.
	if err == nil && cc == h.UserToolchain.CC && !strings.Contains(compiler.Version, "clang") {
		err = CheckABI(cc, arch.Native())
	}
	return compiler, err
}

// kbuildTools returns the values of CC, CROSS_COMPILE and LLVM to pass to kbuild.
func (h *Tools) kbuildTools(arch target.Arch, config kernel.Config, buildDir string) (cc, prefix, llvm string) {
	userTools, crossPrefix := h.UserToolchain, ""
	if arch != h.Arch {
		crossPrefix = arch.Info().Triple + "-"
	}
	if cc = userTools.CC; config != "" {
		cc = recordedCC(config, buildDir)
	}

	if userTools.LLVM != "" {
		if config != "" || cc == "" {
			cc = llvmTool(userTools.LLVM, "clang")
		}
		return cc, userTools.CrossCompile, userTools.LLVM
	}

	match := compilerCommandPattern.FindStringSubmatch(cmp.Or(cc, "gcc"))
	if match == nil {
		return cc, cmp.Or(userTools.CrossCompile, crossPrefix), ""
	}

	launcher, commandPrefix, name, suffix, options := match[1], match[2], match[3], match[4], match[5]
	switch {
	case name == "clang" && config.Has("CONFIG_LD_IS_LLD"):
		dir, _ := filepath.Split(commandPrefix)
		return cc, userTools.CrossCompile, cmp.Or(dir, suffix, "1")
	case name == "clang", cc != "" && config == "":
		// Use the command's prefix only if binutils have it too. A wrapper script has no matching binutils.
		if !Installed(commandPrefix+"ld") || name == "clang" {
			commandPrefix = ""
		}
		return cc, cmp.Or(userTools.CrossCompile, commandPrefix, crossPrefix), ""
	}

	// If the compiler that built the kernel has no prefix, add the cross prefix: the kernel may have been built
	// natively on another machine.
	commandPrefix = cmp.Or(userTools.CrossCompile, commandPrefix, crossPrefix)
	if Installed(commandPrefix + "ld") {
		crossPrefix = commandPrefix
	}

	cc = cmp.Or(launcher, userTools.Launcher) + commandPrefix + name + suffix + options
	return cc, cmp.Or(userTools.CrossCompile, crossPrefix), ""
}

// CompilerThatBuilt finds the compiler that built a kernel. Modules need the same compiler, because another one might
// lay out structures differently.
func (h *Tools) CompilerThatBuilt(ctx context.Context, k *kernel.Kernel) (build.Compiler, error) {
	builtWith := k.Config.Value(kernel.CompilerOption)
	compiler, err := h.KbuildCompiler(ctx, k.Arch, k.Config, k.Objects)
	if err == nil {
		err = Require("building a module", "make")
	}

	// Skip the first word, which is only the name that the compiler was invoked by.
	withoutFirstWord := func(text string) string { return text[strings.Index(text, " ")+1:] }
	if err == nil && builtWith != "" && withoutFirstWord(compiler.Version) != withoutFirstWord(builtWith) {
		err = fmt.Errorf("the host has %q: set CROSS_COMPILE or LLVM as for the kernel's build", compiler.Version)
	}

	if err != nil {
		return compiler, fmt.Errorf("modules for kernel %s need the compiler that built it, %q, and %w", k.Name,
			builtWith, err)
	}
	return compiler, nil
}
