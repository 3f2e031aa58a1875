package sequence

import (
	"fmt"

	"github.com/abilab-dev/abilab/harness/target"
)

// Each action in this file generates one kind of test step for ARM. It updates the model of the registers,
// and adds the step with its expected result to the script.

// armWrite adds a step that writes a register directly. index is its position in readableValues.
func armWrite(c *stepContext) {
	r, value := armRegisters(c.self), c.randomARMValue(c.self.abi)
	index, register := uint64(0), &r.writable
	if c.oneIn(2) && c.hasTPIDR2(c.self.abi) {
		index, register = 2, &r.tpidr2
	}

	*register = value
	c.add(scriptStep{
		text:      fmt.Sprintf("write %#x to %s", value, r.readableValues(c.Machine, c.self.abi)[index].name),
		operation: opWrite, arguments: []uint64{index, value},
	})
}

func armSetOrGetTLS(c *stepContext) {
	if c.self.abi == target.ARM64 {
		return
	}

	r := armRegisters(c.self)
	if c.Arch == target.ArchARMv7 && c.oneIn(3) {
		c.add(scriptStep{
			text: "get_tls", operation: opSystemCall, arguments: []uint64{armGetTLS},
			wantResult: int64(int32(r.readOnly)),
		})
		return
	}

	r.readOnly = c.randomARMValue(c.self.abi)
	c.add(scriptStep{
		text:      fmt.Sprintf("set_tls(%#x)", r.readOnly),
		operation: opSystemCall, arguments: []uint64{armSetTLS, r.readOnly},
	})
}

func armPtraceGet(c *stepContext) {
	if c.tracee == nil {
		return
	}

	regset := armRegisters(c.tracee).regset(c.Machine, c.tracee.abi)
	if c.self.abi == target.ARM64 {
		regset = regset[:1+c.random.IntN(len(regset))]
		c.addPtrace(getRegset("NT_ARM_TLS", noteARMTLS, regset))
	} else if c.tracee.abi != target.ARM64 {
		c.addPtrace(scriptStep{
			text: "PTRACE_GET_THREAD_AREA", operation: opPtraceCall,
			arguments: []uint64{armPtraceGetThreadArea, 0, dataAddress}, wantOutput: regset,
		})
	}
}

// armPtraceSet writes all, some or none of the registers in NT_ARM_TLS. A register that is not written must keep its
// value.
func armPtraceSet(c *stepContext) {
	if c.tracee == nil || c.self.abi != target.ARM64 {
		return
	}

	r := armRegisters(c.tracee)
	modelFields := []*uint64{&r.readOnly}
	if c.tracee.abi == target.ARM64 {
		modelFields = []*uint64{&r.writable, &r.tpidr2}
	}

	regset := r.regset(c.Machine, c.tracee.abi)
	regset = regset[:min(pick(c.random, 0, 1, 1, 2, 2), len(regset))]
	for i := range regset {
		regset[i].value = c.randomARMValue(c.tracee.abi)
		*modelFields[i] = regset[i].value
	}

	if !c.hasTPIDR2(c.tracee.abi) {
		r.tpidr2 = 0
	}
	c.addPtrace(setRegset("NT_ARM_TLS", noteARMTLS, regset))
}
