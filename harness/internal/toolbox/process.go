package toolbox

import (
	"errors"
	"fmt"
	"os"
)

// Process is a command that was started in a toolbox.
type Process struct {
	shell *Shell
	id    int
	log   string

	started, ended chan struct{}
	pid, status    int
	stats          chan []string
}

// ExitError is the status of a command that failed: 128+N after signal N.
type ExitError struct{ Status int }

func (e ExitError) Error() string { return fmt.Sprintf("exit status %d", e.Status) }

// Wait returns the command's standard output and error once it has ended. Call it once.
func (p *Process) Wait() (string, error) {
	var failure error
	select {
	case <-p.ended:
		if p.status != 0 {
			failure = ExitError{p.status}
		}
	case <-p.shell.gone:
		failure = errors.New("the toolbox ended" + p.shell.chatter.String())
	}
	// A missing log reads as no output; the status tells whether that matters.
	output, _ := os.ReadFile(p.log)
	_ = os.Remove(p.log)
	return string(output), failure
}

// Kill ends the command if it still runs.
func (p *Process) Kill() {
	select {
	case <-p.started:
	case <-p.shell.gone:
		return
	}
	select {
	case <-p.ended:
	default:
		p.shell.send(fmt.Sprintf("kill -9 %d 2>/dev/null", p.pid))
	}
}

// ThreadStats returns the lines of the command's /proc/PID/task/*/stat, or none once it has ended. The shell reads
// them, because a container's processes may be hidden from us. So this blocks while the toolbox is frozen.
func (p *Process) ThreadStats() []string {
	select {
	case <-p.started:
	case <-p.shell.gone:
		return nil
	}

	// Only built-in commands: a fork would cost more than all the rest.
	p.shell.send(fmt.Sprintf(`stats=; for file in /proc/%d/task/*/stat; do { read -r stat <"$file"; } 2>/dev/null && `+
		`stats="$stats|${stat##*)}"; done; echo "stats %d 0 $stats"`, p.pid, p.id))

	select {
	case stats := <-p.stats:
		return stats
	case <-p.ended:
		return nil
	case <-p.shell.gone:
		return nil
	}
}
