package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// timeTLSCommand measures the time that abilab tls adds to a Python program that loads 150 libraries. It runs on the
// host.
func timeTLSCommand(ctx context.Context, env *benchEnv) ([]row, error) {
	const loads = 150
	// The libraries are copies of ctypes' own extension module, so the host needs no compiler.
	const copyModule = `import _ctypes, shutil, sys
for i in range(int(sys.argv[1])):
    shutil.copy(_ctypes.__file__, "%d.so" % i)`
	const load = `import ctypes, sys
for i in range(int(sys.argv[1])):
    ctypes.CDLL("./%d.so" % i)`

	cost := row{unit: "extra s", goal: 1}
	if path, _ := exec.LookPath("python3"); path == "" {
		cost.notMeasured, cost.note = true, "not timed: python3 is not installed"
		return []row{cost}, nil
	}

	binary, err := filepath.Abs(*abilab)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(env.dir, "")
	if err != nil {
		return nil, err
	}

	python := func(script string, prefix ...string) func() error {
		args := slices.Concat(prefix, []string{"python3", "-c", script, fmt.Sprint(loads)})
		return func() error {
			cmd := exec.CommandContext(ctx, args[0], args[1:]...)
			cmd.Dir = dir
			return runCommand(cmd)
		}
	}
	if err := python(copyModule)(); err != nil {
		return nil, err
	}

	seconds, err := timeInterleaved(shortBenchmarkRounds(), python(load), python(load, binary, "tls", "--"))
	if err != nil {
		return nil, err
	}

	cost.value, cost.note = seconds[1]-seconds[0], fmt.Sprintf("%.3g s, compared with %.3g s", seconds[1], seconds[0])
	return []row{cost}, nil
}
