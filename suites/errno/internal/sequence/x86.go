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

// userData is the selector of the flat data segment.
const userData = 0x2b

var segmentNames = [...]string{"fs", "gs", "es", "ds"}

// x86 models the segment registers, with the bases that the CPU has loaded for them, and the descriptor tables.
type x86 struct {
	selectors, bases [len(segmentNames)]uint64
	gdt              [tlsEntries]descriptor
	ldt              *[ldtEntries]descriptor // shared by the tasks that share their memory
}

func x86Of(t *task) *x86 { return t.registers.(*x86) }

func (*x86) actions() []weightedAction {
	return []weightedAction{
		{12, loadSelector}, {5, writeBase}, {7, archPrctl}, {7, setThreadArea}, {2, getThreadArea}, {3, modifyLDT},
		{5, ptraceGetRegisters}, {5, ptraceSetRegisters}, {3, ptracePeek}, {6, ptracePoke}, {4, ptraceArchPrctl},
		{5, ptraceSetThreadArea}, {2, ptraceGetThreadArea}, {3, ptraceTLSRegset}, {2, ptracePokeUnusableSelector},
	}
}

// sigreturnSetsRPL reports whether i386's sigreturn may turn a null selector into 3. Linux 6.15 stopped doing so, and
// 6.12.117 contains a backport of that fix.
func (m Machine) sigreturnSetsRPL() bool {
	return !m.KernelAtLeast("6.15") && (m.KernelAtLeast("6.13-rc1") || !m.KernelAtLeast("6.12.117"))
}

// loadableSelectors returns the selectors that can be loaded, in a fixed order, and the base of each.
func (r *x86) loadableSelectors() (selectors, bases []uint64) {
	selectors, bases = []uint64{0, userData}, []uint64{0, 0}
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

// anySelector returns a random selector that can be loaded. It prefers those of the GDT's TLS entries and of the LDT,
// which have a non-zero base.
func (r *x86) anySelector(t *stepContext) uint64 {
	selectors, _ := r.loadableSelectors()
	return pick(t.random, slices.Concat(selectors, selectors[2:], selectors[2:])...)
}

// load models a move to a segment register. The kernel loads a null selector in place of one that it cannot load.
func (r *x86) load(segment int, selector uint64) {
	if selectors, _ := r.loadableSelectors(); selector != 0 && slices.Contains(selectors, selector) {
		r.selectors[segment], r.bases[segment] = selector, r.baseOf(selector)
	} else {
		// Some CPUs clear the base, and others keep it.
		r.selectors[segment], r.bases[segment] = 0, unknown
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

		if r.load(segment, selector); segment <= gs {
			r.bases[segment] = unknown
		}
	}
}

func (r *x86) sample(_ Machine, abi target.ABI) (sample []field) {
	for segment, name := range segmentNames {
		sample = append(sample, field{name: name, value: r.selectors[segment]})
	}

	for segment, name := range segmentNames[:ds] {
		base := r.bases[segment]
		if abi == target.I386 && r.selectors[segment] == 0 || abi != target.I386 && segment == es {
			base = unknown // the task has no instruction that reads this base
		}
		sample = append(sample, field{name: name + "_base", value: base})
	}

	for i, d := range r.gdt {
		name := fmt.Sprint("the limit of GDT entry ", firstTLSEntry+i)
		sample = append(sample, field{name: name, value: d.byteLimit()})
	}
	for i, d := range r.ldt {
		sample = append(sample, field{name: fmt.Sprint("the limit of LDT entry ", i), value: d.byteLimit()})
	}
	return sample
}

// segmentRegisters returns the members of struct user_regs_struct for the segment registers, and the offset of the
// first. wide selects the 64-bit layout.
func (r *x86) segmentRegisters(wide bool) (offset uint64, values []field) {
	offset = 7 * 4 // ds follows 7 registers in the 32-bit layout, and fs_base follows 21 in the 64-bit one
	if wide {
		offset, values = 21*8, []field{{"fs_base", r.bases[fs], true}, {"gs_base", r.bases[gs], true}}
	}

	for _, segment := range []int{ds, es, fs, gs} {
		values = append(values, field{segmentNames[segment], r.selectors[segment], wide})
	}
	return offset, values
}

// tlsRegset returns NT_386_TLS.
func (r *x86) tlsRegset() (values []field) {
	for i, d := range r.gdt {
		values = append(values, d.userDesc(firstTLSEntry+i)...)
	}
	return values
}
