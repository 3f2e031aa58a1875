package sequence

import (
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// These methods model what clone, exec, a core dump and a signal handler do to an x86 task's segment registers.

func (r *x86) clone(c *stepContext, flags uint64, step *scriptStep) registers {
	child := *r
	if flags&cloneVM == 0 {
		child.ldt = new(*r.ldt)
	}

	// Without CLONE_SETTLS, the kernel must ignore the argument, even an invalid one.
	childWithTLS, errorResult := child, int64(0)
	if c.self.abi == target.I386 {
		entry := c.randomGDTEntry()
		d, input, isValid := c.randomTLSDescriptor(entry, !r.uses(gdtSelector(entry)))
		step.arguments[2], step.input = dataAddress, input
		if isValid && isTLSEntry(entry) {
			childWithTLS.setTLSEntry(entry, d)
		} else {
			errorResult = minusEINVAL
		}
	} else {
		base, isValid := c.randomBase()
		step.arguments[2], step.text = base, fmt.Sprintf(", tls %#x", base)
		childWithTLS.selectors[fs], childWithTLS.bases[fs] = 0, base
		if !isValid {
			errorResult = minusEPERM
		}
	}

	if flags&cloneSetTLS == 0 {
		return &child
	}
	step.wantResult = errorResult
	return &childWithTLS
}

func (r *x86) exec(m Machine, _, to target.ABI) []namedValue {
	*r = x86{ldt: new([ldtEntries]descriptor)}
	if to != target.AMD64 {
		r.selectors[es], r.selectors[ds] = userDataSelector, userDataSelector
	}

	// Ignore the GDT entries, which only the next context switch clears. The check errno/exec-clears-registers reports
	// that known bug.
	values := r.readableValues(m, to)
	for i := range tlsEntries {
		values[len(values)-ldtEntries-tlsEntries+i].value = unknownValue
	}
	return values
}

func (r *x86) coreNote(c *stepContext) (note, offset uint64, values []namedValue) {
	if c.self.abi == target.I386 && !r.gdt[0].isEmpty() && c.oneIn(2) {
		return note386TLS, 0, r.gdt[0].userDesc(firstTLSEntry)
	}

	// The offset of pr_reg in struct elf_prstatus.
	prRegOffset := uint64(72)
	if c.self.abi == target.AMD64 {
		prRegOffset = 112
	}

	offset, values = r.segmentRegisters(c.self.abi != target.I386)
	return notePRStatus, prRegOffset + offset, values
}

// sigcontextOrder is the order of the registers in i386's struct sigcontext.
var sigcontextOrder = []int{gs, fs, es, ds}

func (r *x86) enterHandler(c *stepContext) (frame []namedValue) {
	if c.self.abi == target.I386 {
		for _, segment := range sigcontextOrder {
			frame = append(frame, namedValue{name: segmentNames[segment], value: r.selectors[segment]})
		}
	}

	if c.self.abi != target.AMD64 {
		r.load(es, userDataSelector)
		r.load(ds, userDataSelector)
	}
	return frame
}

func (r *x86) leaveHandler(c *stepContext, frame []namedValue) (edited []namedValue) {
	if frame == nil {
		return nil
	}

	if c.oneIn(2) {
		edited = slices.Clone(frame)
		edited[c.random.IntN(ds)].value = r.randomSelector(c) // gs, fs or es, but never ds
		frame = edited
	}

	for i, segment := range sigcontextOrder {
		if selector := frame[i].value; selector == 0 || selector != r.selectors[segment] {
			r.load(segment, selector)
		}
	}
	return edited
}
