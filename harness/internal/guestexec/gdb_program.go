package guestexec

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// gdbServerDir has gdbserver with its own glibc, so that the libc under test cannot break it.
const gdbServerDir = "/usr/lib/abilab-gdbserver"

// gdbServerFiles are globs for gdbserver and its libraries. gdbserver dlopens libthread_db, to find thread-local
// variables.
var gdbServerFiles = []string{
	"usr/bin/gdbserver", "usr/lib/*/lib[cm].so.6", "usr/lib/*/libdl.so.2", "usr/lib/*/libpthread.so.0",
	"usr/lib/*/libthread_db.so.1", "usr/lib/*/libstdc++.so.6", "usr/lib/*/libgcc_s.so.1",
}

// debugProgram prints the gdb command, and waits for gdb. It changes p to start under gdbserver.
func (s gdbSession) debugProgram(
	ctx context.Context, t target.Target, libc sysroot.Libc, vm *qemu.VM, p *backend.Program,
) error {
	loader, err := s.installGDBServer(ctx, t, vm)
	if err != nil {
		return err
	}

	// Give the environment only to the program, because LD_PRELOAD and the like would also affect gdbserver.
	wrapper := shellword.Quote(slices.Concat([]string{busybox, "env", "-i"}, p.Env)...)
	p.Args = slices.Concat([]string{
		loader, "--library-path", gdbServerDir, path.Join(gdbServerDir, "gdbserver"),
		"--once", "--wrapper", wrapper, "--", path.Join(gdbServerDir, "port"),
	}, p.Args)
	p.Env = nil

	// gdb reads the program and its libraries from the guest.
	gdbCommands := []string{"set sysroot target:"}
	if debugDir, err := s.provisioner.LibcDebugDir(ctx, t); err == nil {
		gdbCommands = append(gdbCommands, "set debug-file-directory "+debugDir)
	} else if !t.OwnLibc {
		s.display.Say(fmt.Sprintf("gdb will show no source lines for %s: its debug package is not available", t.Libc))
	}
	if libc.SourceTree != "" {
		// The libc was compiled in a container or sandbox, where its source tree had another path.
		gdbCommands = append(gdbCommands,
			"set substitute-path "+toolbox.FirstMountPoint()+" "+gdbQuote(libc.SourceTree))
	}

	if err := s.printCommand(ctx, gdbCommands); err != nil {
		return err
	}
	return vm.AwaitProgramDebugger(ctx, s.listener)
}

// installGDBServer returns the guest's path of gdbserver's dynamic loader.
func (s gdbSession) installGDBServer(ctx context.Context, t target.Target, vm *qemu.VM) (loader string, err error) {
	tree, err := s.provisioner.GDBServer(ctx, t)
	if err != nil {
		return "", err
	}

	files := hostpath.Glob(tree.Dir, "usr/lib/*/ld-linux*.so.?")
	if len(files) == 0 {
		return "", fmt.Errorf("the packages of gdbserver for %s have no dynamic loader", t.ABI)
	}
	for _, pattern := range gdbServerFiles {
		files = append(files, hostpath.Glob(tree.Dir, pattern)...)
	}

	for _, file := range files {
		if err := vm.Copy(ctx, path.Join(gdbServerDir, path.Base(file)), filepath.Join(tree.Dir, file)); err != nil {
			return "", err
		}
	}

	script := fmt.Sprintf("busybox chmod 666 %s && busybox ln -s %[1]s %s/port", qemu.GDBServerPort, gdbServerDir)
	return path.Join(gdbServerDir, path.Base(files[0])), runScript(ctx, vm, script, session.DefaultTimeout)
}
