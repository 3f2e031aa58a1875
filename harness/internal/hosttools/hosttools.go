// Package hosttools finds the host's own compilers and QEMU, and hashes their files for the cache's keys.
//
// A toolbox is a root filesystem of Debian packages in which abilab runs compilers, QEMU and other tools.
package hosttools

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/memo"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// Tools finds the compilers and QEMU that are installed on the host. It is safe for concurrent use.
type Tools struct {
	Arch          target.Arch
	UserToolchain UserToolchain
	Cache         *cache.Cache
	Shell         toolbox.Opener

	versionLines, cacheKeys memo.Map[string]
}

// UserToolchain is the toolchain that the user's environment variables select.
type UserToolchain struct {
	// CrossCompile and LLVM are kbuild's variables. If either is set, the host's compilers build the kernel.
	CrossCompile, LLVM string
	// Launcher is the wrapper at the start of CROSS_COMPILE, with its trailing space: "ccache " for
	// CROSS_COMPILE="ccache aarch64-linux-gnu-".
	Launcher string
	// CC is the host compiler for a user's kernel or libc source tree that is not yet configured.
	CC string
}

// Installed reports whether the host has a command.
func Installed(command string) bool {
	_, err := exec.LookPath(command)
	return err == nil
}

// firstOnPath returns the first of the commands that is on PATH. Its error names the Debian package to install.
func firstOnPath(debianPackage string, commands ...string) (string, error) {
	if i := slices.IndexFunc(commands, Installed); i >= 0 {
		return commands[i], nil
	}
	return "", fmt.Errorf("%s is not on the host's PATH: install the package %s", commands[0], debianPackage)
}

// Require returns an error that lists the commands that are not on PATH. Each command must have the same name as its
// Debian package.
func Require(purpose string, commands ...string) error {
	missing := slices.DeleteFunc(slices.Clone(commands), Installed)
	if len(missing) > 0 {
		return fmt.Errorf("%s with the host's tools needs these packages installed: %s", purpose,
			strings.Join(missing, " "))
	}
	return nil
}

// versionLine returns the first line of a command's --version output.
func (h *Tools) versionLine(ctx context.Context, command string) (string, error) {
	return h.versionLines.Get(command, func() (string, error) {
		words := append(strings.Fields(command), "--version")
		cmd := exec.CommandContext(ctx, words[0], words[1:]...)
		cmd.Env = append(cmd.Environ(), "LC_ALL=C")
		output, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("running the host's %s: %w", command, err)
		}
		return strutil.FirstLine(string(output)), nil
	})
}

// CrossSuffix returns the suffix of Debian's cross compiler package for arch, or "" for the host's architecture.
func (h *Tools) CrossSuffix(arch target.Arch) string {
	if arch == h.Arch {
		return ""
	}
	return "-" + strings.ReplaceAll(arch.Info().Triple, "_", "-")
}

// Emulator returns the host's QEMU for an architecture.
func (h *Tools) Emulator(ctx context.Context, arch target.Arch) (qemu.Emulator, error) {
	command, err := firstOnPath(arch.Info().QEMUPackage, arch.Info().QEMU)
	if err != nil {
		return qemu.Emulator{}, err
	}

	version, err := h.versionLine(ctx, command)
	if err != nil {
		return qemu.Emulator{}, err
	}

	key, err := h.emulatorKey(ctx, command)
	return qemu.Emulator{
		Key: version + key, Version: strings.TrimPrefix(version, "QEMU emulator version "), StartShell: h.Shell,
	}, err
}
