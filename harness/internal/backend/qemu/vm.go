package qemu

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/clock"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
)

// VM is a running guest. After any error but a plain errno it must be closed, or be given a Kill.
type VM struct {
	boot      backend.BootLog
	machine   Machine
	qemu      *qemu
	channel   net.Conn
	reports   *bufio.Reader
	kernelLog kernelLog
	log       io.Writer
	logTaken  clock.Reading   // when kernelLog was last emptied
	installed map[string]bool // libraries and modules that need not be sent again
	fixtures  fixtures
}

// Run runs a program, and kills whatever it leaves behind. If the kernel would
// not execute it, the error is a *NotExecutedError.
func (vm *VM) Run(ctx context.Context, p backend.Program) (backend.Status, error) {
	run := request{
		kind: frameRun, first: p.User, second: uint32(len(p.Args)), third: wiring(&p),
		texts: slices.Concat([]string{p.Dir}, p.Args, []string{""}, p.Env),
	}
	d, err := vm.exchange(ctx, run, vm.machine.scaled(p.Limit), p.Args[0], &p)
	if err != nil {
		return 0, err
	}
	err = vm.settle(d, p.Args[0])
	if errno, refused := errors.AsType[syscall.Errno](err); refused {
		err = &backend.NotExecutedError{Errno: errno, Cause: err}
	}
	return backend.Status(d.WaitStatus), err
}

// Put writes a file, and makes the folders above it.
func (vm *VM) Put(ctx context.Context, path string, mode fs.FileMode, content []byte) error {
	return vm.ask(ctx, request{kind: framePut, first: uint32(mode.Perm()), second: uint32(len(content)), texts: []string{path}, content: content}, "copying "+path)
}

// Link makes a symbolic link, and the folders above it.
func (vm *VM) Link(ctx context.Context, path, to string) error {
	return vm.ask(ctx, request{kind: frameLink, texts: []string{path, to}}, "linking "+path)
}

// Mkdir makes a folder that anyone may write to, and the folders above it. One that exists is left as it is.
func (vm *VM) Mkdir(ctx context.Context, path string) error {
	return vm.ask(ctx, request{kind: frameMkdir, first: syscall.S_ISVTX | 0o777, texts: []string{path}}, "making "+path)
}

// Syncfs writes back the filesystem that holds path. It also reports earlier writebacks that failed.
func (vm *VM) Syncfs(ctx context.Context, path string) error {
	return vm.ask(ctx, request{kind: frameSyncfs, texts: []string{path}}, "writing back "+path)
}

// FilterAppends keeps O_APPEND atomic on the given 9p mounts: see fixtures/agent/append.c.
// A kernel without seccomp filters gives an errno, even for no mounts.
func (vm *VM) FilterAppends(ctx context.Context, mounts ...string) error {
	return vm.ask(ctx, request{kind: frameFilterAppends, texts: mounts}, "installing a seccomp filter")
}

// Kill ends a program that Run has left running, so that the guest takes requests again. Its further output is dropped.
func (vm *VM) Kill(ctx context.Context) error {
	// A guest that no longer answers is given up soon. To end a program may take longer.
	if err := vm.await(ctx, frame(frameKill, nil), frameKilling, peekLimit); err != nil {
		return fmt.Errorf("the guest no longer answers: %w", err)
	}
	return vm.await(ctx, nil, frameDone, requestLimit)
}

// await sends some frames, and drops reports up to one of the wanted kind.
func (vm *VM) await(ctx context.Context, frames []byte, wanted frameKind, limit time.Duration) error {
	defer vm.qemu.limit(ctx, vm.channel, vm.machine.scaled(limit))()

	_, err := vm.channel.Write(frames)
	for kind := frameKind(0); err == nil && kind != wanted; {
		var payload []byte
		if kind, payload, err = readReport(vm.reports); kind == frameKmsg {
			err = vm.kernelLog.add(string(payload))
		}
	}
	return err
}

// Load loads modules in order, except for those very ones that are loaded.
func (vm *VM) Load(ctx context.Context, modules ...kernel.Module) (err error) {
	for i := 0; i < len(modules) && err == nil; i++ {
		err = vm.load(ctx, modules[i])
	}
	return err
}

func (vm *VM) load(ctx context.Context, module kernel.Module) error {
	identity := fmt.Sprintf("%s %x", module.Name, sha256.Sum256(module.Data))
	if vm.installed[identity] {
		return nil
	}
	path := "/boot/" + module.Name + ".ko"
	if err := vm.Put(ctx, path, 0o644, module.Data); err != nil {
		return err
	}
	err := vm.ask(ctx, request{kind: frameLoad, texts: []string{path, ""}}, "loading the module "+module.Name)
	if errors.Is(err, syscall.EEXIST) && vm.loadedAtBoot(module) {
		err = nil
	}
	vm.installed[identity] = err == nil
	return err
}

// loadedAtBoot is true of the drivers of the agent's port, on which other virtio modules depend too.
func (vm *VM) loadedAtBoot(module kernel.Module) bool {
	k := vm.machine.Kernel
	loaded, err := k.LoadOrder(k.Arch.Info().BootModules())
	same := func(m kernel.Module) bool { return bytes.Equal(m.Data, module.Data) }
	return err == nil && slices.ContainsFunc(loaded, same)
}

// EndCheck also lets the next check reuse this one's fixtures. A guest that is nearly full is not reusable.
func (vm *VM) EndCheck(ctx context.Context) (reusable bool, err error) {
	const roomForACheck = 24 << 20

	maps.Copy(vm.fixtures.retired, vm.fixtures.inUse)
	clear(vm.fixtures.inUse)

	err = vm.ask(ctx, request{kind: frameSync, first: roomForACheck}, "the last look at the kernel")
	if errors.Is(err, syscall.ENOSPC) {
		return false, nil
	}
	return err == nil, err
}

// Root is the guest's root folder.
func (vm *VM) Root() string { return "/" }

// BootLog returns what the kernel printed before the snapshot.
func (vm *VM) BootLog() backend.BootLog { return vm.boot }

// Time reads the clock by which the guest's limits are measured.
func (vm *VM) Time() clock.Reading { return vm.qemu.clock.Now() }

// Close ends the guest.
func (vm *VM) Close() { vm.qemu.stop() }

func (vm *VM) ask(ctx context.Context, r request, doing string) error {
	d, err := vm.exchange(ctx, r, vm.machine.scaled(requestLimit), doing, nil)
	if err != nil {
		return err
	}
	return vm.settle(d, doing)
}

// exchange sends a request and reads reports up to the closing frame. The
// deadline is ours, because a kernel that spins with interrupts off is silent.
func (vm *VM) exchange(ctx context.Context, r request, limit time.Duration, doing string, output *backend.Program) (done, error) {
	encoded, err := r.encode()
	if err != nil {
		return done{}, err
	}

	limited, cancel := vm.qemu.clock.WithTimeout(ctx, limit, nil)
	defer cancel()
	lift := vm.qemu.limit(limited, vm.channel, 0)
	defer lift()

	if _, err := (&net.Buffers{encoded, r.content}).WriteTo(vm.channel); err != nil {
		return done{}, vm.diagnose(ctx, err, limit, doing, false)
	}
	var input *feeder
	if output != nil && output.Stdin != nil {
		input = startFeeder(limited, vm.channel, output)
	}

	for {
		kind, payload, err := readReport(vm.reports)
		if err == nil && kind == frameDone {
			d, err := decodeDone(payload)
			vm.kernelLog.setTaint(d.Taint)
			return d, err
		}
		if err == nil {
			if err = vm.deliver(limited, kind, payload, output, input); err != nil && !timedOut(err) {
				return done{}, err
			}
		}
		if err != nil {
			lift()
			return done{}, vm.diagnose(ctx, err, limit, doing, output != nil)
		}
	}
}

func timedOut(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }

func (vm *VM) deliver(ctx context.Context, kind frameKind, payload []byte, output *backend.Program, input *feeder) error {
	switch {
	case kind == frameKmsg:
		return vm.kernelLog.add(string(payload))
	case kind == frameStdinReady && input != nil:
		input.ask()
	case kind == frameStdinTaken && input != nil:
		return input.taken(payload)
	case kind == frameStdout && output != nil:
		return Write(ctx, output.Stdout, payload)
	case kind == frameStderr && output != nil && output.Stderr != nil:
		return Write(ctx, output.Stderr, payload)
	}
	return nil
}

// Write gives up on a file, such as a pipe that nobody reads, when ctx ends. The write itself stays blocked: to make
// the file non-blocking would affect every process that shares it.
func Write(ctx context.Context, to io.Writer, data []byte) error {
	if _, canBlock := to.(*os.File); !canBlock {
		_, err := to.Write(data)
		return err
	}

	written := make(chan error, 1)
	go func() {
		_, err := to.Write(data)
		written <- err
	}()

	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		return os.ErrDeadlineExceeded
	}
}
