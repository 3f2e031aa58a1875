package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"testing/fstest"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/accel"
	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// benchEnv is the guest, toolchain and scratch folder for the benchmarks of one architecture.
type benchEnv struct {
	target            target.Target
	options           provision.Options
	provisioner       *provision.Provisioner
	machine           qemu.Machine
	toolchain         build.Toolchain
	emptyProgram      []byte // a static program that exits
	bootWithoutAbilab func() error
	dir               string
}

func openEnv(ctx context.Context, arch target.Arch) (env *benchEnv, err error) {
	const fromEnv = "" // the mirror, runner and accelerator come from environment variables
	env = &benchEnv{target: labtest.Target(arch)}
	if env.options, err = provision.NewOptions(fromEnv, fromEnv, fromEnv); err != nil {
		return nil, err
	}

	env.options.Runner, env.options.Accel = toolbox.Sandbox, accel.TCG
	if env.provisioner, err = provision.Open(ctx, env.options, progress.Writer(os.Stderr)); err != nil {
		return nil, err
	}

	if err := env.prepare(ctx); err != nil {
		return nil, errors.Join(err, env.provisioner.Close())
	}
	return env, nil
}

func (env *benchEnv) prepare(ctx context.Context) (err error) {
	if env.machine, err = env.provisioner.Machine(ctx, env.target, provision.Boot{}); err != nil {
		return err
	}
	if env.toolchain, err = env.provisioner.Toolchain(ctx, env.target); err != nil {
		return err
	}
	if env.dir, err = env.machine.Cache.TempDir(); err != nil {
		return err
	}

	artifact, err := env.compile(ctx, build.StaticProgram, "")
	if err != nil {
		return err
	}
	if env.emptyProgram, err = os.ReadFile(artifact.Path); err != nil {
		return err
	}

	env.bootWithoutAbilab, err = env.machine.BareBoot(ctx, env.emptyProgram)
	return err
}

func (env *benchEnv) compile(ctx context.Context, kind build.Kind, comment string) (build.Artifact, error) {
	source := fstest.MapFS{"true.c": {Data: []byte(comment + "int main(void) { return 0; }\n")}}
	return env.toolchain.Build(ctx, build.Spec{Fixtures: source, Source: "true.c", Name: "true", Kind: kind})
}

// uniqueComment returns a C comment that makes a source file miss every cache.
func uniqueComment() string { return fmt.Sprintf("/* %d */\n", time.Now().UnixNano()) }

// runEmptyProgram restores a guest and runs the empty program in it the given number of times.
func (env *benchEnv) runEmptyProgram(ctx context.Context, times int) error {
	vm, err := env.machine.Start(ctx, io.Discard)
	if err != nil {
		return err
	}
	defer vm.Close()

	err = vm.Put(ctx, "/true", 0o755, env.emptyProgram)
	for i := 0; i < times && err == nil; i++ {
		_, err = vm.Run(ctx, backend.Program{Args: []string{"/true"}, Dir: "/", Stdout: io.Discard, Stderr: io.Discard})
	}
	return err
}

// command returns an abilab command for this architecture. A --runner in args overrides the default.
func (env *benchEnv) command(ctx context.Context, subcommand string, args ...string) *exec.Cmd {
	commonArgs := []string{subcommand, "--arch", string(env.target.Arch), "--runner", "sandbox", "--accel", "tcg"}
	if subcommand == "run" {
		commonArgs = append(commonArgs, "--out", env.dir+"/results")
	}
	return exec.CommandContext(ctx, *abilab, slices.Concat(commonArgs, args)...)
}

// abilabFunc returns a function that runs abilab. The function returns an error unless abilab exits with 0, because a
// failed run's time is meaningless.
func (env *benchEnv) abilabFunc(ctx context.Context, subcommand string, args ...string) func() error {
	return func() error { return runCommand(env.command(ctx, subcommand, args...)) }
}

func runCommand(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// timeRelativeToBoot times the functions command and lowerBound, as multiples of a kernel boot in plain QEMU.
// lowerBound does only the steps that command cannot avoid. command first runs once untimed, to warm the cache.
func (env *benchEnv) timeRelativeToBoot(rounds int, goal float64, command, lowerBound func() error) ([]row, error) {
	if err := command(); err != nil {
		return nil, err
	}

	seconds, err := timeInterleaved(rounds, env.bootWithoutAbilab, command, lowerBound)
	if err != nil {
		return nil, err
	}
	return []row{rowInBootTimes(seconds[0], seconds[1], seconds[2], goal)}, nil
}

func rowInBootTimes(boot, command, lowerBound, goal float64) row {
	return row{
		unit: "boot times", value: command / boot, lowerBound: lowerBound / boot, goal: goal,
		note: fmt.Sprintf("%.3g s; a boot took %.3g s", command, boot),
	}
}
