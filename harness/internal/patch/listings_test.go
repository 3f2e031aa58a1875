package patch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/coverage"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// A listing is a text that describes a source tree with its coverage, a diff and the expected states. A line of the
// form "== path" begins a file, and "== path unbuilt" begins a file that the build did not read. Every other line has
// the form
//
//	COVERAGE DIFF EXPECTED|source
//
// COVERAGE is a key of sampleCoverage. DIFF is +, - or a space. EXPECTED is ran, not (not-run), off (not-built) or unk
// (unknown), followed by ! if no check entered or used its function, macro or type (Untested). It is blank for a line
// that must not be reported. A line that has a state but no DIFF is reported in place of deleted lines next to it.
type listing struct {
	build    Build
	changes  []Change
	expected []string
}

var (
	oneCheck  = []string{"a"}
	twoChecks = []string{"a", "b"}

	// sampleCoverage maps each COVERAGE letter to a line's coverage. With an upper-case letter, a check hit the
	// line's address or executed its instructions. With a lower-case letter, no check did.
	sampleCoverage = map[byte]coverage.Line{
		'S': {HasStmtRow: true, Confirmed: oneCheck, Instructions: true, Executed: oneCheck},
		'B': {HasStmtRow: true, Confirmed: twoChecks, Instructions: true, Executed: twoChecks}, // both checks
		's': {HasStmtRow: true, Instructions: true},
		'M': {HasStmtRow: true, Confirmed: oneCheck}, // a statement without instructions
		'm': {HasStmtRow: true},
		'P': {HasStmtRow: true, Hit: oneCheck},                          // hit, but not confirmed
		'H': {HasStmtRow: true, Instructions: true, Executed: oneCheck}, // its instructions were hoisted out of an if
		'X': {Instructions: true, Executed: oneCheck},                   // instructions without an is_stmt row
		'x': {Instructions: true},
	}
	shortStates = map[report.LineState]string{
		report.Ran: "ran", report.NotRun: "not", report.NotBuilt: "off", report.Unknown: "unk",
	}
)

func readListing(t *testing.T, text string) *listing {
	t.Helper()
	l := &listing{build: Build{
		Target: target.Target{Arch: target.ArchARM64, ABI: target.ARM64, Libc: target.Glibc},
		Source: t.TempDir(), Inputs: map[string]bool{}, Coverage: coverage.Files{},
	}}

	for _, section := range strings.Split(text, "\n== ")[1:] {
		lines := strings.Split(strings.TrimRight(section, "\n"), "\n")
		path, unbuilt := strings.CutSuffix(lines[0], " unbuilt")
		l.build.Inputs[path] = !unbuilt

		change := l.readFile(path, lines[1:])
		file := filepath.Join(l.build.Source, path)
		NewWithT(t).Expect(os.MkdirAll(filepath.Dir(file), 0o755)).To(Succeed())
		NewWithT(t).Expect(os.WriteFile(file, change.New, 0o644)).To(Succeed())
		if string(change.Old) != string(change.New) {
			l.changes = append(l.changes, change)
		}
	}
	return l
}

func (l *listing) readFile(path string, lines []string) Change {
	change := Change{ChangedFile: report.ChangedFile{Path: path, OldPath: path}}
	hunk := report.Hunk{OldStart: 1, NewStart: 1}
	l.build.Coverage[path] = map[int]coverage.Line{}

	number := 0
	for _, line := range lines {
		margin, text, _ := strings.Cut(line, "|")
		margin += "  "
		hunk.Lines = append(hunk.Lines, margin[1:2]+text)
		if margin[1] != '+' {
			change.Old = append(change.Old, text+"\n"...)
		}
		if margin[1] == '-' {
			continue
		}

		number++
		change.New = append(change.New, text+"\n"...)
		if sample, found := sampleCoverage[margin[0]]; found {
			l.build.Coverage[path][number] = withStmtRow(sample, text)
		}
		if state := strings.TrimSpace(margin[2:]); state != "" {
			l.expected = append(l.expected, fmt.Sprintf("%s:%d %s", path, number, state))
		}
	}

	if change.Old == nil {
		hunk.OldStart = 0
	}
	change.Hunks = []report.Hunk{hunk}
	return change
}

// withStmtRow gives a sample line an is_stmt row at the column where the line's code begins.
func withStmtRow(line coverage.Line, text string) coverage.Line {
	if line.Hit == nil {
		line.Hit = line.Confirmed
	}
	if line.HasStmtRow {
		column := len(text) - len(strings.TrimPrefix(strings.TrimLeft(text, " \t"), "} ")) + 1
		line.Statements = []coverage.Statement{{Column: column, Confirmed: line.Confirmed, Hit: line.Hit}}
	}
	return line
}

func (l *listing) lineStates(t *testing.T) []report.ChangedLine {
	t.Helper()
	lines, err := LineStates(l.changes, l.build)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return lines
}

func (l *listing) verify(t *testing.T) {
	t.Helper()
	var states []string
	for _, line := range l.lineStates(t) {
		state := fmt.Sprintf("%s:%d %s", line.File, line.Line, shortStates[line.State])
		if line.Untested {
			state += "!"
		}
		states = append(states, state)

		t.Log(state, line.Symbol, line.Reason)
		NewWithT(t).Expect(len(line.Checks) > 0).To(Equal(line.State == report.Ran), state)
		if line.State == report.Unknown || line.State == report.NotBuilt {
			NewWithT(t).Expect(line.Reason).NotTo(BeEmpty(), state)
		}
	}
	NewWithT(t).Expect(states).To(ConsistOf(l.expected))
}

// TestListings verifies each listing in testdata/listings. A line "### title" begins a listing. If the title ends with
// "[kernel]", the build has a kernel config. If it ends with "[arm]", the target is armv7.
func TestListings(t *testing.T) {
	files, err := filepath.Glob("testdata/listings/*.txt")
	NewWithT(t).Expect(files, err).NotTo(BeEmpty())

	for _, file := range files {
		content, err := os.ReadFile(file)
		NewWithT(t).Expect(err).NotTo(HaveOccurred())

		for _, text := range strings.Split("\n"+string(content), "\n### ")[1:] {
			title, _, _ := strings.Cut(text, "\n")
			t.Run(title, func(t *testing.T) {
				l := readListing(t, text)
				if strings.HasSuffix(title, "[kernel]") {
					l.build.Config = "CONFIG_ON=y\nCONFIG_MOD=m\nCONFIG_LEVELS=4\n"
				}
				if strings.HasSuffix(title, "[arm]") {
					l.build.Target.Arch, l.build.Target.ABI = target.ArchARMv7, target.ARMv7
				}
				l.verify(t)
			})
		}
	}
}
