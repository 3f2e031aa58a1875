package hosttools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/target"
)

// Compiler describes the host compiler that command starts. prefix is the prefix of its binutils, as in CROSS_COMPILE.
func (h *Tools) Compiler(ctx context.Context, command, prefix string, kbuildVars ...string) (build.Compiler, error) {
	version, err := h.versionLine(ctx, command)
	if err != nil {
		return build.Compiler{}, err
	}

	// kbuild and the libcs' makefiles run these tools directly, so the compiler's cache key must cover them too.
	tools := []string{"gcc"}
	for _, tool := range []string{"ar", "as", "ld", "nm", "objcopy", "ranlib", "strip"} {
		tools = append(tools, prefix+tool)
		if llvm := build.Flags(kbuildVars).Value("LLVM"); llvm != "" {
			tools = append(tools, llvmTool(llvm, "llvm-"+tool), llvmTool(llvm, "ld.lld"))
		}
	}

	key, err := h.compilerKey(ctx, command, tools...)
	return build.Compiler{
		LinkerVersion: h.linkerVersion(ctx, prefix),
		Command:       command, HostCommand: "gcc", Prefix: prefix, KbuildVars: kbuildVars,
		Version: version, Key: cache.Key(version, command, key), Cache: h.Cache, StartShell: h.Shell,
	}, err
}

// linkerVersion returns the version of GNU ld, or "" for any other linker.
func (h *Tools) linkerVersion(ctx context.Context, prefix string) string {
	version, err := h.versionLine(ctx, prefix+"ld")
	if err != nil || !strings.HasPrefix(version, "GNU ld") {
		return ""
	}
	return version[strings.LastIndex(version, " ")+1:]
}

// AddFlagsToKey extends a compiler's cache key to cover the files that a user's flags name, and the tools that the
// flags select (as -fuse-ld does).
func (h *Tools) AddFlagsToKey(ctx context.Context, c build.Compiler, flags build.Flags) (build.Compiler, error) {
	if len(flags) == 0 {
		return c, nil
	}

	shell, err := c.StartShell(ctx)
	if err != nil || !shell.OnHost() {
		return c, err
	}

	command := c.Command
	for _, variable := range flags {
		_, value, _ := strings.Cut(variable, "=")
		command += " " + value
	}

	toolsKey, err := h.compilerKey(ctx, command)
	if err != nil {
		return c, err
	}

	filesKey, err := build.StampKey(flags.Paths()...)
	c.Key = cache.Key(c.Key, toolsKey, filesKey)
	return c, err
}

// ABIOf returns the ABI that a compiler builds for, or "" if that ABI is unsupported or the compiler does not run.
func ABIOf(command string, flags ...string) target.ABI {
	args := slices.Concat(strings.Fields(command), flags, []string{"-dM", "-E", "-x", "c", os.DevNull})
	macros, _ := exec.CommandContext(context.Background(), args[0], args[1:]...).Output()
	isUndefined := func(macro string) bool { return !strings.Contains(string(macros), "#define "+macro+" ") }

	// Choose the ABI with the most matching macros, because an x32 compiler also defines amd64's macro.
	var bestMatch target.ABI
	for _, abi := range target.AllABIs {
		abiMacros := abi.Info().Macros
		if len(abiMacros) > len(bestMatch.Info().Macros) && !slices.ContainsFunc(abiMacros, isUndefined) {
			bestMatch = abi
		}
	}
	return bestMatch
}

// CheckABI returns an error unless a compiler builds for an ABI.
func CheckABI(cc string, abi target.ABI) error {
	if ABIOf(cc, abi.Info().Flags...) != abi {
		return fmt.Errorf("CC=%s does not build for %s: give another --arch or --abi, or unset CC", cc, abi)
	}
	return nil
}

// GCC returns the host's gcc for arch. It prefers the given major version, which may be empty.
func (h *Tools) GCC(ctx context.Context, version string, arch target.Arch) (build.Compiler, error) {
	prefix, debianPackage := arch.Info().Triple+"-", "gcc"+h.CrossSuffix(arch)
	commands := []string{prefix + "gcc-" + version, prefix + "gcc"}
	if arch == h.Arch {
		commands, prefix = append(commands, "gcc"), ""
	}

	command, err := firstOnPath(debianPackage, commands...)
	if err != nil {
		return build.Compiler{}, err
	}
	return h.Compiler(ctx, command, prefix, "CROSS_COMPILE="+prefix, "CC="+command)
}

// Clang returns the host's clang and lld.
func (h *Tools) Clang(ctx context.Context) (build.Compiler, error) {
	if _, err := firstOnPath("lld", "ld.lld"); err != nil {
		return build.Compiler{}, err
	}
	if err := Require("--cc clang", "clang"); err != nil {
		return build.Compiler{}, err
	}

	prefix := "llvm-"
	if !Installed(prefix + "ar") {
		prefix = "" // the host's ar accepts ELF files of any architecture
	}

	compiler, err := h.Compiler(ctx, "clang", prefix, "LLVM=1")
	if err != nil {
		return compiler, err
	}

	// The line is like "Debian LLD 19.1.7 (compatible with GNU linkers)".
	line, err := h.versionLine(ctx, "ld.lld")
	_, version, _ := strings.Cut(line, "LLD ")
	compiler.LinkerVersion, _, _ = strings.Cut(version, " ")
	return compiler, err
}
