package qemu

import (
	"bufio"
	"context"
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

// minFreeBytesForCheck is the free space that a guest needs for another check.
const minFreeBytesForCheck = 24 << 20

// VM is a running guest. If a method returns an error that is not an errno, the next call must be Close or Kill.
type VM struct {
	bootLog          backend.BootLog
	machine          Machine
	qemu             *qemuProcess
	channel          net.Conn
	replies          *bufio.Reader
	kernelLog        kernelLog
	log              io.Writer
	lastLogRead      clock.Reading   // when kernelLog was last emptied
	installed        map[string]bool // libraries and modules that need not be sent again
	fixtures         fixtures
	changes          changes
	modules          []kernel.Module // those that Load has sent
	postponedReplies []reply
	crashErr         error // why a crash of the running program could not be read

	debuggedStatus <-chan backend.Status
}

// Run runs a program, and then kills any processes that it left running. If the kernel could not execute the program,
// the error is a *backend.NotExecutedError.
func (vm *VM) Run(ctx context.Context, p backend.Program) (backend.Status, error) {
	runRequest := request{
		kind: frameRun, args: requestArgs{uid: p.User, argc: uint32(len(p.Args)), streamFlags: streamFlags(&p)},
		strings: slices.Concat([]string{p.Dir}, p.Args, []string{""}, p.Env),
	}
	runRequest.args.crashesOfChildren = crashesOfChildren(&p)

	if vm.changes = (changes{}); vm.machine.DetectsChanges {
		runRequest.args.sendChanges, runRequest.args.minFreeBytes = 1, minFreeBytesForCheck
	}

	vm.qemu.coverage.Begin(p.Check)
	res, err := vm.exchange(ctx, runRequest, vm.machine.scaledTimeout(p.Limit), p.Args[0], &p)
	if err != nil {
		return 0, err
	}

	if err = vm.resultError(res, p.Args[0]); err == nil {
		vm.addCrashWithoutDump(&p, backend.Status(res.WaitStatus))
	}
	if errno, failed := errors.AsType[syscall.Errno](err); failed {
		err = &backend.NotExecutedError{Errno: errno, Cause: err}
	}
	return backend.Status(res.WaitStatus), err
}

// Put writes a file in the guest, and creates its parent folders.
func (vm *VM) Put(ctx context.Context, path string, mode fs.FileMode, content []byte) error {
	return vm.call(ctx, request{
		kind: framePut, strings: []string{path}, content: content,
		args: requestArgs{mode: uint32(mode.Perm()), length: uint32(len(content))},
	}, "copying "+path)
}

// Link creates a symlink and its parent folders.
func (vm *VM) Link(ctx context.Context, path, linkTarget string) error {
	return vm.call(ctx, request{kind: frameLink, strings: []string{path, linkTarget}}, "linking "+path)
}

// Mkdir creates a world-writable folder and its parents. It does not change a folder that exists.
func (vm *VM) Mkdir(ctx context.Context, path string) error {
	return vm.call(ctx, request{
		kind: frameMkdir, args: requestArgs{mode: syscall.S_ISVTX | 0o777}, strings: []string{path},
	}, "creating "+path)
}

// Syncfs calls syncfs(2) on the filesystem that contains path. It also reports earlier writeback errors.
func (vm *VM) Syncfs(ctx context.Context, path string) error {
	return vm.call(ctx, request{kind: frameSyncfs, strings: []string{path}}, "writing back "+path)
}

// Kill kills a program that is still running after Run has failed, so that the guest accepts requests again. The
// program's remaining output is discarded.
func (vm *VM) Kill(ctx context.Context) error {
	// The agent acknowledges at once, so a hung guest is detected quickly. Killing the program may take longer.
	if err := vm.sendAndWaitFor(ctx, frame(frameKill, nil), frameKillAck, quickReplyTimeout); err != nil {
		return fmt.Errorf("the guest no longer answers: %w", err)
	}
	return vm.sendAndWaitFor(ctx, nil, frameDone, requestTimeout)
}

// sendAndWaitFor sends frames (protocol messages), and skips replies until one of wantKind arrives. Kernel log records
// that arrive meanwhile are added to vm.kernelLog.
func (vm *VM) sendAndWaitFor(ctx context.Context, frames []byte, wantKind frameKind, limit time.Duration) error {
	defer vm.qemu.setTimeout(ctx, vm.channel, vm.machine.scaledTimeout(limit))()

	_, err := vm.channel.Write(frames)
	for kind := frameKind(0); err == nil && kind != wantKind; {
		var payload []byte
		if kind, payload, err = vm.nextReply(); kind == frameKmsg {
			err = vm.kernelLog.add(string(payload))
		}
	}
	return err
}

// EndCheck implements backend.Instance. It also makes this check's programs and libraries available for reuse. A guest
// whose root filesystem is nearly full is not reusable. With Machine.DetectsChanges, a guest that the last program
// changed is not reusable either.
func (vm *VM) EndCheck(ctx context.Context) (reusable bool, err error) {
	maps.Copy(vm.fixtures.reusable, vm.fixtures.inUse)
	clear(vm.fixtures.inUse)

	if vm.machine.DetectsChanges {
		return vm.isUnchanged(), nil // the reply to Run already had the kernel log and the free space
	}

	err = vm.call(ctx, request{kind: frameGetStatus, args: requestArgs{minFreeBytes: minFreeBytesForCheck}},
		"the final read of the kernel log")
	if errors.Is(err, syscall.ENOSPC) {
		return false, nil
	}
	return err == nil, err
}

// Root is the guest's root folder.
func (vm *VM) Root() string { return "/" }

// BootLog returns what the kernel printed before the snapshot.
func (vm *VM) BootLog() backend.BootLog { return vm.bootLog }

// Time reads the clock for the guest's timeouts, which leaves out the time in which the host did not run QEMU.
func (vm *VM) Time() clock.Reading { return vm.qemu.clock.Now() }

// Close ends the guest.
func (vm *VM) Close() { vm.qemu.stop() }

// call sends a request that runs no program, and waits for its result. Error messages include action.
func (vm *VM) call(ctx context.Context, r request, action string) error {
	res, err := vm.exchange(ctx, r, vm.machine.scaledTimeout(requestTimeout), action, nil)
	if err != nil {
		return err
	}
	return vm.resultError(res, action)
}

// exchange sends a request and handles replies until frameDone. program is nil unless the request runs one. The host
// enforces the timeout, because a kernel that spins with interrupts disabled cannot report anything.
func (vm *VM) exchange(
	ctx context.Context, r request, limit time.Duration, action string, program *backend.Program,
) (result, error) {
	encoded, err := r.encode()
	if err != nil {
		return result{}, err
	}

	timeoutCtx, cancel := vm.qemu.clock.WithTimeout(ctx, limit, nil)
	defer cancel()
	clearTimeout := vm.qemu.setTimeout(timeoutCtx, vm.channel, 0) // no limit other than timeoutCtx
	defer clearTimeout()

	if _, err := (&net.Buffers{encoded, r.content}).WriteTo(vm.channel); err != nil {
		return result{}, vm.diagnose(ctx, err, limit, action, false)
	}

	var input *stdinSender
	if program != nil && program.Stdin != nil {
		input = startStdinSender(timeoutCtx, vm.channel, program)
	}

	for {
		kind, payload, err := vm.nextReply()
		if err == nil && kind == frameDone {
			res, err := decode[result](payload)
			vm.kernelLog.setTaint(res.Taint)
			return res, err
		}

		if err == nil {
			err = vm.handleReply(timeoutCtx, kind, payload, program, input)
			if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
				return result{}, err
			}
		}

		if err != nil {
			clearTimeout()
			return result{}, vm.diagnose(ctx, err, limit, action, program != nil)
		}
	}
}

func (vm *VM) handleReply(
	ctx context.Context, kind frameKind, payload []byte, program *backend.Program, input *stdinSender,
) error {
	switch {
	case kind == frameKmsg:
		return vm.kernelLog.add(string(payload))
	case kind == frameChange:
		vm.changes.add(string(payload))
	case kind == frameFileEvents:
		vm.changes.addFileEvents(payload)
	case kind == frameCrash:
		return vm.captureCrash(payload, program)
	case kind == frameStdinReady && input != nil:
		input.onReady()
	case kind == frameStdinConsumed && input != nil:
		count, err := decode[uint32](payload)
		input.Consumed(int(count))
		return err
	case kind == frameStdout && program != nil:
		return WriteContext(ctx, program.Stdout, payload)
	case kind == frameStderr && program != nil && program.Stderr != nil:
		return WriteContext(ctx, program.Stderr, payload)
	}
	return nil
}

// WriteContext writes data, but returns when ctx is cancelled even if the write blocks, as on a pipe that nobody reads.
// The write then stays blocked in the background, because setting O_NONBLOCK would affect every process that shares the
// file.
func WriteContext(ctx context.Context, w io.Writer, data []byte) error {
	if _, canBlock := w.(*os.File); !canBlock {
		_, err := w.Write(data)
		return err
	}

	writeErr := make(chan error, 1)
	go func() {
		_, err := w.Write(data)
		writeErr <- err
	}()

	select {
	case err := <-writeErr:
		return err
	case <-ctx.Done():
		return os.ErrDeadlineExceeded
	}
}
