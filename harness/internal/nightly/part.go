package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/report"
)

// maxAgeHours is less than a day, so that the report never takes yesterday's result of a job for tonight's.
const maxAgeHours = 20

// partDir returns the output folder of a part: one job of the nightly run, an "abilab run" command or a make target.
func partDir(part string) string { return tonightDir + "parts/" + part }

// runArgs returns the arguments of abilab run as shell text, or "" if the part is a make target.
func runArgs(part string) string {
	if index, ok := strings.CutPrefix(part, "shard-"); ok {
		return env("MATRIX", "--release all") + " --shard " + index + "/" + shardCount
	}
	if v, ok := variants[part]; ok {
		return v.args
	}
	return map[string]string{
		"systems": "--system all", "ioctl-sweep": "compat/sweep", "upstream-tests": "kselftest glibc",
	}[part]
}

// runPart runs one part, and saves its log and its status. It writes the status file last, so that the report shows a
// killed or interrupted part as missing.
func runPart(ctx context.Context, part, abilabVersion string) (report.Status, error) {
	dir, started := partDir(part), time.Now()
	if err := os.RemoveAll(dir); err != nil {
		return 0, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return 0, err
	}

	log, err := os.Create(dir + "/log")
	if err != nil {
		return 0, err
	}
	defer log.Close()

	fmt.Println("===", part)
	status := runCommands(ctx, part, io.MultiWriter(log, os.Stdout))
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}

	// The fields are the exit status, the duration in seconds, the end as Unix time, and abilab's version.
	line := fmt.Appendf(nil, "%d %d %d %s\n", status, time.Since(started)/time.Second, time.Now().Unix(), abilabVersion)
	return status, os.WriteFile(dir+"/status", line, 0o644)
}

func runCommands(ctx context.Context, part string, out io.Writer) report.Status {
	runLogged := func(name string, args ...string) report.Status {
		cmd := exec.CommandContext(ctx, name, args...)
		cmd.Stdout, cmd.Stderr = out, out
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // SIGKILL would prevent cleanup

		if err := cmd.Run(); err != nil && cmd.ProcessState.ExitCode() <= 0 {
			_, _ = fmt.Fprintf(out, "running %s: %v\n", cmd, err)
			return report.CouldNotTest
		}
		return report.Status(cmd.ProcessState.ExitCode())
	}

	// If the update of the package indexes fails, the part cannot pass. The part still runs, because most of its
	// targets may be unaffected.
	updateStatus := runLogged(abilabPath, updateArgs(part)...)
	status := runTests(part, runLogged)
	if status == report.Passed && updateStatus != report.Passed {
		_, _ = fmt.Fprintln(out, "abilab cache update failed at the start, so the packages may not be today's")
		return report.CouldNotTest
	}
	return status
}

func runTests(part string, runLogged func(name string, args ...string) report.Status) report.Status {
	if args := runArgs(part); args != "" {
		// MATRIX and ARGS are shell text, as they would be in a make recipe.
		return runLogged("bash", "-uc", `"$0" run `+args+" "+os.Getenv("ARGS")+` --out "$1"`, abilabPath, partDir(part))
	}

	args := "ARGS="
	switch part {
	case "mutants":
		args += os.Getenv("MUTANTS_ARGS")
	case "explore":
		// "make explore" runs the generated checks with another seed. The shard-N parts already report those checks,
		// so these results go to a subfolder, which is not merged into the report.
		args += os.Getenv("ARGS") + " " + shellword.Quote("--out", partDir(part)+"/results")
	}

	// "-o build" stops make from rebuilding abilab, so that every part tests the same binary. make exits with 2
	// for any failure, and min turns that into 1.
	return min(runLogged(env("MAKE", "make"), part, args, "-o", "build"), report.Failed)
}

// errorResult returns a result with the outcome Error for a part. Its target is the pseudo-target "nightly", under
// which the report shows how each part ended.
func errorResult(part, message string) report.Result {
	return report.Result{
		Check: "part/" + part, Target: "nightly", Outcome: report.Error, Facts: report.Facts{}, Message: message,
	}
}

// partResult describes how a part ended. includeResults is whether the part's own results belong in tonight's report.
func partResult(part, abilabVersion string) (result report.Result, includeResults bool) {
	result = errorResult(part, part+" ")
	result.Rerun = "make nightly PART=" + part

	var status, endTime int64
	var partVersion string
	line := textfile.ReadOrEmpty(partDir(part) + "/status") // if the file is unreadable, parsing the empty line fails
	_, err := fmt.Sscanf(line, "%d %f %d %s", &status, &result.Seconds, &endTime, &partVersion)

	switch {
	case err != nil:
		result.Message += "is missing: it did not run, or did not finish"
	case partVersion != abilabVersion:
		result.Message += "is stale: it ran with another build of abilab, " + partVersion +
			", and this is " + abilabVersion
	case time.Since(time.Unix(endTime, 0)) > maxAgeHours*time.Hour:
		result.Message += fmt.Sprintf("is stale: it ended more than %d hours ago", maxAgeHours)
	case status == 0 && runArgs(part) != "" && !hasResults(partDir(part)):
		result.Message += "left no results"
	default:
		result.Message += fmt.Sprintf("ended with status %d. The end of parts/%s/log:\n", status, part) + logTail(part)
		includeResults = hasResults(partDir(part))
		switch status {
		case 0:
			result.Outcome = report.Pass
		case 1:
			result.Outcome = report.Fail
		}
	}

	return result, includeResults
}

var unprintable = regexp.MustCompile(`[^ -~]`)

// logTail returns the last 40 lines of a part's log as printable ASCII, each cut to 300 columns.
func logTail(part string) (tail string) {
	log := textfile.ReadOrEmpty(partDir(part) + "/log") // the outcome does not depend on the log
	lines := slices.Collect(strings.Lines(log))

	for _, line := range lines[max(len(lines)-40, 0):] {
		tail += fmt.Sprintf("%.300s\n", unprintable.ReplaceAllString(strings.TrimSuffix(line, "\n"), " "))
	}
	return tail
}
