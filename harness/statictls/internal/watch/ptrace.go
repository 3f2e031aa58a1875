package watch

import (
	"debug/elf"
	"encoding/binary"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

func ptrace(request, tid int, data uintptr) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// ptraceBuffer makes a request whose last argument points to a buffer.
func ptraceBuffer(request, tid int, address uintptr, buffer unsafe.Pointer) error {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), address, uintptr(buffer), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// transferRegisters reads or writes a register set, and returns the part of buffer that the kernel used.
func transferRegisters(request, tid int, set elf.NType, buffer []byte) ([]byte, error) {
	vector := unix.Iovec{Base: &buffer[0]}
	vector.SetLen(len(buffer))
	err := ptraceBuffer(request, tid, uintptr(set), unsafe.Pointer(&vector))
	return buffer[:vector.Len], err
}

// registers are the general registers of a stopped thread.
type registers struct {
	*machine
	tid    int
	values []uint64
}

func (m *machine) registersOf(tid int) (registers, error) {
	const maxBytes = 512
	data, err := transferRegisters(unix.PTRACE_GETREGSET, tid, elf.NT_PRSTATUS, make([]byte, maxBytes))
	return registers{m, tid, decodeWords(data, m.registerBytes)}, err
}

func (r registers) programCounter() uint64 { return r.values[r.pc] }

func (r registers) setProgramCounter(address uint64) error {
	r.values[r.pc] = address

	var data []byte
	for _, value := range r.values {
		data = append(data, encodeWord(value, r.registerBytes)...)
	}

	_, err := transferRegisters(unix.PTRACE_SETREGSET, r.tid, elf.NT_PRSTATUS, data)
	return err
}

// argument returns an argument of the function at whose first instruction the thread is stopped.
func (r registers) argument(m memory, index int) uint64 {
	if r.arguments == nil {
		return m.word(r.values[r.sp] + uint64(index+1)*m.wordBytes)
	}
	return decodeWords(encodeWord(r.values[r.arguments[index]], m.wordBytes), m.wordBytes)[0]
}

func (r registers) returnAddress(m memory) uint64 {
	if r.linkRegister != 0 {
		return r.values[r.linkRegister]
	}
	return m.word(r.values[r.sp])
}

// threadPointer returns 0 if the register cannot be read.
func (r registers) threadPointer() uint64 {
	// fsBase and gs are indexes in NT_PRSTATUS. getThreadArea is PTRACE_GET_THREAD_AREA.
	const fsBase, gs, getThreadArea = 21, 10, 25
	buffer := make([]byte, 16)

	switch r.machine {
	case machines[elf.EM_X86_64]:
		return r.values[fsBase]
	case machines[elf.EM_386]:
		_ = ptraceBuffer(getThreadArea, r.tid, uintptr(r.values[gs]>>3), unsafe.Pointer(&buffer[0]))
		return uint64(binary.LittleEndian.Uint32(buffer[4:])) // base_addr of struct user_desc
	default:
		_, _ = transferRegisters(unix.PTRACE_GETREGSET, r.tid, unix.NT_ARM_TLS, buffer[:8])
		return binary.LittleEndian.Uint64(buffer)
	}
}

// sentByKernel reports whether the signal that stopped a thread came from the CPU, and not from kill.
func sentByKernel(tid int) bool {
	var info unix.Siginfo
	return ptraceBuffer(unix.PTRACE_GETSIGINFO, tid, 0, unsafe.Pointer(&info)) == nil && info.Code > 0
}

// blockSignals blocks a stopped thread's asynchronous signals, and returns a function that restores its mask.
func blockSignals(tid int) (restore func()) {
	const maskBytes = 8
	var original uint64
	if ptraceBuffer(unix.PTRACE_GETSIGMASK, tid, maskBytes, unsafe.Pointer(&original)) != nil {
		return func() {}
	}

	blocked := original
	for signal := unix.Signal(1); signal <= 64; signal++ {
		if !slices.Contains([]unix.Signal{unix.SIGTRAP, unix.SIGSEGV, unix.SIGBUS, unix.SIGILL}, signal) {
			blocked |= 1 << (signal - 1)
		}
	}

	_ = ptraceBuffer(unix.PTRACE_SETSIGMASK, tid, maskBytes, unsafe.Pointer(&blocked))
	return func() { _ = ptraceBuffer(unix.PTRACE_SETSIGMASK, tid, maskBytes, unsafe.Pointer(&original)) }
}
