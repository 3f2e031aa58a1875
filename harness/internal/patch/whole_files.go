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

// RefineCoverage corrects the line coverage of a tree that was built for abi. It analyses the control flow of every C
// function that a check entered, as LineStates does for changed statements. In each coverage.Line that it corrects,
// Confirmed lists the checks that ran the line, and is empty if none did. Unknown is set if the analysis cannot tell.
// RefineCoverage is much faster than LineStates, because it does not read the headers that a file includes.
func RefineCoverage(files coverage.Files, tree string, abi target.ABI) (coverage.Files, error) {
	corrected := maps.Clone(files)

	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for path := range files {
		group.Go(func() error {
			inputs := map[string]bool{path: true}
			a := newAnalyzer(Build{Target: target.Target{ABI: abi}, Source: tree, Inputs: inputs, Coverage: files})
			if !isSource(path) || languageOf(path) != csource.C || !a.anythingRanIn(path) {
				return nil
			}

			lines := a.refineFile(a.source(path))
			mu.Lock()
			defer mu.Unlock()
			corrected[path] = lines
			return a.err
		})
	}
	return corrected, group.Wait()
}

func (a *analyzer) refineFile(file *source) map[int]coverage.Line {
	lines := maps.Clone(file.coverage)
	solvers := map[*csource.Definition]*solver{}

	for _, number := range file.codeLines {
		if !file.coverage[number].HasStmtRow {
			continue
		}
		c, found := location{file: file, line: number}.inCode()
		if !found || c.definition.Kind != csource.Function {
			continue
		}
		if _, known := solvers[c.definition]; !known {
			solvers[c.definition] = nil
			if entered := file.coverageOf(c.lines()).confirmed; !entered.empty() {
				solvers[c.definition] = a.solveFunction(c, entered)
			}
		}
		if solvers[c.definition] == nil {
			continue
		}

		r := a.stateInStatement(c, solvers[c.definition])
		if slices.Contains([]report.LineState{report.Ran, report.NotRun}, r.state) {
			checks := a.checkIDs.list(r.checks)
			lines[number] = coverage.Line{HasStmtRow: true, Confirmed: checks, Hit: checks}
		} else {
			lines[number] = coverage.Line{HasStmtRow: true, Unknown: true}
		}
	}
	return lines
}
