package report

import (
	"fmt"
	"slices"
	"strings"
)

// Report is complete results and what a reader is told beside them.
type Report struct {
	Results *Results
	Title   string
	// Changes are those since a baseline, if there is one.
	Changes *Comparison
	Chart   Chart
}

// Status is the worse of the results' status and the comparison's.
func (r Report) Status() Status {
	if r.Changes == nil {
		return r.Results.Status()
	}
	return r.Results.Status().Worst(r.Changes.Status())
}

// Renderer writes a report in one format.
type Renderer struct {
	Name   string
	Render func(Report) ([]byte, error)
}

// Renderers are the formats, with the default first.
var Renderers = []Renderer{
	{"text", Report.text}, {"markdown", Report.markdown}, {"junit", Report.junit}, {"ktap", Report.ktap}, {"html", Report.html},
	{"json", func(r Report) ([]byte, error) { return r.Results.json() }},
}

func (r Report) text() ([]byte, error) { return []byte(r.Results.Text() + r.SinceBaseline()), nil }

// SinceBaseline returns the changes and the verdict that includes them, or nothing without a baseline.
func (r Report) SinceBaseline() string {
	if r.Changes == nil {
		return ""
	}
	return fmt.Sprintf("\n%s\n%s with the baseline\n", r.Changes, r.Status().verdict())
}

// testCases is for readers that see no exit status: whatever else would make that 1 or 125 is a case too.
func (r Report) testCases() []Result {
	cases := slices.Clone(r.Results.Results)
	for _, gap := range r.Results.gaps() {
		cases = append(cases, Result{Check: gap, Target: "plan", Outcome: Error, Message: gap})
	}
	if r.Changes != nil {
		outcome := r.Changes.Status().outcome()
		cases = append(cases, Result{Check: "nothing regressed or went unjudged", Target: "baseline", Outcome: outcome, Message: r.Changes.String()})
	}
	return cases
}

// nightTarget is the target under which make nightly records how each of its parts ended.
const nightTarget = "nightly"

func (r *Results) checksAndParts() (checks, parts []Result) {
	for _, result := range r.Results {
		if result.Target == nightTarget {
			parts = append(parts, result)
		} else {
			checks = append(checks, result)
		}
	}
	return checks, parts
}

// rerunOf returns the command that judges one result again, if the run recorded it.
func (r *Results) rerunOf(result Result) string {
	if result.Rerun != "" {
		return result.Rerun
	}
	if result.Check == BootCheck {
		return ""
	}
	return strings.Replace(r.Rerun[result.Target], " run "+AnyCheck, " run "+result.Check, 1)
}

// oneLine makes a text printable and keeps it from ending its line.
func oneLine(text string) string { return strings.Join(strings.Fields(Printable(text)), " ") }

// clip cuts a text to about limit bytes, and says so.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return fmt.Sprintf("%s\n(%d more bytes are left out)\n", strings.ToValidUTF8(text[:limit], ""), len(text)-limit)
}
