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
	chrootHelperPath = "/abilab/enter"
	rootPath         = "/abilab/root"
	// These two paths are relative to rootPath.
	observerPath       = "/.abilab/observer.so"
	minimalProgramPath = "/.abilab/minimal"

	maxCopiedBytes = 128 << 20 // a guest's filesystem is in its memory
)

// Verifier is a running guest in which the real loader can be observed. It has a copy of every file that predictions
// have read from the root filesystem, including the loader and libc.
type Verifier struct {
	vm        *qemu.VM
	rootFS    *RootFS
	toolchain build.Toolchain
	// copiedSizes has the size of each file that was copied to the guest unedited.
	copiedSizes    map[string]int
	copiedBytes    int
	fillerLibCount int
}

// StartVerifier boots the target's kernel. The target's libc is used only to build the programs in fixtures/loader.
func StartVerifier(
	ctx context.Context, provisioner *provision.Provisioner, t target.Target, rootFS *RootFS,
) (*Verifier, error) {
	toolchain, err := provisioner.Toolchain(ctx, t)
	if err != nil {
		return nil, err
	}

	chrootHelper, err := toolchain.Build(ctx, build.Spec{
		Fixtures: fixtures.Loader, Source: "loader/enter.c", Name: "enter", Kind: build.StaticProgram,
	})
	if err != nil {
		return nil, err
	}

	// -lc comes before the source file, so --as-needed drops libc, and observer.so has no DT_NEEDED entry.
	observer, err := toolchain.Build(ctx, build.Spec{
		Fixtures: fixtures.Loader, Source: "loader/observer.c", Name: "observer.so", Kind: build.Library,
		Flags: []string{"-fPIC", "-nostdlib", "-fno-stack-protector", "-U_FORTIFY_SOURCE", "-Wl,--as-needed", "-lc"},
	})
	if err != nil {
		return nil, err
	}

	machine, err := provisioner.Machine(ctx, t, provision.Boot{})
	if err != nil {
		return nil, err
	}

	v := &Verifier{rootFS: rootFS, toolchain: toolchain, copiedSizes: map[string]int{}}
	if v.vm, err = machine.Start(ctx, io.Discard); err != nil {
		return nil, err
	}
	if err = v.vm.Copy(ctx, chrootHelperPath, chrootHelper.Path); err == nil {
		err = v.vm.Copy(ctx, rootPath+observerPath, observer.Path)
	}
	if err != nil {
		v.Close()
	}
	return v, err
}

// Close stops the guest.
func (v *Verifier) Close() { v.vm.Close() }

func (v *Verifier) put(ctx context.Context, name string, content []byte) error {
	return v.vm.Put(ctx, rootPath+name, 0o755, content)
}

// Copy copies files, links and folders into the guest's root, unless they are already there.
func (v *Verifier) Copy(ctx context.Context, entries []rootfs.Entry, edits map[string]elffile.Edit) (err error) {
	for _, entry := range entries {
		edit, edited := edits[entry.Path]
		if _, copied := v.copiedSizes[entry.Path]; copied && !edited {
			continue
		}

		switch {
		case entry.LinkTo != "":
			v.copiedSizes[entry.Path], err = 0, v.vm.Link(ctx, rootPath+entry.Path, entry.LinkTo)
		case entry.HostFile == "":
			v.copiedSizes[entry.Path], err = 0, v.put(ctx, path.Join(entry.Path, ".abilab-folder"), nil)
		case edited:
			err = v.copyEdited(ctx, entry, edit)
		default:
			err = v.copyFile(ctx, entry)
		}
		if err != nil {
			return err
		}
	}

	return nil
}

func (v *Verifier) copyFile(ctx context.Context, entry rootfs.Entry) error {
	info, err := os.Stat(entry.HostFile)
	if err != nil {
		return err
	}

	v.copiedBytes += int(info.Size())
	if v.copiedBytes > maxCopiedBytes {
		return fmt.Errorf("with %s the files total over %d MiB, the most that can be copied to a guest",
			entry.HostFile, maxCopiedBytes>>20)
	}

	v.copiedSizes[entry.Path] = int(info.Size())
	return v.vm.Copy(ctx, rootPath+entry.Path, entry.HostFile)
}

func (v *Verifier) copyEdited(ctx context.Context, entry rootfs.Entry, edit elffile.Edit) error {
	v.copiedBytes -= v.copiedSizes[entry.Path]
	delete(v.copiedSizes, entry.Path)
	content, err := os.ReadFile(entry.HostFile)
	if err != nil {
		return err
	}
	if content, err = edit.Apply(content); err != nil {
		return fmt.Errorf("%s %w", entry.HostFile, err)
	}
	return v.put(ctx, entry.Path, content)
}

// putMinimalProgram installs the minimal program, which loads a library when the user names no program.
func (v *Verifier) putMinimalProgram(ctx context.Context, libc *Libc) error {
	if libc.Name == target.Glibc {
		// Generate the program, because a compiled one would need the symbol versions of the toolchain's glibc.
		program := elfwriter.File{ABI: libc.ABI, Interpreter: libc.Loader, Needed: []string{glibcSoname}}
		return v.put(ctx, minimalProgramPath, program.Bytes())
	}

	artifact, err := v.toolchain.Build(ctx, build.Spec{
		Fixtures: fixtures.Loader, Source: "loader/minimal.c", Name: "minimal",
	})
	if err != nil {
		return err
	}
	return v.vm.Copy(ctx, rootPath+minimalProgramPath, artifact.Path)
}

func fillerPath(power int) string { return fmt.Sprintf("/.abilab/filler%d.so", power) }

// putFillerLibraries installs libraries with 1, 2, 4, ... bytes of initial-exec TLS. The preloaded
// fixtures/loader/observer.c measures the free static TLS by loading as many of them as fit.
func (v *Verifier) putFillerLibraries(ctx context.Context, count int) (err error) {
	for ; v.fillerLibCount < count && err == nil; v.fillerLibCount++ {
		filler := elfwriter.File{
			ABI: v.toolchain.ABI, Block: elffile.Block{Size: 1 << v.fillerLibCount, Align: 1},
			Accesses: []elfwriter.Access{{Model: elffile.InitialExec}},
		}
		err = v.put(ctx, fillerPath(v.fillerLibCount), filler.Bytes())
	}
	return err
}
