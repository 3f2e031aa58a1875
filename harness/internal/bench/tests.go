package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing/fstest"

	"golang.org/x/sync/errgroup"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/target"
)

const smallTestCount = 200

// smallTest is about as large as a typical regression test of a libc. In each copy of the program, 000 is replaced by a
// different number.
const smallTest = `#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void)
{
	static volatile const char name[] = "test number 000";
	char *copy = strdup((const char *)name), text[32];
	long number = strtol(strrchr(copy, ' '), NULL, 10);

	snprintf(text, sizeof(text), "test number %03ld", number);
	printf("%s\n", text);
	return strcmp(text, copy) != 0;
}
`

// timeSmallTests compares run --tests with qemu-user, both with one job and with one job for each core.
func timeSmallTests(ctx context.Context, env *benchEnv) (rows []row, err error) {
	dir := filepath.Join(env.dir, "small-tests")
	programs, err := env.writeSmallTests(ctx, dir)
	if err != nil {
		return nil, err
	}

	qemuUser, err := env.qemuUser(ctx)
	if err != nil {
		return nil, err
	}

	for _, jobs := range slices.Compact([]int{1, runtime.NumCPU()}) {
		withQEMUUser := func() error {
			var group errgroup.Group
			group.SetLimit(jobs)
			for _, program := range programs {
				group.Go(func() error {
					return runCommand(exec.CommandContext(ctx, qemuUser, "-L", env.toolchain.Libc.Root, program))
				})
			}
			return group.Wait()
		}

		withAbilab := env.abilabFunc(ctx, "run", "--tests", dir, "--jobs", fmt.Sprint(jobs))
		if err := withAbilab(); err != nil {
			return nil, err
		}

		seconds, err := timeInterleaved(*rounds, withQEMUUser, withAbilab)
		if err != nil {
			return nil, err
		}

		rows = append(rows, row{
			name: fmt.Sprint(", --jobs ", jobs), unit: "qemu-user times", value: seconds[1] / seconds[0], goal: 0.5,
			note: fmt.Sprintf("%.3g s, compared with %.3g s", seconds[1], seconds[0]),
		})
	}
	return rows, nil
}

func (env *benchEnv) writeSmallTests(ctx context.Context, dir string) (programs []string, err error) {
	source := fstest.MapFS{"test.c": {Data: []byte(smallTest)}}
	built, err := env.toolchain.Build(ctx, build.Spec{Fixtures: source, Source: "test.c", Name: "test"})
	if err != nil {
		return nil, err
	}

	content, err := os.ReadFile(built.Path)
	if err != nil {
		return nil, err
	}

	err = os.Mkdir(dir, 0o755)
	for i := 0; i < smallTestCount && err == nil; i++ {
		programs = append(programs, filepath.Join(dir, fmt.Sprint("test-", i)))
		numbered := bytes.Replace(content, []byte("number 000"), fmt.Appendf(nil, "number %03d", i), 1)
		err = os.WriteFile(programs[i], numbered, 0o755)
	}
	return programs, err
}

// qemuUser returns the path of trixie's qemu-aarch64, a static build of the QEMU release that runs the guests.
func (env *benchEnv) qemuUser(ctx context.Context) (string, error) {
	host, err := target.Host()
	if err != nil {
		return "", err
	}

	archive := debian.NewArchive(env.machine.Cache, env.options.Mirror, progress.Writer(os.Stderr))
	tree, err := archive.Tree(ctx, "qemu-user", debian.Recipe{
		Release: target.Trixie, Arch: host.Info().Debian, Packages: []string{"qemu-user"},
		Only: []string{"usr/bin/qemu-aarch64"},
	})
	return filepath.Join(tree.Dir, "usr/bin/qemu-aarch64"), err
}
