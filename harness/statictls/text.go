package statictls

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/rootfs"
	"github.com/abilab-dev/abilab/harness/target"
)

// lineWriter collects lines of text. It replaces newlines inside them, so that a file name with a newline cannot add a
// false line to the output.
type lineWriter struct{ strings.Builder }

func (w *lineWriter) line(format string, values ...any) {
	w.WriteString(strings.ReplaceAll(fmt.Sprintf(format, values...), "\n", "\uFFFD") + "\n")
}

func (c *Libc) String() string {
	return fmt.Sprintf("%s for %s", strings.TrimSpace(fmt.Sprint(c.Name, " ", c.Version)), c.ABI)
}

// String formats the prediction for a terminal.
func (p Prediction) String() string {
	var out lineWriter
	out.line("%s, with %s", cmp.Or(rootfs.StripHostMount(p.Scenario.Program), "A minimal program"), p.Libc)
	for _, setting := range p.Environment {
		out.line("From the environment: %s", setting)
	}
	out.line("")

	p.writeSurplus(&out)
	for i, load := range p.Loads {
		p.writeLoad(&out, load, p.isRefused() && i == len(p.Loads)-1)
	}

	out.line("")
	if p.Failure == nil {
		p.writeFits(&out)
	} else {
		p.writeFailure(&out)
		p.writeLocalExec(&out)
		p.writeFixes(&out)
	}

	if len(p.Risks) > 0 {
		out.line("")
		out.line("Risks:")
	}

	for _, risk := range p.Risks {
		out.line("  %s", risk)
		if risk.Remedy != "" {
			out.line("    To prevent that, %s", risk.Remedy)
		}
	}
	return out.String()
}

// isRefused reports whether the loader itself fails a load.
func (p Prediction) isRefused() bool { return p.Failure != nil && p.Failure.Cause != causeLocalExec }

func (p Prediction) soFar() string {
	if p.isPartial {
		return " so far"
	}
	return ""
}

func (p Prediction) writeFits(out *lineWriter) {
	if p.RunTimeUnknowns == nil {
		out.line("Fits%s: %d bytes of the surplus are left.", p.soFar(), p.FreeBytes)
		return
	}

	var questions []string
	if names := p.RunTimeUnknowns.DlopenCallers; len(names) > 0 {
		questions = append(questions, "what else is loaded or closed by "+listNames(names))
	}
	if names := p.RunTimeUnknowns.MovedBlocks; len(names) > 0 {
		questions = append(questions, "whether the TLS of "+listNames(names)+" is used before it has to be static")
	}

	out.line("Fits as far as the files show, with %d bytes of the surplus left. They do not show %s.",
		p.FreeBytes, strings.Join(questions, ", or "))
	out.line("To see that too, run the program: %s", p.RunTimeUnknowns.Command)
}

func listNames(names []string) string {
	const maxListed = 3
	if len(names) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
	}
	return strings.Join(names, ", ")
}

func (r Risk) String() string { return r.Definer + " is refused if " + r.FailsIf }

func (p Prediction) writeSurplus(out *lineWriter) {
	surplus := p.Surplus
	switch {
	case p.Libc.Name == target.Musl:
		out.line("%8d  surplus: musl reserves no static TLS", surplus.Bytes)
	case p.Libc.HasTunables:
		out.line("%8d  surplus: %d for namespaces, %d optional, %d from alignment",
			surplus.Bytes, surplus.Bytes-surplus.Optional-surplus.Rounding, surplus.Optional, surplus.Rounding)
	default:
		out.line("%8d  surplus: %d fixed, as this glibc has no tunables, and %d from alignment",
			surplus.Bytes, surplus.Bytes-surplus.Rounding, surplus.Rounding)
	}

	if len(surplus.StartupBlocks) > 0 {
		out.line("%8s  start-up TLS, which does not use the surplus: %s", "", listBlocks(surplus.StartupBlocks))
	}
}

// listBlocks names the first few blocks. A library has several copies if it is in several namespaces.
func listBlocks(blocks []Block) string {
	const maxListed = 6
	var parts []string
	rest := slices.Clone(blocks)
	for len(rest) > 0 && len(parts) < maxListed {
		b, countBefore := rest[0], len(rest)
		rest = slices.DeleteFunc(rest, func(other Block) bool { return other == b })

		if name, copies := shortName(b.Library, blocks), countBefore-len(rest); copies > 1 {
			parts = append(parts, fmt.Sprintf("%d copies of %s (%d bytes each)", copies, name, b.Bytes))
		} else {
			parts = append(parts, fmt.Sprintf("%s (%d bytes)", name, b.Bytes))
		}
	}

	if len(rest) > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", len(rest)))
	}
	return strings.Join(parts, ", ")
}

// shortName returns the shortest suffix of a library's path, in whole components, that distinguishes it from the paths
// of the other blocks.
func shortName(library string, blocks []Block) string {
	components := strings.Split(library, "/")
	for i := len(components) - 1; i > 0; i-- {
		name := strings.Join(components[i:], "/")
		if !slices.ContainsFunc(blocks, func(other Block) bool {
			return other.Library != library && strings.HasSuffix("/"+other.Library, "/"+name)
		}) {
			return name
		}
	}
	return library
}

func (p Prediction) writeLoad(out *lineWriter, load Load, fails bool) {
	if load.Kind == AtStartUp && !fails && len(load.StaticBlocks)+len(load.Dynamic) == 0 {
		return
	}

	out.line("")
	if load.Kind == ByUse {
		out.line("a thread uses the TLS of %s", load.Name)
		return
	}

	out.line("%s %s", load.Kind, load.Name)
	if len(load.Unloaded) > 0 {
		out.line("%8d  given back after unloading %s", load.ReclaimedBytes, listBlocks(load.Unloaded))
	}

	for _, block := range load.StaticBlocks {
		out.line("%8d  %s", -block.Cost, block)
	}

	if len(load.Dynamic) > 0 {
		out.line("%8d  dynamic TLS: %s", 0, listBlocks(load.Dynamic))
	}

	out.line("%8d  left %s", load.FreeBytes, usageBar(load.FreeBytes, p.Surplus.Bytes))
	if fails {
		out.line("%8s  %s", "REFUSED", p.Failure.StaticBlock)
	}
}

func (b StaticBlock) String() string {
	text := fmt.Sprintf("%s: %d bytes aligned to %d, ", b.Library, b.Bytes, b.Align)
	if b.Model == elffile.Descriptor {
		text += "from the optional part, for a TLSDESC access"
	} else {
		text += "for an initial-exec access"
	}

	if b.Variable != "" {
		text += " (" + b.Variable + ")"
	}
	if b.ForcedBy != b.Library {
		text += " in " + b.ForcedBy
	}
	return text
}

// usageBar draws the used part of the surplus as # and the free part as dots.
func usageBar(free, total int64) string {
	const width = 40
	if total == 0 {
		return ""
	}
	freeWidth := int(free * width / total)
	return "[" + strings.Repeat("#", width-freeWidth) + strings.Repeat(".", freeWidth) + "]"
}
