package driver

import (
	"bytes"
	"encoding/binary"
	"math"
	"syscall"
	"time"
)

// The operations and flags of fixtures/prover/script.h, which documents them.
const (
	opEnd = iota
	opSetup
	opWriteMemory
	opReportMemory
	opCall
	opChangeDescriptor
	opSwitchProcess
	opTrial

	callWithSetupValue, callWithReadOnlyArgument = 1, 2
)

// All five ABIs are little-endian.
var guestOrder = binary.LittleEndian

// script is what the caller is to do for one side.
type script struct {
	bytes []byte
	side  side
	// tracesCode is set if the plugin must trace the kernel code that every call runs, and not only the calls whose
	// stores are compared.
	tracesCode bool
	// base is the tested ioctl's argument as the setup left it.
	base                      image
	shortTimeout, fullTimeout time.Duration

	// sent has the memory that each step passes, for each trial. reportBytes is the most that the caller may report.
	sent        [][]image
	reportBytes int64
}

func (s *script) add(words ...int64) {
	for _, word := range words {
		s.bytes = guestOrder.AppendUint32(s.bytes, uint32(word))
	}
}

func (s *script) store(address int64, content []byte) {
	trimmed := bytes.TrimRight(content, "\x00")
	s.add(opWriteMemory, address, int64(len(content)), int64(len(trimmed)))
	s.bytes = append(append(s.bytes, trimmed...), make([]byte, -len(trimmed)&3)...) // pad to a whole word
}

// framed returns the finished script, after its length.
func (s *script) framed() []byte {
	s.add(opEnd)
	return append(guestOrder.AppendUint32(nil, uint32(len(s.bytes)/4)), s.bytes...)
}

func (s *script) addSetup(c *command) {
	empty := c.emptyImage(s.side)
	for i, b := range c.blocks {
		s.store(b.address[s.side], empty[i])
	}

	s.add(opSetup, int64(c.number(s.side)), c.blocks[0].address[s.side])
	for _, b := range c.blocks {
		s.add(opReportMemory, b.address[s.side], b.size[s.side])
	}
}

func (s *script) addTrial(t *trial, maxBlocked int) {
	s.add(opTrial, int64(maxBlocked))
	sent, inHelper := make([]image, len(t.steps)), false
	for i := range t.steps {
		st := &t.steps[i]
		if st.byHelper != inHelper {
			s.add(opSwitchProcess)
			inHelper = st.byHelper
		}

		if st.command == nil {
			s.add(opChangeDescriptor, int64(st.action))
		} else {
			sent[i] = s.addCall(st)
		}
	}

	if inHelper {
		s.add(opSwitchProcess)
	}
	s.sent = append(s.sent, sent)
}

// sideIn returns the layout that a step uses in the run of a side.
func (st *step) sideIn(run side) side {
	if st.byHelper {
		return native
	}
	return run
}

// reportsBlock says whether the caller sends a block's content back after the step.
func (st *step) reportsBlock(index int, on side, sent image) bool {
	return st.command.takesPointer && st.placement != acrossGuard && st.placement != truncatedByGuard &&
		st.command.inUse(index, on, sent)
}

func (s *script) addCall(st *step) image {
	c, on, base := st.command, st.sideIn(s.side), s.base
	if st.byHelper {
		base = c.nativeBase
	}

	sent := c.image(on, base, st)
	argument, flags := st.argument(on, sent)
	for i, b := range c.blocks {
		if i == 0 && st.placement == acrossGuard {
			s.store(argument, sent[0][:argumentsEnd-argument])
		} else if c.takesPointer && c.inUse(i, on, sent) {
			s.store(b.address[on], sent[i])
		}
	}

	extras := st.extraMemory(on, sent)
	for _, extra := range extras {
		s.store(extra.address, extra.content)
	}

	number, limit := c.number(on), s.shortTimeout
	if st.number != 0 {
		number = st.number
	}
	if st.usesFullTimeout {
		limit = s.fullTimeout
	}

	milliseconds := min(max(limit.Milliseconds(), 1), math.MaxUint32)
	if s.tracesCode || st.trace&traceData != 0 {
		flags |= int64(st.trace)
	}
	s.add(opCall, int64(number), argument, argument>>32, flags, int64(st.credentials), milliseconds)
	s.reportBytes += 1024 // room for the call's result and its kernel log
	for i, b := range c.blocks {
		if st.reportsBlock(i, on, sent) {
			s.add(opReportMemory, b.address[on], b.size[on])
			s.reportBytes += b.size[on] + 8
		}
	}

	for _, extra := range extras {
		size := int64(len(extra.content))
		if st.placement != truncatedByGuard {
			s.add(opReportMemory, extra.address, size)
			s.reportBytes += size + 8
		}
		s.add(opWriteMemory, extra.address, size, 0) // clear it, so that a later call does not see this data
	}
	return sent
}

// memoryRange is memory that a step passes in addition to its blocks.
type memoryRange struct {
	block   int
	address int64
	content []byte
}

// extraMemory returns the tails of a step's arrays, or its truncated block and the pointer to that block.
func (st *step) extraMemory(on side, sent image) (ranges []memoryRange) {
	c := st.command
	if st.placement != truncatedByGuard {
		for i, b := range c.blocks {
			if tail := st.tail(i, on, sent); tail != nil {
				ranges = append(ranges, memoryRange{i, b.address[on] + b.end(on), tail})
			}
		}
		return ranges
	}

	index, address := st.truncation.block, c.truncatedAddress(st.truncation, on)
	ranges = []memoryRange{{index, address, sent[index][:min(st.truncation.bytes[on], int64(len(sent[index])))]}}
	if index != 0 {
		f := &c.fields[c.blocks[index].pointer]
		ranges = append(ranges, memoryRange{f.block, c.blocks[f.block].address[on] + f.offset[on]/8,
			guestOrder.AppendUint64(nil, uint64(address))[:f.bits[on]/8]})
	}
	return ranges
}

func (a *argument) truncatedAddress(c truncation, on side) int64 {
	if c.block == 0 {
		return argumentsEnd - c.bytes[on]
	}
	return a.blocks[c.block].address[on] + bufferBytes - c.bytes[on]
}

// argument returns the third argument of the system call, and the flags of opCall that go with it.
func (st *step) argument(on side, sent image) (argument, flags int64) {
	c := st.command
	if argument = c.blocks[0].address[on]; !c.takesPointer {
		argument = c.fields[0].get(on, sent)
		if _, isSet := st.values[0]; !isSet {
			return 0, callWithSetupValue
		}
	}

	switch st.placement {
	case acrossGuard:
		argument += c.shiftIntoGuard(on)
	case inUnmappedMemory:
		argument = unmappedAddress
	case inReadOnlyMemory:
		flags = callWithReadOnlyArgument
	case whereSetupChose:
		flags = callWithSetupValue
	case truncatedByGuard:
		if st.truncation.block == 0 {
			argument = c.truncatedAddress(st.truncation, on)
		}
	case beforeGuard:
	}
	return argument, flags
}

// lastField returns the last field of the argument that a driver is expected to access, or nil.
func (a *argument) lastField() (last *field) {
	for i := range a.fields {
		if f := &a.fields[i]; f.block == 0 && !f.reserved && !f.inUnion && (last == nil || f.end() > last.end()) {
			last = f
		}
	}
	return last
}

// shiftIntoGuard returns how many bytes must be added to the argument's address to put the last byte of its last field
// in the guard page.
func (a *argument) shiftIntoGuard(s side) int64 {
	last := a.lastField()
	return a.blocks[0].size[s] - (last.offset[s]+last.bits[s]-1)/8
}

// reply reads a caller's report. After any error, damaged is set and the reads return zeros.
type reply struct {
	rest    []byte
	damaged bool
}

func (r *reply) take(length int) []byte {
	padded := (length + 3) &^ 3
	if r.damaged = r.damaged || padded > len(r.rest); r.damaged {
		return nil
	}

	taken := r.rest[:length]
	r.rest = r.rest[padded:]
	return taken
}

func (r *reply) word() uint32 {
	if word := r.take(4); word != nil {
		return guestOrder.Uint32(word)
	}
	return 0
}

func (r *reply) number() uint64 { return uint64(r.word()) | uint64(r.word())<<32 }

func (r *reply) block(size int64) []byte {
	content := make([]byte, size)
	copy(content, r.take(int(r.word())))
	return content
}

func (r *reply) setup(c *command, on side) (result run) {
	result.setupReplacedArg, result.setupValue = r.word() != 0, r.number()
	for _, b := range c.blocks {
		result.base = append(result.base, r.block(b.size[on]))
	}
	result.ready = !r.damaged
	return result
}

func (r *reply) trial(t *trial, run side, sent []image) []call {
	calls := make([]call, len(t.steps))
	for i := range t.steps {
		st, c := &t.steps[i], &calls[i]
		if st.command == nil {
			continue
		}

		c.result, c.errno, c.blocked = int64(r.number()), syscall.Errno(r.word()), r.word() != 0
		c.log, c.sent, c.after = string(r.take(int(r.word()))), sent[i], append(image{}, sent[i]...)
		for index, b := range st.command.blocks {
			if on := st.sideIn(run); st.reportsBlock(index, on, c.sent) {
				c.after[index] = r.block(b.size[on])
			}
		}

		if st.placement != truncatedByGuard {
			c.tails = map[int][]byte{}
			for _, tail := range st.extraMemory(st.sideIn(run), c.sent) {
				c.tails[tail.block] = r.block(int64(len(tail.content)))
			}
		}
	}
	return calls
}
