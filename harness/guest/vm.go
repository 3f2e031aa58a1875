package guest

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/abilab-dev/abilab/harness/clock"
	"github.com/abilab-dev/abilab/harness/kernel"
)

// VM is a running guest. After any error but a plain errno it must be closed.
type VM struct {
	Boot Boot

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
func (vm *VM) Run(ctx context.Context, p Program) (Status, error) {
	run := request{
		kind: frameRun, first: p.User, second: uint32(len(p.Args)), third: p.wiring(),
		texts: slices.Concat([]string{p.Dir}, p.Args, []string{""}, p.Env),
	}
	d, err := vm.exchange(ctx, run, vm.machine.scaled(p.Limit), p.Args[0], &p)
	if err != nil {
		return 0, err
	}
	err = vm.settle(d, p.Args[0])
	if errno, refused := errors.AsType[syscall.Errno](err); refused {
		err = &NotExecutedError{errno, err}
	}
	return Status(d.WaitStatus), err
}

// Put writes a file, and makes the folders above it.
func (vm *VM) Put(ctx context.Context, path string, mode fs.FileMode, content []byte) error {
	return vm.ask(ctx, request{kind: framePut, first: uint32(mode.Perm()), second: uint32(len(content)), texts: []string{path}, content: content}, "copying "+path)
}

// Link makes a symbolic link, and the folders above it.
func (vm *VM) Link(ctx context.Context, path, to string) error {
	return vm.ask(ctx, request{kind: frameLink, texts: []string{path, to}}, "linking "+path)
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
	vm.installed[identity] = err == nil
	return err
}

// SyncAndFit proves that the guest is alive and that its kernel has reported nothing new.
// It also reports whether so many bytes of files would still fit.
func (vm *VM) SyncAndFit(ctx context.Context, bytes uint32) (bool, error) {
	err := vm.ask(ctx, request{kind: frameSync, first: bytes}, "the last look at the kernel")
	if errors.Is(err, syscall.ENOSPC) {
		return false, nil
	}
	return err == nil, err
}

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
func (vm *VM) exchange(ctx context.Context, r request, limit time.Duration, doing string, output *Program) (done, error) {
	encoded, err := r.encode()
	if err != nil {
		return done{}, err
	}

	defer vm.qemu.limit(ctx, vm.channel, limit)()
	if _, err := (&net.Buffers{encoded, r.content}).WriteTo(vm.channel); err != nil {
		return done{}, vm.diagnose(ctx, err, limit, doing, false)
	}
	var input *feeder
	if output != nil && output.Stdin != nil {
		input = startFeeder(vm.channel, output)
		defer close(input.done)
	}
	for {
		kind, payload, err := readReport(vm.reports)
		if err != nil {
			return done{}, vm.diagnose(ctx, err, limit, doing, output != nil)
		}
		switch {
		case kind == frameDone:
			d, err := decodeDone(payload)
			vm.kernelLog.setTaint(d.Taint)
			return d, err
		case kind == frameKmsg:
			err = vm.kernelLog.add(string(payload))
		case kind == frameHungry && input != nil:
			input.ask()
		case kind == frameStdout && output != nil:
			_, err = output.Stdout.Write(payload)
		case kind == frameStderr && output != nil:
			_, err = output.Stderr.Write(payload)
		}
		if err != nil {
			return done{}, err
		}
	}
}
