package sequence

import (
	"fmt"

	"github.com/abilab-dev/abilab/harness/target"
)

func armWrite(t *stepContext) {
	r, value := armOf(t.self), t.armValue(t.self.abi)
	index, register := uint64(0), &r.writable
	if t.oneIn(2) && t.hasTPIDR2(t.self.abi) {
		index, register = 2, &r.tpidr2
	}

	*register = value
	t.add(instruction{
		text:      fmt.Sprintf("write %#x to %s", value, r.sample(t.Machine, t.self.abi)[index].name),
		operation: opWrite, arguments: []uint64{index, value},
	})
}

func armSystemCall(t *stepContext) {
	if t.self.abi == target.ARM64 {
		return
	}

	r := armOf(t.self)
	if t.Arch == target.ArchARMv7 && t.oneIn(3) {
		t.add(instruction{
			text: "get_tls", operation: opSystemCall, arguments: []uint64{armGetTLS}, result: int64(int32(r.readOnly)),
		})
		return
	}

	r.readOnly = t.armValue(t.self.abi)
	t.add(instruction{
		text:      fmt.Sprintf("set_tls(%#x)", r.readOnly),
		operation: opSystemCall, arguments: []uint64{armSetTLS, r.readOnly},
	})
}

func armPtraceGet(t *stepContext) {
	if t.other == nil {
		return
	}

	regset := armOf(t.other).regset(t.Machine, t.other.abi)
	if t.self.abi == target.ARM64 {
		regset = regset[:1+t.random.IntN(len(regset))]
		t.addPtrace(getRegset("NT_ARM_TLS", noteARMTLS, regset))
	} else if t.other.abi != target.ARM64 {
		t.addPtrace(instruction{
			text: "PTRACE_GET_THREAD_AREA", operation: opPtraceCall,
			arguments: []uint64{armPtraceGetThreadArea, 0, dataAddress}, output: regset,
		})
	}
}

// armPtraceSet writes all, some or none of the registers in NT_ARM_TLS. A register that is not written must keep its
// value.
func armPtraceSet(t *stepContext) {
	if t.other == nil || t.self.abi != target.ARM64 {
		return
	}

	r := armOf(t.other)
	written := []*uint64{&r.readOnly}
	if t.other.abi == target.ARM64 {
		written = []*uint64{&r.writable, &r.tpidr2}
	}

	regset := r.regset(t.Machine, t.other.abi)
	regset = regset[:min(pick(t.random, 0, 1, 1, 2, 2), len(regset))]
	for i := range regset {
		regset[i].value = t.armValue(t.other.abi)
		*written[i] = regset[i].value
	}

	if !t.hasTPIDR2(t.other.abi) {
		r.tpidr2 = 0
	}
	t.addPtrace(setRegset("NT_ARM_TLS", noteARMTLS, regset))
}
