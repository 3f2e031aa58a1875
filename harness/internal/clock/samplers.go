package clock

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// HostShare is the Sampler to use when there is no single process to measure. It returns the number of CPUs divided by
// the number of runnable tasks on the host, but at most 1.
func HostShare() float64 {
	var load float64
	var runnable int

	// If /proc/loadavg cannot be read, the clock still detects suspension, but not load.
	text, _ := os.ReadFile("/proc/loadavg")
	_, _ = fmt.Sscanf(string(text), "%f %f %f %d/", &load, &load, &load, &runnable)

	otherTasks := runnable - 1 // not counting this process
	return min(1, float64(runtime.NumCPU())/float64(max(otherTasks, 1)))
}

// ProcessShare returns a Sampler for one process. threadStats must return the lines of its /proc/PID/task/*/stat.
func ProcessShare(threadStats func() []string) Sampler {
	lastTime, lastCPUTime := time.Now(), time.Duration(0)

	return func() float64 {
		threads := parseThreads(threadStats())
		elapsed, cpuUsed := time.Since(lastTime), max(threads.cpuTime-lastCPUTime, 0)
		lastTime, lastCPUTime = time.Now(), threads.cpuTime

		switch {
		case threads.stopped:
			return 0
		case threads.active == 0:
			return 1
		default:
			// A runnable process does not count as paused, even if it ran for less than one tick.
			return min(1, float64(max(cpuUsed, time.Millisecond))/float64(elapsed)/float64(threads.active))
		}
	}
}

// threadSummary holds the totals for all threads of a process.
type threadSummary struct {
	cpuTime time.Duration
	active  int  // threads that are runnable or wait for disk I/O
	stopped bool // by a signal or a debugger
}

func parseThreads(stats []string) (t threadSummary) {
	// The indexes of the fields after the command name, and the unit of the times. See proc_pid_stat(5).
	const stateField, utimeField, stimeField, tick = 0, 11, 12, 10 * time.Millisecond

	for _, stat := range stats {
		fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
		if len(fields) <= stimeField {
			continue // the thread ended while it was read
		}

		switch fields[stateField] {
		case "R", "D":
			t.active++
		case "T", "t":
			t.stopped = true
		}

		for _, field := range fields[utimeField : stimeField+1] {
			ticks, _ := strconv.ParseUint(field, 10, 32)
			t.cpuTime += time.Duration(ticks) * tick
		}
	}
	return t
}
