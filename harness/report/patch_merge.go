package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// MergeLines merges the line states that several targets or shards report for one patch, and sorts the result. A line's
// merged state is the first of these that any list reports: ran, unknown, not-run, not-built. The merged line lists all
// the checks that ran it on any target. The line is untested only if it is untested on every target that built it.
func MergeLines(lists ...[]ChangedLine) []ChangedLine {
	perTarget := map[position][]ChangedLine{}
	for _, line := range slices.Concat(lists...) {
		perTarget[line.position()] = append(perTarget[line.position()], line)
	}

	merged := make([]ChangedLine, 0, len(perTarget))
	for _, linePosition := range slices.SortedFunc(maps.Keys(perTarget), position.compare) {
		merged = append(merged, mergeLine(perTarget[linePosition]))
	}
	return merged
}

func mergeLine(perTarget []ChangedLine) ChangedLine {
	// The reason and the symbol break ties, so that the order of the shards does not matter.
	slices.SortFunc(perTarget, func(a, b ChangedLine) int {
		return cmp.Or(slices.Index(lineStates, a.State)-slices.Index(lineStates, b.State),
			strings.Compare(a.Reason, b.Reason), strings.Compare(a.Symbol, b.Symbol))
	})

	merged, checks := perTarget[0], []string{}
	var reasons []string
	for _, line := range perTarget {
		checks = append(checks, line.Checks...)
		merged.Symbol = cmp.Or(merged.Symbol, line.Symbol)
		reasons = appendUnique(reasons, strings.Split(line.Reason, "; ")...)

		if line.State != NotBuilt || merged.State == NotBuilt {
			merged.Untested = merged.Untested && line.Untested
		}
	}

	// Each target may have a different reason why it did not build the line, so list all the reasons.
	if merged.State == NotBuilt && slices.ContainsFunc(perTarget, func(l ChangedLine) bool {
		return l.Reason != merged.Reason
	}) {
		merged.Reason = strings.Join(strutil.SortedSet(reasons), "; ")
	}

	merged.Checks = strutil.SortedSet(checks)
	return merged
}

func checkSamePatch(runs []*Results) error {
	for _, run := range runs {
		if difference := patchDifference(runs[0].Patch, run.Patch); difference != "" {
			return fmt.Errorf("%s and %s did not test the same patch: %s", runs[0].Origin, run.Origin, difference)
		}
	}
	return nil
}

func patchDifference(a, b *Patch) string {
	switch {
	case a == b:
		return ""
	case a == nil || b == nil:
		return "only one of them ran with --base"
	case a.Base != b.Base:
		return fmt.Sprintf("their bases are %.12s and %.12s", a.Base, b.Base)
	case !slices.EqualFunc(a.Files, b.Files, ChangedFile.equal):
		return "their diffs differ"
	default:
		return ""
	}
}

func (f ChangedFile) equal(other ChangedFile) bool {
	return f.Path == other.Path && f.OldPath == other.OldPath &&
		slices.EqualFunc(f.Hunks, other.Hunks, func(a, b Hunk) bool {
			return a.OldStart == b.OldStart && a.NewStart == b.NewStart && slices.Equal(a.Lines, b.Lines)
		})
}

// mergePatches merges the Patch fields of several runs that tested the same patch. It returns nil if the runs have no
// patch.
func mergePatches(runs []*Results) (_ *Patch, err error) {
	if len(runs) == 0 || runs[0].Patch == nil {
		return nil, nil
	}

	merged := *runs[0].Patch
	var lines [][]ChangedLine
	var baseResults []*Results

	for _, run := range runs {
		before := *run.Patch.before()
		before.Origin = "the base of " + run.Origin
		lines, baseResults = append(lines, run.Patch.Lines), append(baseResults, &before)
		merged.Errors = appendUnique(merged.Errors, run.Patch.Errors...)
		merged.Notes = appendUnique(merged.Notes, run.Patch.Notes...)
	}

	merged.Lines = MergeLines(lines...)
	merged.Before, err = concatenate(baseResults)
	return &merged, err
}
