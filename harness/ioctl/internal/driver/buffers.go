package driver

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// pendingPointer is a field that has no buffer yet. Those with the lowest rank get one first.
type pendingPointer struct {
	field, rank int
	pointee     typePair
}

// pointeeGuesser returns the struct that a void pointer or an integer seems to point at. isDocumented is set if the
// header says so.
type pointeeGuesser func(f *field) (pointee typePair, found, isDocumented bool)

var addressNamePattern = regexp.MustCompile(`(?i)ptr|addr|pointer|buf|data|user|array|list|table|s$`)

// The ranks of a pointer, of an integer that is named like an address, and of any other wide integer.
const (
	rankOfPointer = iota
	rankOfAddressName
	rankOfInteger
)

// notePointer queues a field if it is a pointer, or is an integer that is wide enough for a native address.
func (a *argument) notePointer(t typePair, index int) {
	switch f := &a.fields[index]; {
	case f.reserved || f.arrayIndex >= flexibleArrayLength:
	case f.kind == uapi.Pointer && t[native].Element.Name == "": // too deep to lay out, as in a linked list: pass NULL
	case f.kind == uapi.Pointer && t[compat].Kind == uapi.Pointer:
		a.pending = append(a.pending, pendingPointer{index, rankOfPointer,
			typePair{t[native].Element, t[compat].Element}})
	case f.kind != uapi.Unsigned || f.bits[native] != 64 || f.narrowerWidth() < 32:
	case addressNamePattern.MatchString(f.member):
		a.pending = append(a.pending, pendingPointer{index, rankOfAddressName, typePair{{}, {}}})
	case f.arrayIndex == 0:
		a.pending = append(a.pending, pendingPointer{index, rankOfInteger, typePair{{}, {}}})
	}
}

// addBuffers gives the queued pointers their buffers, which may queue more pointers.
func (a *argument) addBuffers(guess pointeeGuesser) {
	const maxForPlainIntegers = 12

	for len(a.pending) > 0 && len(a.buffers) <= maxPointeeBuffers {
		slices.SortStableFunc(a.pending, func(x, y pendingPointer) int { return cmp.Compare(x.rank, y.rank) })
		next := a.pending[0]
		if a.pending = a.pending[1:]; next.rank == rankOfInteger && len(a.buffers) > maxForPlainIntegers {
			break
		}
		a.addBuffer(next, guess)
	}
	a.pending = nil
}

// addBuffer adds a buffer that holds an array, because C does not say how many elements a pointer points at.
func (a *argument) addBuffer(p pendingPointer, guess pointeeGuesser) {
	pointer, t := &a.fields[p.field], p.pointee
	pointer.pointeeBuffer = len(a.buffers)
	address, path := firstPointeeAddress+int64(pointer.pointeeBuffer-1)*bufferSpacing, pointer.path
	b := buffer{path: "*" + pointer.path, address: intPair{address, address}, pointer: p.field}
	if t[native].Size == 0 && guess != nil && pointer.buffer == argumentBuffer {
		if guessed, found, isDocumented := guess(pointer); found {
			t, path = guessed, "(("+guessed[native].Name+" *)(uintptr_t)"+path+")"
			if !isDocumented && !uapi.SameLayout(t[native], t[compat]) {
				b.guessedStruct = t[native].Name
			}
		}
	}

	switch size := t[native].Size; {
	case a.bitCountPaths[pointer.path] != "":
		word := &uapi.Type{Kind: uapi.Unsigned, Size: 4}
		path = "((unsigned int *)" + path + ")"
		b.array = array{arrayPath: path, stride: intPair{word.Size, word.Size}, length: bitmapWords}
		t = typePair{arrayOf(word, bitmapWords), arrayOf(word, bitmapWords)}
	case size <= 1 || size > bufferBytes:
		b.untyped = size != 1
		t, path = typePair{bytesType(untypedBytes), bytesType(untypedBytes)}, "((unsigned char *)(uintptr_t)"+path+")"
	default:
		b.holdsLongs = isUnsignedLong(t)
		count := int64(flexibleArrayLength)
		if size > 1024 || pointer.buffer != argumentBuffer {
			count = min(2, bufferBytes/size)
		}
		b.array = array{arrayPath: path, stride: intPair{size, t[compat].Size}, length: count}
		t = typePair{arrayOf(t[native], count), arrayOf(t[compat], count)}
	}

	b.size = intPair{t[native].Size, t[compat].Size}
	a.buffers = append(a.buffers, b)
	a.walk(t, field{
		path: path, member: pointer.member, buffer: pointer.pointeeBuffer, arrayIndex: pointer.arrayIndex,
		inArrayMiddle: pointer.inArrayMiddle,
	})
}

// headerPair is a header as two callers see it.
type headerPair struct {
	definitions [2]uapi.Definitions
	// unusedStructs are the structs that are no part of any ioctl's type, sorted by name.
	unusedStructs []string
}

func newHeaderPair(definitions [2]uapi.Definitions, ioctls []uapi.Ioctl) *headerPair {
	unused := maps.Clone(definitions[native].Structs)
	var markUsed func(t *uapi.Type)
	markUsed = func(t *uapi.Type) {
		if t == nil {
			return
		}
		delete(unused, t.Name)
		markUsed(t.Element)
		for _, m := range t.Members {
			markUsed(m.Type)
		}
	}

	for _, ioctl := range ioctls {
		markUsed(ioctl.Views[0].Argument)
	}
	return &headerPair{definitions, slices.Sorted(maps.Keys(unused))}
}

func (h *headerPair) structNamed(name string) (typePair, bool) {
	t := typePair{h.definitions[native].Structs[name], h.definitions[compat].Structs[name]}
	return t, t[native] != nil && t[compat] != nil
}

var pointerSuffix = regexp.MustCompile(`^(ptr|p|u|user)_|(ie)?s?(_?(ptr|addr|pointer|array|list|p))?$`)

// guessPointee uses the header's comment on the field. Failing that, it looks in unusedStructs for exactly one struct
// whose name matches the field's, such as struct foo_item for the field items_ptr.
func (h *headerPair) guessPointee(f *field) (pointee typePair, found, isDocumented bool) {
	if name := h.definitions[native].DocumentedPointee(f.structName, f.member); name != "" {
		pointee, found = h.structNamed(name)
		return pointee, found, true
	}

	stem := pointerSuffix.ReplaceAllString(f.member, "")
	named := slices.DeleteFunc(slices.Clone(h.unusedStructs), func(name string) bool {
		return !strings.HasSuffix(name, "_"+stem) && !strings.HasSuffix(name, "_"+stem+"y")
	})
	if len(named) != 1 || f.kind != uapi.Pointer && !addressNamePattern.MatchString(f.member) {
		return pointee, false, false
	}

	pointee, found = h.structNamed(named[0])
	return pointee, found, false
}
