package qemu

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
)

// AwaitDebugger waits for gdb to connect to a listener, and joins it to QEMU's
// stub. It returns once the kernel is stopped and gdb is in control.
func (vm *VM) AwaitDebugger(ctx context.Context, listener net.Listener) error {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	debugger, err := listener.Accept()
	if err != nil {
		return fmt.Errorf("waiting for a debugger: %w", err)
	}
	folder, err := os.Open(vm.qemu.dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	stub, err := net.DialUnix("unix", nil, socketIn(folder, debuggerSocket))
	if err != nil {
		return fmt.Errorf("reaching QEMU's debugger stub: %w", err)
	}
	join := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // either side may hang up at any time
		_ = to.Close()
	}
	go join(stub, debugger)
	// QEMU stops the guest before it answers.
	if _, err := io.CopyN(debugger, stub, 1); err != nil {
		return fmt.Errorf("the debugger left before it had attached: %w", err)
	}
	go join(debugger, stub)
	return nil
}
