package hosttools

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/target"
)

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

// KbuildCompiler is the one that CC, CROSS_COMPILE and LLVM pick for kbuild.
// Where they are unset, a kernel's config and build folder, if given, tell what they were.
func (h *Tools) KbuildCompiler(
	ctx context.Context, arch target.Arch, config kernel.Config, objects string,
) (build.Compiler, error) {
	cc, prefix, llvm := h.kbuildTools(arch, config, objects)
	if _, err := exec.LookPath(strings.Fields(cc)[0]); err != nil {
		return build.Compiler{}, fmt.Errorf(
			"%s is not on the host's PATH: install it, or set CROSS_COMPILE or LLVM as for the kernel's build", cc)
	}

	variables := []string{"CROSS_COMPILE=" + prefix, "CC=" + cc}
	if llvm != "" {
		variables = append(variables, "LLVM="+llvm)
	}
	compiler, err := h.Compiler(ctx, cc, prefix, variables...)
	// kbuild tells clang its target.
	if err == nil && cc == h.UserToolchain.CC && !strings.Contains(compiler.Version, "clang") {
		err = CheckABI(cc, arch.Native())
	}
	return compiler, err
}

func (h *Tools) kbuildTools(arch target.Arch, config kernel.Config, objects string) (cc, prefix, llvm string) {
	own, cross := h.UserToolchain, ""
	if arch != h.Arch {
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

// CompilerThatBuilt finds a kernel's compiler on the host. Another might lay out its structures otherwise.
func (h *Tools) CompilerThatBuilt(ctx context.Context, k *kernel.Kernel) (build.Compiler, error) {
	builtWith := k.Config.Value(kernel.CompilerOption)
	compiler, err := h.KbuildCompiler(ctx, k.Arch, k.Config, k.Objects)
	if err == nil {
		err = Require("building a module", "make")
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
