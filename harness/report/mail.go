package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// mailWidth is where mailing lists expect a line to end.
const mailWidth = 72

// String renders a comparison as plain text that can be pasted into a mail.
func (c Comparison) String() string {
	var page strings.Builder
	wrap(&page, "", c.summary())
	page.WriteString("\n")
	for _, line := range c.inputLines() {
		wrap(&page, "  ", line)
	}
	for _, kind := range changeKinds {
		if c.count(kind) > 0 {
			fmt.Fprintf(&page, "\n%s:\n", kind)
			c.section(&page, kind)
		}
	}
	return Printable(page.String())
}

func (c Comparison) summary() string {
	summary := fmt.Sprintf("abilab compared %s. Regressions: %d, fixes: %d, no longer judged: %d, changed facts: %d.",
		Plural(c.Compared, "verdict"), c.count(Regression), c.count(Fix), c.count(NotJudged), c.count(FactChange))
	if c.Compared == 0 {
		summary += " The two runs judged nothing in common."
	}
	return summary
}

// inputPart names one thing that a target ran with.
type inputPart struct {
	name string
	of   func(Inputs) string
}

var testedParts = []inputPart{
	{"kernel", func(i Inputs) string { return withHash(i.Kernel, i.KernelSHA256) }},
	{"libc", func(i Inputs) string { return withHash(i.Libc, i.LibcSHA256) }},
	{"loader", func(i Inputs) string { return fmt.Sprintf("%.12s", i.LoaderSHA256) }},
	{"compiler", func(i Inputs) string { return i.Compiler }},
	{"kernel compiler", func(i Inputs) string { return i.KernelCompiler }},
	{"libc compiler", func(i Inputs) string { return i.LibcCompiler }},
}

func withHash(text, hash string) string {
	if hash == "" {
		return text
	}
	return fmt.Sprintf("%s [%.12s]", text, hash)
}

// inputLines says what ran on each side, once for all the targets that agree.
func (c Comparison) inputLines() (lines []string) {
	for _, part := range append(slices.Clip(testedParts), inputPart{"qemu", func(i Inputs) string { return i.QEMU }}) {
		for _, target := range slices.Sorted(maps.Keys(c.after.Inputs)) {
			old, ok := c.before.Inputs[target]
			before, after := part.of(old), part.of(c.after.Inputs[target])
			if strings.HasSuffix(part.name, " compiler") && (before == "" || after == "") {
				continue // unknown on one side, which is no change
			}
			if line := fmt.Sprintf("%s: %s -> %s", part.name, before, after); ok && before != after && !slices.Contains(lines, line) {
				lines = append(lines, line)
			}
		}
	}
	if len(lines) == 0 && c.Compared > 0 {
		return []string{"Both runs had the same kernel image, libc, compiler and QEMU."}
	}
	return lines
}

// section writes a change that many targets share once, and a target that came or went whole as one line.
func (c Comparison) section(page *strings.Builder, kind ChangeKind) {
	var order []string
	targets, whole := map[string][]string{}, map[string]int{}
	for _, change := range c.Changes {
		_, ranBefore := c.before.Inputs[change.Target]
		_, ranAfter := c.after.Inputs[change.Target]
		if change.Kind != kind {
			continue
		} else if kind == NewlyJudged && !ranBefore || change.New == absent && !ranAfter {
			whole[change.Target]++
			continue
		}
		var entry strings.Builder
		heading := fmt.Sprintf("%s: %s", change.Check, change.New)
		if change.Old != change.New {
			heading = fmt.Sprintf("%s: %s -> %s", change.Check, change.Old, change.New)
		}
		wrap(&entry, "  ", heading)
		for _, detail := range change.Details {
			wrap(&entry, "    ", detail)
		}
		if targets[entry.String()] == nil {
			order = append(order, entry.String())
		}
		targets[entry.String()] = append(targets[entry.String()], change.Target)
	}
	for _, entry := range order {
		page.WriteString(entry)
		wrap(page, "    ", "on "+strings.Join(targets[entry], ", "))
	}
	for _, target := range slices.Sorted(maps.Keys(whole)) {
		wrap(page, "  ", fmt.Sprintf("every check on %s (%d)", target, whole[target]))
	}
}

// wrap breaks text between words, and hangs the later lines if the first is indented.
func wrap(page *strings.Builder, margin, text string) {
	line := margin
	for word := range strings.FieldsSeq(text) {
		switch {
		case strings.TrimSpace(line) == "":
			line += word
		case len(line)+1+len(word) <= mailWidth:
			line += " " + word
		default:
			page.WriteString(line + "\n")
			line = margin + strings.Repeat(" ", min(len(margin), 1)*3) + word
		}
	}
	page.WriteString(line + "\n")
}
