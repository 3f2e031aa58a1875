package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"
)

// consoleLines is how much of a console the terminal shows. The rest is in the log.
const consoleLines = 40

// Text renders complete results for a terminal: what needs attention, a table
// of suites by targets, and the verdict.
func (r *Results) Text() string {
	var page strings.Builder
	for _, outcome := range []Outcome{Known, Skip, Fixed, Error, Fail} {
		r.describe(&page, outcome)
	}
	for _, target := range slices.Sorted(maps.Keys(r.Inputs)) {
		for _, warning := range r.Inputs[target].BootWarnings {
			fmt.Fprintf(&page, "BOOT WARNING on %s: %s\n\n", target, warning)
		}
	}
	r.table(&page)
	page.WriteString("\n")
	for _, gap := range r.gaps() {
		fmt.Fprintf(&page, "not judged: %s\n", gap)
	}
	verdict := map[Status]string{Passed: "PASSED", Failed: "FAILED", CouldNotTest: "COULD NOT TEST"}[r.Status()]
	fmt.Fprintf(&page, "%s: %s\n", verdict, Count(r.Results))
	return Printable(page.String())
}

// describe writes each failure in full. Other outcomes that share a message are written once.
func (r *Results) describe(page *strings.Builder, outcome Outcome) {
	matching := slices.DeleteFunc(slices.Clone(r.Results), func(r Result) bool { return r.Outcome != outcome })
	for _, alike := range groupBy(matching, func(r Result) string {
		if outcome == Fail {
			return r.Check + r.Target
		}
		return r.Message
	}) {
		first := alike.results[0]
		checks := groupBy(alike.results, func(r Result) string { return r.Check })
		targets := groupBy(alike.results, func(r Result) string { return r.Target })
		fmt.Fprintf(page, "%s %s on %s\n", strings.ToUpper(string(outcome)), oneOrCount(checks, "checks"), oneOrCount(targets, "targets"))
		if outcome == Fail {
			indent(page, "claim:  ", r.Checks[first.Check].Claim)
			indent(page, "source: ", r.Checks[first.Check].Source)
		}
		indent(page, "", first.Message)
		if outcome == Fail || outcome == Error {
			indent(page, "facts:  ", strings.Join(first.Facts.Lines(), "\n"))
			indent(page, "kernel: ", excerpt(first.Console))
			indent(page, "rerun:  ", first.Rerun)
			indent(page, "shell:  ", first.Shell)
		}
		page.WriteString("\n")
	}
}

func oneOrCount(groups []group, plural string) string {
	if len(groups) == 1 {
		return groups[0].key
	}
	return fmt.Sprintf("%d %s", len(groups), plural)
}

func indent(page *strings.Builder, label, text string) {
	for line := range strings.Lines(text) {
		fmt.Fprintf(page, "    %s%s\n", label, strings.TrimRight(line, "\n"))
		label = strings.Repeat(" ", len(label))
	}
}

func excerpt(console string) string {
	lines := slices.Collect(strings.Lines(console))
	if len(lines) <= consoleLines {
		return console
	}
	return strings.Join(lines[:consoleLines], "") + fmt.Sprintf("(%d more lines in the console log)", len(lines)-consoleLines)
}

func (r *Results) table(page *strings.Builder) {
	suites := groupBy(r.Results, func(r Result) string { return SuiteOf(r.Check) })
	rows := [][]string{{"target"}}
	for _, suite := range suites {
		rows[0] = append(rows[0], suite.key)
	}
	for _, onTarget := range groupBy(r.Results, func(r Result) string { return r.Target }) {
		row := append([]string{onTarget.key}, slices.Repeat([]string{"-"}, len(suites))...)
		for _, cell := range groupBy(onTarget.results, func(r Result) string { return SuiteOf(r.Check) }) {
			row[1+slices.Index(rows[0][1:], cell.key)] = Count(cell.results).String()
		}
		rows = append(rows, row)
	}
	page.WriteString(Table(rows))
}

// Table lines up rows of cells in columns.
func Table(rows [][]string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush() // a strings.Builder takes everything
	return text.String()
}

// Printable replaces control characters, so that a guest's text cannot steer a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
