package coverage

import (
	"cmp"
	"maps"
	"math/big"
	"path"
	"slices"
	"strings"
)

// Files returns the coverage of the source tree.
func (m *meter) Files() FileSeq {
	// The line tables show where the tree was when it was compiled, even if it has been moved since.
	var roots []string
	for _, b := range m.binaries {
		for _, file := range b.table.Files {
			if root, ok := strings.CutSuffix("./"+file, "/"+m.knownSource); ok {
				roots = append(roots, path.Clean(strings.TrimPrefix(root, "./")))
			}
		}
	}

	slices.Sort(roots)
	return m.filesOf(m.binaries, slices.Compact(roots))
}

// filePart is the part of a source file that is in one binary.
type filePart struct {
	binary *binaryFile
	file   int32 // an index into its table's Files
}

func (m *meter) filesOf(binaries []*binaryFile, roots []string) FileSeq {
	parts := map[string][]filePart{}
	for _, b := range binaries {
		for i, file := range b.table.Files {
			if name := relativeToLongestRoot(roots, file); name != "" {
				parts[name] = append(parts[name], filePart{b, int32(i)})
			}
		}
	}

	return func(yield func(string, map[int]Line) bool) {
		lines, checkIDs := map[int]Line{}, m.bitmapToIDs()
		for _, name := range slices.Sorted(maps.Keys(parts)) {
			clear(lines)
			for _, part := range parts[name] {
				part.addTo(lines, checkIDs)
			}
			if !yield(name, lines) {
				return
			}
		}
	}
}

// lineRange returns the range of indexes in lineTable.Lines that belong to this source file.
func (p filePart) lineRange() (start, end int) {
	compare := func(line sourceLine, file int32) int { return cmp.Compare(line.File, file) }
	start, _ = slices.BinarySearchFunc(p.binary.table.Lines, p.file, compare)
	end, _ = slices.BinarySearchFunc(p.binary.table.Lines, p.file+1, compare)
	return start, end
}

func (p filePart) addTo(lines map[int]Line, checkIDs func(*big.Int) []string) {
	table := p.binary.table
	start, end := p.lineRange()
	nextStmt, _ := slices.BinarySearchFunc(table.Statements, start, func(s stmtPosition, line int) int {
		return int(s.Line) - line
	})

	for i := start; i < end; i++ {
		source := table.Lines[i]
		line := Line{HasStmtRow: source.HasStmtRow, Instructions: source.HasInstructions}
		for ; nextStmt < len(table.Statements) && int(table.Statements[nextStmt].Line) == i; nextStmt++ {
			line.Statements = append(line.Statements, Statement{Column: int(table.Statements[nextStmt].Column)})
		}

		p.binary.reached[i].copyTo(&line, checkIDs)
		lines[int(source.Number)] = lines[int(source.Number)].union(line)
	}
}

// reachedFile reports whether a check executed any code of a source file.
func (m *meter) reachedFile(name string) bool {
	ran := func(c *lineChecks) bool { return c != nil && c.executed.Sign() != 0 }
	for _, b := range m.binaries {
		for i, file := range b.table.Files {
			if !strings.HasSuffix("/"+file, "/"+name) {
				continue
			}
			if start, end := (filePart{b, int32(i)}).lineRange(); slices.ContainsFunc(b.reached[start:end], ran) {
				return true
			}
		}
	}
	return false
}

// statementAt returns the entry for the statement that begins at a column, and inserts one if there is none.
func statementAt(statements *[]Statement, column int) *Statement {
	i, ok := slices.BinarySearchFunc(*statements, column, func(s Statement, column int) int {
		return cmp.Compare(s.Column, column)
	})
	if !ok {
		*statements = slices.Insert(*statements, i, Statement{Column: column})
	}
	return &(*statements)[i]
}

// copyTo stores the checks in line, as lists of ids.
func (c *lineChecks) copyTo(line *Line, checkIDs func(*big.Int) []string) {
	if c == nil {
		return
	}

	line.Executed = checkIDs(&c.executed)
	for _, checks := range c.statements {
		statement := statementAt(&line.Statements, int(checks.column))
		statement.Confirmed, statement.Hit = checkIDs(&checks.confirmed), checkIDs(&checks.hit)
		line.Confirmed, line.Hit = union(line.Confirmed, statement.Confirmed), union(line.Hit, statement.Hit)
	}
}

// union combines the coverage of one line in two binaries. It may modify other.Statements.
func (l Line) union(other Line) Line {
	for _, from := range l.Statements {
		to := statementAt(&other.Statements, from.Column)
		to.Confirmed, to.Hit = union(to.Confirmed, from.Confirmed), union(to.Hit, from.Hit)
	}

	other.HasStmtRow, other.Instructions = l.HasStmtRow || other.HasStmtRow, l.Instructions || other.Instructions
	other.Confirmed, other.Hit = union(l.Confirmed, other.Confirmed), union(l.Hit, other.Hit)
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

// bitmapToIDs returns a function that converts a bitmap of checks to their sorted ids. Most lines have one of a few
// bitmaps, so lines with equal bitmaps share one list.
func (m *meter) bitmapToIDs() func(*big.Int) []string {
	lists := map[string][]string{}
	sortedBits := make([]int, len(m.checks))
	for bit := range sortedBits {
		sortedBits[bit] = bit
	}
	slices.SortFunc(sortedBits, func(a, b int) int { return cmp.Compare(m.checks[a], m.checks[b]) })

	var scratch []string
	return func(set *big.Int) []string {
		key := set.Bytes()
		checkIDs, ok := lists[string(key)]
		if !ok && len(key) > 0 {
			scratch = scratch[:0]
			for _, bit := range sortedBits {
				if set.Bit(bit) == 1 {
					scratch = append(scratch, m.checks[bit])
				}
			}
			checkIDs = slices.Clip(slices.Clone(scratch))
			lists[string(key)] = checkIDs
		}
		return checkIDs
	}
}

// relativeToLongestRoot returns a file's path relative to the longest root that contains the file, or "" if no root
// does. The root "." contains every relative path that does not begin with "../".
func relativeToLongestRoot(roots []string, file string) (shortest string) {
	for _, root := range roots {
		relative, ok := strings.CutPrefix(file, root+"/")
		if root == "." {
			ok = !path.IsAbs(file) && !strings.HasPrefix(file, "../")
		}
		if ok && (shortest == "" || len(relative) < len(shortest)) {
			shortest = relative
		}
	}
	return shortest
}
