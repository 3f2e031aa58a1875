package clock

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// HostShare is the Sampler for work whose processes we cannot name: the share of a CPU that each runnable task gets.
func HostShare() float64 {
	var load float64
	var runnable int

	// Without the file, only a suspension is noticed.
	text, _ := os.ReadFile("/proc/loadavg")
	_, _ = fmt.Sscanf(string(text), "%f %f %f %d/", &load, &load, &load, &runnable)

	others := runnable - 1 // we are running too
	return min(1, float64(runtime.NumCPU())/float64(max(others, 1)))
}

// ProcessShare returns the Sampler of one process. threadStats gives the lines of its /proc/PID/task/*/stat.
func ProcessShare(threadStats func() []string) Sampler {
	lastTime, lastCPU := time.Now(), time.Duration(0)

	return func() float64 {
		threads := parseThreads(threadStats())
		elapsed, used := time.Since(lastTime), max(threads.cpu-lastCPU, 0)
		lastTime, lastCPU = time.Now(), threads.cpu

		switch {
		case threads.stopped:
			return 0
		case threads.active == 0:
			return 1
		default:
			// One that is runnable is not paused, even if it got less than a tick.
			return min(1, float64(max(used, time.Millisecond))/float64(elapsed)/float64(threads.active))
		}
	}
}

// threads sums up the threads of a process.
type threads struct {
	cpu     time.Duration
	active  int // those that want a CPU, or wait for the host's disk
	stopped bool
}

func parseThreads(stats []string) (t threads) {
	// The fields after the command's name, and the unit of the times: see proc_pid_stat(5).
	const state, userTime, systemTime, tick = 0, 11, 12, 10 * time.Millisecond

	for _, stat := range stats {
		fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
		if len(fields) <= systemTime {
			continue // the thread ended while it was read
		}

		switch fields[state] {
		case "R", "D":
			t.active++
		case "T", "t":
			t.stopped = true
		}
		for _, field := range fields[userTime : systemTime+1] {
			ticks, _ := strconv.ParseUint(field, 10, 32)
			t.cpu += time.Duration(ticks) * tick
		}
	}
	return t
}
