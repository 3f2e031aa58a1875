// Package tap reads the output of a test that uses the Test Anything Protocol, or the kernel's variant KTAP.
package tap

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Outcome is what a result line says.
type Outcome string

// The outcomes.
const (
	OK    Outcome = "ok"
	NotOK Outcome = "not ok"
	Skip  Outcome = "skip"
	// ExpectedFailure is a failure with the directive TODO or XFAIL.
	ExpectedFailure Outcome = "expected failure"
)

// Subtest is one result line.
type Subtest struct {
	// Name is unique, even if letter case is ignored. A nested subtest has the name PARENT/CHILD.
	Name    string
	Outcome Outcome
	// Reason is the text after a directive, unless that text is the name.
	Reason string
	// Output has the last lines before the result line, and that line.
	Output string
}

// Report is the TAP in a test's output.
type Report struct {
	Subtests []Subtest
	// BrokenPlan says why the subtests do not match the plan (the line 1..N). It is empty if they do.
	BrokenPlan string
	// SkipsAll is set by the plan 1..0. SkipReason is the comment on that line.
	SkipsAll   bool
	SkipReason string
}

var (
	versionLine = regexp.MustCompile(`^K?TAP version \d+$`)
	planLine    = regexp.MustCompile(`^1\.\.(\d+)\s*(?:#\s*(?i:skip\S*)?\s*(.*))?$`)
	resultLine  = regexp.MustCompile(`^(ok|not ok)(?:\s+(\d+)\b)?(\s.*|:.*)?$`)
	directive   = regexp.MustCompile(`(?i)(?:^|[^\\])#\s*(skip(?:s|ped|ping)?\b:?|todo\b|xfail\b)\s*(.*)$`)
	bailOut     = regexp.MustCompile(`(?i)^bail out!`)
	comment     = regexp.MustCompile(`(?:^|\s)#(?:\s.*)?$`)
	colour      = regexp.MustCompile("\x1b\\[[0-9;]*m")
)

// level has the lines of one test or nested test, which all have the same indentation.
type level struct {
	indent, planned, results int
	hasPlan, hasVersion      bool
	// isTAP is set by a line that other output is unlikely to contain. A bare "ok" does not set it.
	isTAP    bool
	numbers  map[int]bool
	subtests []Subtest
	// nested has the indented subtests that were just read. The next result line is their parent.
	nested []Subtest
	// resultsBeforePlan counts the results that belong to earlier plans, if the output has several TAP streams.
	resultsBeforePlan int
}

type parser struct {
	Report

	levels      []*level // from the outermost
	output      []string // since the last result line
	yamlIndent  int      // of the YAML block that is being skipped, or 0
	afterResult bool     // the last line was a result line
}

// Parse returns nil if the output has no TAP. It ignores the lines that are not TAP.
func Parse(output string) *Report {
	p := &parser{levels: []*level{{}}}
	for line := range strings.Lines(strings.TrimPrefix(output, "\ufeff")) {
		p.readLine(strings.TrimRight(colour.ReplaceAllString(line, ""), " \t\r\n"))
	}

	p.leaveLevels(0)
	top := p.levels[0]
	if !top.isTAP && len(top.nested) == 0 && p.BrokenPlan == "" {
		return nil
	}

	// If all lines are indented, the top level is empty and has no plan to check.
	if top.isTAP {
		p.checkPlan(top)
	}
	p.Subtests = withUniqueNames(append(top.subtests, top.nested...))
	return &p.Report
}

func (p *parser) readLine(line string) {
	text := strings.TrimLeft(line, " \t")
	indent, afterResult := len(line)-len(text), p.afterResult
	p.afterResult = false

	if p.yamlIndent > 0 && (indent >= p.yamlIndent || text == "") {
		if text == "..." && indent == p.yamlIndent {
			p.yamlIndent = 0
		}
		return
	}

	p.yamlIndent, p.output = 0, append(p.output, line)
	if afterResult && text == "---" {
		p.yamlIndent = indent
	} else if bailOut.MatchString(text) {
		p.markPlanBroken(text)
	} else if versionLine.MatchString(text) {
		p.readVersion(p.enterLevel(indent))
	} else if match := planLine.FindStringSubmatch(text); match != nil {
		p.readPlan(p.enterLevel(indent), match[1], match[2])
	} else if match := resultLine.FindStringSubmatch(text); match != nil {
		p.readResult(p.enterLevel(indent), match[1], match[2], match[3])
	}
}

func (p *parser) enterLevel(indent int) *level {
	p.leaveLevels(indent)
	if p.levels[len(p.levels)-1].indent < indent {
		p.levels = append(p.levels, &level{indent: indent})
	}
	return p.levels[len(p.levels)-1]
}

// leaveLevels ends the nested tests that are indented by more than indent.
func (p *parser) leaveLevels(indent int) {
	for last := len(p.levels) - 1; p.levels[last].indent > indent; last-- {
		ended, parent := p.levels[last], p.levels[last-1]
		if p.levels = p.levels[:last]; ended.hasPlan {
			p.checkPlan(ended)
		}
		if ended.isTAP {
			parent.nested = append(parent.nested, ended.subtests...)
		}
		parent.nested = append(parent.nested, ended.nested...)
	}
}

// readVersion starts a new plan, because a script may run several programs that each print TAP. Some kselftests print
// their plan before their only version line.
func (p *parser) readVersion(l *level) {
	if l.hasPlan && (l.hasVersion || l.results > l.resultsBeforePlan || l.planned == 0) {
		p.checkPlan(l)
		l.resultsBeforePlan, l.hasPlan, l.numbers = l.results, false, nil
	}
	l.isTAP, l.hasVersion = true, true
}

func (p *parser) readPlan(l *level, count, skipReason string) {
	planned, err := strconv.Atoi(count)
	if err != nil || l.hasPlan && planned != l.planned {
		p.markPlanBroken("the plan 1.." + count + " is too large, or contradicts an earlier plan")
	}

	l.planned, l.hasPlan, l.isTAP = planned, true, true
	if planned == 0 && l == p.levels[0] {
		p.SkipsAll, p.SkipReason = true, skipReason
	}
}

func (p *parser) readResult(l *level, outcome, number, rest string) {
	const maxOutputLines = 10

	l.results++
	l.isTAP = l.isTAP || number != "" || outcome == string(NotOK)
	if n, err := strconv.Atoi(number); err == nil && l.numbers[n] {
		p.markPlanBroken("two subtests have the number " + number)
	} else if err == nil && l.numbers == nil {
		l.numbers = map[int]bool{n: true}
	} else if err == nil {
		l.numbers[n] = true
	}

	subtest := parseResult(Outcome(outcome), rest)
	if subtest.Name == "" {
		subtest.Name = strconv.Itoa(l.results)
	}
	subtest.Output = strings.Join(p.output[max(0, len(p.output)-maxOutputLines):], "\n")

	hasRun := func(child Subtest) bool { return child.Outcome != Skip }
	if subtest.Outcome == OK && len(l.nested) > 0 && !slices.ContainsFunc(l.nested, hasRun) {
		subtest.Outcome, subtest.Reason = Skip, "all its subtests were skipped"
	}

	for _, child := range l.nested {
		child.Name = subtest.Name + "/" + child.Name
		l.subtests = append(l.subtests, child)
	}
	l.subtests, l.nested, p.output, p.afterResult = append(l.subtests, subtest), nil, nil, true
}

// parseResult reads what follows a result's number: a description, and perhaps a directive or a comment.
func parseResult(outcome Outcome, text string) Subtest {
	subtest := Subtest{Outcome: outcome}
	if offsets := directive.FindStringSubmatchIndex(text); offsets != nil {
		word := strings.ToLower(text[offsets[2]:offsets[3]])
		subtest.Reason, text = text[offsets[4]:offsets[5]], text[:strings.LastIndex(text[:offsets[2]], "#")]

		switch {
		case strings.HasPrefix(word, "skip"):
			subtest.Outcome = Skip
		case word == "xfail" || outcome == NotOK:
			subtest.Outcome = ExpectedFailure
		}
	}

	// kselftest.h prints a skipped subtest's name after the directive.
	if subtest.Name = nameOf(comment.ReplaceAllString(text, "")); subtest.Name == "" {
		subtest.Name, subtest.Reason = nameOf(subtest.Reason), ""
	}
	return subtest
}

func (p *parser) checkPlan(l *level) {
	switch results := l.results - l.resultsBeforePlan; {
	case !l.hasPlan:
		p.markPlanBroken("there is no plan, such as 1..3")
	case results != l.planned:
		p.markPlanBroken(fmt.Sprintf("%d subtests were planned, and %d ran", l.planned, results))
	case slices.ContainsFunc(slices.Collect(maps.Keys(l.numbers)), func(n int) bool { return n > l.planned }):
		p.markPlanBroken(fmt.Sprintf("a subtest's number is outside the plan 1..%d", l.planned))
	}
}

func (p *parser) markPlanBroken(reason string) {
	if p.BrokenPlan == "" {
		p.BrokenPlan = reason
	}
}
