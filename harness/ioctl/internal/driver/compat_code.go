package driver

import (
	"fmt"
	"maps"
	"slices"
)

// The search for arguments (coverage-guided fuzzing) traces only the native handler, so it misses conditions that only
// the compat handler checks. In the user's own modules, the trace of the 32-bit run shows such conditions, and the next
// search makes test calls that satisfy them.

// compatHints is what 32-bit runs have shown about the compat handler.
type compatHints struct {
	// comparedValues has the values that only the compat handler compares a field with, by the field's path.
	comparedValues map[string][]int64
	// callsToMutate are the trials that unmutatedCalls found. The next search repeats each with one field changed at a
	// time.
	callsToMutate []*trial
}

// compatTrace returns the trace of a trial's call by the 32-bit caller, or nil.
func (c *comparison) compatTrace(t *trial) *trace {
	if t == nil || c.compatRun.calls[t] == nil || t.testedStep().byNativeHelper || t.purpose == callsUndefinedCmd {
		return nil
	}
	return c.compatRun.calls[t][t.testedIndex].trace
}

// isCompatCode returns a test for the addresses of code in the user's modules that no native call ran.
func (c *comparison) isCompatCode() func(address uint64) bool {
	known := map[uint64]bool{}
	for _, t := range c.finished {
		if tr := c.nativeRuns[0].calls[t][t.testedIndex].trace; tr != nil {
			for _, e := range slices.Concat(tr.basicBlocks, tr.comparisons) {
				known[e.address] = false
			}
		}
	}

	return func(address uint64) bool {
		if _, found := known[address]; !found {
			known[address] = slices.ContainsFunc(c.modules, func(m loadedModule) bool {
				return m.Contains(address - m.address)
			})
		}
		return known[address]
	}
}

// untriedValues finds the compat handler's comparisons whose operands were never equal. It returns, for each field that
// such a comparison depends on, the values at and near the one that would make the operands equal.
func (c *comparison) untriedValues() map[int][]int64 {
	isCompatCode, wasEqual, tried := c.isCompatCode(), map[uint64]bool{}, map[[2]int64]bool{}
	for _, t := range c.finished {
		if tr := c.compatTrace(t); tr != nil {
			tried[[2]int64{int64(t.changedField), t.values()[t.changedField]}] = true
			for _, e := range tr.comparisons {
				wasEqual[e.address] = wasEqual[e.address] || e.leftOperand == e.rightOperand
			}
		}
	}

	candidateSearch := &search{command: c.command}
	for _, t := range c.finished {
		tr, parent := c.compatTrace(t), c.compatTrace(t.parent)
		if _, isSize := c.sizes[t.changedField]; !isSize && t.purpose == comparesResults && tr != nil && parent != nil {
			candidateSearch.learnFromComparisons(t, compat,
				slices.DeleteFunc(slices.Clone(tr.comparisons), func(e event) bool {
					return wasEqual[e.address] || !isCompatCode(e.address)
				}), parent.comparisons)
		}
	}

	untried := map[int][]int64{}
	for index, candidates := range candidateSearch.candidates {
		f := &c.fields[index]
		for _, value := range candidates {
			if !tried[[2]int64{int64(index), value}] && !slices.Contains(c.comparedValues[f.path], value) &&
				!isLimitOfLong(f, value) && c.isValidForBothABIs(index, value) {
				untried[index] = append(untried[index], value)
			}
		}
	}
	return untried
}

// unmutatedCalls returns successful trials that reached new code in the compat handler. Code is new if it was not
// reached by any call that the search has already repeated with one field changed at a time.
func (c *comparison) unmutatedCalls() (trials []*trial) {
	const maxCalls = 4
	isCompatCode, covered := c.isCompatCode(), map[uint64]bool{}
	cover := func(t *trial) (isNew bool) {
		if tr := c.compatTrace(t); tr != nil {
			for _, b := range tr.basicBlocks {
				isNew, covered[b.address] = isNew || !covered[b.address] && isCompatCode(b.address), true
			}
		}
		return isNew
	}

	for _, t := range c.finished {
		if t.changedField != noField && t.parent.ok() {
			cover(t.parent)
		}
	}

	for _, t := range c.finished {
		isKnown := func(old *trial) bool { return old.key() == t.key() }
		if t.purpose == comparesResults && t.ok() && t.testedStep().isOrdinaryCall() && !c.resultsDiffered[t] &&
			!c.onlyReturnsData() && len(trials) < maxCalls && cover(t) &&
			!slices.ContainsFunc(c.callsToMutate, isKnown) {
			trials = append(trials, t)
		}
	}
	return trials
}

// newCompatHints returns the hints for another search, or nil if the 32-bit run showed nothing new. untried describes a
// value that remains to be tried, or is "".
func (c *comparison) newCompatHints() (hints *compatHints, untried string) {
	if len(c.modules) == 0 {
		return nil, ""
	}

	newValues, newCalls := c.untriedValues(), c.unmutatedCalls()
	if len(newValues)+len(newCalls) == 0 {
		return nil, ""
	}

	hints = &compatHints{map[string][]int64{}, slices.Concat(c.callsToMutate, newCalls)}
	maps.Copy(hints.comparedValues, c.comparedValues)
	for _, index := range slices.Sorted(maps.Keys(newValues)) {
		f := &c.fields[index]
		hints.comparedValues[f.path] = slices.Concat(hints.comparedValues[f.path], newValues[index])
		untried = fmt.Sprintf("the compat handler compares %s with %s, which no call passed",
			f.name(), formatValue(newValues[index][0]))
	}
	return hints, untried
}

func (s *search) addComparedValues() {
	for i := range s.fields {
		s.addCandidates(i, s.comparedValues[s.fields[i].path]...)
	}
}

// mutateCompatHandlerCalls repeats each of callsToMutate with one field changed at a time. It first makes the calls
// that prepared the driver's state for the original trial.
func (s *search) mutateCompatHandlerCalls() {
	prerequisites := s.prerequisites
	for _, old := range s.callsToMutate {
		if old.testedStep().command.takesPointer != s.takesPointer {
			continue
		}

		s.prerequisites = old.prerequisites
		if len(old.prerequisites) > 0 {
			s.run(s.helperTrial(prerequisiteCalls, old.prerequisites...))
		}

		v := s.valuesFrom(old.testedStep().command, old.values())
		if t := s.newTrialWithAllGetters(old.name, v); s.succeeds(t) {
			s.mutateFields(t, fewValues, noUnionMember)
		}
	}
	s.prerequisites = prerequisites
}
