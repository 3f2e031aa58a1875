package uapi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/report"
)

// String formats the report for a terminal: a table of the portable ioctls, a section for each other
// ioctl, and a summary.
func (r Report) String() string {
	var headings, sections []string
	firstListedUnder, rowsByHeading := map[string]string{}, map[string][][]string{}
	for _, ioctl := range r.Ioctls {
		first := ioctl.Views[0]
		hasProof := slices.ContainsFunc(ioctl.Views, func(v View) bool { return v.Proof != nil })
		if len(ioctl.Differs()) > 0 || len(ioctl.Notes()) > 0 || hasProof {
			sections = append(sections, ioctl.section(firstListedUnder))
			continue
		}

		heading := "Portable, with this number and size for " + callersOf(ioctl.Views)
		if first.Argument == nil {
			heading = "The same number for " + callersOf(ioctl.Views) +
				", and no type to compare; give each one's type with --arg"
		}

		if rowsByHeading[heading] == nil {
			headings = append(headings, heading)
		}

		rowsByHeading[heading] = append(rowsByHeading[heading],
			[]string{ioctl.Name, first.Number.String(), fmt.Sprint(first.Size()), first.Declared})
	}

	var tables []string
	for _, heading := range headings {
		tables = append(tables, heading+":\n"+table(rowsByHeading[heading]))
	}
	return strings.Join(slices.Concat(tables, sections, []string{r.summary()}), "\n")
}

func (r Report) summary() string {
	var text strings.Builder
	for _, p := range r.Problems {
		fmt.Fprintf(&text, "%s does not compile for %s: %s\n",
			cmp.Or(p.Name, r.Header), joinCallers(p.Callers), p.Reason)
	}

	if len(r.Supplied) > 0 {
		fmt.Fprintf(&text, "Headers that were added to make it compile: %s\n", strings.Join(r.Supplied, " "))
	}

	fmt.Fprintf(&text, "%s: %s, %d not portable.", r.Header, report.Plural(len(r.Ioctls), "ioctl"), r.Unportable())
	largestNeed := -1 // an index into needsInOrder, which goes from the least work for the driver to the most
	for _, ioctl := range r.Ioctls {
		for _, v := range ioctl.Views {
			largestNeed = max(largestNeed, slices.Index(needsInOrder, ioctl.Need(v)))
		}
	}

	// An ioctl that could not be read may need a translation. So say that compat_ptr_ioctl or a number mapping is
	// enough only if every ioctl and its type could be read.
	if largestNeed == len(needsInOrder)-1 || largestNeed >= 0 && len(r.Problems) == 0 && r.untypedError() == nil {
		fmt.Fprintf(&text, " The driver needs %s.", needsInOrder[largestNeed].phrase())
	}

	translated, broken, inconclusive := r.Count(Translated), r.Count(Broken), r.Count(Inconclusive)
	if translated+broken+inconclusive > 0 {
		fmt.Fprintf(&text, "\nResults for 32-bit callers: %d translated, %d broken, %d inconclusive.",
			translated, broken, inconclusive)
	}
	return text.String() + "\n"
}

func (n Need) phrase() string {
	if n == PointerOnly {
		return "only " + string(n)
	}
	return "a " + string(n)
}

// section describes one ioctl. firstListedUnder records the ioctl under which each struct's fields were first listed.
func (i Ioctl) section(firstListedUnder map[string]string) string {
	var text strings.Builder
	heading := map[string]string{
		"[]":              "portable",
		"[number]":        "the number differs",
		"[layout]":        "the layout differs",
		"[number layout]": "number and layout differ",
	}[fmt.Sprint(i.Differs())]

	columns := groupBy(i.Views, View.same)
	if len(i.Differs()) == 0 && i.Views[0].Argument == nil {
		heading = "the same number"
	}
	if len(columns) == 1 {
		heading += fmt.Sprintf("; %s, %s", i.Views[0].Number, report.Plural(int(i.Views[0].Size()), "byte"))
	}

	fmt.Fprintf(&text, "%s (%s): %s\n", i.Name, cmp.Or(i.Views[0].Declared, "no type"), heading)

	rows := [][]string{{""}, {"number"}, {"size"}}
	for _, column := range columns {
		rows[0] = append(rows[0], callersOf(column))
		rows[1] = append(rows[1], column[0].Number.String())
		rows[2] = append(rows[2], fmt.Sprint(column[0].Size()))
	}

	fields := fieldRows(columns)
	switch key := fmt.Sprint(rows[0], fields); {
	case len(columns) == 1: // the heading has the number and size
	case !slices.Contains(i.Differs(), InLayout) || len(fields) == 0:
		text.WriteString(table(rows))
	case firstListedUnder[key] != "":
		text.WriteString(table(rows) + "  the same fields as " + firstListedUnder[key] + "\n")
	default:
		firstListedUnder[key] = i.Name
		text.WriteString(table(append(rows, fields...)))
	}

	for _, note := range i.Notes() {
		fmt.Fprintf(&text, "  %s\n", note.Text)
	}

	for _, group := range groupBy(i.Views, func(a, b View) bool { return i.Need(a) == i.Need(b) }) {
		if need := i.Need(group[0]); need != "" && len(columns) > 1 {
			fmt.Fprintf(&text, "  for %s the driver needs %s\n", callersOf(group), need.phrase())
		}
	}
	return text.String() + i.proofLines()
}

// proofLines describes the results of calling the driver. Callers with the same result share a line.
func (i Ioctl) proofLines() (text string) {
	viewsWithProof := slices.DeleteFunc(slices.Clone(i.Views), func(v View) bool { return v.Proof == nil })
	for _, group := range groupBy(viewsWithProof, func(a, b View) bool { return *a.Proof == *b.Proof }) {
		proof := group[0].Proof
		text += fmt.Sprintf("  %s: %s: %s\n", callersOf(group), proof.Verdict, proof.Evidence)
		if proof.Reproducer != "" {
			text += "    reproducer: " + proof.Reproducer + "\n"
		}
	}
	return text
}

// fieldRows returns a table row for each field of the ioctl's argument, with the field's offset+size in each column. A
// "*" marks a field that differs between the columns.
func fieldRows(columns [][]View) (rows [][]string) {
	byName := map[string][]string{}
	for index, column := range columns {
		for _, field := range column[0].Argument.Fields() {
			if field.Name == "" {
				continue
			}

			if byName[field.Name] == nil {
				byName[field.Name] = slices.Repeat([]string{"-"}, 1+len(columns))
				byName[field.Name][0] = field.Type.Name + " " + field.Name
				rows = append(rows, byName[field.Name])
			}

			byName[field.Name][index+1] = fmt.Sprintf("%d+%d", field.Offset/8, field.Type.Size)
			if field.Width > 0 {
				byName[field.Name][index+1] = fmt.Sprintf("bit %d+%d", field.Offset, field.Width)
			}
		}
	}

	for _, row := range rows {
		mark := "  "
		if slices.ContainsFunc(row[2:], func(cell string) bool { return cell != row[1] }) {
			mark = "* "
		}
		row[0] = mark + row[0]
	}
	return rows
}

func table(rows [][]string) string {
	var text strings.Builder
	for line := range strings.Lines(report.Table(rows)) {
		text.WriteString("  " + strings.TrimRight(line, " \n") + "\n")
	}
	return text.String()
}
