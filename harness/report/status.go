package report

import (
	"fmt"
	"slices"
	"strings"
)

// Status is an exit status.
type Status int

// The exit statuses. The values suit git bisect run, which skips a commit on 125 and aborts the bisection on 129.
const (
	Passed       Status = 0
	Failed       Status = 1
	CouldNotTest Status = 125
	BadUsage     Status = 129
)

// verdict returns the status in words.
func (s Status) verdict() string {
	return map[Status]string{Passed: "PASSED", Failed: "FAILED", CouldNotTest: "COULD NOT TEST"}[s]
}

// outcome returns the outcome that corresponds to the status.
func (s Status) outcome() Outcome {
	return map[Status]Outcome{Passed: Pass, Failed: Fail, CouldNotTest: Error}[s]
}

// Worst combines two statuses. Failed is worse than CouldNotTest, which is worse than Passed.
func (s Status) Worst(other Status) Status {
	if s == Failed || other == Passed {
		return s
	}
	return other
}

// Status returns the exit status of the run. For a run with --base, it is the verdict on the patch.
func (r *Results) Status() Status {
	if r.Patch != nil {
		return r.verdictOnPatch().status()
	}

	switch counts := Count(r.Results); {
	case counts[Fail] > 0:
		return Failed
	case counts[Error] > 0 || len(r.notTestedReasons()) > 0:
		return CouldNotTest
	default:
		return Passed
	}
}

// notTestedReasons describes the skips that keep a run from passing. A skip does so if the user selected the check by
// its id, or if every planned check of a suite was skipped on one target. An unproven result counts as a skip.
func (r *Results) notTestedReasons() (reasons []string) {
	if len(r.Results) == 0 {
		return []string{"there is no result"}
	}

	for _, result := range r.Results {
		outcomeText := map[Outcome]string{Skip: "skipped", Unproven: "unproven"}[result.Outcome]
		isThisCheckOrItsSubtest := func(id string) bool {
			return strings.HasPrefix(id+"/", strings.ToLower(result.Check)+"/")
		}
		if outcomeText != "" && slices.ContainsFunc(r.Plan.Named, isThisCheckOrItsSubtest) {
			reasons = append(reasons, fmt.Sprintf("%s was selected by its id, but was %s on %s",
				result.Check, outcomeText, result.Target))
		}
	}

	for _, targetGroup := range groupBy(r.Results, byTarget) {
		for _, suite := range groupBy(targetGroup.members, bySuite) {
			if counts := Count(suite.members); counts[Skip] == len(suite.members) {
				reasons = append(reasons, fmt.Sprintf("every planned check of %s was skipped on %s; "+
					"use --abi to select only the ABIs that the kernel supports", suite.key, targetGroup.key))
			} else if counts[Skip]+counts[Unproven] == len(suite.members) {
				reasons = append(reasons, fmt.Sprintf("no planned check of %s has a verdict on %s",
					suite.key, targetGroup.key))
			}
		}
	}
	return reasons
}

// Exit is an error that sets a command's exit status. Any other error makes a command exit with BadUsage.
type Exit struct {
	Status Status
	Cause  error // nil if there is nothing more to print
}

func (e Exit) Error() string { return fmt.Sprint(e.Cause) }

// AsCouldNotTest wraps an error in an Exit with the status CouldNotTest. It returns nil if cause is nil.
func AsCouldNotTest(cause error) error {
	if cause == nil {
		return nil
	}
	return Exit{CouldNotTest, cause}
}
