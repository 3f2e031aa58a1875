// Package report holds the results of a run, decides its status, and renders it.
package report

import (
	"fmt"
	"slices"
	"strings"
)

// Format is the version of results.json.
const Format = 1

// Outcome is the verdict on one check on one target.
type Outcome string

// The outcomes.
const (
	Pass  Outcome = "pass"
	Fail  Outcome = "fail"
	Known Outcome = "known" // failed exactly as a listed deviation says
	Fixed Outcome = "fixed" // a listed deviation did not show
	Skip  Outcome = "skip"  // the kernel or libc was built without what the check needs
	Error Outcome = "error" // the harness could not judge it
)

var outcomes = []Outcome{Pass, Fail, Known, Fixed, Skip, Error}

// Judged reports whether the behaviour was really looked at.
func (o Outcome) Judged() bool { return o == Pass || o == Fail || o == Known || o == Fixed }

// Results is results.json.
type Results struct {
	Format int `json:"format"`
	// Abilab names the build that judged.
	Abilab string `json:"abilab,omitempty"`
	// Inputs says, by target, what really ran.
	Inputs  map[string]Inputs `json:"inputs"`
	Checks  map[string]Check  `json:"checks"`
	Plan    Plan              `json:"plan"`
	Results []Result          `json:"results"`
	// Rerun is, by target, the command that judges one check there. AnyCheck stands for its id.
	Rerun map[string]string `json:"rerun,omitempty"`

	// Origin is the file that the results were read from.
	Origin string `json:"-"`
	logs   map[cell]string
}

// AnyCheck stands for a check's id in Results.Rerun.
const AnyCheck = "CHECK"

// Inputs are the parts that a target was tested with.
type Inputs struct {
	Kernel       string   `json:"kernel"`
	Libc         string   `json:"libc"`
	Compiler     string   `json:"compiler"`
	QEMU         string   `json:"qemu"`
	Runner       string   `json:"runner"`
	KernelSHA256 string   `json:"kernel_sha256,omitempty"` // of a user's own
	Modules      []string `json:"modules,omitempty"`
	LoaderSHA256 string   `json:"loader_sha256"`
	LibcSHA256   string   `json:"libc_sha256"`
	BootWarnings []string `json:"boot_warnings,omitempty"`

	// Compiler built the probes. These built the kernel and the libc, and have the user's flags after a comma.
	KernelCompiler string `json:"kernel_compiler,omitempty"`
	LibcCompiler   string `json:"libc_compiler,omitempty"`
}

// Check says what a check claims, and on what grounds.
type Check struct {
	Claim  string `json:"claim"`
	Source string `json:"source"`
	Label  string `json:"label"`
}

// Plan is what the run set out to judge.
type Plan struct {
	Targets []PlannedTarget `json:"targets"`
	// Named lists the checks that were asked for by id. A skip does not answer such a request.
	Named []string `json:"named,omitempty"`
	// Shard is set if Targets is only a share of a larger plan.
	Shard *Shard `json:"shard,omitempty"`
}

// PlannedTarget is a target and the checks that apply to it.
type PlannedTarget struct {
	Target string   `json:"target"`
	Checks []string `json:"checks"`
}

// Result is the verdict on one check on one target.
type Result struct {
	Check   string  `json:"check"`
	Target  string  `json:"target"`
	Outcome Outcome `json:"outcome"`
	Facts   Facts   `json:"facts"`
	Seconds float64 `json:"seconds"`
	Message string  `json:"message"`
	// Console is what the kernel said, if it reported trouble or was lost.
	Console string `json:"console,omitempty"`
	// Rerun is the command that judges this alone.
	Rerun string `json:"rerun,omitempty"`
	// Shell is the command for a shell with its fixtures in place.
	Shell string `json:"shell,omitempty"`
}

type cell struct{ check, target string }

func (r Result) cell() cell { return cell{r.Check, r.Target} }

func (r *Results) byCell() map[cell]Result {
	cells := map[cell]Result{}
	for _, result := range r.Results {
		cells[result.cell()] = result
	}
	return cells
}

func (r *Results) with(outcome Outcome) []Result {
	return slices.DeleteFunc(slices.Clone(r.Results), func(r Result) bool { return r.Outcome != outcome })
}

// SuiteOf returns the suite in a check's id.
func SuiteOf(check string) string {
	suite, _, _ := strings.Cut(check, "/")
	return suite
}

// Complete puts the results in the plan's order, with an error for each planned
// check that has none. whyMissing gives the reason for a target.
func (r *Results) Complete(whyMissing func(target string) string) {
	if len(r.Plan.Targets) == 0 {
		return
	}
	have := r.byCell()
	r.planBoots(have)
	r.Results = nil
	for _, planned := range r.Plan.Targets {
		for _, check := range planned.Checks {
			result, ok := have[cell{check, planned.Target}]
			if !ok {
				result = Result{Check: check, Target: planned.Target, Outcome: Error, Facts: Facts{}, Message: whyMissing(planned.Target)}
			}
			r.Results = append(r.Results, result)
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

type group struct {
	key     string
	results []Result
}

// groupBy keeps the order in which keys first appear.
func groupBy(results []Result, key func(Result) string) []group {
	var groups []group
	places := map[string]int{}
	for _, result := range results {
		k := key(result)
		if _, seen := places[k]; !seen {
			places[k] = len(groups)
			groups = append(groups, group{key: k})
		}
		groups[places[k]].results = append(groups[places[k]].results, result)
	}
	return groups
}
