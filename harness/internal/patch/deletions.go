package patch

import (
	"cmp"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// deletionEdit chooses the line of the new file whose coverage is reported in place of deleted lines. next is the
// number of the first line after the deletion, in the new file.
func deletionEdit(oldFile, newFile *csource.File, deleted []csource.Tokens, next int) edit {
	nextToken := newFile.Tokens.Lines(next, next).First
	previousLine, nextLine := 0, 0
	if nextToken > 0 {
		previousLine = newFile.Tokens[nextToken-1].Line
	}
	if nextToken < len(newFile.Tokens) {
		nextLine = newFile.Tokens[nextToken].Line
	}

	lines := lineRange{deleted[0][0].Line, deleted[len(deleted)-1][0].Line + 1}
	if name, whole := deletedDefinition(oldFile, lines); whole || len(newFile.Tokens) == 0 {
		return edit{line: cmp.Or(nextLine, previousLine), deleted: cmp.Or(name, "code")}
	}

	// The deleted lines were part of a definition that still exists. If they were its last lines, the next line is
	// outside the definition, so use the previous line.
	usePrevious := nextLine == 0 || endsDefinition(oldFile, lines.end-1) ||
		previousLine > 0 && onlyPreviousIsInBlock(newFile, previousLine, nextLine, deleted[0])
	if usePrevious {
		return edit{line: previousLine, nextToDeletion: true}
	}
	return edit{line: nextLine, nextToDeletion: true}
}

// onlyPreviousIsInBlock reports whether the line before a deletion is in the same block as the deleted code, and the
// line after the deletion is not.
func onlyPreviousIsInBlock(newFile *csource.File, previousLine, nextLine int, firstDeleted csource.Tokens) bool {
	previous, next := newFile.OnLine(previousLine), newFile.OnLine(nextLine)
	if newFile.DirectiveAt(previousLine) != nil && newFile.DirectiveAt(previousLine) != newFile.DirectiveAt(nextLine) {
		return false
	}
	if newFile.Language != csource.C {
		previousAsm, nextAsm := csource.ReadAssemblyLine(previous), csource.ReadAssemblyLine(next)
		return !previousAsm.Branches && (nextAsm.Labelled || nextAsm.Kind != csource.Instruction)
	}

	endsBlock := next[0].Text == "}" || isLabel(next) || next[0].Text == "#"
	sameBlock := previous[0].Column == firstDeleted[0].Column && previous[0].Text != "}" && !isLabel(previous)
	return endsBlock && sameBlock
}

func isLabel(line csource.Tokens) bool { return line.Text(0) == "case" || line.Text(1) == ":" }

// outlineAround parses a file. For each #if around the line, it reads the branch that contains the line. For each other
// #if, it reads the first branch.
func outlineAround(file *csource.File, line int) *csource.Outline {
	return file.Parse(func(b *csource.Branch) bool {
		return b.Contains(line) ||
			!slices.ContainsFunc(b.AllBranches(), func(o *csource.Branch) bool { return o.Contains(line) })
	})
}

// deletedDefinition reports whether the deleted lines are whole definitions or directives, and names the first.
func deletedDefinition(oldFile *csource.File, lines lineRange) (name string, whole bool) {
	outline := outlineAround(oldFile, lines.first)
	span := outline.Tokens.Lines(lines.first, lines.end-1)
	if enclosing := outline.DefinitionAt(span.First); enclosing != nil && enclosing.First < span.First {
		// If the deleted function ends with the same lines as the function before it, git's diff may show the deletion
		// as starting at the end of that earlier function.
		following := outline.DefinitionAt(enclosing.End)
		if following == nil || !span.Contains(following.First) || following.Kind != enclosing.Kind {
			return "", false
		}
		return following.Name(), true
	}

	if directive := oldFile.DirectiveAt(lines.first); directive != nil {
		if directive.FirstLine < lines.first {
			return "", false
		}
		name = directive.Macro().Name
		if span.First == span.End {
			return cmp.Or(name, directive.String()), directive.LastLine < lines.end
		}
	}

	first := outline.DefinitionAt(span.First)
	if first == nil {
		return name, true
	}
	name = cmp.Or(first.Name(), name, outline.Tokens.Text(first.First))
	return name, first.End <= span.End
}

// endsDefinition reports whether a line is the last one of a macro, or of anything else at the top level.
func endsDefinition(file *csource.File, line int) bool {
	if directive := file.DirectiveAt(line); directive != nil {
		return directive.LastLine == line && directive.FirstLine < line
	}

	outline := outlineAround(file, line)
	end := outline.Tokens.Lines(line, line).End
	definition := outline.DefinitionAt(end - 1)
	return definition != nil && definition.End == end
}
