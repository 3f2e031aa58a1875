package driver

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// side is one of the two callers that are compared.
type side int

const (
	native side = iota
	narrow
)

var sides = []side{native, narrow}

// A caller's memory holds the buffers behind nested pointers, and at its very end the argument.
// Bit 31 of its address is set, so that a pointer that is sign-extended faults.
const (
	memoryStart      = 0x9000_0000
	memorySize       = 1 << 20
	maxArgumentBytes = 256 << 10
	bufferBytes      = 32 << 10
	maxBuffers       = 16
	// openEndBytes follow an argument whose end is not known.
	openEndBytes = 4096
	// Of a long array only so many elements are filled, and of the text behind a pointer compared.
	filledElements, textBytes = 4, 64
)

// block is the argument itself, which comes first, or what a pointer in it points at.
type block struct {
	path          string
	address, size [2]int64
}

// cell is one number or pointer, as each side has it.
type cell struct {
	path         string // a C lvalue
	kind         uapi.Kind
	block        int
	offset, bits [2]int64
	bitField     bool
	target       int // the block that a pointer is given, or 0
	// fixed cells are left at zero: they are reserved, or deep in an array.
	fixed bool
	// union is the outermost union of differing layout around the cell, and member its member there.
	union  string
	member int
}

func (c cell) moved() bool {
	return c.offset[native] != c.offset[narrow] || c.bits[native] != c.bits[narrow]
}

func (c cell) name() string { return describe(c.path) }

func describe(path string) string {
	return strings.NewReplacer("(*arg)", "the argument", "arg->", "").Replace(path)
}

// fit cuts a value to the narrower of the two widths.
func (c cell) fit(value int64) int64 {
	return extend(value, min(c.bits[native], c.bits[narrow]), c.kind)
}

func extend(value, bits int64, kind uapi.Kind) int64 {
	if kind == uapi.Signed {
		return value << (64 - bits) >> (64 - bits)
	}
	return int64(uint64(value) << (64 - bits) >> (64 - bits))
}

// image is the bytes of each block.
type image [][]byte

// All five ABIs are little-endian.
func (c cell) get(s side, from image) (value int64) {
	for bit := range c.bits[s] {
		at := c.offset[s] + bit
		value |= int64(from[c.block][at/8]>>(at%8)&1) << bit
	}
	return extend(value, c.bits[s], c.kind)
}

func (c cell) set(s side, in image, value int64) {
	for bit := range c.bits[s] {
		at := c.offset[s] + bit
		in[c.block][at/8] = in[c.block][at/8]&^(1<<(at%8)) | byte(value>>bit&1)<<(at%8)
	}
}

// argument is an ioctl's argument in the layouts of two callers.
type argument struct {
	views  [2]uapi.View
	blocks []block
	cells  []cell
	// guarded is set if the hole begins right at its end.
	guarded bool
}

func (a argument) typed() bool {
	return a.views[native].Argument != nil && a.views[narrow].Argument != nil
}

func newArgument(nativeView, narrowView uapi.View) argument {
	a := argument{views: [2]uapi.View{nativeView, narrowView}, blocks: []block{{path: "(*arg)"}}}
	types := [2]*uapi.Type{nativeView.Argument, narrowView.Argument}
	if a.guarded = a.typed() && !types[native].IsOpenEnded(); !a.typed() {
		a.guarded = nativeView.Size() > 0
		for _, s := range sides {
			if types[s] = bytesType(a.views[s].Size()); !a.guarded {
				types[s] = bytesType(openEndBytes / 8)
			}
		}
	}
	for _, s := range sides {
		a.blocks[0].size[s], a.blocks[0].address[s] = types[s].Size, memoryStart+memorySize-types[s].Size
		if !a.guarded {
			a.blocks[0].address[s] = memoryStart + memorySize - maxArgumentBytes - openEndBytes
		}
	}
	a.walk(types, cell{path: "(*arg)"})
	return a
}

func bytesType(count int64) *uapi.Type {
	return &uapi.Type{Kind: uapi.Array, Size: count, Count: count, Element: &uapi.Type{Kind: uapi.Unsigned, Size: 1}}
}

// No caller sets these. ALSA's indirect is obsolete, and only its compat handler still refuses it.
var reservedName = regexp.MustCompile(`(?i)reserved|unused|spare|mbz|obsolete|deprecated|^indirect$|^_*(pad|res[v_\d]|rsv)|_pad`)

// walk adds the cells of a type. at says where it lies.
func (a *argument) walk(t [2]*uapi.Type, at cell) {
	if (t[native].Kind >= uapi.Array || t[narrow].Kind >= uapi.Array) && t[native].Kind != t[narrow].Kind {
		return
	}
	switch at.kind = t[native].Kind; at.kind {
	case uapi.Struct, uapi.Union:
		a.walkMembers(t, at)
	case uapi.Array:
		a.walkElements(t, at)
	default:
		if !at.bitField {
			at.bits = [2]int64{t[native].Size * 8, t[narrow].Size * 8}
		}
		if min(at.bits[native], at.bits[narrow]) == 0 || max(at.bits[native], at.bits[narrow]) > 64 {
			return
		}
		if at.kind == uapi.Pointer && t[narrow].Kind == uapi.Pointer && at.union == "" && !at.fixed && len(a.blocks) <= maxBuffers {
			at.target = len(a.blocks)
		}
		if a.cells = append(a.cells, at); at.target != 0 {
			a.walkBehind([2]*uapi.Type{t[native].Element, t[narrow].Element}, at)
		}
	}
}

func (a *argument) walkMembers(t [2]*uapi.Type, at cell) {
	opens := at.kind == uapi.Union && at.union == "" && !uapi.SameLayout(t[native], t[narrow])
	others := slices.Clone(t[narrow].Members)
	for i, ours := range t[native].Members {
		// Anonymous members pair off in order.
		found := slices.IndexFunc(others, func(m uapi.Member) bool { return m.Name == ours.Name })
		if found < 0 {
			continue
		}
		theirs, inner := others[found], at
		others = slices.Delete(others, found, found+1)
		if pointer, isWhole := strings.CutPrefix(at.path, "(*"); ours.Name != "" && isWhole && strings.HasSuffix(pointer, ")") {
			inner.path = strings.TrimSuffix(pointer, ")") + "->" + ours.Name
		} else if ours.Name != "" {
			inner.path += "." + ours.Name
		}
		inner.offset = [2]int64{at.offset[native] + ours.Offset, at.offset[narrow] + theirs.Offset}
		inner.bits, inner.bitField = [2]int64{ours.Bits(), theirs.Bits()}, ours.Width > 0
		if inner.fixed = at.fixed || reservedName.MatchString(ours.Name); opens {
			inner.union, inner.member = fmt.Sprintf("the union at byte %d of %s", at.offset[native]/8, describe(a.blocks[at.block].path)), i
		}
		a.walk([2]*uapi.Type{ours.Type, theirs.Type}, inner)
	}
}

func (a *argument) walkElements(t [2]*uapi.Type, at cell) {
	if t[native].Count != t[narrow].Count && t[native].Element.Size != t[narrow].Element.Size {
		// A bitmap in longs, whose bytes mean the same.
		t, at.path = [2]*uapi.Type{bytesType(t[native].Size), bytesType(t[narrow].Size)}, "((unsigned char *)"+at.path+")"
	}
	count := min(t[native].Count, t[narrow].Count)
	if room := maxArgumentBytes - at.offset[native]/8; count == 0 && at.block == 0 && !a.guarded && at.offset[native]+64 > a.blocks[0].size[native]*8 && t[native].Element.Size <= room {
		count = 1
		for _, s := range sides {
			a.blocks[0].size[s] = max(a.blocks[0].size[s], at.offset[s]/8+t[s].Element.Size)
		}
	}
	for i := range count {
		inner := at
		inner.path, inner.fixed = fmt.Sprintf("%s[%d]", at.path, i), at.fixed || i >= filledElements
		for _, s := range sides {
			inner.offset[s] += i * t[s].Element.Size * 8
		}
		a.walk([2]*uapi.Type{t[native].Element, t[narrow].Element}, inner)
	}
}

// walkBehind gives a pointer a buffer, which lies at the same address for both sides.
func (a *argument) walkBehind(t [2]*uapi.Type, pointer cell) {
	address, path := memoryStart+int64(pointer.target-1)*bufferBytes, "(*"+pointer.path+")"
	if t[native].Size == 1 {
		t, path = [2]*uapi.Type{bytesType(textBytes), bytesType(textBytes)}, "((unsigned char *)"+pointer.path+")"
	} else if t[native].Size > bufferBytes {
		t = [2]*uapi.Type{{}, {}}
	}
	a.blocks = append(a.blocks, block{pointer.path, [2]int64{address, address}, [2]int64{t[native].Size, t[narrow].Size}})
	a.walk(t, cell{path: path, block: pointer.target})
}
