package agreement_test

import (
	"debug/elf"
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/elfwriter"
	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/harness/target"
)

// history is a list of steps, and the loads in it that are not yet closed.
type history struct {
	steps, open []statictls.Step
	namespaces  int
}

// addHistory puts load flags, closes, namespaces and uses of TLS among the loads of a case with small blocks.
func (g *generator) addHistory() {
	if !g.small {
		return
	}

	var h history
	for _, load := range g.scenario.Loads {
		g.open(&h, load)
		g.addSteps(&h, g.IntN(3))
	}

	g.addSteps(&h, g.IntN(8))
	if g.chance(50) {
		g.addGroupUnload(&h)
	}
	if g.chance(40) {
		g.addLateStaticAccess(&h)
	}
	g.scenario.Loads = h.steps
}

func (g *generator) addSteps(h *history, count int) {
	for range count {
		switch choice := g.IntN(100); {
		case choice < 45 && len(h.open) > 0:
			h.close(pick(g, len(h.open)-1, g.IntN(len(h.open))))
		case choice < 60 && len(h.open) > 0:
			g.use(h, pick(g, h.open...))
		default:
			g.open(h, statictls.Step{Name: pick(g, g.libraries...).Soname, Global: g.chance(30)})
		}
	}
}

// hasNamespaces reports whether the case may use dlmopen. With an auditor, glibc 2.31 crashes in a dlclose or a failed
// dlmopen that leaves a namespace empty.
func (g *generator) hasNamespaces() bool {
	return g.isGlibc() && (g.release != target.Bullseye || len(g.scenario.Audit) == 0)
}

func (g *generator) open(h *history, step statictls.Step) {
	step.Lazy, step.DeepBind, step.NoDelete = g.chance(30), g.chance(15), g.chance(3)
	switch {
	case !g.hasNamespaces():
	case h.namespaces < 3 && g.chance(12):
		h.namespaces++
		step.Namespace = h.namespaces
	case h.namespaces > 0 && g.chance(30):
		step.Namespace = 1 + g.IntN(h.namespaces)
	}

	step.Global = step.Global && step.Namespace == 0
	h.add(step)
}

func (h *history) add(load statictls.Step) {
	h.steps, h.open = append(h.steps, load), append(h.open, load)
}

func (h *history) close(i int) {
	load := h.open[i]
	h.steps = append(h.steps, statictls.Step{Action: statictls.Close, Name: load.Name, Namespace: load.Namespace})
	h.open = slices.Delete(h.open, i, i+1)
}

// use accesses the TLS of a library that is open, or of one of its dependencies.
func (g *generator) use(h *history, load statictls.Step) {
	names := []string{load.Name}
	for _, lib := range g.libraries {
		if lib.Soname == load.Name && g.isGlibc() {
			names = append(names, lib.Needed...)
		}
	}
	name := pick(g, names...)
	h.steps = append(h.steps, statictls.Step{Action: statictls.UseTLS, Name: name, Namespace: load.Namespace})
}

// addGroupUnload loads libraries one by one, and makes one dlclose unload them all. They are then unloaded in a
// different order from that of their blocks, and the order decides how much space the loader gets back.
func (g *generator) addGroupUnload(h *history) {
	group := &elfwriter.File{ABI: g.libc.ABI, Soname: "libgroup.so"}
	var members []*elfwriter.File
	for i := range 2 + g.IntN(4) {
		members = append(members, &elfwriter.File{
			ABI: g.libc.ABI, Soname: fmt.Sprintf("libmember%d.so", i), Accesses: []elfwriter.Access{{Model: g.model()}},
			Block: elffile.Block{Size: 8 * (1 + g.Int64N(8)), Align: pick[int64](g, 1, 8, 8, 16)},
		})
	}

	first, namespace := len(h.open), 0
	if g.hasNamespaces() && g.chance(30) {
		namespace = 9 // a label that generator.open never uses
	}

	for _, i := range g.Perm(len(members)) {
		if other := pick(g, members...); other != members[i] && g.chance(30) {
			members[i].Needed = []string{other.Soname}
		}
		if g.chance(60) {
			h.add(statictls.Step{Name: members[i].Soname, Namespace: namespace, Global: namespace == 0 && g.chance(40)})
		}
	}

	for _, i := range g.Perm(len(members)) {
		members[i].Variables = g.ordinaryVariables()
		group.Needed = append(group.Needed, members[i].Soname)
		g.files[g.dir+"/lib/"+members[i].Soname] = members[i].Bytes()
	}

	g.files[g.dir+"/lib/"+group.Soname] = group.Bytes()
	h.add(statictls.Step{Name: group.Soname, Namespace: namespace})
	for len(h.open) > first {
		h.close(pick(g, first, first, first+g.IntN(len(h.open)-first)))
	}
}

// addLateStaticAccess loads a block as dynamic TLS, may use it, and then loads a library that needs it in static TLS.
func (g *generator) addLateStaticAccess(h *history) {
	variable := elfwriter.Variable{Name: "late", Binding: elf.STB_GLOBAL}
	definer := elfwriter.File{
		ABI: g.libc.ABI, Soname: "libdefiner.so", Block: g.block(), Variables: []elfwriter.Variable{variable},
	}

	variable.Undefined = true
	user := elfwriter.File{
		ABI: g.libc.ABI, Soname: "libuser.so", Needed: []string{definer.Soname},
		Variables: []elfwriter.Variable{variable},
		Accesses:  []elfwriter.Access{{Model: pick(g, elffile.InitialExec, g.model()), Variable: variable.Name}},
	}

	g.write(&definer)
	g.write(&user)
	h.add(statictls.Step{Name: definer.Soname})
	if g.chance(70) {
		g.use(h, h.open[len(h.open)-1])
	}
	if g.chance(20) {
		h.close(len(h.open) - 1)
	}
	h.add(statictls.Step{Name: user.Soname})
}

// addOrdinaryVariables makes libraries bind to each other's non-TLS variables. Such a binding keeps the defining
// library loaded after a dlclose.
func (g *generator) addOrdinaryVariables() {
	for _, lib := range g.libraries {
		lib.Variables = append(lib.Variables, g.ordinaryVariables()...)
	}
}

func (g *generator) ordinaryVariables() []elfwriter.Variable {
	variable := elfwriter.Variable{Name: pick(g, "first", "second"), Binding: elf.STB_GLOBAL, Ordinary: true}
	switch choice := g.IntN(100); {
	case !g.small || choice < 55:
		return nil
	case choice < 70:
		variable.Binding, variable.Undefined = elf.STB_WEAK, true
	case choice < 73:
		variable.Name, variable.Binding = "single", elffile.GNUUnique
	}
	return []elfwriter.Variable{variable}
}
