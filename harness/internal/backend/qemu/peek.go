package qemu

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"time"
)

const peekLimit = 2 * time.Second

// peek asks what a program that is out of time is doing. It returns a clause, or "".
func (vm *VM) peek(ctx context.Context) string {
	defer vm.qemu.limit(ctx, vm.channel, vm.machine.scaled(peekLimit))()

	_, err := vm.channel.Write(frame(framePeek, nil))
	for err == nil {
		var kind frameKind
		var payload []byte
		if kind, payload, err = readReport(vm.reports); kind == frameDone {
			return ""
		} else if kind == frameState {
			return describeState(string(payload))
		}
	}
	return ", and the guest no longer answers: its kernel spins, or has no time or memory left"
}

// peeked matches the program's stat and wchan, and loadavg, as fixtures/agent/peek.c joins them.
var peeked = regexp.MustCompile(`(?s)^\d+ \(.*\) (\w) [^)]*\x00([\w.]*)[^\x00]*\x00[\d. ]* (\d+)/`)

func describeState(text string) string {
	match := peeked.FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	states := map[string]string{"R": "running", "S": "asleep", "D": "in uninterruptible sleep (state D)", "T": "stopped", "t": "stopped by its tracer"}
	clause := ": it is " + cmp.Or(states[match[1]], "in state "+match[1])
	if function := match[2]; function != "" && function != "0" {
		clause += ", in the kernel's " + function
	}
	const crowd = 50
	if runnable, _ := strconv.Atoi(match[3]); runnable > crowd {
		clause += fmt.Sprintf(", and %d tasks want the CPU", runnable)
	}
	return clause
}
