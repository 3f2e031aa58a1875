// Package coredump reads the registers and stacks of a crashed process, and writes them as a small core file.
package coredump

import (
	"fmt"
	"slices"
	"strings"
)

// Dump is the state of the thread that crashed.
type Dump struct {
	// Command is the process's name, as in /proc/PID/comm.
	Command         string
	Process, Thread uint32
	Signal          Signal
	Mappings        []Mapping

	header           fileHeader
	notes            []byte // the ELF notes of the crashed thread and the process
	generalRegisters []uint64
	memory           []region // the stack comes first
}

// region is a part of the process's memory.
type region struct {
	address uint64
	content []byte
}

// ReadFunc reads a part of a file in the guest. The result is short if the file ends or cannot be read.
type ReadFunc func(path string, offset, length uint64) []byte

const (
	maxMapsBytes  = 16 << 20
	maxStackBytes = 2 << 20
	// redZoneBytes is how far below the stack pointer a function may keep data.
	redZoneBytes = 128

	// Other writable mappings that the stack points into may be stacks too. These limit how much of them is read.
	maxOtherStacks  = 16
	otherStackBytes = 64 << 10
)

// Capture reads a process that is waiting for its core dump handler. coreStart is the first bytes of the dump.
func Capture(coreStart []byte, process, thread uint32, read ReadFunc) (*Dump, error) {
	d := &Dump{Process: process, Thread: thread}
	if err := d.parseCore(coreStart); err != nil {
		return nil, err
	}

	// Use /proc/TID, because the process's main thread may have exited.
	folder := fmt.Sprint("/proc/", thread)
	d.Mappings = parseMaps(string(read(folder+"/maps", 0, maxMapsBytes)))

	readRegion := func(m Mapping, start, limit uint64) {
		start = max(m.Start, start-min(start, redZoneBytes)) &^ 15
		d.memory = append(d.memory, region{start, read(folder+"/mem", start, min(m.End-start, limit))})
	}

	// After a stack overflow, the stack pointer is below the stack.
	stack := slices.IndexFunc(d.Mappings, func(m Mapping) bool { return m.mayBeStack() && m.End > d.stackPointer() })
	if stack < 0 {
		return d, nil
	}
	readRegion(d.Mappings[stack], d.stackPointer(), maxStackBytes)

	// A signal handler may run on an alternate stack. Its signal frame then points to the interrupted stack.
	seen := []Mapping{d.Mappings[stack]}
	words := d.words(d.memory[0].content[:min(len(d.memory[0].content), otherStackBytes)])
	// Stacks grow down, so after sorting, the first pointer into each stack is the one to its innermost frame.
	slices.Sort(words)
	for _, word := range words {
		m, ok := d.MappingAt(word)
		if ok && m.mayBeStack() && !slices.Contains(seen, m) && len(seen) <= maxOtherStacks {
			seen = append(seen, m)
			readRegion(m, word, otherStackBytes)
		}
	}

	for _, m := range d.Mappings {
		if m.Path == "[vdso]" || m.Path == "[sigpage]" {
			readRegion(m, m.Start, maxStackBytes)
		}
	}
	return d, nil
}

// PC returns the address of the instruction at which the thread stopped.
func (d *Dump) PC() uint64 { return d.generalRegisters[d.header.registers.pc] }

func (d *Dump) stackPointer() uint64 { return d.generalRegisters[d.header.registers.sp] }

// CodePointers returns the values that point to code: first those in registers, then those on the stack, from the
// stack pointer upwards.
func (d *Dump) CodePointers() []uint64 {
	values := slices.Clone(d.generalRegisters)
	for _, r := range d.memory {
		values = append(values, d.words(r.content)...)
	}

	return slices.DeleteFunc(values, func(value uint64) bool {
		m, ok := d.MappingAt(value)
		return !ok || !m.Executable()
	})
}

// StackWords returns the link register, if the CPU has one, and then the stack's words from the stack pointer upwards.
func (d *Dump) StackWords() (words []uint64) {
	if lr := d.header.registers.lr; lr != 0 {
		words = append(words, d.generalRegisters[lr])
	}
	if len(d.memory) > 0 {
		stack := d.memory[0]
		redZone := min(max(d.stackPointer(), stack.address)-stack.address, uint64(len(stack.content)))
		words = append(words, d.words(stack.content[redZone&^3:])...)
	}
	return words
}

func (d *Dump) words(content []byte) []uint64 { return readWords(content, d.header.wordBytes) }

// String says, for example, "test was killed by SIGSEGV (SEGV_MAPERR) at address 0x8".
func (d *Dump) String() string {
	text := fmt.Sprintf("%s (pid %d) was killed by %s", strings.ToValidUTF8(d.Command, "?"), d.Process, d.Signal)
	if d.Thread != d.Process {
		text += fmt.Sprintf(", in thread %d", d.Thread)
	}
	return text
}
