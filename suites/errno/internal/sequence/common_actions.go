package sequence

import (
	"fmt"
	"slices"
)

// commonActions generate the kinds of step that all architectures share. Each is picked in proportion to its weight.
var commonActions = []weightedAction{
	{weight: 6, action: readRegisters},
	{weight: 2, action: migrate},
	{weight: 7, action: cloneTask},
	{weight: 2, action: execRandomProgram},
	{weight: 1, action: exit},
	{weight: 2, action: dumpCore},
	{weight: 4, action: enterHandler},
	{weight: 6, action: leaveHandler},
}

func readRegisters(c *stepContext) {
	c.add(scriptStep{text: "read the registers", operation: opReadRegisters})
}

func migrate(c *stepContext) {
	cpu := c.random.Uint64N(2)
	c.add(scriptStep{text: fmt.Sprint("move to CPU ", cpu), operation: opMigrate, arguments: []uint64{cpu}})
}

func cloneTask(c *stepContext) {
	if c.tasksCreated == maxTasks {
		return
	}

	flags, names := uint64(cloneParent), "CLONE_PARENT"
	for _, f := range []struct {
		bit   uint64
		name  string
		oneIn int
	}{{cloneVM, "CLONE_VM", 2}, {cloneVfork, "CLONE_VFORK", 5}, {cloneSetTLS, "CLONE_SETTLS", 2}} {
		if c.oneIn(f.oneIn) {
			flags, names = flags|f.bit, names+"|"+f.name
		}
	}

	useClone3 := c.random.Uint64N(2)
	step := scriptStep{operation: opClone, otherTask: c.tasksCreated, arguments: []uint64{useClone3, flags, 0}}
	child := &task{id: c.tasksCreated, abi: c.self.abi, addressSpace: c.self.addressSpace}
	child.registers = c.self.registers.clone(c, flags, &step)
	step.text = fmt.Sprintf("%s(%s%s)", []string{"clone", "clone3"}[useClone3], names, step.text)
	if step.wantResult != 0 {
		c.add(step)
		return
	}

	if flags&cloneVM == 0 {
		child.addressSpace = c.newAddressSpace()
	}
	if flags&cloneVfork != 0 {
		child.vforkParent = c.self
	}

	// Steps choose only among the first maxLiveTasks tasks, so insert the child among those.
	c.liveTasks = slices.Insert(c.liveTasks, min(len(c.liveTasks), maxLiveTasks-1), child)
	c.tasksCreated++
	step.text += fmt.Sprint(" starts task ", child.id)
	step.wantRegisters = child.registers.readableValues(c.Machine, child.abi)
	c.appendStep(step)
}

func (m *model) newAddressSpace() int {
	m.addressSpaces++
	return m.addressSpaces
}

func execRandomProgram(c *stepContext) { c.exec(c.random.Uint64N(2)) }

func (c *stepContext) exec(abiIndex uint64) {
	abi := c.ABIs[abiIndex]
	values := c.self.registers.exec(c.Machine, c.self.abi, abi)
	c.self.abi, c.self.addressSpace, c.self.vforkParent, c.self.frames = abi, c.newAddressSpace(), nil, nil
	c.appendStep(scriptStep{
		text: "exec a program for " + string(abi), operation: opExec, arguments: []uint64{abiIndex},
		wantRegisters: values,
	})
}

// endTask removes the current task, unless fewer than two tasks would be left.
func (c *stepContext) endTask(step scriptStep) {
	if len(c.liveTasks) > 2 {
		c.liveTasks = slices.DeleteFunc(c.liveTasks, func(other *task) bool { return other == c.self })
		c.appendStep(step)
	}
}

func exit(c *stepContext) { c.endTask(scriptStep{text: "exit", operation: opExit}) }

func dumpCore(c *stepContext) {
	// Before Linux 5.16, a core dump kills every task that shares the memory.
	sharesMemory := func(other *task) bool { return other != c.self && other.addressSpace == c.self.addressSpace }
	if !c.CoreDumps || slices.ContainsFunc(c.liveTasks, sharesMemory) {
		return
	}

	if note, offset, values := c.self.registers.coreNote(c); values != nil {
		c.endTask(scriptStep{
			text: fmt.Sprintf("dump core, and read the note %#x", note), operation: opDumpCore,
			arguments: []uint64{note, offset, byteSize(values)}, wantOutput: values,
		})
	}
}

func enterHandler(c *stepContext) {
	const maxNesting = 2
	if len(c.self.frames) == maxNesting {
		return
	}

	// For a 32-bit program, the layout of the signal frame depends on whether the handler has SA_SIGINFO.
	signal, text := uint64(sigUSR2), "enter a signal handler with SA_SIGINFO"
	if c.self.abi.Info().LongBytes == 4 && c.oneIn(2) {
		signal, text = sigUSR1, "enter a signal handler"
	}

	frame := c.self.registers.enterHandler(c)
	c.self.frames = append(c.self.frames, frame)
	c.add(scriptStep{text: text, operation: opEnterHandler, arguments: []uint64{signal}, wantOutput: frame})
}

func leaveHandler(c *stepContext) {
	last := len(c.self.frames) - 1
	if last < 0 {
		return
	}

	edited := c.self.registers.leaveHandler(c, c.self.frames[last])
	c.self.frames = c.self.frames[:last]
	c.add(scriptStep{
		text: "return from the handler", operation: opLeaveHandler,
		arguments: []uint64{boolToUint(edited != nil)}, input: edited,
	})
}
