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

// truncation moves a buffer to the end of its memory, so that a guard page follows its first bytes.
type truncation struct {
	buffer int
	bytes  intPair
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
	// byNativeHelper makes the helper, a native process that shares the descriptor, do the call, even in the 32-bit
	// run.
	byNativeHelper bool
	// getter identifies a call that reads the driver's state back, or is notAGetter.
	getter      int
	placement   placement
	truncation  truncation
	credentials credentials
	// garbageInPadding fills the padding with non-zero bytes, as in a struct on the stack.
	garbageInPadding bool
	// requestOverride, if set, replaces the ioctl's request number.
	requestOverride uapi.Number
	trace           traceFlags
	// usesFullTimeout gives the call the whole time limit. Most calls get only a short one, until they show a
	// difference.
	usesFullTimeout bool
}

// purpose says how a trial is judged.
type purpose int

const (
	comparesResults      purpose = iota
	callsOnlyHelper              // only the helper calls; the trial is replayed for its effect on the driver's state
	comparesKernelWrites         // see stores.go
	comparesClocks               // see clocks.go
	callsUndefinedCmd
)

const (
	noField    = -1
	notAGetter = 0
)

// prerequisiteCalls names a trial that only prepares the state.
const prerequisiteCalls = "the preparing calls"

// trial is a call of the ioctl under test, with the steps that prepare it and that read its effect back. Both callers
// make the same trials in the same order, with the same values in their own layouts.
type trial struct {
	name        string
	purpose     purpose
	steps       []step
	testedIndex int // the index of the call that is compared
	// prerequisites are the steps, made in earlier trials, without which the call does not succeed.
	prerequisites []step
	// variedInput names what the trial varies (a field or a condition), so that a new search can avoid it after a hang
	// or a crash.
	variedInput string

	// parent is a trial from which this one differs in one respect. changedField is the field that differs, or noField.
	parent       *trial
	changedField int
	// controlBefore and controlAfter repeat the parent before and after its mutations, to show which results vary with
	// the same input.
	controlBefore, controlAfter *trial
	// nativeErrnoAtValuePlusOne is from the mutation in which the changed field is one higher, if there is one.
	nativeErrnoAtValuePlusOne syscall.Errno

	// sampledSteps are the indexes of the calls of the tested ioctl, in a trial that compares stores or clocks.
	sampledSteps []int

	// firstNativeRun has the result of each step in the first native run.
	firstNativeRun []call
}

func (t *trial) testedStep() *step { return &t.steps[t.testedIndex] }
func (t *trial) values() values    { return t.testedStep().values }
func (t *trial) nativeCall() *call { return &t.firstNativeRun[t.testedIndex] }
func (t *trial) ok() bool          { return t != nil && t.firstNativeRun != nil && t.nativeCall().ok() }
func (t *trial) unionMember() int  { return t.testedStep().command.filledMember(t.values()) }

// sentValue returns the value that a field had in the native call.
func (t *trial) sentValue(f *field) int64 { return f.get(native, t.nativeCall().sent) }

// call is the result of one step.
type call struct {
	result        int64
	errno         syscall.Errno
	blocked       bool
	sent, after   memoryImage
	extraElements map[int][]byte // by buffer, after the call: see long_arrays.go
	log           string         // what the kernel logged
	trace         *trace         // nil if the call was not traced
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

// run is the result of making some trials for one caller, in a fresh guest.
type run struct {
	ready bool // the caller opened the device and ran the setup
	// setupReplacedArg is set if the setup chose to pass setupValue, instead of the address of abilab's argument. base
	// is the content of abilab's argument and buffers after the setup.
	setupReplacedArg bool
	setupValue       uint64
	base             memoryImage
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
