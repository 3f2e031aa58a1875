package report

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"maps"
	"slices"
	"strings"
)

var (
	//go:embed page/page.html
	pageTemplate string
	//go:embed page/page.css
	pageStyle string
	//go:embed page/details.js
	detailsScript string
	//go:embed page/grid.js
	gridScript string
)

// marks tell the outcomes apart without colour.
var marks = map[Outcome]string{Pass: "✓", Fail: "✕", Error: "!", Known: "K", Fixed: "F", Skip: "S", absent: "−"}

// page is what the template shows. The grid and the notices need no script.
type page struct {
	Title, Verdict, Abilab string
	Outcome                Outcome
	Tallies                []tally
	Changed                int
	Baseline               string
	Notices                []notice
	Parts                  []*pageCell
	Grid                   grid
	Chart                  *bars
	Data                   pageData

	Policy string
	Style  template.CSS
	Script template.JS
}

type tally struct {
	Outcome Outcome
	Count   int
}

// notice is something that the reader should see before the grid.
type notice struct {
	Outcome       Outcome
	Heading, Text string
	First         *pageCell
}

// pageData is what the script shows of the selected cell.
type pageData struct {
	Cells  []*pageCell       `json:"cells"`
	Checks map[string]Check  `json:"checks"`
	Inputs map[string]Inputs `json:"inputs"`
}

type pageCell struct {
	Index   int     `json:"-"`
	Check   string  `json:"check"`
	Target  string  `json:"target"`
	Outcome Outcome `json:"outcome"`
	// Facts are names and values as texts: a script's numbers have only 53 bits.
	Facts   [][2]string `json:"facts,omitempty"`
	Seconds float64     `json:"seconds"`
	Message string      `json:"message,omitempty"`
	Console *string     `json:"console,omitempty"` // nil without a log
	Rerun   string      `json:"rerun,omitempty"`
	Shell   string      `json:"shell,omitempty"`
	Change  string      `json:"change,omitempty"`
}

// html renders one file that loads nothing. Its policy lets only its own script run.
func (r Report) html() ([]byte, error) {
	layout, err := template.New("page").Funcs(template.FuncMap{"mark": func(o Outcome) string { return marks[o] }}).Parse(pageTemplate)
	if err != nil {
		return nil, err
	}
	script, cells := detailsScript+gridScript, r.pageCells()
	p := page{
		Title: oneLine(r.Title), Verdict: r.Status().verdict(), Outcome: r.Status().outcome(), Abilab: r.Results.Abilab,
		Notices: r.notices(cells), Chart: r.bars(), Data: pageData{cells, r.Results.Checks, r.Results.Inputs},
		Policy: fmt.Sprintf("default-src 'none'; style-src %s; script-src %s", policyHash(pageStyle), policyHash(script)),
		Style:  template.CSS(pageStyle), Script: template.JS(script),
	}
	counts := Count(r.Results.Results)
	for _, outcome := range []Outcome{Fail, Error, Fixed, Known, Skip, Pass} {
		if counts[outcome] > 0 {
			p.Tallies = append(p.Tallies, tally{outcome, counts[outcome]})
		}
	}
	if r.Changes != nil {
		p.Baseline = r.Changes.String()
	}
	var checks []*pageCell
	for _, cell := range cells {
		if cell.Change != "" {
			p.Changed++
		}
		if cell.Target == nightTarget {
			p.Parts = append(p.Parts, cell)
		} else {
			checks = append(checks, cell)
		}
	}
	p.Grid = layOut(checks, r.Results.Checks)
	var out bytes.Buffer
	err = layout.Execute(&out, p)
	return out.Bytes(), err
}

func policyHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// pageCells has a cell for each result, in their order, and then one for each that only the baseline has.
func (r Report) pageCells() (cells []*pageCell) {
	results, changes := slices.Clone(r.Results.Results), map[cell]string{}
	if r.Changes != nil {
		for _, change := range r.Changes.Changes {
			if change.New == absent {
				results = append(results, Result{Check: change.Check, Target: change.Target, Outcome: absent})
			}
			changes[cell{change.Check, change.Target}] = change.summary()
		}
	}
	for i, result := range results {
		c := &pageCell{
			Index: i, Check: result.Check, Target: result.Target, Outcome: result.Outcome, Seconds: result.Seconds, Message: Printable(result.Message),
			Rerun: Printable(r.Results.rerunOf(result)), Shell: Printable(result.Shell), Change: Printable(changes[result.cell()]),
		}
		if log, logged := r.Results.logs[result.cell()]; logged || result.Console != "" {
			c.Console = new(Printable(cmp.Or(result.Console, log)))
		}
		for _, name := range slices.Sorted(maps.Keys(result.Facts)) {
			c.Facts = append(c.Facts, [2]string{Printable(name), result.Facts[name].String()})
		}
		cells = append(cells, c)
	}
	return cells
}

// summary is empty if nothing changed, as for a check that fails as it did before.
func (c Change) summary() string {
	var lines []string
	if c.Old != c.New {
		lines = append(lines, fmt.Sprintf("%s -> %s", c.Old, c.New))
	} else if c.Kind == Regression {
		lines = append(lines, "the kernel now reports trouble too")
	}
	if c.Kind != Regression && c.Kind != NotJudged { // whose details are the result's message
		lines = append(lines, c.Details...)
	}
	return strings.Join(lines, "\n")
}

// notices has a line for each check that failed and for each cause of errors.
func (r Report) notices(cells []*pageCell) (notices []notice) {
	for _, outcome := range []Outcome{Fail, Error, Fixed} {
		for _, alike := range groupBy(r.Results.with(outcome), func(r Result) string {
			if outcome == Error {
				return r.Message
			}
			return r.Check
		}) {
			first := cells[slices.IndexFunc(r.Results.Results, func(r Result) bool { return r.cell() == alike.results[0].cell() })]
			notices = append(notices, notice{outcome, extent(alike.results), oneLine(clip(first.Message, 300)), first})
		}
	}
	for _, gap := range r.Results.gaps() {
		notices = append(notices, notice{Outcome: Error, Heading: "not judged", Text: oneLine(gap)})
	}
	if r.Changes != nil && r.Changes.Status() != Passed {
		notices = append(notices, notice{Outcome: r.Changes.Status().outcome(), Heading: "since the baseline", Text: r.Changes.summary()})
	}
	for _, warning := range r.Results.bootWarnings() {
		notices = append(notices, notice{Outcome: Known, Heading: "the boot", Text: oneLine(warning)})
	}
	return notices
}
