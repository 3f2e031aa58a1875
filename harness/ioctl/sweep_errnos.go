package ioctl

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// errnos has the errors of an ioctl and of an undefined number with the same direction, size and type. 0 is success,
// and -1 means not called.
type errnos struct{ errno, bogus int }

const (
	notCalled = -1
	enotty    = int(syscall.ENOTTY)
)

// looksUnknown must match looks_unknown in fixtures/sweep/native.c.
func (a errnos) looksUnknown() bool { return a.errno == enotty || a.errno > 0 && a.errno == a.bogus }

// isServed reports whether the driver implements the ioctl. It is not the opposite of looksUnknown: success shows
// nothing if the bogus number succeeds too.
func (a errnos) isServed() bool { return a.errno != enotty && a.errno != a.bogus }

func errnoName(errno int) string {
	if errno == 0 {
		return "success"
	}
	return cmp.Or(unix.ErrnoName(syscall.Errno(errno)), fmt.Sprint("errno ", errno))
}

// errnosPair has both callers' errors for one argument.
type errnosPair struct{ compat, native errnos }

func (p errnosPair) onlyNativeIsServed() bool {
	return p.compat.looksUnknown() && p.native.isServed() && p.native.errno != p.compat.errno
}

// observation is what the calls of one ioctl showed.
type observation struct {
	badPointer, buffer errnosPair
	// fault, if set, says how the calls ended the program or damaged the kernel. There are then no errnos.
	fault      string
	callerDied bool // the program died, and the kernel reported no fault
}

// parseObservations reads the report of fixtures/sweep/native.c. It stops at a line that is incomplete.
func parseObservations(text string) (ready bool, observations []observation) {
	text, ready = strings.CutPrefix(text, "ready\n")
	for line := range strings.Lines(text) {
		// A line has four errnos for the bad pointer and, if that call was made, four for the valid pointer.
		n := [8]int{4: notCalled, notCalled, notCalled, notCalled}
		words := strings.Fields(line)
		if !ready || !strings.HasSuffix(line, "\n") || len(words) != len(n) && len(words) != len(n)/2 {
			break
		}

		for i, word := range words {
			var err error
			if n[i], err = strconv.Atoi(word); err != nil {
				return ready, observations
			}
		}

		observations = append(observations, observation{
			badPointer: errnosPair{errnos{n[0], n[1]}, errnos{n[2], n[3]}},
			buffer:     errnosPair{errnos{n[4], n[5]}, errnos{n[6], n[7]}},
		})
	}
	return ready, observations
}

// The values of resultFact in SUITE/enotty, other than the name of an error.
const (
	served      = "served"
	kernelFault = "kernel fault"
)

// judge returns the value of resultFact and an explanation. The value is empty if the calls prove nothing.
func (o observation) judge() (result, explanation string) {
	bad, buffer := o.badPointer, o.buffer
	missing := func(p errnosPair, argument string) (string, string) {
		return errnoName(p.compat.errno), fmt.Sprintf(
			"with %s, a native caller gets %s, and a 32-bit caller gets %s, as for an unknown command",
			argument, errnoName(p.native.errno), errnoName(p.compat.errno))
	}

	switch {
	case o.callerDied:
		return "caller died", o.fault
	case o.fault != "":
		return kernelFault, o.fault
	// A driver that rejects unknown commands with EINVAL can also give EINVAL for the buffer's content. So EINVAL for
	// the buffer means "unknown command" only if the call with the bad pointer did not show that the driver implements
	// the ioctl.
	case buffer.onlyNativeIsServed() && (buffer.compat.errno == enotty || !bad.compat.isServed()):
		return missing(buffer, "a valid pointer")
	case o.isUnknownNatively():
		return "", "the driver gives ENOTTY to a native caller too"
	case bad.onlyNativeIsServed() && buffer.compat.looksUnknown():
		return missing(bad, "a bad pointer")
	case buffer.compat.isServed() || bad.compat.isServed() && buffer.compat.errno != enotty:
		return served, ""
	}
	return "", "the driver gives the same result as for a command that does not exist"
}

func (o observation) isUnknownNatively() bool { return o.buffer.native.errno == enotty }
