package sequence

import (
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// The actions in this file generate the test steps in which one x86 task (c.self) accesses the segment registers of
// another (c.tracee). Each updates the model of the registers, and adds the step with its expected result.

// canTrace reports whether another task can be the tracee, and the current task's ABI is one of tracers. An i386 tracer
// has no way to write the registers of a 64-bit task.
func (c *stepContext) canTrace(tracers ...target.ABI) bool {
	return c.tracee != nil && slices.Contains(tracers, c.self.abi) &&
		(c.self.abi != target.I386 || c.tracee.abi == target.I386)
}

// randomRegsRequest chooses a ptrace request that reads or writes all general registers. PTRACE_GETREGSET and
// PTRACE_SETREGSET use the tracee's layout, but PTRACE_GETREGS and PTRACE_SETREGS use the tracer's. is64Bit says
// which layout that is.
func (c *stepContext) randomRegsRequest(verb string) (text string, byRegset, is64Bit bool) {
	if c.oneIn(2) {
		return "PTRACE_" + verb + "REGSET of NT_PRSTATUS", true, c.tracee.abi != target.I386
	}
	return "PTRACE_" + verb + "REGS", false, c.self.abi != target.I386
}

func ptraceGetRegisters(c *stepContext) {
	if !c.canTrace(target.AMD64, target.X32, target.I386) {
		return
	}

	text, byRegset, is64Bit := c.randomRegsRequest("GET")
	offset, values := x86Registers(c.tracee).segmentRegisters(is64Bit)
	c.addPtrace(scriptStep{
		text: text, operation: opPtraceGetRegs,
		arguments: []uint64{boolToUint(byRegset), offset, byteSize(values)}, wantOutput: values,
	})
}

// ptraceSetRegisters changes some of the registers, and writes back the others, as a debugger does.
func ptraceSetRegisters(c *stepContext) {
	if !c.canTrace(target.AMD64, target.X32, target.I386) {
		return
	}

	r := x86Registers(c.tracee)
	text, byRegset, is64Bit := c.randomRegsRequest("SET")
	for range c.random.IntN(3) {
		r.load(c.randomSegment(c.tracee.abi), r.randomSelector(c))
	}

	for _, segment := range []int{fs, gs} {
		base, isValid := c.randomBase()
		// With a non-null selector, the base can differ from the descriptor's only with FSGSBASE. Keep them equal for
		// an i386 tracee, which could not read memory at a random base.
		canChooseBase := is64Bit && (r.selectors[segment] == 0 || c.FSGSBASE && c.tracee.abi != target.I386)
		if canChooseBase && isValid && c.oneIn(2) {
			r.bases[segment] = base
		} else if !canChooseBase || r.bases[segment] == unknownValue {
			r.bases[segment] = r.baseOf(r.selectors[segment])
		}
	}

	offset, values := r.segmentRegisters(is64Bit)
	c.addPtrace(scriptStep{
		text: text, operation: opPtraceSetRegs,
		arguments: []uint64{boolToUint(byRegset), offset, byteSize(values)}, input: values,
	})
}

// userAreaField returns a register of struct user, and its offset.
func (c *stepContext) userAreaField(name string) (namedValue, uint64) {
	offset, values := x86Registers(c.tracee).segmentRegisters(c.self.abi != target.I386)
	index := slices.IndexFunc(values, func(v namedValue) bool { return v.name == name })
	return values[index], offset + byteSize(values[:index])
}

func ptracePeek(c *stepContext) {
	if !c.canTrace(target.AMD64, target.I386) {
		return
	}

	name := pick(c.random, segmentNames[:]...)
	if c.self.abi == target.AMD64 && c.oneIn(2) {
		name = pick(c.random, "fs_base", "gs_base")
	}

	value, offset := c.userAreaField(name)
	c.addPtrace(scriptStep{
		text: "PTRACE_PEEKUSER", operation: opPtraceCall, arguments: []uint64{ptracePeekUser, offset, dataAddress},
		wantOutput: []namedValue{value},
	})
}

func ptracePoke(c *stepContext) {
	// Skip a 64-bit tracer with an i386 tracee. That tracer sets a selector without its base, so the tracee would then
	// read memory at a wrong base.
	if !c.canTrace(target.AMD64, target.I386) || c.self.abi != c.tracee.abi && c.tracee.abi == target.I386 {
		return
	}

	modelPoke := pokeSelector
	if c.self.abi == target.AMD64 && c.oneIn(2) {
		modelPoke = pokeBase
	}

	name, value, isValid := modelPoke(c, x86Registers(c.tracee))
	_, offset := c.userAreaField(name)
	step := scriptStep{
		text:      fmt.Sprintf("PTRACE_POKEUSER of %s = %#x", name, value),
		operation: opPtraceCall, arguments: []uint64{ptracePokeUser, offset, value},
	}
	if !isValid {
		step.wantResult = minusEIO
	}
	c.addPtrace(step)
}

// ptracePokeUnusableSelector sets a selector that has no descriptor. The kernel accepts the selector, and replaces it
// with 0 when the tracee next runs.
func ptracePokeUnusableSelector(c *stepContext) {
	if !c.canTrace(target.AMD64, target.I386) {
		return
	}

	const lastEntry = 8191
	r, segment := x86Registers(c.tracee), c.randomSegment(c.tracee.abi)
	selector := pick(c.random,
		ldtSelector(0), ldtSelector(lastEntry), gdtSelector(firstTLSEntry), gdtSelector(lastEntry))
	if loadable, _ := r.loadableSelectors(); slices.Contains(loadable, selector) {
		return
	}

	_, offset := c.userAreaField(segmentNames[segment])
	step := scriptStep{
		text:      fmt.Sprintf("in task %d, PTRACE_POKEUSER of %s = %#x", c.tracee.id, segmentNames[segment], selector),
		operation: opPtraceCall, otherTask: c.tracee.id, arguments: []uint64{ptracePokeUser, offset, selector},
	}

	// Until the task runs, a kernel without FSGSBASE tries to read the base from the descriptor, which does not exist.
	if c.self.abi == target.AMD64 && isFSOrGS(segment) {
		base, baseOffset := c.userAreaField(segmentNames[segment] + "_base")
		if !c.FSGSBASE {
			base.value = 0
		}
		step.text += ", and PTRACE_PEEKUSER"
		step.arguments, step.wantOutput = append(step.arguments, baseOffset), []namedValue{base}
	}

	r.load(segment, selector)
	c.add(step)
	readRegisters(&stepContext{model: c.model, self: c.tracee})
}

func pokeBase(c *stepContext, r *x86) (name string, base uint64, isValid bool) {
	segment := pick(c.random, fs, gs)
	base, isValid = c.randomBase()
	if isValid && (c.FSGSBASE || r.selectors[segment] == 0) {
		r.bases[segment] = base
	}
	return segmentNames[segment] + "_base", base, isValid
}

func pokeSelector(c *stepContext, r *x86) (name string, selector uint64, isValid bool) {
	segment := c.randomSegment(c.tracee.abi)
	selector = r.randomSelector(c)
	switch {
	case selector != 0 && c.oneIn(8):
		return segmentNames[segment], selector &^ 1, false // ptrace refuses a selector whose RPL is not 3
	case c.self.abi == target.I386:
		r.selectors[segment], r.bases[segment] = selector, r.baseOf(selector)
	case isFSOrGS(segment) && (c.FSGSBASE || selector|r.selectors[segment] == 0):
		r.selectors[segment] = selector
	default:
		r.load(segment, selector)
	}
	return segmentNames[segment], selector, true
}

func ptraceArchPrctl(c *stepContext) {
	if !c.canTrace(target.AMD64) {
		return
	}

	step, option, argument := c.modelArchPrctl(x86Registers(c.tracee))
	step.text, step.operation = "PTRACE_ARCH_PRCTL "+step.text, opPtraceCall
	step.arguments = []uint64{x86PtraceArchPrctl, argument, option}
	c.addPtrace(step)
}
