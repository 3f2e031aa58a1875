package backtrace

import (
	"fmt"
	"slices"
)

// KernelFiles returns the debug information of a module, or of vmlinux if the name is empty.
type KernelFiles func(module string) (*DebugFile, error)

// maxCallTraces limits the output for a kernel that repeats a warning.
const maxCallTraces = 4

// KernelLog has the call traces of a kernel's bug reports.
type KernelLog struct{ traces []callTrace }

// ParseKernelLog finds the first call traces in a kernel's output.
func ParseKernelLog(text string) KernelLog {
	traces := parseCallTraces(text)
	return KernelLog{traces[:min(len(traces), maxCallTraces)]}
}

// Modules returns the sorted names of the modules in the call traces.
func (l KernelLog) Modules() (names []string) {
	for _, t := range l.traces {
		for _, address := range t.addresses {
			if address.module != "" {
				names = append(names, address.module)
			}
		}
	}

	slices.Sort(names)
	return slices.Compact(names)
}

// Decode adds files, lines and inlined functions. A frame without debug information stays as the kernel printed it.
func (l KernelLog) Decode(files KernelFiles) []Trace {
	var notes Trace
	traces := make([]Trace, len(l.traces))

	for i, t := range l.traces {
		traces[i].Heading = "kernel: " + t.heading
		for _, address := range t.addresses {
			file, err := files(address.module)
			if err != nil {
				notes.Note("no lines: %v", err)
			}
			traces[i].Frames = append(traces[i].Frames, address.frames(file)...)
		}
	}

	if len(traces) > 0 {
		traces[len(traces)-1].Notes = notes.Notes
	}
	return traces
}

// frames returns the functions that are inlined at the address, and then the function that the kernel printed.
func (a kernelAddress) frames(file *DebugFile) []Frame {
	frames := []Frame{{}}
	if start, ok := file.findFunction(a.function, a.size); ok {
		// A return address is after its call, and may be on the next line.
		address := start + a.offset
		if a.kind != programCounter && a.offset > 0 {
			address--
		}
		frames = file.framesAt(address)
	}

	outermost := &frames[len(frames)-1]
	if outermost.Function = fmt.Sprintf("%s+%#x", a.function, a.offset); a.module != "" {
		outermost.Function += " [" + a.module + "]"
	}
	if a.kind == linkRegister {
		outermost.Remark = "(from the link register)"
	}
	return frames
}
