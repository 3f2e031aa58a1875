package patch

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/report"
)

// checkSet is a sorted list of check ids. It is never changed in place.
type checkSet []string

func (s checkSet) empty() bool { return len(s) == 0 }

func (s checkSet) within(other checkSet) bool {
	return len(s) <= len(other) && s.without(other).empty()
}

func (s checkSet) or(other checkSet) checkSet {
	if s.empty() {
		return other
	}
	added := other.without(s)
	if added.empty() {
		return s
	}
	return slices.Sorted(slices.Values(append(added, s...)))
}

func (s checkSet) and(other checkSet) checkSet { return s.filter(other, true) }

func (s checkSet) without(other checkSet) checkSet { return s.filter(other, false) }

func (s checkSet) filter(other checkSet, inOther bool) checkSet {
	var kept checkSet
	for _, id := range s {
		for len(other) > 0 && other[0] < id {
			other = other[1:]
		}
		if (len(other) > 0 && other[0] == id) == inOther {
			kept = append(kept, id)
		}
	}
	return kept
}

// result is the state of a piece of source.
type result struct {
	state    report.LineState
	checks   checkSet
	reason   string
	symbol   string
	untested bool
}

func ran(checks checkSet) result    { return result{state: report.Ran, checks: checks} }
func notRun(reason string) result   { return result{state: report.NotRun, reason: reason} }
func notBuilt(reason string) result { return result{state: report.NotBuilt, reason: reason} }
func unknown(reason string) result  { return result{state: report.Unknown, reason: reason} }

// ranIfAny is for evidence that is complete: code that it names no check for did not run.
func ranIfAny(checks checkSet) result {
	if checks.empty() {
		return notRun("")
	}
	return ran(checks)
}

func (r result) ran() bool { return r.state == report.Ran }

// mayHaveRun reports whether the state is ran or unknown.
func (r result) mayHaveRun() bool { return r.ran() || r.state == report.Unknown }

func (r result) because(reason string) result {
	r.reason = reason
	return r
}

// of names the function, macro or type that the result is for, and says whether no check reached it at all.
func (r result) of(symbol string, untested bool) result {
	r.symbol, r.untested = symbol, untested
	return r
}

// doubted turns ran into unknown.
func (r result) doubted(reason string) result {
	if r.ran() {
		r.state, r.checks, r.reason = report.Unknown, nil, reason
	}
	return r
}

var worstStateFirst = []report.LineState{report.NotBuilt, report.NotRun, report.Unknown, report.Ran}

// or returns the state of something that counts as either of two places. The zero result is no place at all.
func (r result) or(other result) result {
	if slices.Index(worstStateFirst, other.state) > slices.Index(worstStateFirst, r.state) {
		return other
	}
	r.checks = r.checks.or(other.checks)
	return r
}

func (r result) at(file string, line int) report.ChangedLine {
	return report.ChangedLine{
		File: file, Line: line, State: r.state, Checks: append([]string{}, r.checks...),
		Reason: r.reason, Symbol: r.symbol, Untested: r.untested,
	}
}
