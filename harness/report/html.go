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
	//go:embed page/source.css
	sourceStyle string
	//go:embed page/details.js
	detailsScript string
	//go:embed page/grid.js
	gridScript string
)

const maxNoticeBytes = 300

// outcomeSymbols distinguish the outcomes without relying on colour.
var outcomeSymbols = map[Outcome]string{
	Pass: "✓", Fail: "✕", Error: "!", Known: "K", Fixed: "F", Unproven: "?", Skip: "S", notPlanned: "−",
}

// page is the data of the HTML template. The grid and the notices are visible without JavaScript.
type page struct {
	Title, Verdict, AbilabVersion string
	Outcome                       Outcome
	OutcomeCounts                 []outcomeCount
	ChangedCells                  int
	BaselineChanges               string
	Notices                       []notice
	Patch                         *patchPage
	Grid                          grid
	Chart                         *barChart
	Data                          pageData
	Assets                        assets
}

// assets are a page's style and script, and a content security policy that allows only that style and script.
type assets struct {
	Policy string
	Style  template.CSS
	Script template.JS
}

func newAssets(style, script string) assets {
	policy := fmt.Sprintf("default-src 'none'; style-src %s; script-src %s", cspHash(style), cspHash(script))
	return assets{policy, template.CSS(style), template.JS(script)}
}

type outcomeCount struct {
	Outcome Outcome
	Count   int
}

// notice is a problem or change that the page shows above the grid. FirstCell, if set, is where it links to.
type notice struct {
	Outcome       Outcome
	Heading, Text string
	FirstCell     *pageCell
}

// pageData is the data from which the page's JavaScript describes the selected cell.
type pageData struct {
	Cells  []*pageCell       `json:"cells"`
	Checks map[string]Check  `json:"checks"`
	Inputs map[string]Inputs `json:"inputs"`
}

// pageCell is one result in the grid. Most fields are those of Result. Change says how it differs from the earlier run.
type pageCell struct {
	Index   int     `json:"-"`
	Check   string  `json:"check"`
	Parent  string  `json:"parent,omitempty"`
	Target  string  `json:"target"`
	Outcome Outcome `json:"outcome"`
	// Facts are names and values as strings, because JavaScript's numbers have only 53 bits.
	Facts     [][2]string `json:"facts,omitempty"`
	Seconds   float64     `json:"seconds"`
	Message   string      `json:"message,omitempty"`
	Backtrace string      `json:"backtrace,omitempty"`
	Console   *string     `json:"console,omitempty"` // nil without a log
	Rerun     string      `json:"rerun,omitempty"`
	Shell     string      `json:"shell,omitempty"`
	Change    string      `json:"change,omitempty"`

	Reproducer string `json:"reproducer,omitempty"`
}

// html renders a self-contained page. Its content security policy allows only its own script and style.
func (r Report) html() ([]byte, error) {
	funcs := template.FuncMap{"mark": func(o Outcome) string { return outcomeSymbols[o] }}
	layout, err := template.New("page").Funcs(funcs).Parse(pageTemplate)
	if err != nil {
		return nil, err
	}

	script, cells := detailsScript+gridScript, r.pageCells()
	p := page{
		Title: oneLine(r.Title), Verdict: r.Status().verdict(), Outcome: r.Status().outcome(),
		AbilabVersion: r.Results.Abilab, Notices: r.notices(cells), Grid: newGrid(cells, r.Results.Checks),
		Chart: r.barChart(), Data: pageData{cells, r.Results.Checks, r.Results.Inputs},
		Assets: newAssets(pageStyle+sourceStyle, script),
	}

	counts := Count(r.Results.Results)
	for _, outcome := range []Outcome{Fail, Error, Fixed, Known, Unproven, Skip, Pass} {
		if counts[outcome] > 0 {
			p.OutcomeCounts = append(p.OutcomeCounts, outcomeCount{outcome, counts[outcome]})
		}
	}

	if r.Changes != nil {
		p.BaselineChanges = r.Changes.String()
	}

	if r.Results.Patch != nil {
		p.Patch, p.Notices = r.Results.verdictOnPatch().page(cells), nil // p.Patch already lists the problems
	}

	for _, cell := range cells {
		if cell.Change != "" {
			p.ChangedCells++
		}
	}

	var out bytes.Buffer
	err = layout.Execute(&out, p)
	return out.Bytes(), err
}

func cspHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// pageCells returns a cell for each result, in order, and then one for each result that only the baseline has.
func (r Report) pageCells() (cells []*pageCell) {
	results, changes := slices.Clone(r.Results.Results), map[resultKey]string{}

	if comparison := r.comparison(); comparison != nil {
		for _, change := range comparison.Changes {
			if change.New == notPlanned {
				results = append(results, Result{Check: change.Check, Target: change.Target, Outcome: notPlanned})
			}
			changes[change.key()] = change.summary()
		}
	}

	for i, result := range results {
		c := &pageCell{
			Index: i, Check: result.Check, Target: result.Target, Outcome: result.Outcome, Seconds: result.Seconds,
			Message: Printable(result.Message), Rerun: Printable(r.Results.rerunCommand(result)),
			Shell: Printable(result.Shell), Change: Printable(changes[result.key()]),
			Parent: result.Parent, Reproducer: Printable(result.Reproducer), Backtrace: Printable(result.Backtrace),
		}

		if log, hasLog := r.Results.logs[result.key()]; hasLog || result.Console != "" {
			c.Console = new(Printable(cmp.Or(result.Console, log)))
		}

		for _, name := range slices.Sorted(maps.Keys(result.Facts)) {
			c.Facts = append(c.Facts, [2]string{Printable(name), result.Facts[name].String()})
		}

		cells = append(cells, c)
	}
	return cells
}

// summary describes a change. It is empty for a check that fails exactly as it did before.
func (c Change) summary() string {
	var lines []string
	if c.Old != c.New {
		lines = append(lines, c.outcomes())
	} else if c.Kind == Regression {
		lines = append(lines, "it now fails in a new way, or the kernel reports a problem too")
	}
	if c.Kind != Regression && c.Kind != NoVerdict { // for these kinds, Details repeats the result's message
		lines = append(lines, c.Details...)
	}
	return strings.Join(lines, "\n")
}

// notices returns one notice for each check that failed, each distinct error, and whatever else affects the verdict.
func (r Report) notices(cells []*pageCell) (notices []notice) {
	add := func(outcome Outcome, heading, text string, firstCell *pageCell) {
		notices = append(notices, notice{outcome, heading, oneLine(text), firstCell})
	}

	for _, outcome := range []Outcome{Fail, Error, Fixed} {
		key := byCheck
		if outcome == Error {
			key = byMessage
		}

		for _, group := range groupBy(r.Results.withOutcome(outcome), key) {
			firstKey := group.members[0].key()
			i := slices.IndexFunc(r.Results.Results, func(r Result) bool { return r.key() == firstKey })
			add(outcome, describeScope(group.members), truncate(cells[i].Message, maxNoticeBytes), cells[i])
		}
	}

	for _, reason := range r.Results.notTestedReasons() {
		add(Error, "not tested", reason, nil)
	}

	if r.Changes != nil && r.Changes.Status() != Passed {
		add(r.Changes.Status().outcome(), "since the baseline", r.Changes.summary(), nil)
	}

	for _, warning := range r.Results.bootWarnings() {
		add(Known, "boot warning", warning, nil)
	}
	return notices
}
