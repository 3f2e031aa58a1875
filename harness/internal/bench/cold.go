package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/textfile"
)

// timeColdRun times one run from an empty cache, and times a kernel boot in plain QEMU before and after it. The lower
// bound for the run's time is the CPU time divided by the number of cores.
func timeColdRun(ctx context.Context, env *benchEnv) ([]row, error) {
	const bootRounds, goalBootTimes = 3, 60
	bootsBefore, err := timeInterleaved(bootRounds, env.bootWithoutAbilab)
	if err != nil {
		return nil, err
	}

	emptyCache := filepath.Join(env.dir, "empty cache")
	cmd := env.command(ctx, "run")
	cmd.Env = append(cmd.Environ(), "ABILAB_CACHE="+emptyCache)

	busyBefore, stopWatching := busySeconds(), watchMemory(*abilab)
	seconds, err := timeInterleaved(1, func() error { return runCommand(cmd) })
	cpuSeconds, peakBytes := busySeconds()-busyBefore, stopWatching()
	if err != nil {
		return nil, err
	}

	bootsAfter, err := timeInterleaved(bootRounds, env.bootWithoutAbilab)
	if err != nil {
		return nil, err
	}

	size, err := diskUse(emptyCache)
	if err == nil && peakBytes == 0 {
		err = fmt.Errorf("no process of %s was seen", *abilab)
	}

	bootSeconds := (bootsBefore[0] + bootsAfter[0]) / 2
	return []row{
		rowInBootTimes(bootSeconds, seconds[0], cpuSeconds/float64(runtime.NumCPU()), goalBootTimes),
		{name: ", disk use of the cache", unit: "GB", value: float64(size) / 1e9, goal: 1.5},
		{name: ", peak memory of a process", unit: "MB", value: float64(peakBytes) / 1e6, goal: 150},
	}, err
}

// busySeconds returns the CPU time of the whole machine, because getrusage does not count the processes in abilab's
// sandbox.
func busySeconds() float64 {
	const ticksPerSecond = 100
	var user, nice, system float64

	_, _ = fmt.Sscanf(textfile.ReadOrEmpty("/proc/stat"), "cpu %f %f %f", &user, &nice, &system)
	return (user + nice + system) / ticksPerSecond
}

// watchMemory polls the processes that run a binary. stop returns the largest peak RSS among them, in bytes.
func watchMemory(binary string) (stop func() int64) {
	binaryInfo, _ := os.Stat(binary)
	done, result := make(chan struct{}), make(chan int64)

	go func() {
		var peakBytes int64
		for {
			processes, _ := filepath.Glob("/proc/[0-9]*")
			for _, process := range processes {
				if exe, err := os.Stat(process + "/exe"); err == nil && os.SameFile(exe, binaryInfo) {
					peakBytes = max(peakBytes, peakRSS(process))
				}
			}

			select {
			case <-done:
				result <- peakBytes
				return
			case <-time.After(200 * time.Millisecond):
			}
		}
	}()

	return func() int64 {
		close(done)
		return <-result
	}
}

// peakRSS returns a process's VmHWM in bytes, or 0 if the process has exited.
func peakRSS(process string) int64 {
	_, rest, _ := strings.Cut(textfile.ReadOrEmpty(process+"/status"), "VmHWM:")

	var kibibytes int64
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes << 10
}

func diskUse(dir string) (bytes int64, err error) {
	err = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil {
			err = syscall.Lstat(path, &stat)
		}
		bytes += stat.Blocks * 512
		return err
	})
	return bytes, err
}
