package driver

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// This file decides the verdict when the native and the 32-bit run did not differ. A trial is one test call, with the
// calls that prepare it and read its effect back.

// evidenceKind is a kind of observation that shows that the driver handles a field correctly. A higher value is
// stronger evidence.
type evidenceKind int

const (
	noEvidence evidenceKind = iota
	isIgnored
	isAlwaysZero
	reachesSharedCode
	hasSameEffect
	isStored
	isReadBack
	isReturned
)

var evidenceTexts = map[evidenceKind]string{
	isIgnored: "not used by the driver", reachesSharedCode: "loaded by the same kernel code",
	isAlwaysZero: "always zero", hasSameEffect: "with the same effect",
	isStored: "stored in the same kernel memory", isReadBack: "read back", isReturned: "returned",
}

// evidence has the strongest kind of evidence for each field, in each direction.
type evidence struct {
	in, out []evidenceKind // to the driver, and from the driver
	// written has the fields that the driver wrote for a native caller.
	written []bool
}

func inconclusive(reason string) uapi.Proof {
	return uapi.Proof{Verdict: uapi.Inconclusive, Evidence: reason}
}

// untested returns an inconclusive verdict that makes the exit status non-zero, even if the ioctl is portable (has the
// same number and layout for every ABI).
func untested(reason string) uapi.Proof {
	return uapi.Proof{Verdict: uapi.Inconclusive, Evidence: reason, PreventsPass: true}
}

// conclude returns the verdict for a comparison that found no difference.
func (c *comparison) conclude() uapi.Proof {
	successfulTrials := slices.DeleteFunc(slices.Clone(c.finished), func(t *trial) bool {
		return t.purpose != comparesResults || !t.ok() || c.resultsDiffered[t]
	})

	switch {
	case len(c.inconclusiveReasons) > 0:
		return inconclusive(c.inconclusiveReasons[0])
	case len(successfulTrials) == 0:
		return inconclusive(c.whyNoSuccess())
	case c.takesPointer && !c.hasKnownType() &&
		(!c.hasGuardPage || !c.layoutPerABI[native].SameLayout(c.layoutPerABI[compat])):
		return inconclusive("both callers succeed, but the header does not say what the argument points to; " +
			"give the type with --arg")
	case c.compatRun.setupReplacedArg && c.takesPointer && !c.layoutPerABI[native].SameLayout(c.layoutPerABI[compat]) &&
		!slices.ContainsFunc(successfulTrials,
			func(t *trial) bool { return t.testedStep().placement != whereSetupChose }):
		return inconclusive("both callers succeed, but only with memory that the setup allocated, " +
			"which has no guard page and is not compared; fill in call->argument instead")
	}

	e := c.collectEvidence()
	if c.mayBeIgnored(successfulTrials, e) {
		return inconclusive("every call succeeds, but so does a command that does not exist, " +
			"so the driver may have ignored it")
	} else if missing := c.missingEvidence(e); missing != "" {
		return inconclusive("nothing differs, but " + missing + c.nondeterministicFieldsNote())
	}

	reason := cmp.Or(c.unknownPointee(e), c.nativeSizeReturned(), c.unconvertedSize(), c.untestedStride(e))
	if reason != "" {
		return untested("nothing differs, but " + reason)
	}
	return uapi.Proof{Verdict: uapi.Translated, Evidence: c.summary(e) + c.nondeterministicFieldsNote() +
		c.untestedModes()}
}

func (c *comparison) whyNoSuccess() string {
	var outcomes [2][]string
	for _, t := range c.finished {
		nativeCall, compatCall := c.callsOfStep(t, t.testedIndex)
		for s, outcome := range []string{nativeCall.outcome(), compatCall.outcome()} {
			if t.purpose == comparesResults && !slices.Contains(outcomes[s], outcome) {
				outcomes[s] = append(outcomes[s], outcome)
			}
		}
	}

	nativeOutcomes, compatOutcomes := strings.Join(outcomes[native], " or "), strings.Join(outcomes[compat], " or ")
	text := "a native caller gets " + nativeOutcomes + " and the 32-bit caller gets " + compatOutcomes
	switch {
	case slices.Contains(outcomes[native], "success"):
		return text + ", and no call succeeds with the same results for both; that is correct if a result does not " +
			"fit in 32 bits, or if abilab filled the wrong member of a union"
	case nativeOutcomes != compatOutcomes && len(outcomes[native]) == 1 &&
		nativeOutcomes == (&call{errno: c.undefinedCmdErrnos[native]}).outcome():
		return text + ", which are their errors for a command that does not exist"
	case nativeOutcomes == compatOutcomes:
		text = "both callers get " + nativeOutcomes
	}
	return text + ", which proves nothing about the layout; --setup can prepare a call that works"
}

// mayBeIgnored detects a driver that returns 0 for every command.
func (c *comparison) mayBeIgnored(successfulTrials []*trial, e evidence) bool {
	bogusSucceeds := slices.ContainsFunc(c.finished, func(t *trial) bool {
		_, compatCall := c.callsOfStep(t, t.testedIndex)
		return t.purpose == callsUndefinedCmd && compatCall.ok() && compatCall.result == 0
	})
	return bogusSucceeds && slices.Max(append(e.in, noEvidence)) <= isIgnored &&
		!slices.ContainsFunc(successfulTrials,
			func(t *trial) bool { return t.nativeCall().writesBack() || t.nativeCall().result != 0 })
}

// needsEvidence reports whether a field's offset or size differs, and the driver can reach it. Only an array's first
// two elements are checked.
func (c *comparison) needsEvidence(f *field, e evidence) bool {
	// A handler that converts a union may wrongly convert a 64-bit member as if it were a long.
	isWideMember := f.unionMember != noUnionMember && f.narrowerWidth() == 64 && !c.isPaddingMember(f.unionMember)
	isBitmapWord := c.bitCountOf(f.buffer) != noField
	if !f.layoutDiffers() && !isWideMember && !isBitmapWord || f.reserved || f.arrayIndex > 1 || !c.takesPointer ||
		f.kind == uapi.Opaque || !c.hasKnownType() || c.dependsOnABI(f) {
		return false
	}
	return f.buffer == argumentBuffer || e.in[c.buffers[f.buffer].pointer] > isIgnored
}

// missingEvidence names the fields whose layout differs, and for which no call shows that the driver converts them.
func (c *comparison) missingEvidence(e evidence) string {
	var unread, unreturned []string
	hasEvidence := slices.Max(slices.Concat(e.in, e.out, []evidenceKind{noEvidence})) > isIgnored
	for i := range c.fields {
		f := &c.fields[i]
		if !c.needsEvidence(f, e) {
			continue
		}

		isInput := !c.onlyReturnsData() || f.kind == uapi.Pointer && !e.written[i] && f.unionMember == noUnionMember
		if isInput &&
			(e.in[i] == noEvidence && (e.out[i] == noEvidence || f.unionMember == noUnionMember && f.arrayIndex == 0) ||
				!hasEvidence) {
			unread = append(unread, f.name())
		}
		if e.written[i] && e.out[i] == noEvidence && (f.unionMember == noUnionMember || e.in[i] <= isIgnored) ||
			!isInput && !hasEvidence {
			unreturned = append(unreturned, f.name())
		}
	}

	var parts []string
	if len(unread) > 0 {
		parts = append(parts, "nothing shows that the driver reads "+abbreviatedList(unread)+" correctly")
	}
	if len(unreturned) > 0 {
		parts = append(parts, "the driver returned no stable value other than zero in "+abbreviatedList(unreturned)+
			", so a missing conversion would not show")
	}
	return strings.Join(parts, ", and ")
}

// untestedStride names an array whose element size differs between the native and the 32-bit caller, if the driver
// returned only its first element.
func (c *comparison) untestedStride(e evidence) string {
	returned := make([][2]bool, len(c.buffers))
	for i := range c.fields {
		f, b := &c.fields[i], &c.buffers[c.fields[i].buffer]
		if b.stride[native] > 0 && f.offset[native] >= 8*b.start[native] && e.out[i] == isReturned {
			returned[f.buffer][min(1, (f.offset[native]/8-b.start[native])/b.stride[native])] = true
		}
	}

	for index, b := range c.buffers {
		if b.stride[native] != b.stride[compat] && returned[index] == [2]bool{true, false} && c.isKnownArray(index) {
			return fmt.Sprintf("no call returned a second element in %s, so the distance between elements "+
				"is not tested", displayPath(b.arrayPath))
		}
	}
	return ""
}

func abbreviatedList(names []string) string {
	const shown = 4
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// summary describes the evidence for the verdict.
func (c *comparison) summary(e evidence) string {
	text := fmt.Sprintf("both callers get the same results in %d trials", len(c.finished))
	byKind := map[evidenceKind][]string{}
	for i := range c.fields {
		if f := &c.fields[i]; c.needsEvidence(f, e) {
			strongest := max(e.in[i], e.out[i], isIgnored)
			byKind[strongest] = append(byKind[strongest], f.name())
		}
	}

	if !c.takesPointer {
		return "it takes a scalar or no argument, and " + text
	} else if len(byKind) == 0 {
		return "every field has the native offset and size, and " + text
	}

	for _, s := range slices.Backward(slices.Sorted(maps.Keys(byKind))) {
		text += "; " + evidenceTexts[s] + ": " + abbreviatedList(byKind[s])
	}
	return text
}

func (c *comparison) nondeterministicFieldsNote() string {
	var names []string
	for i := range c.fields {
		if f := &c.fields[i]; c.nondeterministic[f.path] {
			names = append(names, f.name())
		}
	}

	if len(names) == 0 {
		return ""
	}
	return "; varies between native calls: " + abbreviatedList(names)
}

// untestedModes returns a note if the device could not be opened in any other mode. Those calls then gave EBADF.
func (c *comparison) untestedModes() string {
	var tried, opened bool
	for _, t := range c.finished {
		if action := t.steps[0].action; action >= openReadOnly && action <= openWithoutCapabilities {
			tried, opened = true, opened || t.nativeCall().errno != syscall.EBADF
		}
	}

	if tried && !opened {
		return "; not tested: read-only, write-only and unprivileged descriptors, " +
			"because the file cannot be reopened"
	}
	return ""
}
