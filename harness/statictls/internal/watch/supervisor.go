package watch

import (
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// termWait is the time between SIGTERM and SIGKILL.
const termWait = 2 * time.Second

// supervisor passes signals to a command, and ends it at its time limit.
type supervisor struct {
	process  *os.Process
	done     chan struct{}
	timedOut atomic.Bool
	// lastSignal is the last signal that abilab received, or 0.
	lastSignal atomic.Int32
}

func (s *supervisor) run(limit time.Duration, signals <-chan os.Signal) {
	var term, kill <-chan time.Time
	if limit > 0 {
		term, kill = time.After(limit), time.After(limit+termWait)
	}

	for {
		select {
		case <-s.done:
			return
		case <-term:
			s.timedOut.Store(true)
			_ = s.process.Signal(unix.SIGTERM)
		case <-kill:
			_ = s.process.Kill()
		case signal := <-signals:
			number, _ := signal.(syscall.Signal)
			s.lastSignal.Store(int32(number))
			if !sentByTerminal(signal) {
				_ = s.process.Signal(signal)
			}
		}
	}
}

// sentByTerminal reports whether a signal probably came from the keyboard, and so has reached the command too.
func sentByTerminal(signal os.Signal) bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()

	foreground, err := unix.IoctlGetUint32(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && int(foreground) == unix.Getpgrp() && (signal == unix.SIGINT || signal == unix.SIGQUIT)
}
