package sequence

import (
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// canTrace reports whether another task can be the tracee, and the current task's ABI is one of tracers. An i386 tracer
// has no way to write the registers of a 64-bit task.
func (t *stepContext) canTrace(tracers ...target.ABI) bool {
	return t.other != nil && slices.Contains(tracers, t.self.abi) &&
		(t.self.abi != target.I386 || t.other.abi == target.I386)
}

// generalRegisters chooses a ptrace request that reads or writes all general registers. PTRACE_GETREGSET and
// PTRACE_SETREGSET use the tracee's layout, but PTRACE_GETREGS and PTRACE_SETREGS use the tracer's. wide is true if the
// layout is the 64-bit one.
func (t *stepContext) generalRegisters(verb string) (text string, byRegset, wide bool) {
	if t.oneIn(2) {
		return "PTRACE_" + verb + "REGSET of NT_PRSTATUS", true, t.other.abi != target.I386
	}
	return "PTRACE_" + verb + "REGS", false, t.self.abi != target.I386
}

func ptraceGetRegisters(t *stepContext) {
	if !t.canTrace(target.AMD64, target.X32, target.I386) {
		return
	}

	text, byRegset, wide := t.generalRegisters("GET")
	offset, values := x86Of(t.other).segmentRegisters(wide)
	t.addPtrace(instruction{
		text: text, operation: opPtraceGetRegs,
		arguments: []uint64{boolToUint(byRegset), offset, byteSize(values)}, output: values,
	})
}

// ptraceSetRegisters changes some of the registers, and writes back the others, as a debugger does.
func ptraceSetRegisters(t *stepContext) {
	if !t.canTrace(target.AMD64, target.X32, target.I386) {
		return
	}

	r := x86Of(t.other)
	text, byRegset, wide := t.generalRegisters("SET")
	for range t.random.IntN(3) {
		r.load(t.anySegment(t.other.abi), r.anySelector(t))
	}

	for _, segment := range []int{fs, gs} {
		base, isValid := t.newBase()
		// With a non-null selector, the base can differ from the descriptor's only with FSGSBASE. Keep them equal for
		// an i386 tracee, which could not read memory at a random base.
		canChooseBase := wide && (r.selectors[segment] == 0 || t.FSGSBASE && t.other.abi != target.I386)
		if canChooseBase && isValid && t.oneIn(2) {
			r.bases[segment] = base
		} else if !canChooseBase || r.bases[segment] == unknown {
			r.bases[segment] = r.baseOf(r.selectors[segment])
		}
	}

	offset, values := r.segmentRegisters(wide)
	t.addPtrace(instruction{
		text: text, operation: opPtraceSetRegs,
		arguments: []uint64{boolToUint(byRegset), offset, byteSize(values)}, input: values,
	})
}

// userAreaField returns a register of struct user, and its offset.
func (t *stepContext) userAreaField(name string) (field, uint64) {
	offset, values := x86Of(t.other).segmentRegisters(t.self.abi != target.I386)
	index := slices.IndexFunc(values, func(f field) bool { return f.name == name })
	return values[index], offset + byteSize(values[:index])
}

func ptracePeek(t *stepContext) {
	if !t.canTrace(target.AMD64, target.I386) {
		return
	}

	name := pick(t.random, segmentNames[:]...)
	if t.self.abi == target.AMD64 && t.oneIn(2) {
		name = pick(t.random, "fs_base", "gs_base")
	}

	value, offset := t.userAreaField(name)
	t.addPtrace(instruction{
		text: "PTRACE_PEEKUSER", operation: opPtraceCall, arguments: []uint64{ptracePeekUser, offset, dataAddress},
		output: []field{value},
	})
}

func ptracePoke(t *stepContext) {
	// Skip a 64-bit tracer with an i386 tracee. That tracer sets a selector without its base, so the tracee would then
	// read memory at a wrong base.
	if !t.canTrace(target.AMD64, target.I386) || t.self.abi != t.other.abi && t.other.abi == target.I386 {
		return
	}

	modelPoke := pokeSelector
	if t.self.abi == target.AMD64 && t.oneIn(2) {
		modelPoke = pokeBase
	}

	name, value, isValid := modelPoke(t, x86Of(t.other))
	_, offset := t.userAreaField(name)
	in := instruction{
		text:      fmt.Sprintf("PTRACE_POKEUSER of %s = %#x", name, value),
		operation: opPtraceCall, arguments: []uint64{ptracePokeUser, offset, value},
	}
	if !isValid {
		in.result = errIO
	}
	t.addPtrace(in)
}

// ptracePokeUnusableSelector sets a selector that has no descriptor. The kernel accepts the selector, and replaces it
// with 0 when the tracee next runs.
func ptracePokeUnusableSelector(t *stepContext) {
	if !t.canTrace(target.AMD64, target.I386) {
		return
	}

	const lastEntry = 8191
	r, segment := x86Of(t.other), t.anySegment(t.other.abi)
	selector := pick(t.random,
		ldtSelector(0), ldtSelector(lastEntry), gdtSelector(firstTLSEntry), gdtSelector(lastEntry))
	if loadable, _ := r.loadableSelectors(); slices.Contains(loadable, selector) {
		return
	}

	_, offset := t.userAreaField(segmentNames[segment])
	in := instruction{
		text:      fmt.Sprintf("in task %d, PTRACE_POKEUSER of %s = %#x", t.other.id, segmentNames[segment], selector),
		operation: opPtraceCall, other: t.other.id, arguments: []uint64{ptracePokeUser, offset, selector},
	}

	// Until the task runs, a kernel without FSGSBASE tries to read the base from the descriptor, which does not exist.
	if t.self.abi == target.AMD64 && segment <= gs {
		base, baseOffset := t.userAreaField(segmentNames[segment] + "_base")
		if !t.FSGSBASE {
			base.value = 0
		}
		in.text += ", and PTRACE_PEEKUSER"
		in.arguments, in.output = append(in.arguments, baseOffset), []field{base}
	}

	r.load(segment, selector)
	t.add(in)
	readRegisters(&stepContext{model: t.model, self: t.other})
}

func pokeBase(t *stepContext, r *x86) (name string, base uint64, isValid bool) {
	segment := pick(t.random, fs, gs)
	base, isValid = t.newBase()
	if isValid && (t.FSGSBASE || r.selectors[segment] == 0) {
		r.bases[segment] = base
	}
	return segmentNames[segment] + "_base", base, isValid
}

func pokeSelector(t *stepContext, r *x86) (name string, selector uint64, isValid bool) {
	segment := t.anySegment(t.other.abi)
	selector = r.anySelector(t)
	switch {
	case selector != 0 && t.oneIn(8):
		return segmentNames[segment], selector &^ 1, false // ptrace refuses a selector whose RPL is not 3
	case t.self.abi == target.I386:
		r.selectors[segment], r.bases[segment] = selector, r.baseOf(selector)
	case segment <= gs && (t.FSGSBASE || selector|r.selectors[segment] == 0):
		r.selectors[segment] = selector
	default:
		r.load(segment, selector)
	}
	return segmentNames[segment], selector, true
}

func ptraceArchPrctl(t *stepContext) {
	if !t.canTrace(target.AMD64) {
		return
	}

	in, option, argument := t.modelArchPrctl(x86Of(t.other))
	in.text, in.operation = "PTRACE_ARCH_PRCTL "+in.text, opPtraceCall
	in.arguments = []uint64{x86PtraceArchPrctl, argument, option}
	t.addPtrace(in)
}
