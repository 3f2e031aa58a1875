package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// fileDiff is the diff of one file, with the state of each changed line. HTML and Markdown show it.
type fileDiff struct {
	Name, Summary string
	Rows          []diffRow
	lines         []ChangedLine
}

// diffRow is a line of a diff, or the header of a hunk.
type diffRow struct {
	// Sign is a space, +, - or @.
	Sign, Text string
	// Number is the line's number in the new file, or 0.
	Number int
	// Line is nil unless this is a changed line with code.
	Line *ChangedLine
}

// diffs returns a diff for each file of the patch. For a file that has changed lines but is not in Files, the diff has
// no hunks.
func (v patchVerdict) diffs() (diffs []fileDiff) {
	linesOf := map[string][]ChangedLine{}
	for _, line := range v.lines {
		linesOf[line.File] = append(linesOf[line.File], line)
	}

	for _, file := range v.Files {
		diffs = append(diffs, file.diff(linesOf[file.name()]))
		delete(linesOf, file.name())
	}

	for _, name := range distinctKeys(v.lines, byFile) {
		if lines, ok := linesOf[name]; ok {
			diffs = append(diffs, ChangedFile{Path: name, OldPath: name}.diff(lines))
		}
	}
	return diffs
}

func (f ChangedFile) diff(lines []ChangedLine) fileDiff {
	d := fileDiff{Name: oneLine(f.name()), Summary: f.summary(lines), lines: lines}
	linesWithoutRow := map[int]*ChangedLine{}
	for i, line := range lines {
		linesWithoutRow[line.Line] = &lines[i]
	}

	for _, hunk := range f.Hunks {
		d.Rows = append(d.Rows, diffRow{Sign: "@", Text: fmt.Sprintf("@@ -%d +%d @@", hunk.OldStart, hunk.NewStart)})
		number := hunk.NewStart

		for _, text := range hunk.Lines {
			text = cmp.Or(text, " ")
			row := diffRow{Sign: text[:1], Text: strings.ReplaceAll(sourceText(text[1:]+"\n"), "\n", "")}
			if row.Sign != "-" {
				row.Number, row.Line = number, linesWithoutRow[number]
				delete(linesWithoutRow, number)
				number++
			}
			d.Rows = append(d.Rows, row)
		}
	}

	// A line outside the hunks, such as the line 0 that stands for a deleted file, has no text to show. Add a row for
	// it, so that its state is still shown.
	var outsideHunks []diffRow
	for _, line := range lines {
		if linesWithoutRow[line.Line] != nil {
			outsideHunks = append(outsideHunks, diffRow{Sign: " ", Number: line.Line, Line: linesWithoutRow[line.Line]})
		}
	}

	d.Rows = slices.Concat(outsideHunks, d.Rows)
	return d
}

// summary returns, for example, "new file, 3 of 4 changed lines ran".
func (f ChangedFile) summary(lines []ChangedLine) string {
	var parts []string
	switch {
	case f.Path == "":
		parts = append(parts, "deleted")
	case f.OldPath == "":
		parts = append(parts, "new file")
	case f.OldPath != f.Path:
		parts = append(parts, "renamed from "+oneLine(f.OldPath))
	}

	if len(lines) > 0 {
		parts = append(parts, linesRanText(lines))
	}
	if slices.ContainsFunc(lines, isUntested) {
		parts = append(parts, "has untested code")
	}
	return strings.Join(parts, ", ")
}
