package driver

import (
	"fmt"
	"maps"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// trial is one call. Both sides make the same trials in the same order, with the same values in their own layouts.
type trial struct {
	name string
	// given starts from what the setup left.
	given bool
	// values are by cell. The others are zero.
	values map[int]int64
	// garbage fills the 32-bit side's padding, as a struct on the stack would have it.
	garbage bool
	// short puts the last byte of the last field in the hole, to learn whether the driver touches it.
	short bool

	// instead, if set, is the number to call in place of the ioctl's.
	instead uapi.Number

	byValue bool
	value   int64
}

const garbageByte = 0xa5

// valueTrials are for an ioctl that may take a plain value. None is an address of the caller's.
func valueTrials(hasSetup bool) []trial {
	trials := []trial{{name: "the value 0", given: true, byValue: true}}
	if hasSetup {
		trials[0].name = "the setup's value, or else 0"
	}
	for _, value := range []int64{1, 2, 64} {
		trials = append(trials, trial{name: fmt.Sprint("the value ", value), byValue: true, value: value})
	}
	return trials
}

// mayTakeValue is false for a struct. Many a macro names int or long and means the value itself.
func (a argument) mayTakeValue() bool {
	return !a.typed() || a.views[native].Argument.Kind < uapi.Array
}

// links points each nested pointer at its buffer.
func (a argument) links() map[int]int64 {
	values := map[int]int64{}
	for i, c := range a.cells {
		if c.target != 0 {
			values[i] = a.blocks[c.target].address[native]
		}
	}
	return values
}

// filled gives each free cell a value by its rank. A union whose layout differs stays zero: the driver might read another member.
func (a argument) filled(name string, value func(rank int64, c cell) int64) trial {
	t, rank := trial{name: name, values: a.links()}, int64(0)
	for i, c := range a.cells {
		if c.fixed || c.union != "" || c.kind == uapi.Pointer || c.kind == uapi.Opaque {
			continue
		}
		if wanted := value(rank, c); wanted != 0 && (c.kind == uapi.Boolean || c.fit(wanted) == 0) {
			t.values[i] = c.fit(1)
		} else if wanted != 0 {
			t.values[i] = c.fit(wanted)
		}
		rank++
	}
	return t
}

// pointerTrials go from the tamest argument to the wildest, since one that blocks or crashes ends the rest.
func (a argument) pointerTrials(hasSetup bool) []trial {
	given := trial{name: "zeros", given: true, values: a.links()}
	if hasSetup {
		given.name = "what the setup left"
	}
	if !a.typed() {
		return []trial{given} // any other bytes would mean different things to the two sides
	}
	// From 3 on, since 1 and 2 turn up by chance.
	counting := a.filled("small numbers", func(rank int64, _ cell) int64 { return rank + 3 })
	trials := []trial{given}
	for _, t := range []trial{
		{name: "zeros and null pointers"},
		a.filled("small numbers in the fields that move", func(rank int64, c cell) int64 { return map[bool]int64{true: rank + 3}[c.moved()] }),
		counting,
		a.filled("ones", func(int64, cell) int64 { return 1 }),
		a.filled("negative and large numbers", func(rank int64, c cell) int64 {
			if c.kind == uapi.Signed {
				return -rank - 3
			}
			return 1<<(min(c.bits[native], c.bits[narrow])-1) | (rank + 3)
		}),
	} {
		if !slices.ContainsFunc(trials, func(other trial) bool { return maps.Equal(other.values, t.values) && (!other.given || !hasSetup) }) {
			trials = append(trials, t)
		}
	}
	if len(a.views[narrow].Argument.Holes()) > 0 && !a.views[native].SameLayout(a.views[narrow]) {
		trials = append(trials, trial{name: "small numbers, and garbage in the padding", values: counting.values, garbage: true})
	}
	if _, has := a.lastField(); has && a.guarded {
		given.short, counting.short = true, true
		trials = append(trials, given, counting)
	}
	return trials
}

// lastField returns the last cell of the argument that a driver has reason to touch.
func (a argument) lastField() (last cell, has bool) {
	for _, c := range a.cells {
		if c.block == 0 && !c.fixed && c.union == "" && c.offset[native] >= last.offset[native] {
			last, has = c, true
		}
	}
	return last, has
}

// overhang is how far the argument must move for the last byte of its last field to lie in the hole.
func (a argument) overhang(s side) int64 {
	last, _ := a.lastField()
	return a.blocks[0].size[s] - (last.offset[s]+last.bits[s]-1)/8
}

// image lays a trial's values out for one side.
func (a argument) image(s side, t trial) image {
	memory := make(image, len(a.blocks))
	for i, b := range a.blocks {
		memory[i] = make([]byte, b.size[s])
	}
	if t.garbage && s == narrow {
		for _, hole := range a.views[s].Argument.Holes() {
			copy(memory[0][hole.Offset:], slices.Repeat([]byte{garbageByte}, int(hole.Size)))
		}
		// What is padding to one member of a union may be a field to another.
		for _, c := range a.cells {
			c.set(s, memory, 0)
		}
	}
	for _, i := range slices.Sorted(maps.Keys(t.values)) {
		a.cells[i].set(s, memory, t.values[i])
	}
	return memory
}
