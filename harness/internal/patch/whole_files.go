package patch

import (
	"maps"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/abilab-dev/abilab/harness/internal/coverage"
	"github.com/abilab-dev/abilab/harness/internal/csource"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Correct applies the rules for statements to every C function that a check reached in a tree built for abi. A line that
// ran gets its checks as Started, one that did not gets none, and one that cannot be told is Unknown. Each file is read
// by itself, which is far cheaper than Judge.
func Correct(files coverage.Files, tree string, abi target.ABI) (coverage.Files, error) {
	corrected := maps.Clone(files)

	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for path := range files {
		group.Go(func() error {
			inputs := map[string]bool{path: true}
			j := newJudge(Build{Target: target.Target{ABI: abi}, Source: tree, Inputs: inputs, Coverage: files})
			if !isSource(path) || languageOf(path) != csource.C || !j.anythingRanIn(path) {
				return nil
			}

			lines := j.correctFile(j.source(path))
			mu.Lock()
			defer mu.Unlock()
			corrected[path] = lines
			return j.err
		})
	}
	return corrected, group.Wait()
}

func (j *judge) correctFile(file *source) map[int]coverage.Line {
	lines := maps.Clone(file.coverage)
	solvers := map[*csource.Definition]*solver{}

	for _, number := range file.codeLines {
		if !file.coverage[number].Statement {
			continue
		}
		c, found := place{file: file, line: number}.code()
		if !found || c.definition.Kind != csource.Function {
			continue
		}
		if _, known := solvers[c.definition]; !known {
			solvers[c.definition] = nil
			if entered := file.covered(c.lines()).started; !entered.empty() {
				solvers[c.definition] = j.solveFunction(c, entered)
			}
		}
		if solvers[c.definition] == nil {
			continue
		}

		r := j.inStatement(c, solvers[c.definition])
		if slices.Contains([]report.LineState{report.Ran, report.NotRun}, r.state) {
			checks := j.names.list(r.checks)
			lines[number] = coverage.Line{Statement: true, Started: checks, Passed: checks}
		} else {
			lines[number] = coverage.Line{Statement: true, Unknown: true}
		}
	}
	return lines
}
