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
		for _, entry := range r.entries(outcome) {
			fmt.Fprintf(&page, "%s\n%s\n", entry.heading, entry.body)
		}
	}
	for _, warning := range r.bootWarnings() {
		fmt.Fprintf(&page, "%s\n\n", warning)
	}
	for _, rows := range r.tables() {
		page.WriteString(Table(rows) + "\n")
	}
	for _, gap := range r.gaps() {
		fmt.Fprintf(&page, "not judged: %s\n", gap)
	}
	if shard := r.Plan.Shard; shard != nil {
		fmt.Fprintf(&page, "this is shard %s alone; abilab report merges all %d\n", shard, shard.Count)
	}
	fmt.Fprintf(&page, "%s: %s\n", r.Status().verdict(), Count(r.Results))
	return Printable(page.String())
}

func (r *Results) bootWarnings() (lines []string) {
	for _, target := range slices.Sorted(maps.Keys(r.Inputs)) {
		for _, warning := range r.Inputs[target].BootWarnings {
			lines = append(lines, fmt.Sprintf("BOOT WARNING on %s: %s", target, warning))
		}
	}
	return lines
}

type entry struct{ heading, body string }

// entries describes each failure in full. Other outcomes that share a message are described once.
func (r *Results) entries(outcome Outcome) (entries []entry) {
	for _, alike := range groupBy(r.with(outcome), func(r Result) string {
		if outcome == Fail {
			return r.Check + r.Target
		}
		return r.Message
	}) {
		first, body := alike.results[0], &strings.Builder{}
		if outcome == Fail {
			indent(body, "claim:  ", r.Checks[first.Check].Claim)
			indent(body, "source: ", r.Checks[first.Check].Source)
		}
		indent(body, "", first.Message)
		if outcome == Fail || outcome == Error {
			indent(body, "facts:  ", strings.Join(first.Facts.Lines(), "\n"))
			indent(body, "kernel: ", excerpt(first.Console))
			indent(body, "rerun:  ", first.Rerun)
			indent(body, "shell:  ", first.Shell)
		}
		entries = append(entries, entry{strings.ToUpper(string(outcome)) + " " + extent(alike.results), body.String()})
	}
	return entries
}

// extent returns, for example, "tls/a on 3 targets".
func extent(results []Result) string {
	checks := groupBy(results, func(r Result) string { return r.Check })
	targets := groupBy(results, func(r Result) string { return r.Target })
	return oneOrCount(checks, "checks") + " on " + oneOrCount(targets, "targets")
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

// tables returns the rows of a table of suites by targets, and of one of a night's parts.
func (r *Results) tables() (tables [][][]string) {
	checks, parts := r.checksAndParts()
	suites := groupBy(checks, func(r Result) string { return SuiteOf(r.Check) })
	rows := [][]string{{"target"}}
	for _, suite := range suites {
		rows[0] = append(rows[0], suite.key)
	}
	for _, onTarget := range groupBy(checks, func(r Result) string { return r.Target }) {
		row := append([]string{onTarget.key}, slices.Repeat([]string{"-"}, len(suites))...)
		for _, cell := range groupBy(onTarget.results, func(r Result) string { return SuiteOf(r.Check) }) {
			row[1+slices.Index(rows[0][1:], cell.key)] = Count(cell.results).String()
		}
		rows = append(rows, row)
	}
	partRows := [][]string{{"part of the night", "outcome", "seconds"}}
	for _, part := range parts {
		partRows = append(partRows, []string{part.Check, string(part.Outcome), fmt.Sprintf("%.0f", part.Seconds)})
	}
	return slices.DeleteFunc([][][]string{rows, partRows}, func(rows [][]string) bool { return len(rows) == 1 })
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

// Printable replaces control characters, so that a guest's text cannot steer a
// terminal, reorder a line, or end one where only some readers see it.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Plural counts a noun that takes an s.
func Plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
