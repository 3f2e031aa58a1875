package sequence

import (
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// userSpaceEnd is TASK_SIZE_MAX with four levels of page tables.
const userSpaceEnd = 1<<47 - 4096

// newBase returns a base for %fs or %gs. System calls must refuse it if isValid is false.
func (t *stepContext) newBase() (base uint64, isValid bool) {
	if t.oneIn(8) {
		return pick[uint64](t.random, userSpaceEnd, 1<<62, 0xffffffff81000000), false
	}

	// Some kernels have had special cases for a base of 0, and for bases that fit in a descriptor.
	anywhere := t.random.Uint64N(userSpaceEnd)
	return pick(t.random, 0, uint64(t.random.Uint32()), userSpaceEnd-1, anywhere, anywhere, anywhere), true
}

// anySegment returns a random segment register that a task can change. For an i386 task it never returns %ds, because
// the task's own data accesses go through that register.
func (t *stepContext) anySegment(abi target.ABI) int {
	if abi == target.I386 {
		return pick(t.random, fs, gs, es)
	}
	return pick(t.random, fs, fs, gs, gs, es, ds)
}

// longModeCall converts the number of an amd64 system call for the current task's ABI. An x32 task adds x32SyscallBit.
func (t *stepContext) longModeCall(number uint64) uint64 {
	if t.self.abi == target.X32 {
		return number | x32SyscallBit
	}
	return number
}

func loadSelector(t *stepContext) {
	r, segment := x86Of(t.self), t.anySegment(t.self.abi)
	selector := r.anySelector(t)
	r.load(segment, selector)
	t.add(instruction{
		text:      fmt.Sprintf("mov %#x to %s", selector, segmentNames[segment]),
		operation: opWrite, arguments: []uint64{uint64(segment), selector},
	})
}

func writeBase(t *stepContext) {
	base, isValid := t.newBase()
	if !t.FSGSBASE || t.self.abi == target.I386 || !isValid {
		return
	}

	segment := pick(t.random, fs, gs)
	x86Of(t.self).bases[segment] = base
	t.add(instruction{
		text:      fmt.Sprintf("wr%sbase %#x", segmentNames[segment], base),
		operation: opWrite, arguments: []uint64{uint64(fsBase + segment), base},
	})
}

// modelArchPrctl models a random arch_prctl on r, and returns its option and argument.
func (t *stepContext) modelArchPrctl(r *x86) (in instruction, option, argument uint64) {
	segment := pick(t.random, fs, gs)
	name := []string{"FS", "GS"}[segment]
	if t.oneIn(3) {
		in = instruction{text: "ARCH_GET_" + name, output: []field{{"the base", r.bases[segment], true}}}
		return in, []uint64{archGetFS, archGetGS}[segment], dataAddress
	}

	base, isValid := t.newBase()
	in.text = fmt.Sprintf("ARCH_SET_%s to %#x", name, base)
	if isValid {
		r.selectors[segment], r.bases[segment] = 0, base
	} else {
		in.result = errPerm
	}
	return in, []uint64{archSetFS, archSetGS}[segment], base
}

func archPrctl(t *stepContext) {
	if t.self.abi == target.I386 {
		return
	}

	in, option, argument := t.modelArchPrctl(x86Of(t.self))
	in.text, in.operation = "arch_prctl "+in.text, opSystemCall
	in.arguments = []uint64{t.longModeCall(amd64ArchPrctl), option, argument}
	t.add(in)
}

func setThreadArea(t *stepContext) {
	if t.self.abi != target.I386 {
		return
	}

	const anyFreeEntry = -1
	r, entry := x86Of(t.self), pick(t.random, t.tlsEntry(), t.tlsEntry(), anyFreeEntry)
	d, input, isValid := t.newTLSDescriptor(entry, true)
	in := instruction{
		text: "set_thread_area", operation: opSystemCall,
		arguments: []uint64{i386SetThreadArea, dataAddress}, input: input,
	}

	free := slices.Index(r.gdt[:], descriptor{})
	switch {
	case !isValid || entry != anyFreeEntry && !isTLSEntry(entry):
		in.result = errInvalid
	case entry != anyFreeEntry:
		r.setTLSEntry(entry, d)
	case free < 0:
		in.result = errSearch
	default:
		r.setTLSEntry(firstTLSEntry+free, d)
		in.output = d.userDesc(firstTLSEntry + free)[:1]
	}
	t.add(in)
}

// expectEntry makes an instruction expect the struct user_desc of a GDT entry, or EINVAL if that is not a TLS entry.
func (r *x86) expectEntry(in instruction, entry int) instruction {
	if isTLSEntry(entry) {
		in.output = r.gdt[entry-firstTLSEntry].userDesc(entry)
	} else {
		in.result = errInvalid
	}
	return in
}

func getThreadArea(t *stepContext) {
	if entry := t.tlsEntry(); t.self.abi == target.I386 {
		t.add(x86Of(t.self).expectEntry(instruction{
			text: "get_thread_area", operation: opSystemCall, arguments: []uint64{i386GetThreadArea, dataAddress},
			input: descriptor{}.userDesc(entry)[:1],
		}, entry))
	}
}

func modifyLDT(t *stepContext) {
	var sharers []*x86
	for _, other := range t.live {
		if other.addressSpace == t.self.addressSpace {
			sharers = append(sharers, x86Of(other))
		}
	}

	entry := t.random.IntN(ldtEntries)
	inUse := slices.ContainsFunc(sharers, func(r *x86) bool { return r.uses(ldtSelector(entry)) })
	d, input := t.newDescriptor(entry, !inUse)
	x86Of(t.self).ldt[entry] = d
	for _, r := range sharers {
		r.descriptorChanged(ldtSelector(entry))
	}

	number := t.longModeCall(amd64ModifyLDT)
	if t.self.abi == target.I386 {
		number = i386ModifyLDT
	}
	t.add(instruction{
		text: "modify_ldt", operation: opSystemCall, input: input,
		arguments: []uint64{number, writeLDT, dataAddress, byteSize(input)},
	})
}
