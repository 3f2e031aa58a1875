package report

import (
	"bytes"
	_ "embed"
	"html/template"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
)

var (
	//go:embed page/coverage.html
	coverageTemplate string
	//go:embed page/coverage.js
	coverageScript string
)

// These limits keep the page quick to write and to open, even for several kernels.
const (
	maxPageSourceBytes = 8 << 20 // of all source text
	maxPageFileBytes   = 1 << 20 // of one file's text
	maxPageLines       = 1_000_000
	maxPageCheckNames  = 20 // for each line
)

type coveragePage struct {
	Builds []buildSummary
	// WithoutSource counts the files whose source text is not in the page. WithoutLines counts the files for which the
	// page has only totals, and no state for each line.
	WithoutSource, WithoutLines int
	Data                        coverageData
	Assets                      assets
}

type buildSummary struct{ Name, Summary string }

// coverageData is the data from which page/coverage.js draws the list of files and the selected file.
type coverageData struct {
	Builds []string    `json:"subjects"` // the name of each kernel or libc build
	Files  []*pageFile `json:"files"`
	Checks []string    `json:"checks"`
	// Each element of Sets describes the checks that ran a line, as [count, index, index, ...]. The indexes are into
	// Checks, and there are at most maxPageCheckNames of them. Sets[0] means no checks.
	Sets [][]int `json:"sets"`

	indexOfSet, indexOfCheck map[string]int
}

type pageFile struct {
	Build int    `json:"subject"` // an index into coverageData.Builds
	Path  string `json:"path"`
	Ran   int    `json:"ran"`
	Total int    `json:"total"`
	// Lines contains two numbers for each line: the line number, and then an index into coverageData.Sets.
	Lines   []int  `json:"lines,omitempty"`
	Unknown []int  `json:"unknown,omitempty"`
	Text    string `json:"text,omitempty"`

	covered CoveredFile
}

// html renders a self-contained page with a list of files, and the lines of the selected one.
func (c Coverage) html() ([]byte, error) {
	layout, err := template.New("coverage").Parse(coverageTemplate)
	if err != nil {
		return nil, err
	}

	p := coveragePage{Assets: newAssets(pageStyle+sourceStyle, coverageScript), Data: coverageData{
		Files: []*pageFile{}, Sets: [][]int{{0}}, indexOfSet: map[string]int{}, indexOfCheck: map[string]int{},
	}}

	for i, build := range c {
		p.Builds = append(p.Builds, buildSummary{oneLine(build.Name), build.summary()})
		p.Data.Builds = append(p.Data.Builds, oneLine(build.Name))
		for _, file := range build.Files {
			p.Data.Files = append(p.Data.Files, &pageFile{
				Build: i, Path: oneLine(file.Path), Ran: file.linesRan(), Total: file.total(), covered: file,
			})
		}
	}

	slices.SortStableFunc(p.Data.Files, func(a, b *pageFile) int { return b.Ran - a.Ran })
	p.addDetails(c)

	var out bytes.Buffer
	err = layout.Execute(&out, p)
	return out.Bytes(), err
}

// addDetails adds the states of the lines and the source text to each file in turn, until the size limits are reached.
func (p *coveragePage) addDetails(c Coverage) {
	linesLeft, bytesLeft := maxPageLines, maxPageSourceBytes

	for _, file := range p.Data.Files {
		if file.Total > linesLeft {
			p.WithoutLines++
			continue
		}

		linesLeft -= file.Total
		file.Lines, file.Unknown = make([]int, 0, 2*file.Total), file.covered.Unknown
		for _, line := range file.covered.Lines {
			file.Lines = append(file.Lines, line.Line, p.Data.checkSetIndex(line.Checks))
		}

		if source := c[file.Build].Source; source != "" {
			file.Text = readSource(source, file.covered.Path, min(bytesLeft, maxPageFileBytes))
			if bytesLeft -= len(file.Text); file.Text == "" {
				p.WithoutSource++
			}
		}
	}
}

// checkSetIndex returns the index in Sets of a list of checks. Most lines share their list with many others.
func (d *coverageData) checkSetIndex(checks []string) int {
	if len(checks) == 0 {
		return 0
	}

	// The page shows only the count and the first names.
	shownChecks := checks[:min(len(checks), maxPageCheckNames)]
	key := strconv.Itoa(len(checks)) + strings.Join(shownChecks, "\n")
	if index, ok := d.indexOfSet[key]; ok {
		return index
	}

	set := []int{len(checks)}
	for _, check := range shownChecks {
		if _, ok := d.indexOfCheck[check]; !ok {
			d.indexOfCheck[check], d.Checks = len(d.Checks), append(d.Checks, oneLine(check))
		}
		set = append(set, d.indexOfCheck[check])
	}

	d.indexOfSet[key], d.Sets = len(d.Sets), append(d.Sets, set)
	return d.indexOfSet[key]
}

// readSource returns a file's text, or "" if the file is unreadable, too large, or outside the folder. The path comes
// from debug info, which could name any file of the host, and the user may publish the page.
func readSource(folder, path string, limit int) string {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return ""
	}
	defer root.Close()

	if info, err := fs.Stat(root.FS(), path); err != nil || !info.Mode().IsRegular() || info.Size() > int64(limit) {
		return ""
	}

	text, err := root.ReadFile(path)
	if err != nil {
		return ""
	}
	return sourceText(string(text))
}

var invisibleInSource = strings.NewReplacer("\r\n", "\n", "\f", " ", "\uFEFF", "")

// sourceText makes source code printable, and keeps its line numbers.
func sourceText(text string) string { return Printable(invisibleInSource.Replace(text)) }
