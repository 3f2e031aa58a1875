//go:build oracle

// Package oracle_test checks abilab's coverage against an independent measurement. It adds markers to the source:
// statements that write to the kernel log when they are executed.
//
// The test samples lines of a libc or a kernel, and makes a commit that adds a marker to each of them. It then runs
// abilab on the unmodified tree, with that commit as the base. The console logs of the run at the base show which
// markers were logged. The sampled lines are exactly the lines that differ from the base, so results.json gives
// abilab's state for each of them.
package oracle_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/report"
)

var (
	abilab     = flag.String("abilab", "abilab", "the binary to run")
	sourcesDir = flag.String("sources", "", "a folder to keep the source trees in (default: in the cache)")
	outDir     = flag.String("out", "", "a folder to keep the results in")
	sampleSize = flag.Int("lines", 1000, "the number of lines to sample")
	seed       = flag.Uint64("seed", 1, "the seed of the sample")
	maxRuns    = flag.Int("runs", 3, "the maximum number of runs, to find the disagreements that depend on timing")
)

// project is a source tree to test, with a list of files in which the suites execute many lines.
type project struct {
	name                  string
	source                labtest.Source
	treeFlag, targetFlags string // of abilab run
	markerHeader          string // the file in testdata that defines ORACLE_MARKER
	files                 []string
}

var projects = []project{
	{"musl", labtest.Musl, "--libc", "--abi arm64", "libc_marker.h", strings.Fields(`
		ldso/dynlink.c src/env/__init_tls.c src/env/__libc_start_main.c src/thread/pthread_create.c
		src/thread/pthread_key_create.c src/thread/synccall.c src/process/fork.c src/stdio/vfprintf.c
		src/internal/intscan.c src/malloc/mallocng/malloc.c src/malloc/mallocng/free.c src/signal/sigaction.c`)},
	{"glibc", labtest.Glibc, "--libc", "--abi arm64", "libc_marker.h", strings.Fields(`
		elf/dl-tls.c elf/dl-open.c elf/dl-close.c elf/dl-reloc.c elf/dl-load.c elf/dl-lookup.c elf/dl-deps.c
		elf/dl-version.c elf/dl-fini.c elf/rtld.c nptl/allocatestack.c nptl/pthread_create.c posix/fork.c`)},
	{"linux", labtest.Linux612, "--kernel", "--arch arm64 --libc glibc", "kernel_marker.h", strings.Fields(`
		fs/ioctl.c fs/open.c fs/read_write.c fs/fcntl.c fs/exec.c fs/binfmt_elf.c kernel/sys.c kernel/ptrace.c
		kernel/fork.c mm/mprotect.c arch/arm64/kernel/process.c arch/arm64/kernel/signal32.c
		arch/arm64/kernel/sys_compat.c drivers/tty/tty_ioctl.c`)},
}

// comparison says whether abilab's coverage state for a line agrees with the line's marker.
type comparison string

const (
	ranAndLogged       comparison = "ran, and the marker was logged"
	notRunAndNotLogged comparison = "not-run or not-built, and the marker was not logged"
	unknownLogged      comparison = "unknown, and the marker was logged"
	unknownNotLogged   comparison = "unknown, and the marker was not logged"
	notReported        comparison = "left out as a line without code"
	loggedInBackground comparison = "ran, and the marker was logged only in an interrupt or a kernel thread"
	timingDependent    comparison = "a disagreement that another run did not repeat"
	wronglyNotRun      comparison = "not-run or not-built, but the marker was logged"
	wronglyRan         comparison = "ran, but the marker was not logged"
)

var allComparisons = []comparison{
	ranAndLogged, notRunAndNotLogged, unknownLogged, unknownNotLogged,
	notReported, loggedInBackground, timingDependent, wronglyNotRun, wronglyRan,
}

// observation is what one run found about one line.
type observation struct {
	reported report.ChangedLine
	marker   markerHits
}

// comparison compares the state that abilab reported with whether the marker was logged.
func (o observation) comparison() comparison {
	ifLogged := func(yes, no comparison) comparison {
		return map[bool]comparison{true: yes, false: no}[len(o.marker.checks) > 0]
	}

	switch o.reported.State {
	case report.Ran:
		if o.marker.otherContexts["background"] {
			return ifLogged(ranAndLogged, loggedInBackground)
		}
		return ifLogged(ranAndLogged, wronglyRan)
	case report.NotRun, report.NotBuilt:
		return ifLogged(wronglyNotRun, notRunAndNotLogged)
	case report.Unknown:
		return ifLogged(unknownLogged, unknownNotLogged)
	default:
		return notReported
	}
}

func (c comparison) disagrees() bool { return c == wronglyNotRun || c == wronglyRan }

func TestALineRanExactlyWhenItsMarkerIsLogged(t *testing.T) {
	for _, p := range projects {
		t.Run(p.name, func(t *testing.T) {
			tree := p.source.Checkout(t, *sourcesDir).Dir
			sites := p.sample(t, tree)
			base := commit(t, tree, p.filesWithMarkers(t, tree, sites))

			firstRun := p.observe(t, tree, base, sites)
			comparisons := make([]comparison, len(sites))
			for i, o := range firstRun {
				comparisons[i] = o.comparison()
			}

			// The markers and the coverage come from two runs, so a line that depends on timing can differ between
			// them.
			for run := 1; run < *maxRuns && slices.ContainsFunc(comparisons, comparison.disagrees); run++ {
				for i, o := range p.observe(t, tree, base, sites) {
					if comparisons[i].disagrees() && o.comparison() != comparisons[i] {
						comparisons[i] = timingDependent
					}
				}
			}

			printComparisons(sites, firstRun, comparisons)
			g := NewWithT(t)
			g.Expect(count(comparisons, wronglyRan)).To(BeZero(), string(wronglyRan))
			g.Expect(count(comparisons, wronglyNotRun)).To(BeNumerically("<=", len(sites)/100), string(wronglyNotRun))
			g.Expect(min(count(comparisons, ranAndLogged), count(comparisons, notRunAndNotLogged))).To(
				BeNumerically(">=", len(sites)/5), "the sample must have many lines that ran, and many that did not")
		})
	}
}

// observe runs abilab once, and returns an observation for each sampled line.
func (p project) observe(t *testing.T, tree, base string, sites []site) []observation {
	t.Helper()
	g, out := NewWithT(t), t.TempDir()
	if *outDir != "" {
		out = filepath.Join(*outDir, p.name)
		g.Expect(os.RemoveAll(out)).To(Succeed())
	}

	args := append([]string{"run", p.treeFlag, tree, "--base", base, "--out", out}, strings.Fields(p.targetFlags)...)
	cmd := exec.CommandContext(t.Context(), *abilab, append(args, p.checks(t, tree)...)...)
	output, runErr := cmd.CombinedOutput() // the status is 125, because some sampled functions never run

	results, err := report.Read(out)
	g.Expect(err).NotTo(HaveOccurred(), "%v\n%s", runErr, output)
	g.Expect(results.Patch).To(HaveField("Errors", BeEmpty()), "%s", output)
	g.Expect(outcomesOf(results.Patch.Before)).To(Equal(outcomesOf(results)), "the markers must change no outcome")
	g.Expect(report.Count(results.Results)[report.Error]).To(BeZero(), "%s", output)

	logs, err := filepath.Glob(filepath.Join(out, "base", "console", "*.log"))
	g.Expect(logs, err).NotTo(BeEmpty())

	observations := make([]observation, len(sites))
	for i, marker := range readMarkers(t, logs, len(sites)) {
		observations[i].marker = marker
		if index := slices.IndexFunc(results.Patch.Lines, func(l report.ChangedLine) bool {
			return l.File == sites[i].file && l.Line == sites[i].line
		}); index >= 0 {
			observations[i].reported = results.Patch.Lines[index]
		}
	}
	return observations
}

// brokenByMarkers matches the checks that generate cases, or that make system calls fail or count them. A marker's own
// system calls would change the outcomes of these checks.
var brokenByMarkers = regexp.MustCompile(`/(faults|failed|race|history|modes|startup-layout|fallbacks|wrappers|api|` +
	`register-sequences|time32|on-old-kernels)`)

// checkWithoutCoverage is left out because abilab records no coverage for it, but it would still log markers.
const checkWithoutCoverage = "compat/enotty"

// checks returns the ids of the checks that record coverage and can run with markers.
func (p project) checks(t *testing.T, tree string) (ids []string) {
	t.Helper()
	args := slices.Concat([]string{"list", "--json", p.treeFlag, tree}, strings.Fields(p.targetFlags))

	var listed struct{ Checks []struct{ ID string } }
	NewWithT(t).Expect(json.Unmarshal([]byte(labtest.MustRun(t, *abilab, args...)), &listed)).To(Succeed())
	for _, check := range listed.Checks {
		if !brokenByMarkers.MatchString(check.ID) && check.ID != checkWithoutCoverage {
			ids = append(ids, check.ID)
		}
	}
	return ids
}

// outcomesOf lists the results that are not a pass.
func outcomesOf(results *report.Results) (outcomes []string) {
	for _, r := range results.Results {
		if r.Outcome != report.Pass {
			outcomes = append(outcomes, fmt.Sprint(r.Check, " on ", r.Target, ": ", r.Outcome))
		}
	}
	return outcomes
}

func count(comparisons []comparison, want comparison) int {
	return len(slices.DeleteFunc(slices.Clone(comparisons), func(c comparison) bool { return c != want }))
}

// printComparisons prints each line on which abilab and the marker do not clearly agree, and then the totals.
func printComparisons(sites []site, observations []observation, comparisons []comparison) {
	table := [][]string{{"state and marker result", "lines", "of which bodies without braces", "of which jumps"}}

	for _, c := range allComparisons {
		var bodies, jumps int
		for i, s := range sites {
			if comparisons[i] != c {
				continue
			}

			if s.kind == unbracedBody {
				bodies++
			}
			if jump.MatchString(strings.TrimSpace(s.text)) {
				jumps++
			}
			if o := observations[i]; c != ranAndLogged && c != notRunAndNotLogged {
				fmt.Printf("%s: %s [%s %s; checks: %d reported, %d logged; logged elsewhere: %v]\n",
					c, s, o.reported.State, o.reported.Reason,
					len(o.reported.Checks), len(o.marker.checks), o.marker.otherContexts)
			}
		}
		table = append(table,
			[]string{string(c), fmt.Sprint(count(comparisons, c)), fmt.Sprint(bodies), fmt.Sprint(jumps)})
	}
	fmt.Print("\n", report.Table(table), "\n")
}
