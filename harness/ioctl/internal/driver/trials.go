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
	// fromSetup is set if the call uses the argument as the setup left it.
	fromSetup bool
	// values has the value of each field, by its index. Other fields are zero.
	values map[int]int64
	// garbage fills the 32-bit side's padding with non-zero bytes, as in a struct on the stack.
	garbage bool
	// crossesGuard puts the last byte of the last field in the guard page, to test whether the driver accesses it.
	crossesGuard bool

	// numberOverride, if set, replaces the ioctl's request number.
	numberOverride uapi.Number

	byValue bool
	value   int64
}

const garbageByte = 0xa5

// valueTrials are for an ioctl that may take a plain value. None of the values is a valid address.
func valueTrials(hasSetup bool) []trial {
	trials := []trial{{name: "the value 0", fromSetup: true, byValue: true}}
	if hasSetup {
		trials[0].name = "the setup's value (0 if it sets none)"
	}

	for _, value := range []int64{1, 2, 64} {
		trials = append(trials, trial{name: fmt.Sprint("the value ", value), byValue: true, value: value})
	}
	return trials
}

// mayTakeValue reports whether the argument may be a plain value instead of a pointer. It is false only for a struct,
// union or array, because many ioctls that are declared with int or long take the value itself.
func (a argument) mayTakeValue() bool {
	return !a.hasKnownType() || a.views[native].Argument.Kind < uapi.Array
}

// pointerValues returns the values that point each nested pointer at its buffer.
func (a argument) pointerValues() map[int]int64 {
	values := map[int]int64{}
	for i, f := range a.fields {
		if f.target != 0 {
			values[i] = a.blocks[f.target].address[native]
		}
	}
	return values
}

// filledTrial returns a trial that gives each settable field a value computed from its position. If a union's layout
// differs between the sides, the union stays zero, because abilab cannot know which member the driver reads.
func (a argument) filledTrial(name string, value func(ordinal int64, f field) int64) trial {
	t, ordinal := trial{name: name, values: a.pointerValues()}, int64(0)
	for i, f := range a.fields {
		if f.keepZero || f.union != "" || f.kind == uapi.Pointer || f.kind == uapi.Opaque {
			continue
		}
		if fieldValue := value(ordinal, f); fieldValue != 0 && (f.kind == uapi.Boolean || f.truncate(fieldValue) == 0) {
			t.values[i] = f.truncate(1)
		} else if fieldValue != 0 {
			t.values[i] = f.truncate(fieldValue)
		}
		ordinal++
	}
	return t
}

// pointerTrials returns the trials for an ioctl that takes a pointer. The safest come first, because a call that blocks
// or crashes ends the run.
func (a argument) pointerTrials(hasSetup bool) []trial {
	fromSetup := trial{name: "zeros", fromSetup: true, values: a.pointerValues()}
	if hasSetup {
		fromSetup.name = "the setup's values"
	}
	if !a.hasKnownType() {
		return []trial{fromSetup} // any other bytes would mean different things to the two sides
	}

	// Number the fields from 3, because 1 and 2 often appear by chance.
	smallNumbers := a.filledTrial("small numbers", func(ordinal int64, _ field) int64 { return ordinal + 3 })
	trials := []trial{fromSetup}
	for _, t := range []trial{
		{name: "zeros and null pointers"},
		a.filledTrial("small numbers where the layouts differ", func(ordinal int64, f field) int64 {
			if !f.layoutDiffers() {
				return 0
			}
			return ordinal + 3
		}),
		smallNumbers,
		a.filledTrial("1 in every field", func(int64, field) int64 { return 1 }),
		a.filledTrial("negative and large numbers", func(ordinal int64, f field) int64 {
			if f.kind == uapi.Signed {
				return -ordinal - 3
			}
			return 1<<(min(f.bits[native], f.bits[compat])-1) | (ordinal + 3)
		}),
	} {
		same := func(other trial) bool { return maps.Equal(other.values, t.values) && (!other.fromSetup || !hasSetup) }
		if !slices.ContainsFunc(trials, same) {
			trials = append(trials, t)
		}
	}

	if len(a.views[compat].Argument.Holes()) > 0 && !a.views[native].SameLayout(a.views[compat]) {
		trials = append(trials, trial{
			name: "small numbers, and garbage in the padding", values: smallNumbers.values, garbage: true,
		})
	}

	if _, ok := a.lastField(); ok && a.guarded {
		fromSetup.crossesGuard, smallNumbers.crossesGuard = true, true
		trials = append(trials, fromSetup, smallNumbers)
	}
	return trials
}

// lastField returns the last field of the argument that a driver is expected to access.
func (a argument) lastField() (last field, ok bool) {
	for _, f := range a.fields {
		if f.block == 0 && !f.keepZero && f.union == "" && f.offset[native] >= last.offset[native] {
			last, ok = f, true
		}
	}
	return last, ok
}

// shiftIntoGuard returns how many bytes must be added to the argument's address to put the last byte of its last field
// in the guard page.
func (a argument) shiftIntoGuard(s side) int64 {
	last, _ := a.lastField()
	return a.blocks[0].size[s] - (last.offset[s]+last.bits[s]-1)/8
}

// image lays a trial's values out for one side.
func (a argument) image(s side, t trial) image {
	memory := make(image, len(a.blocks))
	for i, b := range a.blocks {
		memory[i] = make([]byte, b.size[s])
	}

	if t.garbage && s == compat {
		for _, hole := range a.views[s].Argument.Holes() {
			copy(memory[0][hole.Offset:], slices.Repeat([]byte{garbageByte}, int(hole.Size)))
		}
		// The padding of one union member may be a field of another, so clear the fields again.
		for _, f := range a.fields {
			f.set(s, memory, 0)
		}
	}

	for _, i := range slices.Sorted(maps.Keys(t.values)) {
		a.fields[i].set(s, memory, t.values[i])
	}
	return memory
}
