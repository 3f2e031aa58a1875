package statictls

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/elfwriter"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/rootfs"
	"github.com/abilab-dev/abilab/harness/target"
)

const (
	enterPath = "/abilab/enter"
	rootPath  = "/abilab/root"
	// These are inside that root.
	witnessPath = "/.abilab/witness.so"
	minimalPath = "/.abilab/minimal"

	maxCopiedBytes = 128 << 20 // a guest's files live in its memory
)

// Guest holds a copy of those files of a system that predictions have looked at, its own loader and libc among them.
type Guest struct {
	vm        *qemu.VM
	system    *System
	toolchain build.Toolchain
	// copied has the size of each file that is in the guest as it is on the host.
	copied      map[string]int
	copiedBytes int
	gauges      int
}

// Start boots the target's kernel. The target's libc serves only to build the witness.
func Start(ctx context.Context, provisioner *provision.Provisioner, on target.Target, system *System) (*Guest, error) {
	toolchain, err := provisioner.Toolchain(ctx, on)
	if err != nil {
		return nil, err
	}
	enter, err := toolchain.Build(ctx, build.Spec{Fixtures: fixtures.Loader, Source: "loader/enter.c", Name: "enter", Kind: build.StaticProgram})
	if err != nil {
		return nil, err
	}
	// Coming before the source, libc is looked at and found to be not needed.
	witness, err := toolchain.Build(ctx, build.Spec{
		Fixtures: fixtures.Loader, Source: "loader/witness.c", Name: "witness.so", Kind: build.Library,
		Flags: []string{"-fPIC", "-nostdlib", "-fno-stack-protector", "-U_FORTIFY_SOURCE", "-Wl,--as-needed", "-lc"},
	})
	if err != nil {
		return nil, err
	}
	machine, err := provisioner.Machine(ctx, on, provision.Boot{})
	if err != nil {
		return nil, err
	}
	g := &Guest{system: system, toolchain: toolchain, copied: map[string]int{}}
	if g.vm, err = machine.Start(ctx, io.Discard); err != nil {
		return nil, err
	}
	if err = g.vm.Copy(ctx, enterPath, enter.Path); err == nil {
		err = g.vm.Copy(ctx, rootPath+witnessPath, witness.Path)
	}
	if err != nil {
		g.Close()
	}
	return g, err
}

// Close ends the guest.
func (g *Guest) Close() { g.vm.Close() }

func (g *Guest) put(ctx context.Context, name string, content []byte) error {
	return g.vm.Put(ctx, rootPath+name, 0o755, content)
}

// Copy puts files, links and folders into the guest's root, unless it has them.
func (g *Guest) Copy(ctx context.Context, steps []rootfs.Step, rebuilt map[string]elffile.Edit) (err error) {
	for _, step := range steps {
		edit, edited := rebuilt[step.Path]
		if _, has := g.copied[step.Path]; has && !edited {
			continue
		}
		switch {
		case step.LinkTo != "":
			g.copied[step.Path], err = 0, g.vm.Link(ctx, rootPath+step.Path, step.LinkTo)
		case step.HostFile == "":
			g.copied[step.Path], err = 0, g.put(ctx, path.Join(step.Path, ".abilab-folder"), nil)
		case edited:
			err = g.copyEdited(ctx, step, edit)
		default:
			err = g.copyFile(ctx, step)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *Guest) copyFile(ctx context.Context, step rootfs.Step) error {
	info, err := os.Stat(step.HostFile)
	if err != nil {
		return err
	}
	if g.copiedBytes += int(info.Size()); g.copiedBytes > maxCopiedBytes {
		return fmt.Errorf("with %s the files come to over %d MiB, which is more than a guest can hold", step.HostFile, maxCopiedBytes>>20)
	}
	g.copied[step.Path] = int(info.Size())
	return g.vm.Copy(ctx, rootPath+step.Path, step.HostFile)
}

func (g *Guest) copyEdited(ctx context.Context, step rootfs.Step, edit elffile.Edit) error {
	g.copiedBytes -= g.copied[step.Path]
	delete(g.copied, step.Path)
	content, err := os.ReadFile(step.HostFile)
	if err != nil {
		return err
	}
	if content, err = edit.Apply(content); err != nil {
		return fmt.Errorf("%s %w", step.HostFile, err)
	}
	return g.put(ctx, step.Path, content)
}

func (g *Guest) putMinimal(ctx context.Context, libc *Libc) error {
	if libc.Name == target.Glibc {
		// A compiled one would need the symbol versions of its own release.
		return g.put(ctx, minimalPath, elfwriter.File{ABI: libc.ABI, Interpreter: libc.Loader, Needed: []string{"libc.so.6"}}.Bytes())
	}
	built, err := g.toolchain.Build(ctx, build.Spec{Fixtures: fixtures.Loader, Source: "loader/minimal.c", Name: "minimal"})
	if err != nil {
		return err
	}
	return g.vm.Copy(ctx, rootPath+minimalPath, built.Path)
}

func gaugePath(power int) string { return fmt.Sprintf("/.abilab/gauge%d.so", power) }

// putGauges makes sure of a library for each of the first powers of two, with that many bytes of initial-exec TLS.
func (g *Guest) putGauges(ctx context.Context, count int) (err error) {
	for ; g.gauges < count && err == nil; g.gauges++ {
		gauge := elfwriter.File{ABI: g.toolchain.ABI, Block: elffile.Block{Size: 1 << g.gauges, Align: 1}, Accesses: []elfwriter.Access{{Model: elffile.InitialExec}}}
		err = g.put(ctx, gaugePath(g.gauges), gauge.Bytes())
	}
	return err
}
