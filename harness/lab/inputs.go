package lab

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Prepare fetches what every check of a target needs, and says what that is.
func (l *Lab) Prepare(ctx context.Context, t target.Target) (report.Inputs, error) {
	var inputs report.Inputs
	var parts errgroup.Group
	parts.Go(func() error {
		machine, err := l.Machine(ctx, t, Boot{})
		if err != nil {
			return err
		}
		emulator, err := l.emulator(ctx, t.Arch)
		if err != nil {
			return err
		}
		runner, err := l.Runner(ctx, t.Arch)
		inputs.Kernel = fmt.Sprintf("linux %s (%s)", machine.Kernel.Version, machine.Kernel.Name)
		inputs.QEMU, inputs.Runner = emulator.Version(t.Arch.Info().QEMUPackage), string(runner)
		return err
	})
	parts.Go(func() error {
		toolchain, err := l.Toolchain(ctx, t)
		if err != nil {
			return err
		}
		inputs.Libc, inputs.Compiler = fmt.Sprintf("%s %s", t.Libc, toolchain.Libc.Version), toolchain.Compiler.Version
		if inputs.LoaderSHA256, err = hashFile(toolchain.Libc.LoaderFile); err != nil {
			return err
		}
		inputs.LibcSHA256, err = hashFile(toolchain.Libc.LibraryFile)
		return err
	})
	err := parts.Wait()
	return inputs, err
}

func hashFile(path string) (string, error) {
	content, err := os.ReadFile(path)
	return fmt.Sprintf("%x", sha256.Sum256(content)), err
}
