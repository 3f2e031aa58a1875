package driver

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// side is one of the two callers that are compared: the native 64-bit one, or the 32-bit compat one.
type side int

const (
	native side = iota
	compat
)

var sides = []side{native, compat}

// These types have one value for each side.
type (
	intPair   [2]int64
	typePair  [2]*uapi.Type
	errnoPair [2]syscall.Errno
)

// A caller maps memorySize bytes at memoryStart, followed by a guard page. The buffers for nested pointers are at the
// start of this memory, and the ioctl's argument is at the end. Bit 31 of memoryStart is set, so a driver that
// sign-extends a 32-bit pointer gets a fault.
const (
	memoryStart      = 0x9000_0000
	memorySize       = 1 << 20
	maxArgumentBytes = 256 << 10
	bufferBytes      = 32 << 10
	maxBuffers       = 16
	// unknownSizeBytes is the extra space after an argument whose size is not known.
	unknownSizeBytes = 4096
	// Trials fill only the first filledElements elements of an array. Only the first textBytes bytes that a char
	// pointer points at are compared.
	filledElements, textBytes = 4, 64
)

// block is a range of the caller's memory. Block 0 is the argument, and the others are buffers for its pointers.
type block struct {
	path          string
	address, size intPair
}

// field is one integer or pointer in a block, with its offset and width for each side.
type field struct {
	path         string // a C lvalue
	kind         uapi.Kind
	block        int
	offset, bits intPair
	bitField     bool
	target       int // the block that a pointer points at, or 0
	// keepZero is set for a reserved field, and for an array element after the first filledElements.
	keepZero bool
	// union is the name, for messages, of the outermost union that contains this field and whose layout differs between
	// the sides. It is "" if there is none. member is the index of the union member that contains this field.
	union  string
	member int
}

// layoutDiffers reports whether the field's offset or width differs between the two sides.
func (f field) layoutDiffers() bool {
	return f.offset[native] != f.offset[compat] || f.bits[native] != f.bits[compat]
}

func (f field) name() string { return displayPath(f.path) }

// displayPath shortens a C lvalue for use in a message.
func displayPath(path string) string {
	return strings.NewReplacer("(*arg)", "the argument", "arg->", "").Replace(path)
}

// truncate cuts a value to the narrower of the field's two widths.
func (f field) truncate(value int64) int64 {
	return extend(value, min(f.bits[native], f.bits[compat]), f.kind)
}

// extend sign-extends or zero-extends the low bits of a value.
func extend(value, bits int64, kind uapi.Kind) int64 {
	if kind == uapi.Signed {
		return value << (64 - bits) >> (64 - bits)
	}
	return int64(uint64(value) << (64 - bits) >> (64 - bits))
}

// image is a copy of the caller's memory: the content of each block.
type image [][]byte

// get reads the field from an image. All five ABIs are little-endian.
func (f field) get(s side, from image) (value int64) {
	for bit := range f.bits[s] {
		pos := f.offset[s] + bit
		value |= int64(from[f.block][pos/8]>>(pos%8)&1) << bit
	}
	return extend(value, f.bits[s], f.kind)
}

func (f field) set(s side, in image, value int64) {
	for bit := range f.bits[s] {
		pos := f.offset[s] + bit
		in[f.block][pos/8] = in[f.block][pos/8]&^(1<<(pos%8)) | byte(value>>bit&1)<<(pos%8)
	}
}

// argument is an ioctl's argument in the layouts of two callers.
type argument struct {
	views  [2]uapi.View
	blocks []block
	fields []field
	// guarded is set if the guard page starts right after the argument.
	guarded bool
}

// hasKnownType reports whether the argument's type is known for both sides.
func (a argument) hasKnownType() bool {
	return a.views[native].Argument != nil && a.views[compat].Argument != nil
}

func newArgument(nativeView, compatView uapi.View) argument {
	a := argument{views: [2]uapi.View{nativeView, compatView}, blocks: []block{{path: "(*arg)"}}}
	types := typePair{nativeView.Argument, compatView.Argument}
	a.guarded = a.hasKnownType() && !types[native].IsOpenEnded()
	if !a.hasKnownType() {
		a.guarded = nativeView.Size() > 0
		for _, s := range sides {
			types[s] = bytesType(a.views[s].Size())
			if !a.guarded {
				types[s] = bytesType(unknownSizeBytes / 8)
			}
		}
	}

	for _, s := range sides {
		a.blocks[0].size[s], a.blocks[0].address[s] = types[s].Size, memoryStart+memorySize-types[s].Size
		if !a.guarded {
			a.blocks[0].address[s] = memoryStart + memorySize - maxArgumentBytes - unknownSizeBytes
		}
	}

	a.walk(types, field{path: "(*arg)"})
	return a
}

func bytesType(count int64) *uapi.Type {
	return &uapi.Type{Kind: uapi.Array, Size: count, Count: count, Element: &uapi.Type{Kind: uapi.Unsigned, Size: 1}}
}

// reservedName matches the names of fields that no caller sets. It includes ALSA's obsolete field "indirect", because
// ALSA's compat handler rejects a non-zero value there and its native handler does not.
var reservedName = regexp.MustCompile(
	`(?i)reserved|unused|spare|mbz|obsolete|deprecated|^indirect$|^_*(pad|res[v_\d]|rsv)|_pad`)

// walk adds the integers and pointers in a type to a.fields. pos has the path, block and offsets at which the type
// starts.
func (a *argument) walk(t typePair, pos field) {
	if (t[native].Kind >= uapi.Array || t[compat].Kind >= uapi.Array) && t[native].Kind != t[compat].Kind {
		return
	}

	switch pos.kind = t[native].Kind; pos.kind {
	case uapi.Struct, uapi.Union:
		a.walkMembers(t, pos)
	case uapi.Array:
		a.walkElements(t, pos)
	default:
		if !pos.bitField {
			pos.bits = intPair{t[native].Size * 8, t[compat].Size * 8}
		}
		if min(pos.bits[native], pos.bits[compat]) == 0 || max(pos.bits[native], pos.bits[compat]) > 64 {
			return
		}
		if pos.kind == uapi.Pointer && t[compat].Kind == uapi.Pointer && pos.union == "" && !pos.keepZero &&
			len(a.blocks) <= maxBuffers {
			pos.target = len(a.blocks)
		}
		a.fields = append(a.fields, pos)
		if pos.target != 0 {
			a.walkPointee(typePair{t[native].Element, t[compat].Element}, pos)
		}
	}
}

func (a *argument) walkMembers(t typePair, pos field) {
	startsUnion := pos.kind == uapi.Union && pos.union == "" && !uapi.SameLayout(t[native], t[compat])
	compatMembers := slices.Clone(t[compat].Members)
	for i, nativeMember := range t[native].Members {
		// Anonymous members are matched in order.
		index := slices.IndexFunc(compatMembers, func(m uapi.Member) bool { return m.Name == nativeMember.Name })
		if index < 0 {
			continue
		}

		compatMember, inner := compatMembers[index], pos
		compatMembers = slices.Delete(compatMembers, index, index+1)
		pointer, isDereference := strings.CutPrefix(pos.path, "(*")
		if nativeMember.Name != "" && isDereference && strings.HasSuffix(pointer, ")") {
			inner.path = strings.TrimSuffix(pointer, ")") + "->" + nativeMember.Name
		} else if nativeMember.Name != "" {
			inner.path += "." + nativeMember.Name
		}

		inner.offset = intPair{pos.offset[native] + nativeMember.Offset, pos.offset[compat] + compatMember.Offset}
		inner.bits, inner.bitField = intPair{nativeMember.Bits(), compatMember.Bits()}, nativeMember.Width > 0
		inner.keepZero = pos.keepZero || reservedName.MatchString(nativeMember.Name)
		if startsUnion {
			inner.union = fmt.Sprintf("the union at byte %d of %s",
				pos.offset[native]/8, displayPath(a.blocks[pos.block].path))
			inner.member = i
		}

		a.walk(typePair{nativeMember.Type, compatMember.Type}, inner)
	}
}

func (a *argument) walkElements(t typePair, pos field) {
	if t[native].Count != t[compat].Count && t[native].Element.Size != t[compat].Element.Size {
		// This is a bitmap of longs, so its bytes mean the same to both sides.
		t = typePair{bytesType(t[native].Size), bytesType(t[compat].Size)}
		pos.path = "((unsigned char *)" + pos.path + ")"
	}

	count := min(t[native].Count, t[compat].Count)
	isLast := pos.block == 0 && pos.offset[native]+64 > a.blocks[0].size[native]*8
	if count == 0 && isLast && !a.guarded && t[native].Element.Size <= maxArgumentBytes-pos.offset[native]/8 {
		// Give a flexible array at the end of the argument one element.
		count = 1
		for _, s := range sides {
			a.blocks[0].size[s] = max(a.blocks[0].size[s], pos.offset[s]/8+t[s].Element.Size)
		}
	}

	for i := range count {
		inner := pos
		inner.path, inner.keepZero = fmt.Sprintf("%s[%d]", pos.path, i), pos.keepZero || i >= filledElements
		for _, s := range sides {
			inner.offset[s] += i * t[s].Element.Size * 8
		}
		a.walk(typePair{t[native].Element, t[compat].Element}, inner)
	}
}

// walkPointee adds a buffer for a pointer to point at. The buffer has the same address for both sides.
func (a *argument) walkPointee(t typePair, pointer field) {
	address, path := memoryStart+int64(pointer.target-1)*bufferBytes, "(*"+pointer.path+")"
	if t[native].Size == 1 {
		t, path = typePair{bytesType(textBytes), bytesType(textBytes)}, "((unsigned char *)"+pointer.path+")"
	} else if t[native].Size > bufferBytes {
		t = typePair{{}, {}}
	}

	a.blocks = append(a.blocks, block{
		pointer.path, intPair{address, address}, intPair{t[native].Size, t[compat].Size},
	})

	a.walk(t, field{path: path, block: pointer.target})
}
