package driver

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Where the guest has its files.
const (
	guestFolder    = "/abilab/"
	scriptFile     = guestFolder + "script"
	readbackScript = guestFolder + "readback"
	readbackCaller = guestFolder + "reader"
)

// getter is an ioctl that only returns data. A native program makes it after each trial, to see what the driver took in.
type getter struct {
	name string
	argument
}

// plan is the trials of one ioctl.
type plan struct {
	name string
	argument
	trials  []trial
	getters []getter
}

// script is orders for fixtures/prover/caller.c:
//
//	map ADDRESS SIZE MS              map the memory, and limit each call to MS
//	prepare NAME REQUEST AT SIZE     open the device and run the setup; reports ready REPLACED ARGUMENT
//	clear, store AT HEX              zero all memory, or write to it
//	restore SIZE                     put back the argument that the setup left
//	push AT BY                       move the argument towards the hole
//	call REQUEST ARGUMENT SETUPS     the ioctl, with the setup's value if it has one and SETUPS is 1; reports call RESULT ERRNO BLOCKED
//	show AT SIZE                     reports memory HEX
//	readback PROGRAM SCRIPT          after a call that succeeded, run another caller on the descriptor
//	end                              reports end, and exits if the call blocked
type script struct{ strings.Builder }

func (s *script) order(format string, operands ...int64) {
	for _, operand := range operands {
		format += fmt.Sprint(" ", operand)
	}
	s.WriteString(format + "\n")
}

func (s *script) store(a argument, on side, memory image) {
	s.order("clear")
	for i, b := range a.blocks {
		if used := bytes.TrimRight(memory[i], "\x00"); len(used) > 0 {
			s.order(fmt.Sprintf("store %d %x", b.address[on], used))
		}
	}
}

func (s *script) show(a argument, on side) {
	for _, b := range a.blocks {
		s.order("show", b.address[on], b.size[on])
	}
}

func (p plan) script(on side, limit time.Duration) string {
	var s script
	number, address, size := int64(p.views[on].Number), p.blocks[0].address[on], p.blocks[0].size[on]
	s.order("map", memoryStart, memorySize, max(limit.Milliseconds(), 1))
	s.store(p.argument, on, p.image(on, trial{values: p.links()}))
	s.order("prepare "+p.name, number, address, size)
	s.show(p.argument, on)
	for i, t := range p.trials {
		if !t.given {
			s.store(p.argument, on, p.image(on, t))
		} else if i > 0 {
			s.order("restore", size)
		}
		switch setups := map[bool]int64{true: 1}[t.given]; {
		case t.instead != 0:
			s.order("call", int64(t.instead), address, 0)
		case t.byValue:
			s.order("call", number, t.value, setups)
		case t.short:
			s.order("push", address, p.overhang(on))
			s.order("call", number, address+p.overhang(on), 0)
		default:
			s.order("call", number, address, setups)
		}
		if s.show(p.argument, on); len(p.getters) > 0 && !t.short {
			s.order("readback " + readbackCaller + " " + readbackScript)
		}
		s.order("end")
	}
	return s.String()
}

func (p plan) readback(limit time.Duration) string {
	var s script
	s.order("map", memoryStart, memorySize, max(limit.Milliseconds(), 1))
	for _, g := range p.getters {
		s.store(g.argument, native, g.image(native, trial{values: g.links()}))
		s.order("call", int64(g.views[native].Number), g.blocks[0].address[native], 0)
		s.show(g.argument, native)
	}
	return s.String()
}

// call is how one ioctl went.
type call struct {
	result  int64
	errno   syscall.Errno
	blocked bool
	after   image
	// readback has a call for each getter, or none.
	readback []call
}

func (c call) ok() bool { return c.errno == 0 }

func (c call) outcome() string {
	switch {
	case c.blocked:
		return "no answer in time"
	case c.ok():
		return "success"
	case unix.ErrnoName(c.errno) == "":
		return fmt.Sprint("errno ", int(c.errno))
	}
	return unix.ErrnoName(c.errno)
}

// run is one side's pass through a plan.
type run struct {
	ready bool
	// replaced is set if the setup passes setupValue in place of our memory, which it left as given.
	replaced   bool
	setupValue uint64
	given      image
	calls      []call // of the trials that came to their end
	// trouble says how the program or the kernel came to grief, if either did.
	trouble string
	faulted bool // it was the kernel
}

func (r run) blocked() bool { return len(r.calls) > 0 && r.calls[len(r.calls)-1].blocked }

// parse reads a caller's report up to the first line that is not what the script asked for, as after a crash.
func (p plan) parse(on side, output string) (r run) {
	lines := strings.Split(output, "\n")
	lines = lines[:len(lines)-1]
	next := func(word string) (rest string, found bool) {
		if len(lines) > 0 {
			if rest, found = strings.CutPrefix(lines[0], word); found {
				lines = lines[1:]
			}
		}
		return rest, found
	}
	memory := func(a argument, on side) (blocks image, whole bool) {
		for _, b := range a.blocks {
			digits, found := next("memory ")
			content, err := hex.DecodeString(digits)
			if !found || err != nil || int64(len(content)) != b.size[on] {
				return nil, false
			}
			blocks = append(blocks, content)
		}
		return blocks, true
	}
	oneCall := func(a argument, on side) (c call, whole bool) {
		line, _ := next("call ")
		if _, err := fmt.Sscan(line, &c.result, &c.errno, &c.blocked); err != nil {
			return c, false
		}
		c.after, whole = memory(a, on)
		return c, whole
	}

	line, _ := next("ready ")
	if _, err := fmt.Sscan(line, &r.replaced, &r.setupValue); err != nil {
		return r
	}
	r.given, r.ready = memory(p.argument, on)
	for i := 0; i < len(p.trials) && r.ready; i++ {
		c, whole := oneCall(p.argument, on)
		for g := 0; g < len(p.getters) && whole && c.ok() && !p.trials[i].short; g++ {
			var answer call
			answer, whole = oneCall(p.getters[g].argument, native)
			c.readback = append(c.readback, answer)
		}
		if _, ended := next("end"); !whole || !ended {
			break
		}
		r.calls = append(r.calls, c)
	}
	return r
}
