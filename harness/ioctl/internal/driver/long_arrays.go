package driver

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// A block describes only the first few elements of an array of unknown length. If a call may pass a higher count, the
// caller's memory gets copies of those elements after the block, so that the driver sees that many valid elements.
// These copies are called the block's tail.

const maxArrayLength = 4096

// array is an array of unknown length at the end of a block.
type array struct {
	arrayPath string
	start     intPair // the offset of element 0, in bytes
	stride    intPair // the size of an element, or 0 if the block has no such array
	length    int64   // how many elements the block describes
}

func (a array) end(s side) int64 { return a.start[s] + a.length*a.stride[s] }

// maxLength returns how many elements fit in the memory of a block that has an array.
func (a *argument) maxLength(index int) int64 {
	b, room := &a.blocks[index], int64(bufferBytes)
	if index == 0 {
		room = maxArgumentBytes
	}
	return min((room-b.start[native])/slices.Max(b.stride[:]), maxArrayLength) / b.length * b.length
}

// mayHoldCount reports whether a field could be the length of a block's array: it is beside the array or its pointer.
func (a *argument) mayHoldCount(f *field, index int) bool {
	if f.kind == uapi.Pointer || f.reserved {
		return false
	} else if index == 0 {
		return f.block == 0 && f.offset[native] < 8*a.blocks[0].start[native]
	}
	return f.block == a.fields[a.blocks[index].pointer].block
}

// tailCopies returns how many copies of a block's elements follow the block in a step. The copies reach at least one
// element past the count that the step passes, so that an overrun is detected.
func (st *step) tailCopies(index int) (copies int64) {
	c, b := st.command, &st.command.blocks[index]
	if b.stride[native] == 0 || st.placement == truncatedByGuard || st.placement == acrossGuard {
		return 0
	}

	limit := c.maxLength(index)
	for i, count := range st.values {
		if rule, isSize := c.sizes[i]; isSize {
			count = rule.count(count)
		}
		if count > b.length && count <= limit && c.mayHoldCount(&c.fields[i], index) {
			copies = max(copies, min(count, limit-1)/b.length)
		}
	}
	return copies
}

// tail returns the bytes that follow a block in a step.
func (st *step) tail(index int, on side, sent image) []byte {
	b := &st.command.blocks[index]
	if b.stride[native] == 0 || !st.command.inUse(index, on, sent) {
		return nil
	}

	copies := st.tailCopies(index)
	if copies == 0 {
		return nil
	}
	return bytes.Repeat(sent[index][b.start[on]:b.end(on)], int(copies))
}

// compareTails compares the elements that the driver returned after the blocks.
func (c *comparison) compareTails(t *trial, want, got *call) {
	for _, index := range slices.Sorted(maps.Keys(want.tails)) {
		varies := slices.ContainsFunc(c.nativeRuns, func(r run) bool {
			return !bytes.Equal(r.calls[t][t.tested].tails[index], want.tails[index])
		})
		if varies || got.tails[index] == nil {
			continue
		}

		for number := int64(0); number < t.step().tailCopies(index) && !c.diverged[t]; number++ {
			c.compareTailCopy(t, index, number, c.withTailCopy(want, native, index, number),
				c.withTailCopy(got, compat, index, number))
		}
	}
}

// withTailCopy returns a call's results, with one copy from a block's tail in place of the block's own elements.
func (a *argument) withTailCopy(original *call, on side, index int, number int64) *call {
	b, shifted := &a.blocks[index], *original
	size := b.length * b.stride[on]
	shifted.after = slices.Clone(original.sent)
	shifted.after[index] = bytes.Clone(original.sent[index])
	copy(shifted.after[index][b.start[on]:], original.tails[index][number*size:(number+1)*size])
	return &shifted
}

func (c *comparison) compareTailCopy(t *trial, index int, number int64, want, got *call) {
	if !want.writesBack() && !got.writesBack() {
		return
	}

	b := &c.blocks[index]
	for _, f := range c.fields {
		rest, isInArray := strings.CutPrefix(f.path, b.arrayPath+"[")
		if f.block != index || !isInArray || f.unionMember != 0 || c.unstable[f.path] {
			continue
		}

		_, rest, _ = strings.Cut(rest, "]")
		element := (f.offset[native]/8-b.start[native])/b.stride[native] + (number+1)*b.length
		f.path = fmt.Sprintf("%s[%d]%s", b.arrayPath, element, rest)
		c.compareField(t, &f, want, got)
	}
}
