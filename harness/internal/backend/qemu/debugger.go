package qemu

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
)

// AwaitDebugger waits for gdb to connect to listener, and forwards the connection to QEMU's gdb stub. It returns once
// the kernel is stopped and gdb is in control.
func (vm *VM) AwaitDebugger(ctx context.Context, listener net.Listener) error {
	debugger, err := acceptDebugger(ctx, listener)
	if err != nil {
		return err
	}

	folder, err := os.Open(vm.qemu.dir)
	if err != nil {
		return err
	}
	defer folder.Close()

	stub, err := net.DialUnix("unix", nil, socketIn(folder, debuggerSocket))
	if err != nil {
		return fmt.Errorf("connecting to QEMU's gdb stub: %w", err)
	}

	go forward(stub, debugger)

	// Wait for the gdb stub's first byte: QEMU stops the guest before it sends gdb a reply.
	if _, err := io.CopyN(debugger, stub, 1); err != nil {
		return fmt.Errorf("the debugger disconnected before it had attached: %w", err)
	}

	go forward(debugger, stub)
	return nil
}

func acceptDebugger(ctx context.Context, listener net.Listener) (net.Conn, error) {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()

	debugger, err := listener.Accept()
	if err != nil {
		return nil, fmt.Errorf("waiting for a debugger: %w", err)
	}
	return debugger, nil
}

func forward(dst net.Conn, src io.Reader) {
	_, _ = io.Copy(dst, src) // either side may disconnect at any time
	_ = dst.Close()
}
