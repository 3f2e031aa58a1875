package driver

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// A header may not say what a void pointer or a __u64 points at. A guard page shows how many bytes the driver accesses
// there for a native caller, which can confirm or refute a struct that abilab guessed.

// callTruncated makes a native call in which only the first bytes of a buffer are mapped. It returns the errno.
func (s *search) callTruncated(v values, index int, bytes int64) syscall.Errno {
	name := fmt.Sprintf("%d bytes in %s", bytes, displayPath(s.buffers[index].path))
	t := s.helperTrial(name, step{
		command: s.command, values: v, byNativeHelper: true, placement: truncatedByGuard,
		truncation: truncation{index, intPair{bytes, bytes}},
	})
	if len(s.run(t)) == 0 {
		return syscall.ECANCELED
	}
	return t.nativeCall().errno
}

// accessMatchesSize reports whether a native call with one element accesses size bytes of a buffer, or fewer. An access
// that is up to maxPadding bytes shorter counts as the same size, because a driver need not access the padding at a
// struct's end.
func (s *search) accessMatchesSize(index int, size int64) (isSame, isLess bool) {
	const maxPadding = 7
	for _, allFields := range []bool{false, true} {
		v := s.withOneElement(s.successPassingBuffer(index), index, allFields)
		if s.callTruncated(v, index, 0) != syscall.EFAULT || s.callTruncated(v, index, size) != 0 {
			continue
		}

		errno := s.callTruncated(v, index, max(0, size-maxPadding-1))
		isSame, isLess = isSame || errno == syscall.EFAULT, isLess || errno == 0
	}
	return isSame, isLess && !isSame
}

// measurePointees tests abilab's guesses of which struct each pointer points at, and notes memory of unknown type that
// has the size of a struct whose layout differs. After a wrong guess, the search must start again.
func (s *search) measurePointees() {
	const maxStructs = 6
	for index := 1; index < len(s.buffers); index++ {
		b := &s.buffers[index]
		pointer := &s.fields[b.pointer]
		if s.successPassingBuffer(index) == nil || pointer.arrayIndex > 0 {
			continue
		}

		if b.guessedStruct != "" {
			if isSame, isLess := s.accessMatchesSize(index, b.stride[native]); isSame {
				b.guessedStruct = ""
			} else if isLess {
				learned := s.ioctlUsage
				learned.wrongGuesses = append(slices.Clip(learned.wrongGuesses), pointer.path)
				s.restartWith(learned)
			}
		} else if b.untyped && s.effort == thorough && s.accessesBuffer(index) {
			structs := s.header.differingStructs()
			for _, t := range structs[:min(len(structs), maxStructs)] {
				if isSame, _ := s.accessMatchesSize(index, min(t.Size, bufferBytes)); isSame {
					b.sameSizeAs = t.Name
				}
			}
		}
	}
}

func (s *search) accessesBuffer(index int) bool {
	return len(s.header.differingStructs()) > 0 &&
		s.callTruncated(s.withOneElement(s.successPassingBuffer(index), index, false), index, 0) == syscall.EFAULT
}

// guessedBuffer returns a buffer that a trial passes, and whose struct type abilab has guessed but not confirmed, or
// nil.
func (c *command) guessedBuffer(t *trial) *buffer {
	for index := range c.buffers {
		if b := &c.buffers[index]; b.guessedStruct != "" && t.testedStep().command == c &&
			c.isReachable(index, native, t.nativeCall().sent) {
			return b
		}
	}
	return nil
}

// pointeeAdvice tells the user how to declare what a field points at.
func (c *command) pointeeAdvice(b *buffer, name string) string {
	return fmt.Sprintf("the header does not say whether %s points at %s; if it does, name the struct in a comment "+
		"on the field", c.fields[b.pointer].name(), name)
}

// unknownPointee describes memory that the driver uses, and that may or may not need a translation. Otherwise it
// returns "".
func (c *comparison) unknownPointee(e evidence) string {
	for index := 1; index < len(c.buffers); index++ {
		switch b := &c.buffers[index]; {
		case b.sameSizeAs != "":
			return c.pointeeAdvice(b, b.sameSizeAs)
		case b.guessedStruct != "" && e.in[b.pointer] > isIgnored:
			return c.pointeeAdvice(b, b.guessedStruct)
		}
	}
	return ""
}

// differingStructs returns the structs that memory of unknown type could hold, and whose layout differs between the
// native and the 32-bit caller.
func (h *headerPair) differingStructs() (structs []*uapi.Type) {
	for _, name := range h.unusedStructs {
		if t, found := h.structNamed(name); found && !uapi.SameLayout(t[native], t[compat]) {
			structs = append(structs, t[native])
		}
	}
	return structs
}
