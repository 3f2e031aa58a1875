package patch

import (
	"cmp"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/csource"
	"github.com/abilab-dev/abilab/harness/report"
)

// edit is a line of the new file at which a change to the code is reported.
type edit struct {
	line int
	// column is where the line begins to differ from the one that it replaces, or 0 if all of it is new.
	column int
	// nextToDeletion is set if the line itself did not change, and is reported in place of deleted lines next to it.
	nextToDeletion bool
	// deleted names a whole definition that was deleted here.
	deleted string
}

type lineRange struct{ first, end int }

// changeBlock is a run of deleted lines and the lines that were added in their place. Either can be empty.
type changeBlock struct{ deleted, added lineRange }

func changeBlocks(hunks []report.Hunk) []changeBlock {
	var blocks []changeBlock
	for _, hunk := range hunks {
		oldLine, newLine := firstLines(hunk)
		inBlock := false
		for _, line := range hunk.Lines {
			sign := (line + " ")[0]
			changed := sign == '+' || sign == '-'
			if changed && !inBlock {
				blocks = append(blocks, changeBlock{lineRange{oldLine, oldLine}, lineRange{newLine, newLine}})
			}

			if sign == '-' || sign == ' ' {
				oldLine++
			}
			if sign == '+' || sign == ' ' {
				newLine++
			}
			if inBlock = changed; changed {
				last := &blocks[len(blocks)-1]
				last.deleted.end, last.added.end = oldLine, newLine
			}
		}
	}
	return blocks
}

// firstLines returns a hunk's first line in each file. If a hunk has no lines in one of the files, its header names the
// line before the hunk in that file.
func firstLines(hunk report.Hunk) (oldLine, newLine int) {
	allLinesHave := func(sign byte) bool {
		return !slices.ContainsFunc(hunk.Lines, func(line string) bool { return line == "" || line[0] != sign })
	}

	oldLine, newLine = hunk.OldStart, hunk.NewStart
	if allLinesHave('+') {
		oldLine++
	}
	if allLinesHave('-') {
		newLine++
	}
	return oldLine, newLine
}

// withAffectedLines extends the blocks with lines whose text is unchanged but whose meaning changed, because they are
// now inside a comment or a macro definition, or are no longer inside one.
func withAffectedLines(blocks []changeBlock, oldFile, newFile *csource.File) []changeBlock {
	var extended []changeBlock
	for i, b := range blocks {
		if last := len(extended) - 1; last >= 0 && extended[last].added.end == b.added.first {
			extended[last].deleted.end, extended[last].added.end = b.deleted.end, b.added.end
		} else {
			extended = append(extended, b)
		}

		end := max(lastLine(newFile), lastLine(oldFile)+b.added.end-b.deleted.end) + 1
		if i+1 < len(blocks) {
			end = blocks[i+1].added.first
		}
		for line := b.added.end; line < end; line++ {
			old := line - b.added.end + b.deleted.end
			if len(oldFile.OnLine(old)) != len(newFile.OnLine(line)) ||
				continuesDirective(oldFile, old) != continuesDirective(newFile, line) {
				extended[len(extended)-1].deleted.end, extended[len(extended)-1].added.end = old+1, line+1
			}
		}
	}
	return extended
}

// continuesDirective reports whether a backslash makes a line part of the directive above it.
func continuesDirective(file *csource.File, line int) bool {
	directive := file.DirectiveAt(line)
	return directive != nil && directive.FirstLine < line
}

func lastLine(file *csource.File) int {
	if len(file.Tokens) == 0 {
		return 0
	}
	return file.Tokens[len(file.Tokens)-1].Line
}

// findEdits returns the lines of the new file at which the changes to its code are reported, in ascending order.
func findEdits(c Change, oldFile, newFile *csource.File) []edit {
	var edits, deletions []edit
	for _, b := range withAffectedLines(changeBlocks(c.Hunks), oldFile, newFile) {
		deleted, added := codeLines(oldFile, b.deleted), codeLines(newFile, b.added)
		deleted, added = withoutCommentEdits(oldFile, newFile, deleted, added)
		for _, line := range added {
			edits = append(edits, edit{line: line[0].Line, column: firstDifference(line, deleted)})
		}

		if len(added) == 0 && len(deleted) > 0 {
			deletions = append(deletions, deletionEdit(oldFile, newFile, deleted, b.added.first))
		}
	}

	edits = append(edits, deletions...)
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Compare(a.line, b.line) })
	return slices.CompactFunc(edits, func(a, b edit) bool { return a.line == b.line })
}

func codeLines(file *csource.File, lines lineRange) []csource.Tokens {
	var code []csource.Tokens
	for line := lines.first; line < lines.end; line++ {
		if tokens := file.OnLine(line); len(tokens) > 0 {
			code = append(code, tokens)
		}
	}
	return code
}

// withoutCommentEdits removes each pair of a deleted and an added line that differ only in comments. A line that moved
// past another line is still a change, so only the pairs that kept their order are removed.
func withoutCommentEdits(
	oldFile, newFile *csource.File, deleted, added []csource.Tokens,
) (stillDeleted, stillAdded []csource.Tokens) {
	for _, line := range added {
		match := slices.IndexFunc(deleted, func(old csource.Tokens) bool {
			return len(old) == len(line) && old[0].Column == line[0].Column && old[0].Text == line[0].Text &&
				old.String() == line.String() &&
				continuesDirective(oldFile, old[0].Line) == continuesDirective(newFile, line[0].Line)
		})
		if match < 0 {
			stillAdded = append(stillAdded, line)
		} else {
			stillDeleted, deleted = append(stillDeleted, deleted[:match]...), deleted[match+1:]
		}
	}
	return append(stillDeleted, deleted...), stillAdded
}

// firstDifference returns the column at which a line first differs from the deleted line that has the longest common
// prefix with it. For "if (x) return y;", this shows whether the condition or the body changed.
func firstDifference(line csource.Tokens, deleted []csource.Tokens) int {
	longest := 0
	for _, old := range deleted {
		prefixLength := 0
		for prefixLength < min(len(old), len(line)) && old[prefixLength].Text == line[prefixLength].Text {
			prefixLength++
		}
		longest = max(longest, prefixLength)
	}

	if longest == 0 || longest == len(line) {
		return 0
	}
	return line[longest].Column
}
