package sequence

import (
	"fmt"

	"github.com/abilab-dev/abilab/harness/target"
)

// The actions in this file generate the test steps in which one x86 task (c.self) accesses the GDT's TLS entries of
// another (c.tracee). Each updates the model of the registers, and adds the step with its expected result.

func ptraceSetThreadArea(c *stepContext) {
	if !c.canTrace(target.AMD64, target.I386) {
		return
	}

	// The request names the entry, so the kernel must ignore entry_number.
	r, entry := x86Registers(c.tracee), c.randomGDTEntry()
	d, input, isValid := c.randomTLSDescriptor(c.randomGDTEntry(), !r.uses(gdtSelector(entry)))
	step := scriptStep{
		text: fmt.Sprint("PTRACE_SET_THREAD_AREA of entry ", entry), operation: opPtraceCall,
		arguments: []uint64{x86PtraceSetThreadArea, uint64(entry), dataAddress}, input: input,
	}

	if isValid && isTLSEntry(entry) {
		r.setTLSEntry(entry, d)
	} else {
		step.wantResult = minusEINVAL
	}
	c.addPtrace(step)
}

func ptraceGetThreadArea(c *stepContext) {
	if entry := c.randomGDTEntry(); c.canTrace(target.AMD64, target.I386) {
		c.addPtrace(x86Registers(c.tracee).expectUserDesc(scriptStep{
			text: fmt.Sprint("PTRACE_GET_THREAD_AREA of entry ", entry), operation: opPtraceCall,
			arguments: []uint64{x86PtraceGetThreadArea, uint64(entry), dataAddress},
		}, entry))
	}
}

// ptraceTLSRegset reads or writes the first entries of NT_386_TLS. If one entry of a write is invalid, the kernel must
// leave all entries unchanged.
func ptraceTLSRegset(c *stepContext) {
	if !c.canTrace(target.AMD64, target.I386) || c.tracee.abi != target.I386 {
		return
	}

	r, count := x86Registers(c.tracee), 1+c.random.IntN(tlsEntries)
	if c.oneIn(2) {
		c.addPtrace(getRegset("NT_386_TLS", note386TLS, r.tlsRegset()[:4*count])) // four values for each entry
		return
	}

	changed, allValid := *r, true
	var values []namedValue
	for i := range count {
		selector := gdtSelector(firstTLSEntry + i)
		d, input, isValid := c.randomTLSDescriptor(firstTLSEntry+i, !r.uses(selector))
		values, allValid = append(values, input...), allValid && isValid
		changed.gdt[i] = d
		// The kernel may keep the old base. The check errno/i386-tracer-changes-segment-base reports that bug.
		changed.descriptorChanged(selector)
	}

	step := setRegset("NT_386_TLS", note386TLS, values)
	if allValid {
		*r = changed
	} else {
		step.wantResult = minusEINVAL
	}
	c.addPtrace(step)
}
