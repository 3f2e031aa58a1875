package sequence

import (
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// The indexes of the segment registers. fsBase and fsBase+1 stand for the bases of %fs and %gs, which a 64-bit task can
// write.
const (
	fs = iota
	gs
	es
	ds
	fsBase
)

// userDataSelector is the kernel's __USER_DS, the flat data segment.
const userDataSelector = 0x2b

func isFSOrGS(segment int) bool { return segment <= gs }

var segmentNames = [...]string{"fs", "gs", "es", "ds"}

// x86 models the segment registers, with the bases that the CPU has loaded for them, and the descriptor tables.
type x86 struct {
	selectors, bases [len(segmentNames)]uint64
	gdt              [tlsEntries]descriptor
	ldt              *[ldtEntries]descriptor // shared by the tasks that share their memory
}

func x86Registers(t *task) *x86 { return t.registers.(*x86) }

func (*x86) actions() []weightedAction {
	return []weightedAction{
		{weight: 12, action: loadSelector},
		{weight: 5, action: writeBase},
		{weight: 7, action: archPrctl},
		{weight: 7, action: setThreadArea},
		{weight: 2, action: getThreadArea},
		{weight: 3, action: modifyLDT},
		{weight: 5, action: ptraceGetRegisters},
		{weight: 5, action: ptraceSetRegisters},
		{weight: 3, action: ptracePeek},
		{weight: 6, action: ptracePoke},
		{weight: 4, action: ptraceArchPrctl},
		{weight: 5, action: ptraceSetThreadArea},
		{weight: 2, action: ptraceGetThreadArea},
		{weight: 3, action: ptraceTLSRegset},
		{weight: 2, action: ptracePokeUnusableSelector},
	}
}

// sigreturnSetsRPL reports whether i386's sigreturn may turn a null selector into 3. Linux 6.15 stopped doing so, and
// 6.12.117 contains a backport of that fix.
func (m Machine) sigreturnSetsRPL() bool {
	return !m.KernelAtLeast("6.15") && (m.KernelAtLeast("6.13-rc1") || !m.KernelAtLeast("6.12.117"))
}

// loadableSelectors returns the selectors that can be loaded, in a fixed order, and the base of each.
func (r *x86) loadableSelectors() (selectors, bases []uint64) {
	selectors, bases = []uint64{0, userDataSelector}, []uint64{0, 0}
	for i, d := range r.gdt {
		if !d.isEmpty() {
			selectors, bases = append(selectors, gdtSelector(firstTLSEntry+i)), append(bases, d.base)
		}
	}
	for i, d := range r.ldt {
		if !d.isEmpty() {
			selectors, bases = append(selectors, ldtSelector(i)), append(bases, d.base)
		}
	}
	return selectors, bases
}

// baseOf returns the base in a selector's descriptor.
func (r *x86) baseOf(selector uint64) uint64 {
	selectors, bases := r.loadableSelectors()
	return bases[slices.Index(selectors, selector)]
}

// randomSelector returns a random selector that can be loaded. It prefers those of the GDT's TLS entries and of the
// LDT, which have a non-zero base.
func (r *x86) randomSelector(c *stepContext) uint64 {
	selectors, _ := r.loadableSelectors()
	withBase := selectors[2:] // all but 0 and userDataSelector
	return pick(c.random, slices.Concat(selectors, withBase, withBase)...)
}

// load models a move to a segment register. The kernel loads a null selector in place of one that it cannot load.
func (r *x86) load(segment int, selector uint64) {
	if selectors, _ := r.loadableSelectors(); selector != 0 && slices.Contains(selectors, selector) {
		r.selectors[segment], r.bases[segment] = selector, r.baseOf(selector)
	} else {
		// Some CPUs clear the base, and others keep it.
		r.selectors[segment], r.bases[segment] = 0, unknownValue
	}
}

func (r *x86) uses(selector uint64) bool { return slices.Contains(r.selectors[:], selector) }

// setTLSEntry models set_thread_area, which also reloads the registers that use the entry.
func (r *x86) setTLSEntry(entry int, d descriptor) {
	r.gdt[entry-firstTLSEntry] = d
	for segment, selector := range r.selectors {
		if selector == gdtSelector(entry) {
			r.load(segment, selector)
		}
	}
}

// descriptorChanged models a change to a selector's descriptor. The kernel does not promise to reload %fs and %gs after
// such a change, so their bases become unknown if they hold that selector.
func (r *x86) descriptorChanged(selector uint64) {
	for segment := range r.selectors {
		if r.selectors[segment] != selector {
			continue
		}

		if r.load(segment, selector); isFSOrGS(segment) {
			r.bases[segment] = unknownValue
		}
	}
}

func (r *x86) readableValues(_ Machine, abi target.ABI) (values []namedValue) {
	for segment, name := range segmentNames {
		values = append(values, namedValue{name: name, value: r.selectors[segment]})
	}

	for segment, name := range segmentNames[:ds] {
		base := r.bases[segment]
		if abi == target.I386 && r.selectors[segment] == 0 || abi != target.I386 && segment == es {
			base = unknownValue // the task has no instruction that reads this base
		}
		values = append(values, namedValue{name: name + "_base", value: base})
	}

	for i, d := range r.gdt {
		name := fmt.Sprint("the limit of GDT entry ", firstTLSEntry+i)
		values = append(values, namedValue{name: name, value: d.byteLimit()})
	}
	for i, d := range r.ldt {
		values = append(values, namedValue{name: fmt.Sprint("the limit of LDT entry ", i), value: d.byteLimit()})
	}
	return values
}

// segmentRegisters returns the members of struct user_regs_struct for the segment registers, and the offset of the
// first. is64Bit selects the 64-bit layout.
func (r *x86) segmentRegisters(is64Bit bool) (offset uint64, values []namedValue) {
	offset = 7 * 4 // ds follows 7 registers in the 32-bit layout, and fs_base follows 21 in the 64-bit one
	if is64Bit {
		offset, values = 21*8, []namedValue{
			{name: "fs_base", value: r.bases[fs], is64Bit: true}, {name: "gs_base", value: r.bases[gs], is64Bit: true},
		}
	}

	for _, segment := range []int{ds, es, fs, gs} {
		values = append(values, namedValue{name: segmentNames[segment], value: r.selectors[segment], is64Bit: is64Bit})
	}
	return offset, values
}

// tlsRegset returns NT_386_TLS.
func (r *x86) tlsRegset() (values []namedValue) {
	for i, d := range r.gdt {
		values = append(values, d.userDesc(firstTLSEntry+i)...)
	}
	return values
}
