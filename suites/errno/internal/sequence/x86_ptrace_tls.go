package sequence

import (
	"fmt"

	"github.com/abilab-dev/abilab/harness/target"
)

func ptraceSetThreadArea(t *stepContext) {
	if !t.canTrace(target.AMD64, target.I386) {
		return
	}

	// The request names the entry, so the kernel must ignore entry_number.
	r, entry := x86Of(t.other), t.tlsEntry()
	d, input, isValid := t.newTLSDescriptor(t.tlsEntry(), !r.uses(gdtSelector(entry)))
	in := instruction{
		text: fmt.Sprint("PTRACE_SET_THREAD_AREA of entry ", entry), operation: opPtraceCall,
		arguments: []uint64{x86PtraceSetThreadArea, uint64(entry), dataAddress}, input: input,
	}

	if isValid && isTLSEntry(entry) {
		r.setTLSEntry(entry, d)
	} else {
		in.result = errInvalid
	}
	t.addPtrace(in)
}

func ptraceGetThreadArea(t *stepContext) {
	if entry := t.tlsEntry(); t.canTrace(target.AMD64, target.I386) {
		t.addPtrace(x86Of(t.other).expectEntry(instruction{
			text: fmt.Sprint("PTRACE_GET_THREAD_AREA of entry ", entry), operation: opPtraceCall,
			arguments: []uint64{x86PtraceGetThreadArea, uint64(entry), dataAddress},
		}, entry))
	}
}

// ptraceTLSRegset reads or writes the first entries of NT_386_TLS. If one entry of a write is invalid, the kernel must
// leave all entries unchanged.
func ptraceTLSRegset(t *stepContext) {
	if !t.canTrace(target.AMD64, target.I386) || t.other.abi != target.I386 {
		return
	}

	r, count := x86Of(t.other), 1+t.random.IntN(tlsEntries)
	if t.oneIn(2) {
		t.addPtrace(getRegset("NT_386_TLS", note386TLS, r.tlsRegset()[:4*count]))
		return
	}

	changed, allValid := *r, true
	var values []field
	for i := range count {
		selector := gdtSelector(firstTLSEntry + i)
		d, input, isValid := t.newTLSDescriptor(firstTLSEntry+i, !r.uses(selector))
		values, allValid = append(values, input...), allValid && isValid
		changed.gdt[i] = d
		changed.descriptorChanged(selector) // errno/i386-tracer-changes-segment-base reports the stale base
	}

	in := setRegset("NT_386_TLS", note386TLS, values)
	if allValid {
		*r = changed
	} else {
		in.result = errInvalid
	}
	t.addPtrace(in)
}
