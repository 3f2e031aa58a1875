package sequence

import (
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// arm models the registers of arm64 and of 32-bit ARM. writable is TPIDR_EL0 or TPIDRURW, and readOnly is TPIDRRO_EL0
// or TPIDRURO.
type arm struct{ writable, readOnly, tpidr2 uint64 }

func armRegisters(t *task) *arm { return t.registers.(*arm) }

func (*arm) actions() []weightedAction {
	return []weightedAction{
		{weight: 14, action: armWrite},
		{weight: 6, action: armSetOrGetTLS},
		{weight: 6, action: armPtraceGet},
		{weight: 6, action: armPtraceSet},
	}
}

// clearsTPIDR2LikeLinux616 reports whether the kernel clears TPIDR2_EL0 for a signal handler and for a CLONE_VM child.
// Older kernels clear it for a CLONE_SETTLS child instead. Each kernel version states its rule in
// Documentation/arch/arm64/sme.rst.
func (m Machine) clearsTPIDR2LikeLinux616() bool { return m.KernelAtLeast("6.16-rc1") }

func (m Machine) hasTPIDR2(abi target.ABI) bool { return m.TPIDR2 && abi == target.ARM64 }

// randomARMValue returns a random value for a register. It often returns 0, because a kernel may treat 0 specially.
func (c *stepContext) randomARMValue(abi target.ABI) uint64 {
	switch {
	case c.oneIn(6):
		return 0
	case abi == target.ARM64:
		return c.random.Uint64()
	default:
		return uint64(c.random.Uint32())
	}
}

func (r *arm) readableValues(m Machine, abi target.ABI) []namedValue {
	if abi != target.ARM64 {
		return []namedValue{{name: "tpidrurw", value: r.writable}, {name: "tpidruro", value: r.readOnly}}
	}

	values := []namedValue{
		{name: "tpidr_el0", value: r.writable}, {name: "tpidrro_el0"}, {name: "tpidr2_el0", value: r.tpidr2},
	}
	if m.StaleTPIDRRO {
		values[1].value = unknownValue
	}
	return values
}

func (r *arm) clone(c *stepContext, flags uint64, step *scriptStep) registers {
	child := *r
	// Without CLONE_SETTLS, the kernel must ignore the argument.
	tls := c.randomARMValue(c.self.abi)
	step.arguments[2], step.text = tls, fmt.Sprintf(", tls %#x", tls)
	if flags&cloneSetTLS != 0 && c.self.abi == target.ARM64 {
		child.writable = tls
	} else if flags&cloneSetTLS != 0 {
		child.readOnly = tls
	}

	clearsTPIDR2 := uint64(cloneSetTLS)
	if c.clearsTPIDR2LikeLinux616() {
		clearsTPIDR2 = cloneVM
	}
	if flags&clearsTPIDR2 != 0 {
		child.tpidr2 = 0
	}
	return &child
}

func (r *arm) exec(m Machine, from, to target.ABI) []namedValue {
	*r = arm{}
	if from == target.ARM64 && to != target.ARM64 {
		r.readOnly = unknownValue // the check errno/exec-clears-registers-64-to-32 reports this known bug
	}
	return r.readableValues(m, to)
}

// regset returns NT_ARM_TLS, as a 64-bit tracer sees it.
func (r *arm) regset(m Machine, abi target.ABI) []namedValue {
	if abi != target.ARM64 {
		return []namedValue{{name: "tpidruro", value: r.readOnly}}
	}

	both := []namedValue{
		{name: "tpidr_el0", value: r.writable, is64Bit: true}, {name: "tpidr2_el0", value: r.tpidr2, is64Bit: true},
	}
	if !m.KernelAtLeast("6.1-rc1") {
		return both[:1]
	}
	return both
}

func (r *arm) coreNote(c *stepContext) (note, offset uint64, values []namedValue) {
	if c.self.abi != target.ARM64 {
		return 0, 0, nil
	}
	return noteARMTLS, 0, r.regset(c.Machine, c.self.abi)
}

func (r *arm) enterHandler(c *stepContext) []namedValue {
	// The signal frame has had a tpidr2_context since Linux 6.3.
	if !c.hasTPIDR2(c.self.abi) || !c.KernelAtLeast("6.3-rc1") {
		return nil
	}

	frame := []namedValue{{name: "tpidr2_el0", value: r.tpidr2, is64Bit: true}}
	if c.clearsTPIDR2LikeLinux616() {
		r.tpidr2 = 0
	}
	return frame
}

func (r *arm) leaveHandler(c *stepContext, frame []namedValue) (edited []namedValue) {
	if frame == nil {
		return nil
	}

	if c.oneIn(2) {
		edited = slices.Clone(frame)
		edited[0].value = c.randomARMValue(c.self.abi)
		frame = edited
	}
	r.tpidr2 = frame[0].value
	return edited
}
