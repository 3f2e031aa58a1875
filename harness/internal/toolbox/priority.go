package toolbox

import (
	"fmt"
	"math"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// cpuShares gives our nice value as a cgroup's weight, or 0 for the default. Nice alone counts only within a cgroup.
func cpuShares() int64 {
	const usual, step, idleNice = 1024, 1.25, 26 // as in the scheduler, where SCHED_IDLE weighs 3

	attr, err := unix.SchedGetAttr(0, 0)
	if err != nil {
		return 0
	}
	if attr.Policy == unix.SCHED_IDLE {
		attr.Nice = idleNice
	}
	if attr.Nice <= 0 {
		return 0
	}
	return int64(usual / math.Pow(step, float64(attr.Nice)))
}

// inheritScheduling gives a container's shell what a child of ours would inherit: nice, scheduling policy,
// CPU affinity, I/O priority, OOM score and resource limits. What the kernel refuses stays as Docker set it.
func inheritScheduling(pid int, containerID string) {
	// If the daemon is in another PID namespace, the number means some other process here.
	proc := fmt.Sprint("/proc/", pid)
	if mounts, _ := os.ReadFile(proc + "/mountinfo"); !strings.Contains(string(mounts), containerID) {
		return
	}

	if attr, err := unix.SchedGetAttr(0, 0); err == nil {
		_ = unix.Setpriority(unix.PRIO_PROCESS, pid, int(attr.Nice)) // sched_setattr ignores it for SCHED_IDLE
		_ = unix.SchedSetAttr(pid, attr, 0)
	}

	var cpus unix.CPUSet
	if unix.SchedGetaffinity(0, &cpus) == nil {
		_ = unix.SchedSetaffinity(pid, &cpus)
	}

	const ioprioWhoProcess = 1
	if priority, _, errno := unix.Syscall(unix.SYS_IOPRIO_GET, ioprioWhoProcess, 0, 0); errno == 0 {
		_, _, _ = unix.Syscall(unix.SYS_IOPRIO_SET, ioprioWhoProcess, uintptr(pid), priority)
	}

	if score, err := os.ReadFile("/proc/self/oom_score_adj"); err == nil {
		_ = os.WriteFile(proc+"/oom_score_adj", score, 0)
	}

	resources := []int{unix.RLIMIT_AS, unix.RLIMIT_CORE, unix.RLIMIT_CPU, unix.RLIMIT_DATA, unix.RLIMIT_FSIZE}
	for _, resource := range resources {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil {
			_ = unix.Prlimit(pid, resource, &limit, nil)
		}
	}
}
