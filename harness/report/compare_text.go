package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// mailWidth is the longest line that mailing lists expect.
const mailWidth = 72

// String renders a comparison as plain text that can be pasted into a mail.
func (c Comparison) String() string {
	var out strings.Builder
	out.WriteString(wrap("", c.summary()) + "\n")
	for _, line := range c.changedComponentLines() {
		out.WriteString(wrap("  ", line))
	}

	for _, kind := range changeKinds {
		if c.count(kind) > 0 {
			fmt.Fprintf(&out, "\n%s:\n", kind)
			c.writeSection(&out, kind)
		}
	}
	return Printable(out.String())
}

func (c Comparison) summary() string {
	summary := fmt.Sprintf("abilab compared %s. Regressions: %d, fixes: %d, no verdict: %d, changed facts: %d.",
		Plural(c.Compared, "verdict"), c.count(Regression), c.count(Fix), c.count(NoVerdict), c.count(FactChange))
	if c.Compared == 0 {
		summary += " No check has a verdict in both runs."
	}
	return summary
}

// component is something that a run used, such as the kernel: one field of Inputs, with its name in reports.
type component struct {
	name    string
	valueIn func(Inputs) string
}

var testedComponents = []component{
	{"kernel", func(i Inputs) string { return withHash(i.Kernel, i.KernelSHA256) }},
	{"libc", func(i Inputs) string { return withHash(i.Libc, i.LibcSHA256) }},
	{"loader", func(i Inputs) string { return fmt.Sprintf("%.12s", i.LoaderSHA256) }},
	{"compiler", func(i Inputs) string { return i.Compiler }},
	{"kernel compiler", func(i Inputs) string { return i.KernelCompiler }},
	{"libc compiler", func(i Inputs) string { return i.LibcCompiler }},
	{"guest", func(i Inputs) string { return i.Guest }},
}

func withHash(text, hash string) string {
	if hash == "" {
		return text
	}
	return fmt.Sprintf("%s [%.12s]", text, hash)
}

// changedComponentLines lists the components that differ between the runs. If several targets have the same
// difference, it is listed once.
func (c Comparison) changedComponentLines() (lines []string) {
	qemu := component{"qemu", func(i Inputs) string { return i.QEMU }}

	for _, component := range append(slices.Clip(testedComponents), qemu) {
		for _, target := range slices.Sorted(maps.Keys(c.after.Inputs)) {
			oldInputs, targetRanBefore := c.before.Inputs[target]
			before, after := component.valueIn(oldInputs), component.valueIn(c.after.Inputs[target])
			if strings.HasSuffix(component.name, " compiler") && (before == "" || after == "") {
				continue // one of the runs did not record this component
			}

			if targetRanBefore && before != after {
				lines = appendUnique(lines, fmt.Sprintf("%s: %s -> %s", component.name, before, after))
			}
		}
	}

	if len(lines) == 0 && c.Compared > 0 {
		return []string{"Both runs had the same kernel image, libc, compiler and QEMU."}
	}
	return lines
}

// writeSection writes the changes of one kind. A change that several targets share is written once. If a target is
// in only one of the runs, one line replaces the entries for all its checks.
func (c Comparison) writeSection(out *strings.Builder, kind ChangeKind) {
	var changesToList []Change
	countPerUnsharedTarget := map[string]int{}
	for _, change := range c.ofKind(kind) {
		_, ranBefore := c.before.Inputs[change.Target]
		_, ranAfter := c.after.Inputs[change.Target]
		if kind == NewVerdict && !ranBefore || change.New == notPlanned && !ranAfter {
			countPerUnsharedTarget[change.Target]++
		} else {
			changesToList = append(changesToList, change)
		}
	}

	for _, sameChanges := range groupBy(changesToList, Change.textWithoutTarget) {
		var targets []string
		for _, change := range sameChanges.members {
			targets = append(targets, change.Target)
		}
		out.WriteString(sameChanges.key + wrap("    ", "on "+strings.Join(targets, ", ")))
	}

	for _, target := range slices.Sorted(maps.Keys(countPerUnsharedTarget)) {
		out.WriteString(wrap("  ", fmt.Sprintf("every check on %s (%d)", target, countPerUnsharedTarget[target])))
	}
}

func (c Change) textWithoutTarget() string {
	text := wrap("  ", c.Check+": "+c.outcomes())
	for _, detail := range c.Details {
		text += wrap("    ", detail)
	}
	return text
}

// outcomes returns, for example, "known -> fixed".
func (c Change) outcomes() string {
	if c.Old == c.New {
		return string(c.New)
	}
	return fmt.Sprintf("%s -> %s", c.Old, c.New)
}

// wrap breaks text into lines of mailWidth. If there is a margin, continuation lines are indented further.
func wrap(margin, text string) string {
	var out strings.Builder
	line, continuationMargin := margin, margin
	if margin != "" {
		continuationMargin += "   "
	}

	for word := range strings.FieldsSeq(text) {
		switch {
		case strings.TrimSpace(line) == "":
			line += word
		case len(line)+1+len(word) <= mailWidth:
			line += " " + word
		default:
			out.WriteString(line + "\n")
			line = continuationMargin + word
		}
	}
	return out.String() + line + "\n"
}
