// Package report defines the results of a run, decides its status, and renders it.
//
// A fact is a named value that a check observed. A known deviation is a listed bug in a kernel, libc or linker that
// makes a check fail. The runner is how abilab runs compilers and QEMU: in a user-namespace sandbox, in a container, or
// on the host.
package report

import (
	"fmt"
	"slices"
	"strings"
)

// Format is the version of results.json.
const Format = 1

// Outcome is how one check on one target ended.
type Outcome string

// The outcomes.
const (
	Pass  Outcome = "pass"
	Fail  Outcome = "fail"
	Known Outcome = "known" // failed exactly as a listed deviation says
	Fixed Outcome = "fixed" // a listed deviation did not occur
	Skip  Outcome = "skip"  // the kernel or libc was built without what the check needs
	Error Outcome = "error" // the harness could not run or evaluate the check
	// Unproven is for an item (a subtest, such as one ioctl), or a check with items, that ran but showed neither
	// correct nor wrong behaviour.
	Unproven Outcome = "unproven"
)

var outcomes = []Outcome{Pass, Fail, Known, Fixed, Unproven, Skip, Error}

// HasVerdict reports whether the check ran and either passed or failed. Known counts as a failure here, and Fixed as a
// pass.
func (o Outcome) HasVerdict() bool { return o == Pass || o == Fail || o == Known || o == Fixed }

// Results is the content of results.json.
type Results struct {
	Format int `json:"format"`
	// Abilab is the version of abilab that produced the results.
	Abilab string `json:"abilab,omitempty"`
	// Inputs records, by target, the kernel, libc and tools that were used.
	Inputs  map[string]Inputs `json:"inputs"`
	Checks  map[string]Check  `json:"checks"`
	Plan    Plan              `json:"plan"`
	Results []Result          `json:"results"`
	// Rerun is, by target, the command that reruns one check, with AnyCheck in place of the check's id.
	Rerun map[string]string `json:"rerun,omitempty"`
	// Patch is set for a run with --base.
	Patch *Patch `json:"patch,omitempty"`

	// Origin is the file that the results were read from.
	Origin string `json:"-"`
	logs   map[resultKey]string
}

// AnyCheck is the placeholder for a check's id in Results.Rerun.
const AnyCheck = "CHECK"

// Inputs are the components that a target was tested with.
type Inputs struct {
	Kernel       string   `json:"kernel"`
	Libc         string   `json:"libc"`
	Compiler     string   `json:"compiler"`
	QEMU         string   `json:"qemu"`
	Runner       string   `json:"runner"`
	KernelSHA256 string   `json:"kernel_sha256,omitempty"` // only for a user-supplied kernel
	Modules      []string `json:"modules,omitempty"`
	LoaderSHA256 string   `json:"loader_sha256"`
	LibcSHA256   string   `json:"libc_sha256"`
	BootWarnings []string `json:"boot_warnings,omitempty"`

	// The compilers of the kernel and of the libc, each followed by a comma and the user's flags, if any.
	// Compiler, above, is the compiler of the probes.
	KernelCompiler string `json:"kernel_compiler,omitempty"`
	LibcCompiler   string `json:"libc_compiler,omitempty"`

	// Guest holds the user's flags for the guest, such as --cpus 4. Packages are those of --package, as NAME=VERSION.
	Guest    string   `json:"guest,omitempty"`
	Packages []string `json:"packages,omitempty"`
}

// Check describes a check. Claim is the behaviour that the check asserts, and Source is the standard or source code
// that it cites.
type Check struct {
	Claim  string `json:"claim"`
	Source string `json:"source"`
	Label  string `json:"label"` // such as "required" or "implementation-defined"
}

// Plan lists the checks that were selected for the run, including any that produced no result.
type Plan struct {
	Targets []PlannedTarget `json:"targets"`
	// Named lists the checks that were selected by id, in lower case. If one of them is skipped or unproven, the run's
	// status is CouldNotTest.
	Named []string `json:"named,omitempty"`
	// Shard is set if Targets is only one shard of a larger plan.
	Shard *Shard `json:"shard,omitempty"`
}

// PlannedTarget is a target and the checks that apply to it.
type PlannedTarget struct {
	Target string   `json:"target"`
	Checks []string `json:"checks"`
}

// Result is the outcome of one check on one target.
type Result struct {
	Check   string  `json:"check"`
	Target  string  `json:"target"`
	Outcome Outcome `json:"outcome"`
	Facts   Facts   `json:"facts"`
	Seconds float64 `json:"seconds"`
	Message string  `json:"message"`
	// Effort and Seed are --effort and --seed, if the check used them to generate its test cases. The seed is a string
	// in JSON, because many JSON parsers round large numbers.
	Effort int    `json:"effort,omitempty"`
	Seed   uint64 `json:"seed,omitempty,string"`
	// Console is the kernel's output, if the kernel reported a problem or the guest stopped responding.
	Console string `json:"console,omitempty"`
	// Backtrace shows where a program crashed, or where the kernel reported a problem. No verdict depends on it.
	Backtrace string `json:"backtrace,omitempty"`
	// Rerun is the command that reruns only this check on this target.
	Rerun string `json:"rerun,omitempty"`
	// Shell is the command that opens a guest shell with the check's programs and libraries installed.
	Shell string `json:"shell,omitempty"`
	// Reproducer is the path of a program that shows the failure.
	Reproducer string `json:"reproducer,omitempty"`

	// Items are the names of the check's items, each of which has its own result. OnlyItems is set if the user selected
	// only the items that match these patterns.
	Items     []string `json:"items,omitempty"`
	OnlyItems []string `json:"only_items,omitempty"`
	// Parent is set in the result of an item. It is the id of the item's check.
	Parent string `json:"parent,omitempty"`
}

func (r Result) messageAndBacktrace() string {
	if r.Backtrace == "" {
		return r.Message
	}
	return r.Message + "\n" + r.Backtrace
}

// resultKey identifies one check on one target.
type resultKey struct{ check, target string }

func (r Result) key() resultKey { return resultKey{r.Check, r.Target} }

func (r *Results) byKey() map[resultKey]Result {
	results := map[resultKey]Result{}
	for _, result := range r.Results {
		results[result.key()] = result
	}
	return results
}

func (r *Results) withOutcome(outcome Outcome) []Result {
	return slices.DeleteFunc(slices.Clone(r.Results), func(r Result) bool { return r.Outcome != outcome })
}

// SuiteOf returns the suite in a check's id.
func SuiteOf(check string) string {
	suite, _, _ := strings.Cut(check, "/")
	return suite
}

// Complete puts the results in the plan's order. For each planned check or listed item that has no result, it adds a
// result with the outcome Error and the message that whyMissing returns for its target.
func (r *Results) Complete(whyMissing func(target string) string) {
	if len(r.Plan.Targets) == 0 {
		return
	}

	resultsByKey := r.byKey()
	r.addBootCheckToPlan(resultsByKey)

	r.Results = nil
	for _, targetPlan := range r.Plan.Targets {
		for _, check := range targetPlan.Checks {
			result, ok := resultsByKey[resultKey{check, targetPlan.Target}]
			if !ok {
				result = Result{Check: check, Target: targetPlan.Target, Outcome: Error, Facts: Facts{}}
				result.Message = whyMissing(targetPlan.Target)
			}
			r.Results = append(append(r.Results, result), itemResults(result, resultsByKey, whyMissing)...)
		}
	}
}

// Counts is the number of results with each outcome.
type Counts map[Outcome]int

// Count counts results by outcome.
func Count(results []Result) Counts {
	counts := Counts{}
	for _, result := range results {
		counts[result.Outcome]++
	}
	return counts
}

// String returns, for example, "12 pass, 1 known".
func (c Counts) String() string {
	var parts []string
	for _, outcome := range outcomes {
		if c[outcome] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", c[outcome], outcome))
		}
	}
	return strings.Join(parts, ", ")
}
