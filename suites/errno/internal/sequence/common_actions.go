package sequence

import (
	"fmt"
	"slices"
)

// commonActions are the actions that all architectures share.
var commonActions = []weightedAction{
	{6, readRegisters}, {2, migrate}, {7, cloneTask}, {2, execute}, {1, exit}, {2, dumpCore},
	{4, enterHandler}, {6, leaveHandler},
}

func readRegisters(t *stepContext) {
	t.add(instruction{text: "read the registers", operation: opSampleOnly})
}

func migrate(t *stepContext) {
	cpu := t.random.Uint64N(2)
	t.add(instruction{text: fmt.Sprint("move to CPU ", cpu), operation: opMigrate, arguments: []uint64{cpu}})
}

func cloneTask(t *stepContext) {
	if t.created == maxTasks {
		return
	}

	flags, names := uint64(cloneParent), "CLONE_PARENT"
	for _, f := range []struct {
		bit   uint64
		name  string
		oneIn int
	}{{cloneVM, "CLONE_VM", 2}, {cloneVfork, "CLONE_VFORK", 5}, {cloneSetTLS, "CLONE_SETTLS", 2}} {
		if t.oneIn(f.oneIn) {
			flags, names = flags|f.bit, names+"|"+f.name
		}
	}

	call := t.random.Uint64N(2)
	in := instruction{operation: opClone, other: t.created, arguments: []uint64{call, flags, 0}}
	child := &task{id: t.created, abi: t.self.abi, addressSpace: t.self.addressSpace}
	child.registers = t.self.registers.clone(t, flags, &in)
	in.text = fmt.Sprintf("%s(%s%s)", []string{"clone", "clone3"}[call], names, in.text)
	if in.result != 0 {
		t.add(in)
		return
	}

	if flags&cloneVM == 0 {
		child.addressSpace = t.newAddressSpace()
	}
	if flags&cloneVfork != 0 {
		child.vforkParent = t.self
	}

	// Steps choose only among the first maxLiveTasks tasks, so insert the child among those.
	t.live = slices.Insert(t.live, min(len(t.live), maxLiveTasks-1), child)
	t.created++
	in.text += fmt.Sprint(" starts task ", child.id)
	in.sample = child.registers.sample(t.Machine, child.abi)
	t.addWithSample(in)
}

func (m *model) newAddressSpace() int {
	m.addressSpaces++
	return m.addressSpaces
}

func execute(t *stepContext) { t.exec(t.random.Uint64N(2)) }

func (t *stepContext) exec(program uint64) {
	abi := t.ABIs[program]
	sample := t.self.registers.exec(t.Machine, t.self.abi, abi)
	t.self.abi, t.self.addressSpace, t.self.vforkParent, t.self.frames = abi, t.newAddressSpace(), nil, nil
	t.addWithSample(instruction{
		text: "exec a program for " + string(abi), operation: opExec, arguments: []uint64{program}, sample: sample,
	})
}

// endTask removes the current task, unless fewer than two tasks would be left.
func (t *stepContext) endTask(in instruction) {
	if len(t.live) > 2 {
		t.live = slices.DeleteFunc(t.live, func(other *task) bool { return other == t.self })
		t.addWithSample(in)
	}
}

func exit(t *stepContext) { t.endTask(instruction{text: "exit", operation: opExit}) }

func dumpCore(t *stepContext) {
	// Before Linux 5.16, a core dump kills every task that shares the memory.
	sharesMemory := func(other *task) bool { return other != t.self && other.addressSpace == t.self.addressSpace }
	if !t.CoreDumps || slices.ContainsFunc(t.live, sharesMemory) {
		return
	}

	if note, offset, values := t.self.registers.coreNote(t); values != nil {
		t.endTask(instruction{
			text: fmt.Sprintf("dump core, and read the note %#x", note), operation: opDumpCore,
			arguments: []uint64{note, offset, byteSize(values)}, output: values,
		})
	}
}

func enterHandler(t *stepContext) {
	const maxNesting = 2
	if len(t.self.frames) == maxNesting {
		return
	}

	// For a 32-bit program, the layout of the signal frame depends on whether the handler has SA_SIGINFO.
	signal, text := uint64(sigUSR2), "enter a signal handler with SA_SIGINFO"
	if t.self.abi.Info().LongBytes == 4 && t.oneIn(2) {
		signal, text = sigUSR1, "enter a signal handler"
	}

	frame := t.self.registers.enterHandler(t)
	t.self.frames = append(t.self.frames, frame)
	t.add(instruction{text: text, operation: opEnterHandler, arguments: []uint64{signal}, output: frame})
}

func leaveHandler(t *stepContext) {
	last := len(t.self.frames) - 1
	if last < 0 {
		return
	}

	edited := t.self.registers.leaveHandler(t, t.self.frames[last])
	t.self.frames = t.self.frames[:last]
	t.add(instruction{
		text: "return from the handler", operation: opLeaveHandler,
		arguments: []uint64{boolToUint(edited != nil)}, input: edited,
	})
}
