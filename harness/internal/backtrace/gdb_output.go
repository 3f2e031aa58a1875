package backtrace

import (
	"regexp"
	"slices"
	"strconv"
)

// gdbFrame is a frame with its program counter.
type gdbFrame struct {
	Frame
	address uint64
}

// signalFrame is gdb's name for the frame between a signal handler and the code that the signal interrupted.
const signalFrame = "<signal handler called>"

var (
	backtraceLine = regexp.MustCompile(`(?m)^#\d+ +(?:0x([0-9a-f]{1,16}) in )?` +
		`(?:(` + signalFrame + `)|(.+?) \((?:\.\.\.)?\)(?: at (.+):(\d{1,9}))?.*)$`)
	infoLine = regexp.MustCompile(
		`(?m)^(?:Line (\d{1,9}) of "(.+)"|No line number information).*? address 0x[0-9a-f]+(?: <(.+?)(?:\+\d+)?>)?`)
)

// parseBacktrace reads the output of "backtrace".
func parseBacktrace(output string) (frames []gdbFrame) {
	for _, match := range backtraceLine.FindAllStringSubmatch(output, -1) {
		address, _ := strconv.ParseUint(match[1], 16, 64) // 0 if gdb printed none
		frames = append(frames, gdbFrame{newFrame(match[2]+match[3], match[4], match[5]), address})
	}
	return frames
}

// parseInfoLine reads the output of "info line *ADDRESS".
func parseInfoLine(output string) Frame {
	if match := infoLine.FindStringSubmatch(output); match != nil {
		return newFrame(match[3], match[2], match[1])
	}
	return Frame{}
}

func newFrame(function, file, line string) Frame {
	number, err := strconv.Atoi(line)
	if err != nil {
		return Frame{Function: function}
	}
	return Frame{Function: function, File: sourcePath(file), Line: number}
}

// upToMain leaves out the callers of main, which are the same in every program.
func upToMain(frames []gdbFrame) []gdbFrame {
	if i := slices.IndexFunc(frames, func(f gdbFrame) bool { return f.Function == "main" }); i >= 0 {
		return frames[:i+1]
	}
	return frames
}
