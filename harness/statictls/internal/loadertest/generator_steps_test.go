package loadertest_test

import (
	"debug/elf"
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/elfwriter"
	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/harness/target"
)

// stepSequence is a generated program's dlopen calls, dlclose calls and uses of TLS. openLoads are the loads that are
// not yet closed.
type stepSequence struct {
	steps, openLoads []statictls.Step
	namespaceCount   int
}

// extendLoadSequence adds dlopen flags, dlclose calls, dlmopen namespaces and uses of TLS to a test case's loads. It
// skips a case with large TLS blocks, which would fail before it reached the added steps.
func (g *generator) extendLoadSequence() {
	if !g.smallBlocks {
		return
	}

	var seq stepSequence
	for _, load := range g.scenario.Loads {
		g.addDlopen(&seq, load)
		g.addSteps(&seq, g.IntN(3))
	}

	g.addSteps(&seq, g.IntN(8))
	if g.chance(50) {
		g.addDlcloseOfSeveralLibs(&seq)
	}
	if g.chance(40) {
		g.addLateStaticAccess(&seq)
	}
	g.scenario.Loads = seq.steps
}

func (g *generator) addSteps(seq *stepSequence, count int) {
	for range count {
		switch choice := g.IntN(100); {
		case choice < 45 && len(seq.openLoads) > 0:
			seq.close(pick(g, len(seq.openLoads)-1, g.IntN(len(seq.openLoads))))
		case choice < 60 && len(seq.openLoads) > 0:
			g.addTLSUse(seq, pick(g, seq.openLoads...))
		default:
			g.addDlopen(seq, statictls.Step{Name: pick(g, g.libraries...).Soname, Global: g.chance(30)})
		}
	}
}

// mayUseDlmopen reports whether the case may use dlmopen. With an auditor, glibc 2.31 crashes in a dlclose or a failed
// dlmopen that leaves a namespace empty.
func (g *generator) mayUseDlmopen() bool {
	return g.isGlibc() && (g.release != target.Bullseye || len(g.scenario.Audit) == 0)
}

func (g *generator) addDlopen(seq *stepSequence, step statictls.Step) {
	step.Lazy, step.DeepBind, step.NoDelete = g.chance(30), g.chance(15), g.chance(3)
	switch {
	case !g.mayUseDlmopen():
	case seq.namespaceCount < 3 && g.chance(12):
		seq.namespaceCount++
		step.Namespace = seq.namespaceCount
	case seq.namespaceCount > 0 && g.chance(30):
		step.Namespace = 1 + g.IntN(seq.namespaceCount)
	}

	step.Global = step.Global && step.Namespace == 0
	seq.add(step)
}

func (seq *stepSequence) add(load statictls.Step) {
	seq.steps, seq.openLoads = append(seq.steps, load), append(seq.openLoads, load)
}

func (seq *stepSequence) close(i int) {
	load := seq.openLoads[i]
	seq.steps = append(seq.steps, statictls.Step{Action: statictls.Close, Name: load.Name, Namespace: load.Namespace})
	seq.openLoads = slices.Delete(seq.openLoads, i, i+1)
}

// addTLSUse accesses the TLS of a library that is open, or of one of its dependencies.
func (g *generator) addTLSUse(seq *stepSequence, load statictls.Step) {
	names := []string{load.Name}
	for _, lib := range g.libraries {
		if lib.Soname == load.Name && g.isGlibc() {
			names = append(names, lib.Needed...)
		}
	}
	name := pick(g, names...)
	seq.steps = append(seq.steps, statictls.Step{Action: statictls.UseTLS, Name: name, Namespace: load.Namespace})
}

// addDlcloseOfSeveralLibs loads libraries one by one, and makes one dlclose unload them all. They are then unloaded in
// a different order from that of their blocks, and the order decides how much space the loader gets back.
func (g *generator) addDlcloseOfSeveralLibs(seq *stepSequence) {
	parent := &elfwriter.File{ABI: g.libc.ABI, Soname: "libgroup.so"}
	var members []*elfwriter.File
	for i := range 2 + g.IntN(4) {
		members = append(members, &elfwriter.File{
			ABI: g.libc.ABI, Soname: fmt.Sprintf("libmember%d.so", i),
			Accesses: []elfwriter.Access{{Model: g.accessModel()}},
			Block:    elffile.Block{Size: 8 * (1 + g.Int64N(8)), Align: pick[int64](g, 1, 8, 8, 16)},
		})
	}

	firstMember, namespace := len(seq.openLoads), 0
	if g.mayUseDlmopen() && g.chance(30) {
		namespace = 9 // a number that addDlopen never uses
	}

	for _, i := range g.Perm(len(members)) {
		if other := pick(g, members...); other != members[i] && g.chance(30) {
			members[i].Needed = []string{other.Soname}
		}
		if g.chance(60) {
			global := namespace == 0 && g.chance(40)
			seq.add(statictls.Step{Name: members[i].Soname, Namespace: namespace, Global: global})
		}
	}

	for _, i := range g.Perm(len(members)) {
		members[i].Variables = g.nonTLSVariables()
		parent.Needed = append(parent.Needed, members[i].Soname)
		g.files[g.dir+"/lib/"+members[i].Soname] = members[i].Bytes()
	}

	g.files[g.dir+"/lib/"+parent.Soname] = parent.Bytes()
	seq.add(statictls.Step{Name: parent.Soname, Namespace: namespace})
	for len(seq.openLoads) > firstMember {
		seq.close(pick(g, firstMember, firstMember, firstMember+g.IntN(len(seq.openLoads)-firstMember)))
	}
}

// addLateStaticAccess loads a block as dynamic TLS, may use it, and then loads a library that needs it in static TLS.
func (g *generator) addLateStaticAccess(seq *stepSequence) {
	variable := elfwriter.Variable{Name: "late", Binding: elf.STB_GLOBAL}
	definer := elfwriter.File{
		ABI: g.libc.ABI, Soname: "libdefiner.so", Block: g.randomBlock(), Variables: []elfwriter.Variable{variable},
	}

	variable.Undefined = true
	user := elfwriter.File{
		ABI: g.libc.ABI, Soname: "libuser.so", Needed: []string{definer.Soname},
		Variables: []elfwriter.Variable{variable},
		Accesses:  []elfwriter.Access{{Model: pick(g, elffile.InitialExec, g.accessModel()), Variable: variable.Name}},
	}

	g.write(&definer)
	g.write(&user)
	seq.add(statictls.Step{Name: definer.Soname})
	if g.chance(70) {
		g.addTLSUse(seq, seq.openLoads[len(seq.openLoads)-1])
	}
	if g.chance(20) {
		seq.close(len(seq.openLoads) - 1)
	}
	seq.add(statictls.Step{Name: user.Soname})
}

// addNonTLSVariables makes libraries bind to each other's non-TLS variables. Such a binding keeps the defining
// library loaded after a dlclose.
func (g *generator) addNonTLSVariables() {
	for _, lib := range g.libraries {
		lib.Variables = append(lib.Variables, g.nonTLSVariables()...)
	}
}

func (g *generator) nonTLSVariables() []elfwriter.Variable {
	variable := elfwriter.Variable{Name: pick(g, "first", "second"), Binding: elf.STB_GLOBAL, NonTLS: true}
	switch choice := g.IntN(100); {
	case !g.smallBlocks || choice < 55:
		return nil
	case choice < 70:
		variable.Binding, variable.Undefined = elf.STB_WEAK, true
	case choice < 73:
		variable.Name, variable.Binding = "single", elffile.GNUUnique
	}
	return []elfwriter.Variable{variable}
}
