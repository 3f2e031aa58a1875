package driver

import (
	"bytes"
	"fmt"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// placement says where the argument is.
type placement int

const (
	beforeGuard placement = iota // the default: a guard page follows the argument
	acrossGuard                  // the last byte of its last field is in the guard page
	inReadOnlyMemory
	inUnmappedMemory
	whereSetupChose  // if the setup replaced call->argument
	truncatedByGuard // see truncation
)

// truncation moves a block to the end of its memory, so that a guard page follows its first bytes.
type truncation struct {
	block int
	bytes intPair
}

// fileAction is an action on the descriptor. The values must match fixtures/prover/context.h.
type fileAction uint32

const (
	openReadOnly fileAction = iota + 1
	openWriteOnly
	openWithoutCapabilities
	openAgain
	useFirstDescriptor
	writeSomeBytes
)

// step is one ioctl call or, if command is nil, an action on the descriptor.
type step struct {
	command *command
	action  fileAction

	values values
	// byHelper makes it a native call in the runs of both sides.
	byHelper bool
	// getter identifies a call that reads the driver's state back, or is 0.
	getter      int
	placement   placement
	truncation  truncation
	credentials credentials
	// garbage fills the padding with non-zero bytes, as in a struct on the stack.
	garbage bool
	// number, if set, replaces the ioctl's request number.
	number uapi.Number
	trace  traceFlags
	// usesFullTimeout gives the call the whole time limit. Most calls get only a short one, until they show a
	// difference.
	usesFullTimeout bool
}

// purpose says how a trial is judged.
type purpose int

const (
	comparesCalls   purpose = iota
	callsOnlyHelper         // only the helper calls; the trial is replayed for its effect on the driver's state
	comparesStores          // see stores.go
	comparesClocks          // see clocks.go
	callsBogusNumber
)

const noField = -1

// prerequisiteCalls names a trial that only prepares the state.
const prerequisiteCalls = "the preparing calls"

// trial is a call of the ioctl under test, with the steps that prepare it and that read its effect back. Both sides
// make the same trials in the same order, with the same values in their own layouts.
type trial struct {
	name    string
	purpose purpose
	steps   []step
	tested  int // the index of the call that is compared
	// prerequisites are the steps, made in earlier trials, without which the call does not succeed.
	prerequisites []step
	// cause names what the trial varies, so that a new search can avoid it after a hang or a crash.
	cause string

	// parent is a trial from which this one differs in one respect. changed is the field that differs, or noField.
	parent  *trial
	changed int
	// controls repeat the parent before and after its variations, to show which results vary with the same input.
	controls [2]*trial
	// errnoOfNextValue is the native errno of the variation in which the changed field is one higher, if there is one.
	errnoOfNextValue syscall.Errno

	// samples are the indexes of the calls of the tested ioctl, in a trial that compares stores or clocks.
	samples []int

	// firstRun has the result of each step in the first native run.
	firstRun []call
}

func (t *trial) step() *step      { return &t.steps[t.tested] }
func (t *trial) values() values   { return t.step().values }
func (t *trial) call() *call      { return &t.firstRun[t.tested] }
func (t *trial) ok() bool         { return t != nil && t.firstRun != nil && t.call().ok() }
func (t *trial) unionMember() int { return t.step().command.filledMember(t.values()) }

// sent returns the value that a field had in the native call.
func (t *trial) sent(f *field) int64 { return f.get(native, t.call().sent) }

// call is the result of one step.
type call struct {
	result      int64
	errno       syscall.Errno
	blocked     bool
	sent, after image
	tails       map[int][]byte // by block, after the call: see long_arrays.go
	log         string         // what the kernel logged
	trace       *trace         // nil if the call was not traced
}

func (c *call) ok() bool { return c.errno == 0 }

func (c *call) writesBack() bool { return !slices.EqualFunc(c.sent, c.after, bytes.Equal) }

// wrote reports whether the call changed a field.
func (c *call) wrote(s side, f *field) bool { return f.get(s, c.sent) != f.get(s, c.after) }

func (c *call) outcome() string {
	switch {
	case c.blocked:
		return "a timeout"
	case c.ok():
		return "success"
	case unix.ErrnoName(c.errno) == "":
		return fmt.Sprint("errno ", int(c.errno))
	}
	return unix.ErrnoName(c.errno)
}

// run is the result of making some trials for one side, in a fresh guest.
type run struct {
	ready bool // the caller opened the device and ran the setup
	// setupReplacedArg is set if the setup chose to pass setupValue, instead of the address of abilab's argument. base
	// is the content of abilab's argument and buffers after the setup.
	setupReplacedArg bool
	setupValue       uint64
	base             image
	calls            map[*trial][]call // of each trial that finished

	// failure says how the program or the kernel failed, or is empty. failedIn is the trial, if that is known.
	failure       string
	failedIn      *trial
	kernelFaulted bool
}

func formatValue(value int64) string {
	if value > -1<<16 && value < 1<<16 {
		return fmt.Sprint(value)
	} else if value < 0 && value > -1<<32 {
		return fmt.Sprintf("%#x", value)
	}
	return fmt.Sprintf("%#x", uint64(value))
}
