package sequence

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
)

// These constants and the record type must match fixtures/errno/registers/sequence/script.h.
const (
	maxTasks          = 8
	dataWords         = 12
	maxRegisterValues = 12

	// The guest replaces these two arguments with the address of the step's data, or of an iovec for that data.
	dataAddress  uint64 = 0xda7ada7ada7a0001
	iovecAddress uint64 = 0xda7ada7ada7a0002
	taskDied            = 1 << 40 // if a task dies, the result is this plus the wait status
)

type operation uint64

const (
	opReadRegisters operation = iota
	opWrite
	opSystemCall
	opMigrate
	opClone
	opExec
	opExit
	opDumpCore
	opEnterHandler
	opLeaveHandler
	opPtraceCall
	opPtraceGetRegs
	opPtraceSetRegs
)

// record is what the guest reports for one step.
type record struct {
	Result    int64
	Data      [dataWords]uint32
	Registers [maxRegisterValues]uint64
}

// unknownValue is the model's value for a register that the ABI leaves undefined. It matches every value.
const unknownValue uint64 = 0xdeadbeefdeadbeef

// namedValue is a value that a step writes or reads: one value of its input, of its output, or of the
// registers that the task reads afterwards.
type namedValue struct {
	name    string
	value   uint64
	is64Bit bool // the value takes two 32-bit words of record.Data instead of one
}

// scriptStep is one operation of a script: its arguments, and the result, output and register values that the model
// expects.
type scriptStep struct {
	text      string
	operation operation
	task      int
	otherTask int // the new child, or the tracee
	arguments []uint64
	input     []namedValue

	wantResult                int64
	wantOutput, wantRegisters []namedValue
}

// Script is a compiled Sequence: the steps that the guest runs, with their expected results.
type Script []scriptStep

// Features returns the bit mask that fixtures/errno/registers/sequence/runner.c takes as its first argument.
func (m Machine) Features() (bits int) {
	for bit, isSet := range []bool{m.FSGSBASE, m.TPIDR2, m.sigreturnSetsRPL()} {
		if isSet {
			bits |= 1 << bit
		}
	}
	return bits
}

// Argument encodes the script as a command-line argument for runner.c.
func (s Script) Argument() string {
	var text strings.Builder
	for _, step := range s {
		numbers := make([]uint64, 7) // the C struct step: operation, task, other_task and four arguments
		firstFields := []uint64{uint64(step.operation), uint64(step.task), uint64(step.otherTask)}
		copy(numbers, append(firstFields, step.arguments...))
		for _, v := range step.input {
			if numbers = append(numbers, uint64(uint32(v.value))); v.is64Bit {
				numbers = append(numbers, v.value>>32)
			}
		}

		for len(numbers) > 0 && numbers[len(numbers)-1] == 0 {
			numbers = numbers[:len(numbers)-1]
		}
		for _, number := range numbers {
			fmt.Fprintf(&text, "%x,", number)
		}
		text.WriteByte(';')
	}
	return text.String()
}

// FirstFailure compares runner.c's output with what the scripts expect. It returns the index of the first script that
// differs, and a report that lists that script's steps up to the wrong one. The index is -1 if no script differs.
func FirstFailure(scripts []Script, output []byte) (index int, report string) {
	for index, script := range scripts {
		var steps []string
		for _, step := range script {
			steps = append(steps, step.text)

			var got record
			size, err := binary.Decode(output, binary.LittleEndian, &got)
			if err != nil {
				return index, "runner.c's output ends early"
			}
			output = output[size:]

			if wrong := step.differences(got); len(wrong) > 0 {
				return index, strings.Join(slices.Concat(steps, wrong), "; ")
			}
		}
	}
	return -1, ""
}

func (step scriptStep) differences(got record) (wrong []string) {
	if got.Result >= taskDied {
		return []string{fmt.Sprintf("BUT a task died with the wait status %#x", got.Result-taskDied)}
	} else if got.Result != step.wantResult {
		return []string{fmt.Sprintf("BUT the result is %d, not %d", got.Result, step.wantResult)}
	}

	compare := func(format string, want namedValue, value uint64) {
		if want.value != unknownValue && want.value != value {
			wrong = append(wrong, fmt.Sprintf(format, want.name, value, want.value))
		}
	}

	words := got.Data[:]
	for _, want := range step.wantOutput {
		value := uint64(words[0])
		if words = words[1:]; want.is64Bit {
			value, words = value|uint64(words[0])<<32, words[1:]
		}
		compare("BUT its output has %s = %#x, not %#x", want, value)
	}

	for i, want := range step.wantRegisters {
		compare("BUT then %s is %#x, not %#x", want, got.Registers[i])
	}
	return wrong
}

func describeValues(values []namedValue) string {
	var parts []string
	for _, v := range values {
		parts = append(parts, fmt.Sprintf("%s = %#x", v.name, v.value))
	}
	return strings.Join(parts, ", ")
}
