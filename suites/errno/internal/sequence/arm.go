package sequence

import (
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// arm models the registers of arm64 and of 32-bit ARM, where TPIDR_EL0 is TPIDRURW and TPIDRRO_EL0 is TPIDRURO.
type arm struct{ writable, readOnly, tpidr2 uint64 }

func armOf(t *task) *arm { return t.registers.(*arm) }

func (*arm) actions() []weightedAction {
	return []weightedAction{{14, armWrite}, {6, armSystemCall}, {6, armPtraceGet}, {6, armPtraceSet}}
}

// clearsTPIDR2LikeLinux616 reports whether the kernel clears TPIDR2_EL0 for a signal handler and for a CLONE_VM child.
// Older kernels clear it for a CLONE_SETTLS child instead. Each kernel version states its rule in
// Documentation/arch/arm64/sme.rst.
func (m Machine) clearsTPIDR2LikeLinux616() bool { return m.KernelAtLeast("6.16-rc1") }

func (m Machine) hasTPIDR2(abi target.ABI) bool { return m.TPIDR2 && abi == target.ARM64 }

// armValue returns a random value for a register. It often returns 0, because a kernel may treat 0 specially.
func (t *stepContext) armValue(abi target.ABI) uint64 {
	switch {
	case t.oneIn(6):
		return 0
	case abi == target.ARM64:
		return t.random.Uint64()
	default:
		return uint64(t.random.Uint32())
	}
}

func (r *arm) sample(m Machine, abi target.ABI) []field {
	if abi != target.ARM64 {
		return []field{{name: "tpidrurw", value: r.writable}, {name: "tpidruro", value: r.readOnly}}
	}

	sample := []field{
		{name: "tpidr_el0", value: r.writable}, {name: "tpidrro_el0"}, {name: "tpidr2_el0", value: r.tpidr2},
	}
	if m.StaleTPIDRRO {
		sample[1].value = unknown
	}
	return sample
}

func (r *arm) clone(t *stepContext, flags uint64, in *instruction) registers {
	child := *r
	// Without CLONE_SETTLS, the kernel must ignore the argument.
	tls := t.armValue(t.self.abi)
	in.arguments[2], in.text = tls, fmt.Sprintf(", tls %#x", tls)
	if flags&cloneSetTLS != 0 && t.self.abi == target.ARM64 {
		child.writable = tls
	} else if flags&cloneSetTLS != 0 {
		child.readOnly = tls
	}

	clearsTPIDR2 := uint64(cloneSetTLS)
	if t.clearsTPIDR2LikeLinux616() {
		clearsTPIDR2 = cloneVM
	}
	if flags&clearsTPIDR2 != 0 {
		child.tpidr2 = 0
	}
	return &child
}

func (r *arm) exec(m Machine, from, to target.ABI) []field {
	*r = arm{}
	if from == target.ARM64 && to != target.ARM64 {
		r.readOnly = unknown // errno/exec-clears-registers-64-to-32 reports this known bug
	}
	return r.sample(m, to)
}

// regset returns NT_ARM_TLS, as a 64-bit tracer sees it.
func (r *arm) regset(m Machine, abi target.ABI) []field {
	if abi != target.ARM64 {
		return []field{{name: "tpidruro", value: r.readOnly}}
	}

	both := []field{{"tpidr_el0", r.writable, true}, {"tpidr2_el0", r.tpidr2, true}}
	if !m.KernelAtLeast("6.1-rc1") {
		return both[:1]
	}
	return both
}

func (r *arm) coreNote(t *stepContext) (note, offset uint64, values []field) {
	if t.self.abi != target.ARM64 {
		return 0, 0, nil
	}
	return noteARMTLS, 0, r.regset(t.Machine, t.self.abi)
}

func (r *arm) enterHandler(t *stepContext) []field {
	// The signal frame has had a tpidr2_context since Linux 6.3.
	if !t.hasTPIDR2(t.self.abi) || !t.KernelAtLeast("6.3-rc1") {
		return nil
	}

	frame := []field{{"tpidr2_el0", r.tpidr2, true}}
	if t.clearsTPIDR2LikeLinux616() {
		r.tpidr2 = 0
	}
	return frame
}

func (r *arm) leaveHandler(t *stepContext, frame []field) (edited []field) {
	if frame == nil {
		return nil
	}

	if t.oneIn(2) {
		edited = slices.Clone(frame)
		edited[0].value = t.armValue(t.self.abi)
		frame = edited
	}
	r.tpidr2 = frame[0].value
	return edited
}
