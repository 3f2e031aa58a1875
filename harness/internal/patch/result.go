package patch

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/report"
)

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
		r.state, r.checks, r.reason = report.Unknown, "", reason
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

func (j *judge) changedLine(r result, file string, line int) report.ChangedLine {
	return report.ChangedLine{
		File: file, Line: line, State: r.state, Checks: slices.Clone(j.names.list(r.checks)),
		Reason: r.reason, Symbol: r.symbol, Untested: r.untested,
	}
}
