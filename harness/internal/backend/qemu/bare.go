package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/toolbox"
)

// BareBoot returns a function that boots the kernel on one CPU, without abilab's init, devices or a snapshot. init must
// be a static program that exits with 0. The benchmark reports its times as multiples of the duration of this boot.
func (m Machine) BareBoot(ctx context.Context, init []byte) (func() error, error) {
	shell, err := m.Emulator.StartShell(ctx)
	if err != nil {
		return nil, err
	}

	dir, err := m.Cache.TempDir()
	if err != nil {
		return nil, err
	}

	info := m.Kernel.Arch.Info()
	args := []string{
		info.QEMU, "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-accel", "tcg",
		"-machine", info.Machine, "-cpu", m.CPU, "-m", m.memorySize(), "-serial", "stdio",
		"-kernel", shell.Path(m.Kernel.BootImage), "-initrd", "initramfs",
		"-append", strings.Join(slices.Concat(info.KernelArgs, []string{"panic=-1", "quiet"}), " "),
	}

	return func() error {
		ctx, cancel := context.WithTimeout(ctx, m.scaledTimeout(bootTimeout))
		defer cancel()

		console, err := shell.Run(ctx, toolbox.Command{Dir: shell.Path(dir), Args: args})
		if err != nil || !strings.Contains(console, "Attempted to kill init! exitcode=0x00000000") {
			return errors.Join(err,
				fmt.Errorf("a bare boot of %s did not reach the end of its init:\n%s", m.Kernel.Name, console))
		}
		return nil
	}, os.WriteFile(filepath.Join(dir, "initramfs"), initramfs(init, nil), 0o644)
}
