package driver

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// A header may not say what a void pointer or a __u64 points at. A guard page shows how many bytes the driver accesses
// there for a native caller, which can confirm or refute a struct that abilab guessed.

// callTruncated makes a native call in which only the first bytes of a block are mapped. It returns the errno.
func (s *search) callTruncated(v values, index int, bytes int64) syscall.Errno {
	name := fmt.Sprintf("%d bytes in %s", bytes, displayPath(s.blocks[index].path))
	t := s.helperTrial(name, step{
		command: s.command, values: v, byHelper: true, placement: truncatedByGuard,
		truncation: truncation{index, intPair{bytes, bytes}},
	})
	if len(s.run(t)) == 0 {
		return syscall.ECANCELED
	}
	return t.call().errno
}

// compareAccess reports whether a native call with one element accesses size bytes of a block, or fewer. An access that
// is up to maxPadding bytes shorter counts as the same size, because a driver need not access the padding at a struct's
// end.
func (s *search) compareAccess(index int, size int64) (isSame, isLess bool) {
	const maxPadding = 7
	for _, allFields := range []bool{false, true} {
		v := s.withOneElement(s.successWith(index), index, allFields)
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
	for index := 1; index < len(s.blocks); index++ {
		b := &s.blocks[index]
		pointer := &s.fields[b.pointer]
		if s.successWith(index) == nil || pointer.index > 0 {
			continue
		}

		if b.guess != "" {
			if isSame, isLess := s.compareAccess(index, b.stride[native]); isSame {
				b.guess = ""
			} else if isLess {
				learned := s.usage
				learned.wrongGuesses = append(slices.Clip(learned.wrongGuesses), pointer.path)
				s.restartWith(learned)
			}
		} else if b.untyped && s.effort == thorough && s.accessesBlock(index) {
			structs := s.header.differingStructs()
			for _, t := range structs[:min(len(structs), maxStructs)] {
				if isSame, _ := s.compareAccess(index, min(t.Size, bufferBytes)); isSame {
					b.sameSizeAs = t.Name
				}
			}
		}
	}
}

func (s *search) accessesBlock(index int) bool {
	return len(s.header.differingStructs()) > 0 &&
		s.callTruncated(s.withOneElement(s.successWith(index), index, false), index, 0) == syscall.EFAULT
}

// guessedBlock returns a block that a trial passes, and whose struct type abilab has guessed but not confirmed, or nil.
func (c *command) guessedBlock(t *trial) *block {
	for index := range c.blocks {
		if b := &c.blocks[index]; b.guess != "" && t.step().command == c && c.inUse(index, native, t.call().sent) {
			return b
		}
	}
	return nil
}

// pointeeAdvice tells the user how to declare what a field points at.
func (c *command) pointeeAdvice(b *block, name string) string {
	return fmt.Sprintf("the header does not say whether %s points at %s; if it does, name the struct in a comment "+
		"on the field", c.fields[b.pointer].name(), name)
}

// unknownPointee describes memory that the driver uses, and that may or may not need a translation. Otherwise it
// returns "".
func (c *comparison) unknownPointee(e evidence) string {
	for index := 1; index < len(c.blocks); index++ {
		switch b := &c.blocks[index]; {
		case b.sameSizeAs != "":
			return c.pointeeAdvice(b, b.sameSizeAs)
		case b.guess != "" && e.in[b.pointer] > isIgnored:
			return c.pointeeAdvice(b, b.guess)
		}
	}
	return ""
}

// differingStructs returns the structs that memory of unknown type could hold, and whose layout differs between the
// sides.
func (h *headerPair) differingStructs() (structs []*uapi.Type) {
	for _, name := range h.unusedStructs {
		if t, found := h.structNamed(name); found && !uapi.SameLayout(t[native], t[compat]) {
			structs = append(structs, t[native])
		}
	}
	return structs
}
