package sequence

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// maxLiveTasks is small, so that each task runs many steps.
const maxLiveTasks = 4

// registers is the model of one task's thread registers.
type registers interface {
	// actions returns the architecture's ways to set and read registers.
	actions() []weightedAction
	// readableValues returns the register values that a task of the ABI can read about itself. A task reads them after
	// each step.
	readableValues(m Machine, abi target.ABI) []namedValue

	// clone returns a child's registers. For CLONE_SETTLS it also fills in the step's third argument.
	clone(c *stepContext, flags uint64, step *scriptStep) registers
	// exec resets the registers, and returns the values that the new program reads first.
	exec(m Machine, from, to target.ABI) []namedValue
	// coreNote returns the type of a core dump's note, an offset in that note, and the values expected at the offset.
	// values is nil if there is no note to read.
	coreNote(c *stepContext) (note, offset uint64, values []namedValue)
	// enterHandler returns the values in the signal frame.
	enterHandler(c *stepContext) []namedValue
	// leaveHandler restores the registers from a signal frame. It may edit the frame first, and then returns the edited
	// frame. Otherwise it returns nil.
	leaveHandler(c *stepContext, frame []namedValue) []namedValue
}

func (m Machine) newRegisters() registers {
	if m.Arch == target.ArchAMD64 {
		return &x86{ldt: new([ldtEntries]descriptor)}
	}
	return &arm{}
}

type task struct {
	id        int
	abi       target.ABI
	registers registers

	addressSpace int            // an id; tasks with the same id share their memory
	vforkParent  *task          // this parent is blocked until the task executes a program or ends
	frames       [][]namedValue // the signal frames of the handlers that are running, outermost first
}

type model struct {
	Machine

	liveTasks                   []*task
	tasksCreated, addressSpaces int
	script                      Script
}

// stepContext is the model's state during one step. self is the task that runs the step, and tracee is used only if the
// step is a ptrace request.
type stepContext struct {
	*model

	random       *rand.Rand
	self, tracee *task // tracee is nil if no other task can run
}

// Compile runs the model over a sequence, and returns the steps with their expected results.
func (m Machine) Compile(sequence Sequence) Script {
	first := &task{abi: m.ABIs[0], registers: m.newRegisters()}
	state := &model{Machine: m, liveTasks: []*task{first}, tasksCreated: 1}
	(&stepContext{model: state, self: first}).exec(0) // the program for ABIs[0]

	for _, s := range sequence {
		c := &stepContext{model: state, random: rand.New(rand.NewPCG(s.seed, 0))}
		tasks := state.runnable()
		chosen := min(s.task, len(tasks)-1)
		c.self = tasks[chosen]
		if others := slices.Delete(tasks, chosen, chosen+1); len(others) > 0 {
			c.tracee = others[s.tracee%len(others)]
		}
		s.action(c)
	}

	for _, last := range state.runnable() {
		readRegisters(&stepContext{model: state, self: last})
	}
	return state.script
}

func (m *model) runnable() []*task {
	return slices.DeleteFunc(slices.Clone(m.liveTasks), func(parent *task) bool {
		return slices.ContainsFunc(m.liveTasks, func(child *task) bool { return child.vforkParent == parent })
	})
}

// add appends a step for the current task, and expects the task's registers afterwards to match the model. Call
// add after changing the model.
func (c *stepContext) add(step scriptStep) {
	step.wantRegisters = c.self.registers.readableValues(c.Machine, c.self.abi)
	c.appendStep(step)
}

// appendStep is like add, but does not set step.wantRegisters.
func (c *stepContext) appendStep(step scriptStep) {
	step.task = c.self.id
	step.text = fmt.Sprintf("task %d: %s", step.task, step.text)
	if len(step.input) > 0 {
		step.text += ", with " + describeValues(step.input)
	}
	c.script = append(c.script, step)
}

// addPtrace appends a ptrace request for c.tracee. Half of the time, the tracee then reads its registers.
func (c *stepContext) addPtrace(step scriptStep) {
	step.otherTask = c.tracee.id
	step.text = fmt.Sprintf("in task %d, %s", step.otherTask, step.text)
	c.add(step)

	if c.random.IntN(2) == 0 {
		readRegisters(&stepContext{model: c.model, self: c.tracee})
	}
}

func (c *stepContext) oneIn(n int) bool { return c.random.IntN(n) == 0 }

func boolToUint(isSet bool) uint64 {
	if isSet {
		return 1
	}
	return 0
}

func byteSize(values []namedValue) (bytes uint64) {
	for _, v := range values {
		bytes += 4 + 4*boolToUint(v.is64Bit)
	}
	return bytes
}
