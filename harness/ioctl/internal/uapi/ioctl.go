package uapi

import (
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/target"
)

// Number is an ioctl's request number. All five ABIs encode it in the same way.
type Number uint32

const maxSize = 1<<14 - 1 // _IOC_SIZEMASK

// Size returns the argument size that is encoded in the number.
func (n Number) Size() int64 { return int64(n >> 16 & maxSize) }

// Writes reports whether the number has _IOC_WRITE: the caller passes data in.
func (n Number) Writes() bool { return n>>30&1 != 0 }

// Reads reports whether the number has _IOC_READ: the caller gets data back.
func (n Number) Reads() bool { return n>>31 != 0 }

func (n Number) String() string { return fmt.Sprintf("0x%08x", uint32(n)) }

// Caller is a kind of program that calls an ioctl: its ABI, and the width of its time_t.
type Caller struct {
	ABI target.ABI
	// TimeBits is 0 for the release's default.
	TimeBits int
}

// String returns a name such as armv7 or armv7-time32.
func (c Caller) String() string {
	if c.TimeBits == 0 {
		return string(c.ABI)
	}
	return fmt.Sprintf("%s-time%d", c.ABI, c.TimeBits)
}

// Kernel returns the 64-bit architecture that runs the caller.
func (c Caller) Kernel() target.Arch {
	for _, arch := range target.Arches {
		if arch.Native().Info().LongBytes == 8 && slices.Contains(arch.Info().ABIs, c.ABI) {
			return arch
		}
	}
	return ""
}

// Native returns the 64-bit caller on the same kernel as c.
func (c Caller) Native() Caller { return Caller{ABI: c.Kernel().Native()} }

// View is an ioctl as one caller sees it.
type View struct {
	Caller Caller
	Number Number
	// Declared is the type as written in the macro. Argument is its layout, or nil if that is unknown.
	Declared string
	Argument *Type
	// SizeOfPointer is set if the macro names a pointer type. Argument is then what that points at.
	SizeOfPointer bool
	// PlainNumber is set for a number that does not use _IO, and so does not say whether there is an argument.
	PlainNumber bool
	Usage       FieldUsage
	Proof       *Proof
}

// FieldUsage says which fields of an argument an ioctl uses. A header cannot say that, so it is known only for some of
// the kernel's own ioctls.
type FieldUsage struct {
	// UnionMembers are the names of the members that the ioctl uses. A union without such a member may use any.
	UnionMembers []string
	// Unused are the fields that the kernel neither reads nor sets to anything but zero.
	Unused FieldNames
	// ABIDependent are the fields in which a correct kernel gives a 32-bit caller another value than a native caller.
	ABIDependent FieldNames
	// VoidPointee, if set, is the struct that the argument's void pointer points to, such as "struct xfs_bstat".
	VoidPointee string
}

// FieldNames are fields of an argument, such as "hreq.path". A struct or an array stands for all that it contains.
// "[1]" is an element of an argument that is an array.
type FieldNames []string

// Contain reports whether a field, such as "lo_init[1]", is one of the named fields or is a part of one.
func (names FieldNames) Contain(field string) bool {
	field = strings.TrimPrefix(field, "the argument") // as in "the argument[1].d_name"
	return slices.ContainsFunc(names, func(name string) bool {
		rest, isPrefix := strings.CutPrefix(field, name)
		return isPrefix && (rest == "" || rest[0] == '.' || rest[0] == '[')
	})
}

// WithUsedMember returns a union as a struct that has only the member in use, if that member is known. It returns any
// other type unchanged.
func (u FieldUsage) WithUsedMember(t *Type) *Type {
	used := slices.IndexFunc(t.Members, func(m Member) bool { return slices.Contains(u.UnionMembers, m.Name) })
	if t.Kind != Union || used < 0 {
		return t
	}
	return &Type{Name: t.Name, Kind: Struct, Size: t.Size, Members: t.Members[used : used+1]}
}

// Size returns the argument's size, as far as the header gives it.
func (v View) Size() int64 {
	if v.Argument != nil {
		return v.Argument.Size
	} else if v.SizeOfPointer {
		return 0
	}
	return v.Number.Size()
}

// SameLayout reports whether the argument has the same layout for two callers.
func (v View) SameLayout(other View) bool {
	return v.Size() == other.Size() && SameLayout(v.Argument, other.Argument)
}

func (v View) same(other View) bool { return v.Number == other.Number && v.SameLayout(other) }

// Verdict says whether a driver handles a 32-bit caller correctly.
type Verdict string

// The verdicts. Translated means that the driver handles the 32-bit call correctly.
const (
	Translated   Verdict = "translated"
	Broken       Verdict = "broken"
	Inconclusive Verdict = "inconclusive"
)

// Proof is the result of calling the driver in a guest.
type Proof struct {
	Verdict Verdict
	// Evidence says what was observed, or why the result is inconclusive.
	Evidence string
	// Kind is the class of a broken ioctl's bug, without any values: the errno that only the 32-bit caller gets, or
	// "accepts", "blocks", "leak", "result", "field NAME", "stores", "log", "out of memory" or "kernel fault".
	// docs/ioctl-proofs.md describes the comparisons behind them.
	Kind string
	// Reproducer is the path of a C file that shows what is broken.
	Reproducer string
	// KernelFault is set if the kernel crashed or warned in any call, for either caller. Evidence has the message.
	KernelFault bool
	// PreventsPass is set if an inconclusive verdict must prevent a pass even for a portable ioctl. That is so if a run
	// failed, if the 32-bit and native calls behaved differently, or if the layout behind a pointer differs.
	PreventsPass bool
}

// Ioctl is one request, with a view for each caller for which the header defines it. A caller with a non-default width
// of time_t has a view only if its number or layout differs from that of the default width.
type Ioctl struct {
	Name  string
	Views []View
	// UndefinedFor are the callers for which the header does not define it.
	UndefinedFor []Caller
}

// View returns what one caller sees.
func (i Ioctl) View(caller Caller) (View, bool) {
	if index := slices.IndexFunc(i.Views, func(v View) bool { return v.Caller == caller }); index >= 0 {
		return i.Views[index], true
	}
	return View{}, false
}

func (i *Ioctl) add(caller Caller, v View) {
	if defaultView, ok := i.View(Caller{ABI: caller.ABI}); !ok || !defaultView.same(v) {
		v.Caller = caller
		i.Views = append(i.Views, v)
	}
}

// Problem is a macro that does not compile, or the header itself if Name is empty.
type Problem struct {
	Name    string   `json:"name,omitempty"`
	Callers []Caller `json:"abis"`
	Reason  string   `json:"reason"`
}

// Report is the result of reading a header.
type Report struct {
	Header   string
	Ioctls   []Ioctl
	Problems []Problem
	// Supplied are the headers that abilab added, because the header needs them and does not include them.
	Supplied []string
	// Preambles has an entry for each caller for which the header compiles. It is empty if the header has no ioctls.
	Preambles map[Caller]Preamble
}

func (r *Report) addProblem(name, reason string, caller Caller) {
	index := slices.IndexFunc(r.Problems, func(p Problem) bool { return p.Name == name && p.Reason == reason })
	if index < 0 {
		r.Problems = append(r.Problems, Problem{name, []Caller{caller}, reason})
	} else if !slices.Contains(r.Problems[index].Callers, Caller{ABI: caller.ABI}) {
		r.Problems[index].Callers = append(r.Problems[index].Callers, caller)
	}
}
