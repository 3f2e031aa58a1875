package coverage

import (
	"cmp"
	"maps"
	"math/big"
	"path"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/report"
)

// Files returns the coverage of the source tree.
func (m *meter) Files() Files {
	// The line tables show where the tree was when it was compiled, even if it has been moved since.
	var roots []string
	for _, b := range m.binaries {
		for _, file := range b.table.Files {
			if root, ok := strings.CutSuffix("./"+file, "/"+m.landmark); ok {
				roots = append(roots, path.Clean(strings.TrimPrefix(root, "./")))
			}
		}
	}

	slices.Sort(roots)
	return m.filesOf(m.binaries, slices.Compact(roots))
}

func (m *meter) filesOf(binaries []*binaryFile, roots []string) Files {
	files, ids := Files{}, memoize(m.idsOf)
	for _, b := range binaries {
		linesByFile := make([]map[int]Line, len(b.table.Files))
		for i, file := range b.table.Files {
			if name := belowLongest(roots, file); name != "" {
				if files[name] == nil {
					files[name] = map[int]Line{}
				}
				linesByFile[i] = files[name]
			}
		}

		for i, marks := range b.table.marksByLine() {
			source := b.table.Lines[i]
			if lines := linesByFile[source.File]; lines != nil {
				line := Line{Statement: source.Statement, Instructions: source.Instructions, Marks: marks}
				b.reached[i].fill(&line, ids)
				lines[int(source.Number)] = lines[int(source.Number)].union(line)
			}
		}
	}
	return files
}

// marksByLine returns the marks of each of t.Lines, with no checks.
func (t *lineTable) marksByLine() [][]Mark {
	marks := make([][]Mark, len(t.Lines))
	for i, line := range t.RowLines {
		if t.RowMarks[i] != noMark {
			markAt(&marks[line], int(t.RowColumns[i]))
		}
	}
	return marks
}

// markAt returns the mark of a column, and inserts it if it is missing.
func markAt(marks *[]Mark, column int) *Mark {
	i, ok := slices.BinarySearchFunc(*marks, column, func(m Mark, column int) int {
		return cmp.Compare(m.Column, column)
	})
	if !ok {
		*marks = slices.Insert(*marks, i, Mark{Column: column})
	}
	return &(*marks)[i]
}

func (c *lineChecks) fill(line *Line, ids func(*big.Int) []string) {
	if c == nil {
		return
	}

	line.Executed = ids(&c.executed)
	for _, reached := range c.marks {
		mark := markAt(&line.Marks, int(reached.column))
		mark.Started, mark.Passed = ids(&reached.started), ids(&reached.passed)
		line.Started, line.Passed = union(line.Started, mark.Started), union(line.Passed, mark.Passed)
	}
}

// union combines the coverage of one line in two binaries. It may change other's marks.
func (l Line) union(other Line) Line {
	for _, from := range l.Marks {
		to := markAt(&other.Marks, from.Column)
		to.Started, to.Passed = union(to.Started, from.Started), union(to.Passed, from.Passed)
	}

	other.Statement, other.Instructions = l.Statement || other.Statement, l.Instructions || other.Instructions
	other.Started, other.Passed = union(l.Started, other.Started), union(l.Passed, other.Passed)
	other.Executed = union(l.Executed, other.Executed)
	return other
}

// union merges two sorted lists of checks. Lists are shared between lines, so it changes neither.
func union(a, b []string) []string {
	if len(a) == 0 || slices.Equal(a, b) {
		return b
	} else if len(b) == 0 {
		return a
	}

	merged := make([]string, 0, len(a)+len(b))
	for len(a) > 0 && len(b) > 0 {
		order := cmp.Compare(a[0], b[0])
		if merged = append(merged, min(a[0], b[0])); order <= 0 {
			a = a[1:]
		}
		if order >= 0 {
			b = b[1:]
		}
	}
	return append(append(merged, a...), b...)
}

func (m *meter) idsOf(set *big.Int) (ids []string) {
	for bit := range set.BitLen() {
		if set.Bit(bit) == 1 {
			ids = append(ids, m.checks[bit])
		}
	}

	slices.Sort(ids)
	return slices.Clip(ids)
}

// belowLongest returns a file's path below the longest root that contains it, or "". The root "." contains the relative
// paths that do not leave it.
func belowLongest(roots []string, file string) (shortest string) {
	for _, root := range roots {
		below, ok := strings.CutPrefix(file, root+"/")
		if root == "." {
			ok = !path.IsAbs(file) && !strings.HasPrefix(file, "../")
		}
		if ok && (shortest == "" || len(below) < len(shortest)) {
			shortest = below
		}
	}
	return shortest
}

// Report returns the lines on which a statement begins. It leaves out those of which it is not known whether they ran.
func (f Files) Report() (files []report.CoveredFile) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		file := report.CoveredFile{Path: name}
		for number, line := range f[name] {
			if line.Statement && (len(line.Started) > 0 || len(line.Passed) == 0) {
				file.Lines = append(file.Lines, report.CoveredLine{Line: number, Checks: line.Started})
			}
		}

		if len(file.Lines) > 0 {
			slices.SortFunc(file.Lines, func(a, b report.CoveredLine) int { return cmp.Compare(a.Line, b.Line) })
			files = append(files, file)
		}
	}
	return files
}
