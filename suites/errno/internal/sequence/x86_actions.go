package sequence

import (
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// The actions in this file generate the test steps in which an x86 task accesses its own segment registers and
// descriptors. Each updates the model of the registers, and adds the step with its expected result to the script.

// userSpaceEnd is TASK_SIZE_MAX with four levels of page tables.
const userSpaceEnd = 1<<47 - 4096

// randomBase returns a base for %fs or %gs. System calls must refuse it if isValid is false.
func (c *stepContext) randomBase() (base uint64, isValid bool) {
	if c.oneIn(8) {
		return pick[uint64](c.random, userSpaceEnd, 1<<62, 0xffffffff81000000), false
	}

	// Some kernels have had special cases for a base of 0, and for bases that fit in a descriptor.
	anyAddress := c.random.Uint64N(userSpaceEnd)
	return pick(c.random, 0, uint64(c.random.Uint32()), userSpaceEnd-1, anyAddress, anyAddress, anyAddress), true
}

// randomSegment returns a random segment register that a task can change. For an i386 task it never returns %ds,
// because the task's own data accesses go through that register.
func (c *stepContext) randomSegment(abi target.ABI) int {
	if abi == target.I386 {
		return pick(c.random, fs, gs, es)
	}
	return pick(c.random, fs, fs, gs, gs, es, ds)
}

// amd64OrX32Syscall converts the number of an amd64 system call for the current task's ABI.
func (c *stepContext) amd64OrX32Syscall(number uint64) uint64 {
	if c.self.abi == target.X32 {
		return number | x32SyscallBit
	}
	return number
}

func loadSelector(c *stepContext) {
	r, segment := x86Registers(c.self), c.randomSegment(c.self.abi)
	selector := r.randomSelector(c)
	r.load(segment, selector)
	c.add(scriptStep{
		text:      fmt.Sprintf("mov %#x to %s", selector, segmentNames[segment]),
		operation: opWrite, arguments: []uint64{uint64(segment), selector},
	})
}

func writeBase(c *stepContext) {
	base, isValid := c.randomBase()
	if !c.FSGSBASE || c.self.abi == target.I386 || !isValid {
		return
	}

	segment := pick(c.random, fs, gs)
	x86Registers(c.self).bases[segment] = base
	c.add(scriptStep{
		text:      fmt.Sprintf("wr%sbase %#x", segmentNames[segment], base),
		operation: opWrite, arguments: []uint64{uint64(fsBase + segment), base},
	})
}

// modelArchPrctl models a random arch_prctl on r, and returns its option and argument.
func (c *stepContext) modelArchPrctl(r *x86) (step scriptStep, option, argument uint64) {
	segment := pick(c.random, fs, gs)
	name := []string{"FS", "GS"}[segment]
	if c.oneIn(3) {
		step = scriptStep{
			text:       "ARCH_GET_" + name,
			wantOutput: []namedValue{{name: "the base", value: r.bases[segment], is64Bit: true}},
		}
		return step, []uint64{archGetFS, archGetGS}[segment], dataAddress
	}

	base, isValid := c.randomBase()
	step.text = fmt.Sprintf("ARCH_SET_%s to %#x", name, base)
	if isValid {
		r.selectors[segment], r.bases[segment] = 0, base
	} else {
		step.wantResult = minusEPERM
	}
	return step, []uint64{archSetFS, archSetGS}[segment], base
}

func archPrctl(c *stepContext) {
	if c.self.abi == target.I386 {
		return
	}

	step, option, argument := c.modelArchPrctl(x86Registers(c.self))
	step.text, step.operation = "arch_prctl "+step.text, opSystemCall
	step.arguments = []uint64{c.amd64OrX32Syscall(amd64ArchPrctl), option, argument}
	c.add(step)
}

func setThreadArea(c *stepContext) {
	if c.self.abi != target.I386 {
		return
	}

	const anyFreeEntry = -1
	r, entry := x86Registers(c.self), pick(c.random, c.randomGDTEntry(), c.randomGDTEntry(), anyFreeEntry)
	const mayBeEmpty = true
	d, input, isValid := c.randomTLSDescriptor(entry, mayBeEmpty)
	step := scriptStep{
		text: "set_thread_area", operation: opSystemCall,
		arguments: []uint64{i386SetThreadArea, dataAddress}, input: input,
	}

	freeIndex := slices.Index(r.gdt[:], descriptor{})
	switch {
	case !isValid || entry != anyFreeEntry && !isTLSEntry(entry):
		step.wantResult = minusEINVAL
	case entry != anyFreeEntry:
		r.setTLSEntry(entry, d)
	case freeIndex < 0:
		step.wantResult = minusESRCH
	default:
		r.setTLSEntry(firstTLSEntry+freeIndex, d)
		step.wantOutput = d.userDesc(firstTLSEntry + freeIndex)[:1] // only entry_number
	}
	c.add(step)
}

// expectUserDesc makes a step expect the struct user_desc of a GDT entry, or EINVAL if that is not a TLS entry.
func (r *x86) expectUserDesc(step scriptStep, entry int) scriptStep {
	if isTLSEntry(entry) {
		step.wantOutput = r.gdt[entry-firstTLSEntry].userDesc(entry)
	} else {
		step.wantResult = minusEINVAL
	}
	return step
}

func getThreadArea(c *stepContext) {
	if entry := c.randomGDTEntry(); c.self.abi == target.I386 {
		c.add(x86Registers(c.self).expectUserDesc(scriptStep{
			text: "get_thread_area", operation: opSystemCall, arguments: []uint64{i386GetThreadArea, dataAddress},
			input: descriptor{}.userDesc(entry)[:1], // only entry_number
		}, entry))
	}
}

func modifyLDT(c *stepContext) {
	var ldtSharers []*x86
	for _, other := range c.liveTasks {
		if other.addressSpace == c.self.addressSpace {
			ldtSharers = append(ldtSharers, x86Registers(other))
		}
	}

	entry := c.random.IntN(ldtEntries)
	inUse := slices.ContainsFunc(ldtSharers, func(r *x86) bool { return r.uses(ldtSelector(entry)) })
	d, input := c.randomDescriptor(entry, !inUse)
	x86Registers(c.self).ldt[entry] = d
	for _, r := range ldtSharers {
		r.descriptorChanged(ldtSelector(entry))
	}

	number := c.amd64OrX32Syscall(amd64ModifyLDT)
	if c.self.abi == target.I386 {
		number = i386ModifyLDT
	}
	c.add(scriptStep{
		text: "modify_ldt", operation: opSystemCall, input: input,
		arguments: []uint64{number, writeLDT, dataAddress, byteSize(input)},
	})
}
