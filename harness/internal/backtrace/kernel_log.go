package backtrace

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// kernelAddress is an address as the kernel prints it: "function+0x10/0x40 [module]".
type kernelAddress struct {
	function, module string
	offset, size     uint64
	kind             addressKind
}

type addressKind int

const (
	returnAddress addressKind = iota
	programCounter
	// linkRegister is the value of LR. It points to the caller if the function has not saved its return address yet,
	// and may be stale otherwise.
	linkRegister
)

// callTrace is one stack in a kernel log.
type callTrace struct {
	heading   string
	addresses []kernelAddress
}

const addressPattern = `([\w.$]+)\+0x([0-9a-f]{1,8})/0x([0-9a-f]{1,8})(?: \[(\w+))?`

var (
	logPrefix = regexp.MustCompile(`^(?:\[ *[TC]?[\d.]+\])+ ?`)
	pcLine    = regexp.MustCompile(`^(?:RIP: \w+:|pc : |PC is at )` + addressPattern)
	lrLine    = regexp.MustCompile(`^(?:lr : |LR is at )` + addressPattern)
	// callLine also matches 32-bit ARM's "callee from caller+0x10/0x40", and its form before Linux 5.18,
	// "[<address>] (callee) from [<address>] (caller+0x10/0x40)".
	callLine = regexp.MustCompile(`^(?:.* from (?:\[<\w+>\] \()?|\s+)` + addressPattern)
	// insideTrace matches the other lines that a call trace can have. x86 marks stale addresses with "?".
	insideTrace = regexp.MustCompile(`^\s*(?:\? |</?[A-Z#]+>|0x[0-9a-f]+$|Exception stack|[0-9a-f]{4}: )`)
)

const defaultHeading = "Call trace:"

// parseCallTraces returns the stacks in a kernel log. A report by lockdep or KASAN has several.
func parseCallTraces(log string) (traces []callTrace) {
	var heading string
	// inTrace is set while the latest trace can still grow. An unrecognised line ends a trace only after the trace's
	// first call, because a register dump comes between the PC and that call.
	var inTrace, hasCalls bool

	for line := range strings.Lines(log) {
		line = logPrefix.ReplaceAllString(strings.TrimRight(line, "\r\n"), "")

		if address, ok := parseAddress(pcLine, line, programCounter); ok {
			traces, inTrace, hasCalls = append(traces, callTrace{defaultHeading, []kernelAddress{address}}), true, false
		} else if address, ok := parseAddress(lrLine, line, linkRegister); ok && inTrace && !hasCalls {
			traces[len(traces)-1].add(address)
		} else if address, ok := parseAddress(callLine, line, returnAddress); ok {
			if !inTrace {
				traces = append(traces, callTrace{heading: headingOf(heading)})
			}
			traces[len(traces)-1].add(address)
			inTrace, hasCalls = true, true
		} else if !insideTrace.MatchString(line) {
			heading, inTrace = line, inTrace && !hasCalls
		}
	}
	return withoutRepeatedPCs(traces)
}

func headingOf(line string) string {
	if line = strings.TrimSpace(line); strings.HasSuffix(line, ":") {
		return line
	}
	return defaultHeading
}

func parseAddress(pattern *regexp.Regexp, line string, kind addressKind) (kernelAddress, bool) {
	match := pattern.FindStringSubmatch(line)
	if match == nil {
		return kernelAddress{}, false
	}

	// addressPattern accepts only valid numbers.
	offset, _ := strconv.ParseUint(match[2], 16, 64)
	size, _ := strconv.ParseUint(match[3], 16, 64)
	return kernelAddress{function: match[1], module: match[4], offset: offset, size: size, kind: kind}, true
}

// add appends an address to the trace. An address that equals the PC or LR is listed only once, and an LR that points
// into the faulting function is left out.
func (t *callTrace) add(next kernelAddress) {
	for i, earlier := range t.addresses {
		sameFunction := earlier.function == next.function && earlier.module == next.module
		sameAddress := sameFunction && next.offset == earlier.offset
		switch {
		case earlier.kind == returnAddress:
		case earlier.kind == programCounter && (sameAddress || sameFunction && next.kind == linkRegister):
			return
		case earlier.kind == linkRegister && sameAddress:
			t.addresses = slices.Delete(t.addresses, i, i+1)
			t.addresses = append(t.addresses, next)
			return
		}
	}
	t.addresses = append(t.addresses, next)
}

// withoutRepeatedPCs drops a trace that has only the program counter of an earlier trace. x86 prints the program
// counter again at the end of an oops.
func withoutRepeatedPCs(traces []callTrace) (kept []callTrace) {
	for _, t := range traces {
		sameStart := func(earlier callTrace) bool { return earlier.addresses[0] == t.addresses[0] }
		if len(t.addresses) > 1 || !slices.ContainsFunc(kept, sameStart) {
			kept = append(kept, t)
		}
	}
	return kept
}
