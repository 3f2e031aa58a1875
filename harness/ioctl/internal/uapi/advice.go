package uapi

import (
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Difference is a property of an ioctl that is not the same for all callers. A caller is an ABI and a width of
// time_t, and a View is the ioctl's number and argument layout for one caller.
type Difference string

// An ioctl can differ in its request number, or in the layout of its argument.
const (
	InNumber Difference = "number"
	InLayout Difference = "layout"
)

// Differs says what differs between any two callers. It is empty for a portable ioctl.
func (i Ioctl) Differs() []Difference {
	differs, first := []Difference{}, i.Views[0]
	if len(i.UndefinedFor) > 0 || slices.ContainsFunc(i.Views, func(v View) bool { return v.Number != first.Number }) {
		differs = append(differs, InNumber)
	}
	if slices.ContainsFunc(i.Views, func(v View) bool { return !v.SameLayout(first) }) {
		differs = append(differs, InLayout)
	}
	return differs
}

// Need is what a driver must do for a 32-bit caller.
type Need string

// The values of Need, from the least work for the driver to the most.
const (
	PointerOnly   Need = "compat_ptr_ioctl"
	NumberMapping Need = "number mapping"
	Translation   Need = "translation"
)

var needsInOrder = []Need{PointerOnly, NumberMapping, Translation}

// Need returns what the driver must do for a view. It returns "" for a native caller, if the ioctl is not defined for
// the native caller, and if the sizes are the same but there is no type to compare.
func (i Ioctl) Need(v View) Need {
	switch native, ok := i.View(v.Caller.Native()); {
	case !ok || native.Caller == v.Caller:
		return ""
	case !native.SameLayout(v):
		return Translation
	case i.isUntyped():
		return ""
	case native.Number != v.Number:
		return NumberMapping
	}
	return PointerOnly
}

// Topic is what a note is about.
type Topic string

// The values of Topic. Ioctl.Notes has the text for each.
const (
	SameNumber    Topic = "same-number"
	PointerAsSize Topic = "pointer-as-size"
	NestedPointer Topic = "nested-pointer"
	U64Alignment  Topic = "u64-alignment"
	Padding       Topic = "padding"
	Undefined     Topic = "undefined"
)

// Note is a hazard in an ioctl's definition.
type Note struct {
	Topic Topic  `json:"topic"`
	Text  string `json:"text"`
}

// Notes lists the hazards, the worst first.
func (i Ioctl) Notes() (notes []Note) {
	add := func(topic Topic, format string, details ...string) {
		if len(details) > 0 {
			notes = append(notes, Note{topic, fmt.Sprintf(format, strings.Join(details, ", "))})
		}
	}

	add(SameNumber, "DANGER: the same number has different layouts, "+
		"so a driver that does not translate silently misreads it: %s", i.ambiguousCallers()...)
	first := i.Views[0]
	if first.SizeOfPointer && first.Argument == nil {
		add(PointerAsSize, "the number encodes the size of the pointer %s, and the pointed-to type is unknown; "+
			"give its type with --arg", first.Declared)
	} else if first.SizeOfPointer {
		add(PointerAsSize, "the number encodes the size of the pointer %s, not of the pointed-to type",
			first.Declared)
	}

	add(NestedPointer, "nested pointers, which need compat_ptr(): %s",
		first.Argument.find(func(m Member) bool { return m.Type.Kind == Pointer && m.Name != "" })...)
	add(U64Alignment, "i386 aligns 64-bit fields to 4 bytes, and every other ABI to 8: %s; "+
		"use __aligned_u64, or compat_u64 in the driver", i.misalignedOnI386()...)

	for _, group := range groupBy(i.Views, func(a, b View) bool { return slices.Equal(a.padding(), b.padding()) }) {
		onCallers := " on " + callersOf(group)
		if len(group) == len(i.Views) {
			onCallers = ""
		}
		add(Padding, "implicit padding"+onCallers+": %s", group[0].padding()...)
	}

	if len(i.UndefinedFor) > 0 {
		add(Undefined, "the header does not define it for %s", joinCallers(i.UndefinedFor))
	}
	return notes
}

// ambiguousCallers lists the pairs of callers on one kernel that have the same number but different layouts.
func (i Ioctl) ambiguousCallers() (pairs []string) {
	for index, v := range i.Views {
		if earlier := slices.IndexFunc(i.Views[:index], func(other View) bool {
			return other.Caller.Kernel() == v.Caller.Kernel() && other.Number == v.Number && !other.SameLayout(v)
		}); earlier >= 0 {
			pairs = append(pairs, fmt.Sprintf("%s versus %s", v.Caller, i.Views[earlier].Caller))
		}
	}
	return pairs
}

// misalignedOnI386 returns the 64-bit fields that are 8-byte aligned on amd64 but not on i386. If there are none, but
// i386's 4-byte alignment makes the struct shorter, it returns all 64-bit fields.
func (i Ioctl) misalignedOnI386() []string {
	i386, _ := i.View(Caller{ABI: target.I386})
	native, _ := i.View(Caller{ABI: target.AMD64})
	if i386.Argument == nil || native.Argument == nil || i386.SameLayout(native) {
		return nil
	}

	is64Bit := func(m Member) bool {
		return m.Type.Size == 8 && (m.Type.Kind == Signed || m.Type.Kind == Unsigned || m.Type.Kind == Opaque)
	}

	alignedOnAMD64 := native.Argument.find(func(m Member) bool { return is64Bit(m) && m.Offset%64 == 0 })
	misaligned := i386.Argument.find(func(m Member) bool {
		return is64Bit(m) && m.Offset%64 != 0 && slices.Contains(alignedOnAMD64, m.Name)
	})
	if len(misaligned) == 0 && i386.Size()%8 != 0 && native.Size()%8 == 0 {
		return i386.Argument.find(is64Bit)
	}
	return misaligned
}

func (v View) padding() (holes []string) {
	for _, hole := range v.Argument.Holes() {
		holes = append(holes, fmt.Sprintf("%s after %s", report.Plural(int(hole.Size), "byte"), hole.After))
	}
	return holes
}

func groupBy(views []View, same func(a, b View) bool) (groups [][]View) {
	for _, v := range views {
		if index := slices.IndexFunc(groups, func(group []View) bool { return same(group[0], v) }); index >= 0 {
			groups[index] = append(groups[index], v)
		} else {
			groups = append(groups, []View{v})
		}
	}
	return groups
}

func callersOf(views []View) string {
	callers := make([]Caller, len(views))
	for i, v := range views {
		callers[i] = v.Caller
	}
	return joinCallers(callers)
}

func joinCallers(callers []Caller) string { return strings.Trim(fmt.Sprint(callers), "[]") }
