// Command nightly implements make nightly. docs/nightly.md describes the variables that it reads. A part is one job of
// the nightly run: either an "abilab run" command or a make target.
//
//	nightly         run every part, then write the report
//	nightly PART    run one part; "report" only writes the report, and "list" prints the parts as JSON
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/run"
)

const allParts = "matrix forky sid experimental backports clang systems ioctl-sweep upstream-tests " +
	"explore system-files mutants patches tls-model ioctl-survey formats"

var (
	abilabPath  = env("ABILAB", ".bin/abilab")
	shardCount  = env("SHARDS", "3")
	nightsDir   = env("NIGHTS", "abilab-results/nightly")
	tonightDir  = nightsDir + "/tonight/"
	previousDir = nightsDir + "/previous/"
)

func env(name, fallback string) string { return cmp.Or(os.Getenv(name), fallback) }

func main() {
	exit := run.Interruptible(func(ctx context.Context) report.Exit {
		status, err := execute(ctx, strings.Join(os.Args[1:], " "))
		if err != nil {
			status = cmp.Or(status, report.CouldNotTest)
		}
		return report.Exit{Status: status, Cause: err}
	})

	if exit.Cause != nil {
		fmt.Fprintln(os.Stderr, "nightly:", exit.Cause)
	}
	os.Exit(int(exit.Status))
}

// execute returns the exit status. If it returns an error with status 0, main exits with report.CouldNotTest.
func execute(ctx context.Context, command string) (report.Status, error) {
	parts, err := selectedParts()
	switch {
	case err != nil:
		return report.BadUsage, err
	case command == "list":
		return 0, json.NewEncoder(os.Stdout).Encode(parts)
	case command != "" && command != "report" && !slices.Contains(parts, command):
		return report.BadUsage, fmt.Errorf("there is no part '%s': choose from %s, report and list",
			command, strings.Join(parts, " "))
	}

	var abilabVersion string
	versionOutput, err := exec.CommandContext(ctx, abilabPath, "version").Output()
	if _, parseErr := fmt.Sscanf(string(versionOutput), "abilab %s", &abilabVersion); err != nil || parseErr != nil {
		return 0, fmt.Errorf("running %s version: %w", abilabPath, cmp.Or(err, parseErr))
	}
	if err := rotateResults(); err != nil {
		return 0, err
	}

	switch command {
	case "report":
		return writeReport(parts, abilabVersion)
	case "":
		return runAll(ctx, parts, abilabVersion)
	default:
		return runPart(ctx, command, abilabVersion)
	}
}

// selectedParts returns the parts that $PARTS names. It splits the part "matrix", which runs every check on every
// target, into $SHARDS parts.
func selectedParts() (parts []string, err error) {
	if !regexp.MustCompile(`^[1-9]\d{0,2}$`).MatchString(shardCount) {
		return nil, fmt.Errorf("SHARDS must be a number from 1 to 999, not '%s'", shardCount)
	}

	count, _ := strconv.Atoi(shardCount) // the syntax was checked above

	for name := range strings.FieldsSeq(env("PARTS", allParts)) {
		switch {
		case !slices.Contains(strings.Fields(allParts), name):
			return nil, fmt.Errorf("PARTS has '%s': choose from %s", name, allParts)
		case name == "matrix":
			for i := range count {
				parts = append(parts, fmt.Sprint("shard-", i+1))
			}
		default:
			parts = append(parts, name)
		}
	}

	if parts == nil {
		return nil, errors.New("PARTS names no part")
	}
	return parts, nil
}

// rotateResults renames the folder "tonight" to "previous" if that folder holds a finished nightly run, that is, if it
// contains a results.json. So a new run never reports a result of the previous run.
func rotateResults() error {
	if !hasResults(tonightDir) {
		return nil
	}

	if err := os.RemoveAll(previousDir); err != nil {
		return err
	}
	return os.Rename(tonightDir, previousDir)
}

func hasResults(dir string) bool {
	info, err := os.Stat(dir + "/results.json")
	return err == nil && info.Size() > 0
}

// runAll runs the parts. It continues after a part that fails or cannot start, and the report shows both cases.
func runAll(ctx context.Context, parts []string, abilabVersion string) (report.Status, error) {
	if err := os.RemoveAll(tonightDir); err != nil {
		return 0, err
	}

	for _, part := range parts {
		if _, err := runPart(ctx, part, abilabVersion); ctx.Err() != nil {
			return 0, err
		} else if err != nil {
			fmt.Fprintln(os.Stderr, "nightly:", err)
		}
	}
	return writeReport(parts, abilabVersion)
}
