package report

import (
	"fmt"
	"slices"
	"strings"
)

// These limits keep the text short enough for a mail, even for a long patch series or a patch that breaks every check.
const (
	maxMailChanges      = 8 // for each kind of change
	maxMailDetailLines  = 6 // for each change
	maxMailConsoleLines = 12
	maxMailLineBytes    = 300
	maxMailEntries      = 20 // for each list of changed lines
	maxMailNames        = 8  // targets, functions or line ranges in one list
	maxMailCheckNames   = 3
	maxMailReasons      = 2 // for each entry
)

// textSection is a part of the text about a patch. Its text is indented and wrapped.
type textSection struct{ heading, text string }

// verdictLine returns, for example, "PASSED: no regression; 4 of 5 changed lines ran\n".
func (v patchVerdict) verdictLine() string {
	status, reason := v.statusAndReason()
	return status.verdict() + ": " + reason + "\n"
}

// body returns all of the text but the verdict.
func (v patchVerdict) body() string {
	var out strings.Builder
	out.WriteString(v.overview())
	for _, section := range v.sections() {
		fmt.Fprintf(&out, "\n%s:\n%s", section.heading, section.text)
	}
	return Printable(out.String())
}

// overview returns the base commit, the number of changed files, the targets, and the outcomes with and without the
// patch.
func (v patchVerdict) overview() string {
	base := fmt.Sprintf("%.12s", v.Base)
	if !strings.HasPrefix(v.Base, v.Revision) {
		base = fmt.Sprintf("%s (%s)", v.Revision, base)
	}

	text := wrap("", fmt.Sprintf("abilab: %s changed since %s", Plural(len(v.Files), "file"), base))
	if len(v.results.Results) > 0 {
		text += wrap("  ", "targets: "+abbreviateList(distinctKeys(v.results.Results, byTarget), maxMailNames)) +
			wrap("  ", "at the base: "+outcomesOf(v.before())) + wrap("  ", "with the patch: "+outcomesOf(v.results))
	}

	for _, note := range v.Notes {
		text += wrap("  ", "note: "+truncate(note, 2*maxMailLineBytes))
	}

	if shard := v.results.Plan.Shard; shard != nil {
		text += wrap("  ", shard.partialRunNote())
	}
	return text
}

func outcomesOf(r *Results) string {
	if len(r.Results) == 0 {
		return "no result"
	}
	return Count(r.Results).String()
}

// sections returns the sections that are not empty, with the most important first.
func (v patchVerdict) sections() []textSection {
	var problems []string
	for _, problem := range v.problems {
		problems = append(problems, detailText("  ", strings.Split(problem, "\n"), maxMailDetailLines))
	}

	sections := []textSection{
		{string(Regression), v.changesText(Regression) + v.firstRegressionText()},
		{"Could not be judged", firstEntries(problems, maxMailChanges, "problem") + v.changesText(NoVerdict)},
		{"Not tested", linesText(linesWhere(v.lines, isUntested))},
		{string(Fix), v.changesText(Fix)},
		{"Failing at the base too", v.changesText(StillFails)},
		{string(FactChange), v.changesText(FactChange)},
		{"No verdict at the base", v.changesText(NewVerdict)},
		{"Changed lines that did not run, or may not have", linesText(linesWhere(v.lines, func(l ChangedLine) bool {
			return !hasRun(l) && !l.Untested
		}))},
		{"Changed lines that ran", linesText(linesWhere(v.lines, func(l ChangedLine) bool {
			return hasRun(l) && !l.Untested
		}))},
	}
	return slices.DeleteFunc(sections, func(s textSection) bool { return s.text == "" })
}

// changesText lists the changes of one kind. Those that have the same outcomes and details share an entry.
func (v patchVerdict) changesText(kind ChangeKind) string {
	changes := v.changes.ofKind(kind)
	if kind == StillFails { // Details contains only the differences from the base, so show the whole message
		results := v.results.byKey()
		for i, change := range changes {
			changes[i].Details = strings.Split(results[change.key()].Message, "\n")
		}
	}

	var entries []string
	for _, sameChanges := range groupBy(changes, func(c Change) string {
		return c.outcomes() + "\n" + strings.Join(c.Details, "\n")
	}) {
		checks := distinctKeys(sameChanges.members, func(c Change) string { return c.Check })
		targets := distinctKeys(sameChanges.members, func(c Change) string { return c.Target })

		entry := wrap("  ", abbreviateList(checks, maxMailNames)+": "+sameChanges.members[0].outcomes()) +
			detailText("    ", sameChanges.members[0].Details, maxMailDetailLines)
		if len(v.results.Inputs) != 1 {
			entry += wrap("    ", "on "+abbreviateList(targets, maxMailNames))
		}
		entries = append(entries, entry)
	}
	return firstEntries(entries, maxMailChanges, "change")
}

// firstRegressionText returns the kernel log of the first check that regressed, and the command that reruns that check.
func (v patchVerdict) firstRegressionText() (text string) {
	regressions := v.changes.ofKind(Regression)
	if len(regressions) == 0 {
		return ""
	}

	result := v.results.byKey()[regressions[0].key()]
	if result.Console != "" {
		text += wrap("  ", "kernel log of "+result.Check+":") +
			detailText("    ", strings.Split(result.Console, "\n"), maxMailConsoleLines)
	}

	if result.Backtrace != "" {
		text += wrap("  ", "backtrace of "+result.Check+":") +
			detailText("    ", strings.Split(result.Backtrace, "\n"), maxMailConsoleLines)
	}

	if result.Reproducer != "" {
		text += wrap("  ", "reproducer of "+result.Check+": "+result.Reproducer)
	}

	if command := v.results.rerunCommand(result); command != "" {
		text += "  to rerun the first of these checks:\n" + wrapCommand("    ", command)
	}
	return text
}

// wrapCommand breaks a shell command before its flags, outside quotes, so that it can still be pasted.
func wrapCommand(margin, command string) (text string) {
	parts := strings.Split(command, " --")
	line, isQuoted := margin+parts[0], false

	for i, part := range parts[1:] {
		isQuoted = isQuoted != (strings.Count(strings.ReplaceAll(parts[i], `'\''`, ""), "'")%2 == 1)
		if !isQuoted && len(line)+len(` -- \`)+len(part) > mailWidth {
			text, line = text+line+" \\\n", margin+" "
		}
		line += " --" + part
	}
	return text + line + "\n"
}

func detailText(margin string, lines []string, limit int) (text string) {
	lines = slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return strings.TrimSpace(line) == "" })
	for _, line := range lines[:min(len(lines), limit)] {
		text += wrap(margin, truncate(line, maxMailLineBytes))
	}

	if len(lines) > limit {
		text += wrap(margin, "("+Plural(len(lines)-limit, "more line")+")")
	}
	return text
}

// firstEntries joins at most limit entries, and says how many are left out.
func firstEntries(entries []string, limit int, noun string) string {
	if len(entries) <= limit {
		return strings.Join(entries, "")
	}
	return strings.Join(entries[:limit], "") +
		wrap("  ", "and "+Plural(len(entries)-limit, "more "+noun)+"; see results.json")
}

// abbreviateList returns, for example, "a, b and 3 more".
func abbreviateList(names []string, limit int) string {
	if len(names) <= limit {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
}
