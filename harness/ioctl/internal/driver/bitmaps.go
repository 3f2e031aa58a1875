package driver

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"syscall"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// A pointer to unsigned long may point at an array of numbers, or at a bitmap. The bytes of a bitmap mean the same to
// both callers, but a native bitmap is rounded up to 64 bits and a 32-bit one to 32 bits. The upper half of a native
// bitmap's last long may therefore be unused, and then does not exist for the 32-bit caller.

const bitmapWords = 32 // the 32-bit words that a bitmap's buffer describes

var (
	bitCountNamePattern = regexp.MustCompile(`(?i)bits$|bit_?(count|cnt|num|len)`)
	bitmapNamePattern   = regexp.MustCompile(`(?i)mask|map|bits|set$`)
)

// bitmapBytes returns the size of a bitmap for one caller.
func bitmapBytes(s side, bits int64) int64 {
	longBits := intPair{64, 32}[s]
	return (bits + longBits - 1) / longBits * longBits / 8
}

func hasUnusedHalf(bits int64) bool { return bitmapBytes(native, bits) != bitmapBytes(compat, bits) }

func isUnsignedLong(t typePair) bool {
	return t[native].Kind == uapi.Unsigned && t[native].Size == 8 && t[compat].Size == 4
}

// findBitmaps restarts the search if native calls show that a buffer of longs is a bitmap.
func (s *search) findBitmaps() {
	for index, b := range s.buffers {
		if !b.holdsLongs || s.fields[b.pointer].arrayIndex > 0 || s.successPassingBuffer(index) == nil {
			continue
		}

		for i := range s.fields {
			f := &s.fields[i]
			if f.arrayIndex == 0 && f.narrowerWidth() >= 8 && s.mayHoldCount(f, index) &&
				s.holdsBitCount(s.successPassingBuffer(index), i, index) {
				learned := s.ioctlUsage
				learned.bitCounts = map[string]string{s.fields[b.pointer].path: f.path}
				maps.Copy(learned.bitCounts, s.bitCounts)
				s.restartWith(learned)
				return
			}
		}
	}
}

// holdsBitCount reports whether the driver accesses as many bytes of a buffer as a bitmap has, if a field holds its
// number of bits.
func (s *search) holdsBitCount(parent *trial, fieldIndex, bufferIndex int) bool {
	accessesBitmapOf := func(bits int64) bool {
		if bits < 2 || bits > 32*bitmapWords || !s.isValidForBothABIs(fieldIndex, bits) {
			return false
		}

		v, size := s.withValue(parent.values(), fieldIndex, bits), bitmapBytes(native, bits)
		maps.DeleteFunc(v, func(i int, _ int64) bool { return s.fields[i].buffer == bufferIndex })
		return s.callTruncated(v, bufferIndex, size) == 0 && s.callTruncated(v, bufferIndex, size-8) == syscall.EFAULT
	}
	if accessesBitmapOf(64) && accessesBitmapOf(65) {
		return true
	}

	// The driver may accept no more than 64 bits, or only one length. One measurement can match by chance, so the
	// names must agree with it.
	f := &s.fields[fieldIndex]
	hasOtherCount := slices.ContainsFunc(s.fields, func(other field) bool {
		return other.path != f.path && s.mayHoldCount(&other, bufferIndex) &&
			(countNamePattern.MatchString(other.member) || sizeNamePattern.MatchString(other.member))
	})
	pointer := &s.fields[s.buffers[bufferIndex].pointer]
	return bitCountNamePattern.MatchString(f.member) && bitmapNamePattern.MatchString(pointer.member) &&
		!hasOtherCount && (accessesBitmapOf(parent.sentValue(f)) || accessesBitmapOf(2))
}

// bitCountOf returns the index of the field that holds the length of a bitmap, or noField if the buffer is no bitmap.
func (a *argument) bitCountOf(index int) int {
	if index == argumentBuffer || len(a.bitCountPaths) == 0 {
		return noField
	}
	path := a.bitCountPaths[a.fields[a.buffers[index].pointer].path]
	return slices.IndexFunc(a.fields, func(f field) bool { return f.path == path })
}

// unusedHalfOf returns the offset in bytes of the upper half of a bitmap's last long, if a call does not use that half.
func (a *argument) unusedHalfOf(index int, s side, memory memoryImage) (offset int64, found bool) {
	count := a.bitCountOf(index)
	if count == noField {
		return 0, false
	}

	bits := a.fields[count].get(s, memory)
	return bitmapBytes(compat, bits), bits > 0 && bits <= 32*bitmapWords && hasUnusedHalf(bits)
}

// isUnusedHalfOfBitmap reports whether a field is the upper half of a bitmap's last long, and is beyond the bits that
// the caller passed or that the driver returned.
func (a *argument) isUnusedHalfOfBitmap(f *field, nativeCall, compatCall *call) bool {
	if a.bitCountOf(f.buffer) == noField {
		return false
	}
	if offset, found := a.unusedHalfOf(f.buffer, native, nativeCall.sent); found && f.offset[native] == 8*offset {
		return true
	}

	end := f.nativeEndBit() / 8
	isLastWritten := end%8 == 0 && bytes.Equal(nativeCall.sent[f.buffer][end:], nativeCall.after[f.buffer][end:])
	return isLastWritten && f.get(native, nativeCall.after) == 0 && !compatCall.wrote(compat, f)
}

// clearUnusedHalves zeroes the bits that only the native caller could pass.
func (a *argument) clearUnusedHalves(s side, memory memoryImage) {
	for index := range a.buffers {
		if offset, found := a.unusedHalfOf(index, s, memory); found {
			clear(memory[index][offset : offset+4])
		}
	}
}

func (a *argument) isBitCount(fieldIndex int) bool {
	return len(a.bitCountPaths) > 0 &&
		slices.Contains(slices.Collect(maps.Values(a.bitCountPaths)), a.fields[fieldIndex].path)
}

// isUnclearableBitmapLength reports whether a value is the length of a bitmap whose unused half is beyond its buffer.
func (a *argument) isUnclearableBitmapLength(fieldIndex int, bits int64) bool {
	return bits > 32*bitmapWords && bits <= 8*bufferBytes && hasUnusedHalf(bits) && a.isBitCount(fieldIndex)
}

// tryBitmapsBeforeGuard passes bitmaps that a guard page follows. That finds a compat handler that accesses whole
// 64-bit longs.
func (s *search) tryBitmapsBeforeGuard() {
	for index := range s.buffers {
		count, parent := s.bitCountOf(index), s.successPassingBuffer(index)
		if count == noField || parent == nil {
			continue
		}

		for _, bits := range []int64{parent.sentValue(&s.fields[count]), 2, 32, 96} {
			name := fmt.Sprintf("%s = %d", s.fields[count].name(), bits)
			whole := s.newTrialWithAllGetters(name, s.withValue(parent.values(), count, bits))
			if bits <= 0 || bits > 32*bitmapWords || !s.succeeds(whole) {
				continue
			}

			s.run(s.trialUnderCondition(whole, "a guard page after the bitmap", func(st *step) {
				st.placement = truncatedByGuard
				st.truncation = truncation{index, intPair{bitmapBytes(native, bits), bitmapBytes(compat, bits)}}
			}))
		}
	}
}
