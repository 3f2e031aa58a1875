package driver

import (
	"bytes"
	"hash/crc32"
	"maps"
	"math"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// This file describes an ioctl and builds its argument for each ABI. A marker is a distinctive value that identifies
// the field that it was put in.

// ioctlUsage is what native calls have shown about how an ioctl is used. It holds for every 32-bit ABI.
type ioctlUsage struct {
	takesPointer bool
	// faultsOnValues is set if a plain value gave EFAULT, which proves that the ioctl takes a pointer.
	faultsOnValues bool
	// sizeFields has the fields that hold a size in bytes, by path. Each value is an index into command.sizeRules.
	sizeFields map[string]int
	// crashingInputs has the trial.variedInput of each trial that hung or crashed the kernel.
	crashingInputs map[string]bool
	// callsUntilExhausted, if set, is a number of calls after which the ioctl stopped succeeding.
	callsUntilExhausted int
	// wrongGuesses has the paths of the fields that do not point at the struct that their names suggest.
	wrongGuesses []string
	// bitCounts has the bitmaps that were found: see argument.bitCountPaths.
	bitCounts map[string]string
	compatHints
}

// command is an ioctl, ready to be called by two callers.
type command struct {
	name string
	argument
	ioctlUsage
	header *headerPair
	// nativeBase is the argument as setup() left it for a native caller. The calls of the native helper process start
	// from it.
	nativeBase memoryImage
	// sizes has the rule for each field that holds a size which differs between the native and the 32-bit caller.
	sizes        map[int]sizeRule
	markerOffset int64 // makes this command's markers differ from those of others
	// valueNamesMemberCache caches the results of valueNamesMember.
	valueNamesMemberCache map[[2]int64]bool
}

// values has the native value of some fields, by index. The other fields stay as the setup left them.
type values map[int]int64

func newCommand(name string, layoutPerABI [2]uapi.View, header *headerPair, use ioctlUsage) *command {
	c := &command{name: name, ioctlUsage: use, header: header, sizes: map[int]sizeRule{}}
	c.valueNamesMemberCache = map[[2]int64]bool{}
	c.markerOffset = int64(crc32.ChecksumIEEE([]byte(name)) % 32)
	if c.argument = valueArgument(layoutPerABI); use.takesPointer {
		c.argument = newArgument(layoutPerABI, use.bitCounts, func(f *field) (typePair, bool, bool) {
			if name := layoutPerABI[native].Usage.VoidPointee; name != "" && f.kind == uapi.Pointer {
				pointee, found := header.structNamed(name)
				return pointee, found, true
			}

			pointee, found, isDocumented := header.guessPointee(f)
			return pointee, found && !slices.Contains(use.wrongGuesses, f.path), isDocumented
		})
	}

	for i := range c.fields {
		if index, isSize := use.sizeFields[c.fields[i].path]; isSize && index < len(c.sizeRules()) {
			if rule := c.sizeRules()[index]; rule.differs() {
				c.sizes[i] = rule
			}
		}
	}

	c.nativeBase = c.zeroedMemory(native)
	return c
}

// valueArgument describes a plain value as an argument with one field.
func valueArgument(layoutPerABI [2]uapi.View) argument {
	value := field{path: "(*arg)", kind: uapi.Unsigned, bits: intPair{64, 32}}
	if t := layoutPerABI[native].Argument; t != nil && t.Kind == uapi.Signed && t.Size == 8 {
		value.kind = uapi.Signed
	}

	return argument{
		layoutPerABI: layoutPerABI, fields: []field{value}, unionMembers: []unionMember{{}},
		buffers: []buffer{{path: value.path, address: intPair{argumentsStart, argumentsStart}, size: intPair{8, 4}}},
	}
}

// mayTakeValue reports whether the argument may be a plain value instead of a pointer. It is false only for a struct,
// union or array, because many ioctls that are declared with int or long take the value itself.
func mayTakeValue(v uapi.View) bool { return v.Argument == nil || v.Argument.Kind < uapi.Array }

func (c *command) requestNumber(s side) uapi.Number { return c.layoutPerABI[s].Number }

// hasDifferingField reports whether a field's offset or size differs between the native and the 32-bit caller, in the
// argument or in what it points at.
func (c *command) hasDifferingField() bool {
	return c.takesPointer && slices.ContainsFunc(c.fields, func(f field) bool { return f.layoutDiffers() })
}

// dependsOnABI reports whether a correct kernel gives the two callers different values in a field.
func (c *command) dependsOnABI(f *field) bool {
	return c.layoutPerABI[native].Usage.ABIDependent.Contain(f.name())
}

// onlyReturnsData reports whether the direction bits of the request number say that the driver does not read the
// argument.
func (c *command) onlyReturnsData() bool {
	return c.takesPointer && c.requestNumber(native).Reads() && !c.requestNumber(native).Writes()
}

// zeroedMemory returns zeroed memory in which each pointer outside a union points at its buffer.
func (c *command) zeroedMemory(s side) memoryImage {
	memory := make(memoryImage, len(c.buffers))
	for i, b := range c.buffers {
		memory[i] = make([]byte, b.size[s])
	}

	for _, b := range c.buffers[1:] {
		if f := &c.fields[b.pointer]; f.kind == uapi.Pointer && !f.inUnion {
			f.set(s, memory, b.address[s])
		}
	}
	return memory
}

const garbageByte = 0xa5

// buildMemory returns a copy of base that has a step's values, in the layout of one caller.
func (c *command) buildMemory(s side, base memoryImage, st *step) memoryImage {
	memory := make(memoryImage, len(base))
	for i, b := range c.buffers {
		memory[i] = bytes.Clone(base[i])
		for _, h := range b.holes[s] {
			if st.garbageInPadding && !h.inUnion {
				copy(memory[i][h.offset:], bytes.Repeat([]byte{garbageByte}, int(h.size)))
			}
		}
	}

	for _, i := range slices.Sorted(maps.Keys(st.values)) {
		c.fields[i].set(s, memory, c.valueFor(s, i, st.values[i]))
	}
	c.clearUnusedHalves(s, memory)
	return memory
}

func (c *command) valueFor(s side, index int, value int64) int64 {
	if rule, isSize := c.sizes[index]; isSize && s == compat {
		value, _ = rule.convert(value)
	}
	return value
}

// withValue returns a copy of v in which one field has another value.
func (c *command) withValue(v values, index int, value int64) values {
	changed := values{}
	maps.Copy(changed, v)
	if f := &c.fields[index]; f.inUnion {
		maps.DeleteFunc(changed, func(other int, _ int64) bool { return f.overlaps(&c.fields[other]) })
	}

	changed[index] = value
	return changed
}

// isValidForBothABIs reports whether a native value means the same to both callers.
func (c *command) isValidForBothABIs(index int, value int64) bool {
	if rule, isSize := c.sizes[index]; isSize {
		_, converts := rule.convert(value)
		return converts
	}

	f := &c.fields[index]
	if f.member == "iov_len" && value > math.MaxInt32 {
		return false // the kernel rejects a length that is negative as the caller's ssize_t
	}
	return f.truncate(value) == value && (f.kind != uapi.Boolean || value <= 1) &&
		!c.isUnclearableBitmapLength(index, value)
}

// valuesFrom converts v from the field indexes of other to those of c. other is the same ioctl, laid out for another
// pair of callers.
func (c *command) valuesFrom(other *command, v values) values {
	byPath := map[string]int64{}
	for i, value := range v {
		byPath[other.fields[i].path] = value
	}

	converted := values{}
	for i := range c.fields {
		if value, found := byPath[c.fields[i].path]; found && c.isValidForBothABIs(i, value) {
			converted[i] = value
		}
	}
	return converted
}

// filledMember returns the last union member that v fills, or 0.
func (c *command) filledMember(v values) (member int) {
	for i, value := range v {
		if value != 0 {
			member = max(member, c.fields[i].unionMember)
		}
	}
	return member
}
