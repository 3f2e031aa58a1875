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
	// sample returns the register values that a task of the ABI can read with instructions, without a system call. A
	// task reads such a sample after each step.
	sample(m Machine, abi target.ABI) []field

	// clone returns a child's registers. For CLONE_SETTLS it also fills in the instruction's third argument.
	clone(t *stepContext, flags uint64, in *instruction) registers
	// exec resets the registers, and returns the new program's first sample.
	exec(m Machine, from, to target.ABI) []field
	// coreNote returns the type of a core dump's note, an offset in that note, and the values expected at the offset.
	// values is nil if there is no note to read.
	coreNote(t *stepContext) (note, offset uint64, values []field)
	// enterHandler returns the values in the signal frame.
	enterHandler(t *stepContext) []field
	// leaveHandler restores the registers from a signal frame. It may edit the frame first, and then returns the edited
	// frame. Otherwise it returns nil.
	leaveHandler(t *stepContext, frame []field) []field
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

	addressSpace int       // an id; tasks with the same id share their memory
	vforkParent  *task     // this parent is blocked until the task executes a program or ends
	frames       [][]field // the signal frames of the handlers that are running, outermost first
}

type model struct {
	Machine

	live                   []*task
	created, addressSpaces int
	script                 Script
}

// stepContext is the model's state during one step. self is the task that runs the step, and other is the tracee if the
// step is a ptrace request.
type stepContext struct {
	*model

	random      *rand.Rand
	self, other *task // other is nil if no other task can run
}

// Compile runs the model over a sequence, and returns the instructions with their expected results.
func (m Machine) Compile(sequence Sequence) Script {
	first := &task{abi: m.ABIs[0], registers: m.newRegisters()}
	state := &model{Machine: m, live: []*task{first}, created: 1}
	(&stepContext{model: state, self: first}).exec(0)

	for _, s := range sequence {
		t := &stepContext{model: state, random: rand.New(rand.NewPCG(s.seed, 0))}
		tasks := state.runnable()
		chosen := min(s.task, len(tasks)-1)
		t.self = tasks[chosen]
		if others := slices.Delete(tasks, chosen, chosen+1); len(others) > 0 {
			t.other = others[s.other%len(others)]
		}
		s.action(t)
	}

	for _, last := range state.runnable() {
		readRegisters(&stepContext{model: state, self: last})
	}
	return state.script
}

func (m *model) runnable() []*task {
	return slices.DeleteFunc(slices.Clone(m.live), func(parent *task) bool {
		return slices.ContainsFunc(m.live, func(child *task) bool { return child.vforkParent == parent })
	})
}

// add appends an instruction for the current task, and expects the task's registers afterwards to match the model. Call
// add after changing the model.
func (t *stepContext) add(in instruction) {
	in.sample = t.self.registers.sample(t.Machine, t.self.abi)
	t.addWithSample(in)
}

// addWithSample is like add, but leaves in.sample as the caller set it.
func (t *stepContext) addWithSample(in instruction) {
	in.task = t.self.id
	in.text = fmt.Sprintf("task %d: %s", in.task, in.text)
	if len(in.input) > 0 {
		in.text += ", with " + describe(in.input)
	}
	t.script = append(t.script, in)
}

// addPtrace appends a ptrace request whose tracee is t.other. Half of the time, the tracee then reads its registers.
func (t *stepContext) addPtrace(in instruction) {
	in.other = t.other.id
	in.text = fmt.Sprintf("in task %d, %s", in.other, in.text)
	t.add(in)

	if t.random.IntN(2) == 0 {
		readRegisters(&stepContext{model: t.model, self: t.other})
	}
}

func (t *stepContext) oneIn(n int) bool { return t.random.IntN(n) == 0 }

func boolToUint(isSet bool) uint64 {
	if isSet {
		return 1
	}
	return 0
}

func byteSize(fields []field) (bytes uint64) {
	for _, f := range fields {
		bytes += 4 + 4*boolToUint(f.wide)
	}
	return bytes
}
