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

// linesText lists changed lines, with an entry for each function, state and reason. If those are too many, there is an
// entry for each file instead.
func linesText(lines []ChangedLine) string {
	groups := groupBy(lines, func(l ChangedLine) string {
		return strings.Join([]string{l.File, l.Symbol, byState(l), l.Reason}, "\n")
	})
	if len(groups) > mailEntries {
		groups = groupBy(lines, byFile)
	}

	var entries []string
	for _, g := range groups {
		entries = append(entries, linesEntry(g.items))
	}
	return firstEntries(entries, mailEntries, "file")
}

// linesEntry describes lines of one file.
func linesEntry(lines []ChangedLine) string {
	place := lines[0].File
	if ranges := lineRanges(lines); len(ranges) > 0 {
		place += ":" + someOf(ranges, mailNames)
	}
	if symbols := appendNew(nil, keys(lines, bySymbol)...); len(symbols) > 0 {
		place += " (" + someOf(symbols, mailNames) + ")"
	}

	var details, checks []string
	for _, same := range groupBy(lines, func(l ChangedLine) string { return byState(l) + l.Reason }) {
		if line := same.items[0]; !hasRun(line) || line.Reason != "" {
			details = append(details, strings.Join(appendNew(nil, byState(line), line.reason()), ": "))
		}
	}

	for _, line := range linesWhere(lines, hasRun) {
		checks = append(checks, line.Checks...)
	}

	text := wrap("  ", place) + detailText("    ", details, 2)
	if len(checks) > 0 {
		text += wrap("    ", "in "+someOf(mostFrequentFirst(checks), mailCheckNames))
	}
	return text
}

func (l ChangedLine) reason() string {
	if l.Reason == "" && l.Untested && l.State == NotRun {
		return "never entered or used"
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
	first := 0
	for i, line := range lines {
		switch {
		case line.Line == 0:
		case first > 0 && line.Line == lines[i-1].Line+1:
			ranges[len(ranges)-1] = fmt.Sprintf("%d-%d", first, line.Line)
		default:
			first, ranges = line.Line, append(ranges, strconv.Itoa(line.Line))
		}
	}
	return ranges
}
