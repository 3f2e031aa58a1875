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
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// rig is what the rows of one architecture are timed with.
type rig struct {
	target      target.Target
	options     provision.Options
	provisioner *provision.Provisioner
	machine     qemu.Machine
	toolchain   build.Toolchain
	trivial     []byte // a static program that exits
	bareBoot    func() error
	dir         string
}

func openRig(ctx context.Context, arch target.Arch) (r *rig, err error) {
	r = &rig{target: target.Target{Release: target.Trixie, Arch: arch, ABI: arch.Native(), Libc: target.Glibc}}
	if r.options, err = provision.NewOptions("", "", ""); err != nil {
		return nil, err
	}
	r.options.Runner, r.options.Accel = toolbox.Sandbox, accel.TCG
	if r.provisioner, err = provision.Open(ctx, r.options, progress.Writer(os.Stderr)); err != nil {
		return nil, err
	}
	if err := r.equip(ctx); err != nil {
		return nil, errors.Join(err, r.close())
	}
	return r, nil
}

func (r *rig) equip(ctx context.Context) (err error) {
	if r.machine, err = r.provisioner.Machine(ctx, r.target, provision.Boot{}); err != nil {
		return err
	}
	if r.toolchain, err = r.provisioner.Toolchain(ctx, r.target); err != nil {
		return err
	}
	if r.dir, err = r.machine.Cache.TempDir(); err != nil {
		return err
	}
	built, err := r.compile(ctx, build.StaticProgram, "")
	if err != nil {
		return err
	}
	if r.trivial, err = os.ReadFile(built.Path); err != nil {
		return err
	}
	r.bareBoot, err = r.machine.BareBoot(ctx, r.trivial)
	return err
}

func (r *rig) close() error { return r.provisioner.Close() }

func (r *rig) compile(ctx context.Context, kind build.Kind, comment string) (build.Artifact, error) {
	source := fstest.MapFS{"true.c": {Data: []byte(comment + "int main(void) { return 0; }\n")}}
	return r.toolchain.Build(ctx, build.Spec{Fixtures: source, Source: "true.c", Name: "true", Kind: kind})
}

// freshComment is an edit that no cache has seen.
func freshComment() string { return fmt.Sprintf("/* %d */\n", time.Now().UnixNano()) }

// runTrivial restores a guest and runs the trivial program in it so many times.
func (r *rig) runTrivial(ctx context.Context, times int) error {
	vm, err := r.machine.Start(ctx, io.Discard)
	if err != nil {
		return err
	}
	defer vm.Close()
	err = vm.Put(ctx, "/true", 0o755, r.trivial)
	for i := 0; i < times && err == nil; i++ {
		_, err = vm.Run(ctx, backend.Program{Args: []string{"/true"}, Dir: "/", Stdout: io.Discard, Stderr: io.Discard})
	}
	return err
}

// command is abilab on the rig's architecture. Later flags replace the runner.
func (r *rig) command(ctx context.Context, verb string, args ...string) *exec.Cmd {
	common := []string{verb, "--arch", string(r.target.Arch), "--runner", "sandbox", "--accel", "tcg"}
	if verb == "run" {
		common = append(common, "--out", r.dir+"/results")
	}
	return exec.CommandContext(ctx, *abilab, slices.Concat(common, args)...)
}

// job fails unless abilab passes: the time of a run that did not test is worth nothing.
func (r *rig) job(ctx context.Context, verb string, args ...string) func() error {
	return func() error { return succeed(r.command(ctx, verb, args...)) }
}

func succeed(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// inBoots times work and its floor in turn with bare boots, after a round that warms the cache.
func (r *rig) inBoots(rounds int, goal float64, work, floor func() error) ([]row, error) {
	if _, err := inTurn(1, work); err != nil {
		return nil, err
	}
	seconds, err := inTurn(rounds, r.bareBoot, work, floor)
	if err != nil {
		return nil, err
	}
	return []row{boots(seconds[0], seconds[1], seconds[2], goal)}, nil
}

func boots(boot, work, floor, goal float64) row {
	return row{unit: "boots", value: work / boot, floor: floor / boot, goal: goal, remark: fmt.Sprintf("%.3g s; a boot took %.3g s", work, boot)}
}
