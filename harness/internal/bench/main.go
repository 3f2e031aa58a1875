// Command bench times abilab relative to a kernel boot in QEMU without abilab. It exits with 1 if
// a measurement for arm64 with the sandbox runner exceeds its goal. docs/performance.md has the method.
//
// A toolbox is a root filesystem of Debian packages in which abilab runs compilers, QEMU and other tools. The runner is
// how those tools are run: in a user-namespace sandbox, in a container, or directly on the host.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/harness/target"
)

var (
	abilab     = flag.String("abilab", ".bin/abilab", "the binary to time")
	arches     = flag.String("arch", "arm64,amd64,armv7", "the architectures to time")
	nameFilter = flag.String("bench", "", "run only the benchmarks whose names contain this text")
	rounds     = flag.Int("rounds", 3, "how often to time a long benchmark; a short one is timed five times as often")
)

func main() {
	flag.StringVar(nameFilter, "work", "", "an older name for -bench")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)

	var err error
	if flag.Arg(0) == run.WorkerCommand {
		err = run.Work(ctx, tenfoldCatalog())
	} else {
		err = benchmark(ctx)
	}

	stop()

	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func benchmark(ctx context.Context) error {
	if *rounds < 1 {
		return errors.New("-rounds must be at least 1")
	}

	var results []row
	for name := range strings.SplitSeq(*arches, ",") {
		arch, err := target.ParseArch(name)
		if err != nil {
			return err
		}

		rows, err := timeArch(ctx, arch)
		if err != nil {
			return fmt.Errorf("%s: %w", arch, err)
		}

		results = append(results, rows...)
	}

	if len(results) == 0 {
		return fmt.Errorf("no benchmark's name contains %q", *nameFilter)
	}

	fmt.Print("\n", formatTable(results), "\n")
	if slices.ContainsFunc(results, row.missed) {
		return errors.New("a goal was missed")
	}
	return nil
}

func timeArch(ctx context.Context, arch target.Arch) (results []row, err error) {
	env, err := openEnv(ctx, arch)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, env.provisioner.Close()) }()

	for _, bench := range benchmarks {
		if !strings.Contains(bench.name, *nameFilter) || bench.arm64Only && arch != target.ArchARM64 {
			continue
		}

		fmt.Fprintf(os.Stderr, "%s: %s\n", arch, bench.name)
		rows, err := bench.measure(ctx, env)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", bench.name, err)
		}

		// measure sets a row's name to the suffix that distinguishes it from the benchmark's other rows.
		for _, result := range rows {
			result.arch, result.name = arch, bench.name+result.name
			results = append(results, result)
			fmt.Fprintf(os.Stderr, "  %s: %.3g %s %s\n", result.name, result.value, result.unit, result.note)
		}
	}
	return results, nil
}
