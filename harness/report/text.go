package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"
)

// maxConsoleLines is how many lines of kernel output the terminal shows. The rest is in the log.
const maxConsoleLines = 40

// Text renders the results for a terminal: the results that are not a pass, a table of suites and targets, and the
// verdict. If the results have a patch, the text is written to be mailed as a reply to that patch.
func (r *Results) Text() string {
	if r.Patch != nil {
		v := r.verdictOnPatch()
		return v.body() + "\n" + v.verdictLine()
	}

	var out strings.Builder
	for _, outcome := range []Outcome{Unproven, Known, Skip, Fixed, Error, Fail} {
		for _, entry := range r.entries(outcome) {
			fmt.Fprintf(&out, "%s\n%s\n", entry.heading, entry.body)
		}
	}

	for _, warning := range r.bootWarnings() {
		fmt.Fprintf(&out, "%s\n\n", warning)
	}

	if rows := r.table(); rows != nil {
		out.WriteString(Table(rows) + "\n")
	}

	for _, reason := range r.notTestedReasons() {
		fmt.Fprintf(&out, "not tested: %s\n", reason)
	}

	if shard := r.Plan.Shard; shard != nil {
		fmt.Fprintln(&out, shard.partialRunNote())
	}

	fmt.Fprintf(&out, "%s: %s\n", r.Status().verdict(), Count(r.Results))
	return Printable(out.String())
}

func (r *Results) bootWarnings() (lines []string) {
	for _, target := range slices.Sorted(maps.Keys(r.Inputs)) {
		for _, warning := range r.Inputs[target].BootWarnings {
			lines = append(lines, fmt.Sprintf("BOOT WARNING on %s: %s", target, warning))
		}
	}
	return lines
}

// entry is a paragraph of the text report, about one result or several similar ones.
type entry struct{ heading, body string }

// entries describes the results that have the given outcome. There is a separate entry for each failure. For any other
// outcome, results with the same message share one entry. Long lists of failed or unproven items (subtests) are
// shortened.
func (r *Results) entries(outcome Outcome) (entries []entry) {
	results, key := r.withOutcome(outcome), byMessage
	var omittedItems []group[Result]
	switch {
	case outcome == Fail:
		key = func(r Result) string { return r.Check + r.Target }
		results, omittedItems = limitItems(results)
	case outcome == Unproven && len(distinctKeys(results, byMessage)) > maxItemsShown:
		return []entry{unprovenSummary(results)}
	}

	for _, resultGroup := range groupBy(results, key) {
		first, body := resultGroup.members[0], &strings.Builder{}
		if outcome == Fail {
			writeIndented(body, "claim:  ", r.Checks[first.plannedCheck()].Claim)
			writeIndented(body, "source: ", r.Checks[first.plannedCheck()].Source)
		}

		writeIndented(body, "", first.Message)
		if outcome == Fail || outcome == Error {
			writeIndented(body, "facts:  ", first.Facts.text())
			writeIndented(body, "kernel: ", consoleExcerpt(first.Console))
			writeIndented(body, "", first.Backtrace)
			writeIndented(body, "reproducer: ", first.Reproducer)
			writeIndented(body, "rerun:  ", first.Rerun)
			writeIndented(body, "shell:  ", first.Shell)
		}

		heading := strings.ToUpper(string(outcome)) + " " + describeScope(resultGroup.members)
		entries = append(entries, entry{heading, body.String()})
	}

	for _, items := range omittedItems {
		entries = append(entries, omittedItemsEntry(items))
	}
	return entries
}

// describeScope returns, for example, "tls/a on 3 targets".
func describeScope(results []Result) string {
	checks, targets := distinctKeys(results, byCheck), distinctKeys(results, byTarget)
	return nameOrCount(checks, "check") + " on " + nameOrCount(targets, "target")
}

func nameOrCount(names []string, noun string) string {
	if len(names) == 1 {
		return names[0]
	}
	return Plural(len(names), noun)
}

func writeIndented(out *strings.Builder, label, text string) {
	for line := range strings.Lines(text) {
		fmt.Fprintf(out, "    %s%s\n", label, strings.TrimRight(line, "\n"))
		label = strings.Repeat(" ", len(label))
	}
}

func consoleExcerpt(console string) string {
	lines := slices.Collect(strings.Lines(console))
	if len(lines) <= maxConsoleLines {
		return console
	}
	return strings.Join(lines[:maxConsoleLines], "") +
		fmt.Sprintf("(%d more lines in the console log)", len(lines)-maxConsoleLines)
}

// table returns a heading and a row for each target, with a column for each suite. It is nil if there is no result.
func (r *Results) table() [][]string {
	if len(r.Results) == 0 {
		return nil
	}

	suites := distinctKeys(r.Results, bySuite)
	rows := [][]string{append([]string{"target"}, suites...)}
	for _, targetGroup := range groupBy(r.Results, byTarget) {
		row := append([]string{targetGroup.key}, slices.Repeat([]string{"-"}, len(suites))...)
		for _, suite := range groupBy(targetGroup.members, bySuite) {
			row[1+slices.Index(suites, suite.key)] = Count(suite.members).String()
		}
		rows = append(rows, row)
	}
	return rows
}

// Table lines up rows of cells in columns.
func Table(rows [][]string) string {
	var text strings.Builder
	const minWidth, tabWidth, padding, noFlags = 0, 0, 3, 0
	columns := tabwriter.NewWriter(&text, minWidth, tabWidth, padding, ' ', noFlags)
	for _, row := range rows {
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush() // writing to a strings.Builder cannot fail
	return text.String()
}

// Printable replaces control characters, so that guest output cannot send escape sequences to a terminal,
// reverse the text direction, or add a line break that only some programs recognise.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Plural returns, for example, "1 check" or "2 checks".
func Plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
