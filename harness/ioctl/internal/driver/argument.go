package driver

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// The memory of the program that makes the calls, as fixtures/prover/context.h maps it.
const (
	firstPointeeAddress, bufferSpacing, bufferBytes, maxPointeeBuffers = 0x9000_0000, 64 << 10, 32 << 10, 32

	argumentsStart  = firstPointeeAddress + maxPointeeBuffers*bufferSpacing
	argumentsEnd    = argumentsStart + 512<<10
	unmappedAddress = 0x90f0_0000
)

const (
	maxArgumentBytes = 256 << 10
	// An array of unknown length gets flexibleArrayLength elements, and memory of unknown type gets untypedBytes bytes.
	flexibleArrayLength, untypedBytes = 4, 128
)

// buffer is a range of user memory: the argument itself, or a pointee (what one of its pointers points at).
type buffer struct {
	path          string
	address, size intPair
	pointer       int // the index of the field that points at this buffer
	array
	untyped bool
	// holdsLongs is set if the elements are unsigned longs, and are not known to be a bitmap.
	holdsLongs bool
	holes      [2][]hole
	// guessedStruct and sameSizeAs each name a struct whose layout differs between the native and the 32-bit caller.
	// guessedStruct is set while only the pointer's name suggests that the buffer holds the struct. sameSizeAs is set
	// if the driver accesses as many bytes of an untyped buffer as the struct has.
	guessedStruct, sameSizeAs string
}

// hole is padding that the compiler added, in bytes.
type hole struct {
	offset, size int64
	after        string // the member before the padding
	inUnion      bool
}

// unionMember is a member of a union whose layout differs between the native and the 32-bit caller.
type unionMember struct {
	name  string
	union string // describes the union, and identifies it

	// fields are the indexes of the member's fields. endBit is the end of the last one, in the native layout.
	fields []int
	endBit int64
	// siblings are all the members of the union, including this one.
	siblings []int
	// selectors are the fields that may say which member is in use. namedSelectors are those with a name such as type.
	selectors, namedSelectors []int
}

// argument is an ioctl's argument in the layouts of two callers.
type argument struct {
	layoutPerABI [2]uapi.View
	buffers      []buffer
	fields       []field
	unionMembers []unionMember // element noUnionMember is a placeholder
	// hasGuardPage is set if the guard page starts right after the argument.
	hasGuardPage bool
	// bitCountPaths maps the path of each pointer to a bitmap to the path of the field that holds its number of bits.
	bitCountPaths map[string]string

	pending []pendingPointer // used only while the argument is laid out
}

const (
	argumentBuffer = 0 // the index in argument.buffers of the argument itself
	noPointee      = 0 // field.pointeeBuffer of a field that cannot hold an address
	noUnionMember  = 0 // field.unionMember of a field that is not in a union whose layout differs
)

// hasKnownType reports whether the argument's type is known for both callers.
func (a *argument) hasKnownType() bool {
	return a.layoutPerABI[native].Argument != nil && a.layoutPerABI[compat].Argument != nil &&
		a.layoutPerABI[native].Argument.Size > 0
}

// newArgument lays out the memory that an ioctl's pointer points at.
func newArgument(layoutPerABI [2]uapi.View, bitCounts map[string]string, guess pointeeGuesser) argument {
	a := argument{
		layoutPerABI: layoutPerABI, buffers: []buffer{{path: "(*arg)"}}, unionMembers: []unionMember{{}},
		bitCountPaths: bitCounts,
	}
	types := typePair{layoutPerABI[native].Argument, layoutPerABI[compat].Argument}
	a.hasGuardPage = a.hasKnownType() && !types[native].EndsInFlexibleArray()
	if !a.hasKnownType() {
		a.hasGuardPage, a.buffers[argumentBuffer].untyped = layoutPerABI[native].Size() > 0, true
		for _, s := range sides {
			types[s] = bytesType(cmp.Or(layoutPerABI[s].Size(), 4*untypedBytes))
		}
	}

	for _, s := range sides {
		a.buffers[argumentBuffer].size[s], a.buffers[argumentBuffer].address[s] = types[s].Size,
			argumentsEnd-types[s].Size
		if !a.hasGuardPage {
			a.buffers[argumentBuffer].address[s] = argumentsStart
		}
	}

	a.walk(types, field{path: "(*arg)"})
	a.addBuffers(guess)
	a.indexUnions()
	return a
}

func bytesType(count int64) *uapi.Type {
	return arrayOf(&uapi.Type{Kind: uapi.Unsigned, Size: 1}, count)
}

func arrayOf(element *uapi.Type, count int64) *uapi.Type {
	return &uapi.Type{Kind: uapi.Array, Size: count * element.Size, Count: count, Element: element}
}

// reservedNamePattern matches the names of fields that no caller sets. "mbz" stands for "must be zero".
var reservedNamePattern = regexp.MustCompile(
	`(?i)reserved|unused|mbz|obsolete|deprecated|(^|_)(spare|pad(ding)?|res(vd?|\d)|rsvd?)_?\d*$`)

// isReserved reports whether no caller sets a member of a struct. ALSA has two such members with ordinary names:
// "indirect" is obsolete, and only clients inside the kernel may use "kernel".
func isReserved(structName, member string) bool {
	isALSA := strings.Contains(structName, "snd_")
	return reservedNamePattern.MatchString(member) || isALSA && (member == "indirect" || member == "kernel")
}

// walk adds the integers and pointers in a type to a.fields. pos has the path, buffer and offsets at which the type
// starts.
func (a *argument) walk(t typePair, pos field) {
	if (t[native].Kind >= uapi.Array || t[compat].Kind >= uapi.Array) && t[native].Kind != t[compat].Kind {
		return
	}

	usage := a.layoutPerABI[native].Usage
	t = typePair{usage.WithUsedMember(t[native]), usage.WithUsedMember(t[compat])}

	switch pos.kind = t[native].Kind; pos.kind {
	case uapi.Struct, uapi.Union:
		a.addHoles(t, pos)
		a.walkMembers(t, pos)
	case uapi.Array:
		a.walkElements(t, pos)
	default:
		if !pos.bitField {
			pos.bits = intPair{t[native].Size * 8, t[compat].Size * 8}
		}
		if pos.narrowerWidth() > 0 && max(pos.bits[native], pos.bits[compat]) <= 64 {
			a.fields = append(a.fields, pos)
			a.notePointer(t, len(a.fields)-1)
		}
	}
}

// addHoles adds the padding between and after the members of one struct or union.
func (a *argument) addHoles(t typePair, pos field) {
	for _, s := range sides {
		end, last := int64(0), pos.member
		for _, m := range append(slices.Clip(t[s].Members), uapi.Member{Type: &uapi.Type{}, Offset: t[s].Size * 8}) {
			if gap := m.Offset/8 - end; gap > 0 {
				holes := &a.buffers[pos.buffer].holes[s]
				*holes = append(*holes, hole{pos.offset[s]/8 + end, gap, cmp.Or(last, "a union"), pos.inUnion})
			}
			if memberEnd := (m.Offset + m.Bits() + 7) / 8; memberEnd >= end {
				end, last = memberEnd, m.Name
			}
			// A flexible array may begin in the padding at the end.
			if m.Type.Kind == uapi.Array && m.Type.Count == 0 && m.Offset+64 > t[s].Size*8 {
				break
			}
		}
	}
}

func (a *argument) walkMembers(t typePair, pos field) {
	isDifferingUnion := pos.kind == uapi.Union && !uapi.SameLayout(t[native], t[compat])
	compatMembers := slices.Clone(t[compat].Members)
	for _, nativeMember := range t[native].Members {
		// Anonymous members are matched in order.
		index := slices.IndexFunc(compatMembers, func(m uapi.Member) bool { return m.Name == nativeMember.Name })
		if index < 0 {
			continue
		}

		compatMember, inner := compatMembers[index], pos
		compatMembers = slices.Delete(compatMembers, index, index+1)
		if nativeMember.Name != "" {
			inner.path, inner.member = memberPath(pos.path, nativeMember.Name), nativeMember.Name
		}

		inner.structName, inner.inUnion = t[native].Name, pos.inUnion || pos.kind == uapi.Union
		inner.offset = intPair{pos.offset[native] + nativeMember.Offset, pos.offset[compat] + compatMember.Offset}
		inner.bits, inner.bitField = intPair{nativeMember.Bits(), compatMember.Bits()}, nativeMember.Width > 0
		inner.reserved = pos.reserved || isReserved(inner.structName, nativeMember.Name)
		if isDifferingUnion {
			union := fmt.Sprintf("the union at byte %d of %s", pos.offset[native]/8,
				displayPath(a.buffers[pos.buffer].path))
			inner.unionMember = len(a.unionMembers)
			a.unionMembers = append(a.unionMembers, unionMember{
				name:  cmp.Or(nativeMember.Name, "a struct"),
				union: cmp.Or(a.unionMembers[pos.unionMember].union, union),
			})
		}

		a.walk(typePair{nativeMember.Type, compatMember.Type}, inner)
	}
}

func memberPath(path, member string) string {
	if pointer, isDereference := strings.CutPrefix(path, "(*"); isDereference && strings.HasSuffix(pointer, ")") {
		return strings.TrimSuffix(pointer, ")") + "->" + member
	}
	return path + "." + member
}

func (a *argument) walkElements(t typePair, pos field) {
	if t[native].Count != t[compat].Count && t[native].Element.Size != t[compat].Element.Size {
		// This is a bitmap of longs, so its bytes mean the same to both callers.
		t = typePair{bytesType(t[native].Size), bytesType(t[compat].Size)}
		pos.path = "((unsigned char *)" + pos.path + ")"
	}

	count, whole := min(t[native].Count, t[compat].Count), &a.buffers[argumentBuffer]
	isLast := pos.buffer == argumentBuffer && pos.offset[native]+64 > a.layoutPerABI[native].Size()*8
	if count == 0 && isLast && !a.hasGuardPage && flexibleArrayLength*t[native].Element.Size <= maxArgumentBytes {
		count = flexibleArrayLength
		whole.arrayPath, whole.length = pos.path, count
		for _, s := range sides {
			whole.start[s], whole.stride[s] = pos.offset[s]/8, t[s].Element.Size
			whole.size[s] = max(whole.size[s], pos.offset[s]/8+count*whole.stride[s])
		}
	}

	for i := range count {
		inner := pos
		inner.path, inner.arrayIndex = fmt.Sprintf("%s[%d]", pos.path, i), max(pos.arrayIndex, i)
		inner.inLastElement, inner.inArrayMiddle = i == count-1, pos.inArrayMiddle || i > 1 && i < count-1
		for _, s := range sides {
			inner.offset[s] += i * t[s].Element.Size * 8
		}
		a.walk(typePair{t[native].Element, t[compat].Element}, inner)
	}
}

// isReachable reports whether a chain of pointers in memory leads to a buffer.
func (a *argument) isReachable(index int, s side, memory memoryImage) bool {
	if index == argumentBuffer {
		return true
	}
	pointer := &a.fields[a.buffers[index].pointer]
	return pointer.get(s, memory) == a.buffers[index].address[s] && a.isReachable(pointer.buffer, s, memory)
}
