package report

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

func byFile(l ChangedLine) string   { return l.File }
func bySymbol(l ChangedLine) string { return l.Symbol }
func byState(l ChangedLine) string  { return string(l.State) }

// linesText lists changed lines, with one entry for each combination of function, state and reason. If that would be
// too many entries, there is one entry for each file instead.
func linesText(lines []ChangedLine) string {
	groups := groupBy(lines, func(l ChangedLine) string {
		return strings.Join([]string{l.File, l.Symbol, byState(l), l.Reason}, "\n")
	})
	if len(groups) > maxMailEntries {
		groups = groupBy(lines, byFile)
	}

	var entries []string
	for _, g := range groups {
		entries = append(entries, linesEntry(g.members))
	}
	return firstEntries(entries, maxMailEntries, "file")
}

// linesEntry describes lines of one file.
func linesEntry(lines []ChangedLine) string {
	location := lines[0].File
	if ranges := lineRanges(lines); len(ranges) > 0 {
		location += ":" + abbreviateList(ranges, maxMailNames)
	}
	if symbols := appendUnique(nil, distinctKeys(lines, bySymbol)...); len(symbols) > 0 {
		location += " (" + abbreviateList(symbols, maxMailNames) + ")"
	}

	var checks []string
	for _, line := range linesWhere(lines, hasRun) {
		checks = append(checks, line.Checks...)
	}

	text := wrap("  ", location) + statesText(lines)
	if len(checks) > 0 {
		text += wrap("    ", "in "+abbreviateList(mostFrequentFirst(checks), maxMailCheckNames))
	}
	return text
}

// statesText lists the states of lines with their reasons, the most common first. It omits a line that ran and has no
// Reason, because the heading of the section already says that the line ran.
func statesText(lines []ChangedLine) string {
	linesToExplain := linesWhere(lines, func(l ChangedLine) bool { return !hasRun(l) || l.Reason != "" })
	groups := groupBy(linesToExplain, func(l ChangedLine) string {
		return strings.Join(appendUnique(nil, byState(l), l.reason()), ": ")
	})
	slices.SortStableFunc(groups, func(a, b group[ChangedLine]) int { return len(b.members) - len(a.members) })

	var text strings.Builder
	for _, sameState := range groups[:min(len(groups), maxMailReasons)] {
		state := truncate(sameState.key, maxMailLineBytes)
		if len(sameState.members) < len(lines) {
			state = Plural(len(sameState.members), "line") + " " + state
		}
		text.WriteString(wrap("    ", state))
	}

	if len(groups) > maxMailReasons {
		text.WriteString(wrap("    ", "("+Plural(len(groups)-maxMailReasons, "more reason")+")"))
	}
	return text.String()
}

func (l ChangedLine) reason() string {
	if l.Reason == "" && l.Untested && l.State == NotRun {
		return "no check entered or used this function or definition"
	}
	return l.Reason
}

func linesRanText(lines []ChangedLine) string {
	return fmt.Sprintf("%d of %d changed lines ran", len(linesWhere(lines, hasRun)), len(lines))
}

// mostFrequentFirst returns the distinct checks, with those that ran the most lines first.
func mostFrequentFirst(checks []string) []string {
	counts := map[string]int{}
	for _, check := range checks {
		counts[check]++
	}

	distinct := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(distinct, func(a, b string) int { return counts[b] - counts[a] })
	return distinct
}

// lineRanges returns, for example, "3-5" and "9" for sorted lines. It leaves out line 0, which is the whole file.
func lineRanges(lines []ChangedLine) (ranges []string) {
	rangeStart := 0
	for i, line := range lines {
		switch {
		case line.Line == 0:
		case rangeStart > 0 && line.Line == lines[i-1].Line+1:
			ranges[len(ranges)-1] = fmt.Sprintf("%d-%d", rangeStart, line.Line)
		default:
			rangeStart, ranges = line.Line, append(ranges, strconv.Itoa(line.Line))
		}
	}
	return ranges
}
