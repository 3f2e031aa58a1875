package driver

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"syscall"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// This file keeps the calls that added kernel coverage, as a fuzzer's corpus does. A trial is one test call, with the
// calls that prepare it and read its effect back.

// coverageFeature is something that a call did: it ran a basic block, made a comparison with some result, or gave an
// errno.
type coverageFeature struct {
	address uint64
	result  int
}

// The values of coverageFeature.result for a basic block and for an errno. For a comparison it is
// cmp.Compare of the operands, plus 8 times equalParts.
const featureBasicBlock, featureErrno = 2, 3

// The values of corpusEntry.priority, other than 0.
const (
	failedInNewCode          = 1
	failedWithProgress       = 3 // in new code, and with EFAULT or with a comparison that is equal for the first time
	succeededWithNewEquality = 4
	succeededInNewCode       = 5
)

// corpusEntry is a trial that added coverage.
type corpusEntry struct {
	*trial
	score int
	// priority says how likely it is that mutating the call reaches more code.
	priority int
	skip     bool // nextInCorpus skips the entry
}

// corpus has the calls that are worth mutating.
type corpus struct {
	features       map[coverageFeature]bool
	corpusEntries  []*corpusEntry
	mutated        map[string]bool // by the values of the call
	keptOneFailure bool
}

// coverageScore measures how far a call got into the driver.
func coverageScore(t *trial) (score int) {
	call := t.nativeCall()
	if call.trace == nil {
		return 0
	}

	for _, c := range call.trace.comparisons {
		score += bits.OnesCount(equalParts(c))
	}
	return score + len(call.trace.basicBlocks)
}

// equalParts splits a comparison's operands into 16-bit parts. Bit i of the result is set if part i is the same in
// both, and is not zero.
func equalParts(e event) (equal uint) {
	for i := 0; i < 4 && !isKernelAddress(e.leftOperand); i++ {
		if part := uint16(e.leftOperand >> (16 * i)); part != 0 && part == uint16(e.rightOperand>>(16*i)) {
			equal |= 1 << i
		}
	}
	return equal
}

func (c *corpus) addIfNew(f coverageFeature) bool {
	if c.features == nil {
		c.features, c.mutated = map[coverageFeature]bool{}, map[string]bool{}
	}

	known := c.features[f]
	c.features[f] = true
	return !known
}

// noteFeatures reports what a call did for the first time. newCompareResult is set for any new result of a comparison
// (less, equal or greater).
func (c *corpus) noteFeatures(call *call) (newCode, newEquality, newCompareResult bool) {
	newCode = c.addIfNew(coverageFeature{uint64(call.errno), featureErrno})
	if call.trace != nil {
		for _, b := range call.trace.basicBlocks {
			newCode = c.addIfNew(coverageFeature{b.address, featureBasicBlock}) || newCode
		}
		for _, e := range call.trace.comparisons {
			result := cmp.Compare(e.leftOperand, e.rightOperand) + 8*int(equalParts(e))
			if c.addIfNew(coverageFeature{e.address, result}) {
				newEquality, newCompareResult = newEquality || e.leftOperand == e.rightOperand, true
			}
		}
	}
	return newCode, newEquality, newCompareResult
}

// passesBadPointer reports whether a trial changed a pointer so that it points at no buffer.
func (t *trial) passesBadPointer() bool {
	return t.changedField != noField && t.testedStep().command.fields[t.changedField].kind == uapi.Pointer &&
		!isPointeeAddress(t.values()[t.changedField])
}

func (c *corpus) addToCorpus(t *trial) {
	call := t.nativeCall()
	if call.errno == syscall.EFAULT && t.passesBadPointer() {
		return // the page fault handler runs much code, but a bad pointer gets no further into the driver
	}

	newCode, newEquality, newCompareResult := c.noteFeatures(call)
	entry := &corpusEntry{trial: t, score: coverageScore(t)}
	switch {
	case call.blocked, !newCode && !newCompareResult && t.parent != nil:
		return
	case call.ok() && newCode:
		entry.priority = succeededInNewCode
	case call.ok() && newEquality:
		entry.priority = succeededWithNewEquality
	case newCode && (newEquality || call.errno == syscall.EFAULT):
		entry.priority = failedWithProgress
	case newCode:
		entry.priority = failedInNewCode
	case !call.ok() && !newCompareResult && call.trace != nil:
		// Keep one more call that failed in the same way, in case the code that refused it is not traced.
		entry.skip, c.keptOneFailure = c.keptOneFailure, true
	}
	c.corpusEntries = append(c.corpusEntries, entry)
}

// nextInCorpus returns the entry that compare ranks highest, of those whose fields have not been mutated yet, or nil.
// Of equal entries it takes the newest.
func (c *corpus) nextInCorpus(compare func(x, y *corpusEntry) int) (next *corpusEntry) {
	for _, e := range c.corpusEntries {
		if !e.skip && !c.mutated[e.key()] && (next == nil || compare(e, next) >= 0) {
			next = e
		}
	}

	if next != nil {
		next.skip = true
	}
	return next
}

// key is equal for two trials that have the same field values and the same number of preparing calls.
func (t *trial) key() string { return fmt.Sprint(len(t.prerequisites), t.values()) }

// successWithMostCoverage returns the call that ran the most code of those that succeeded, or nil.
func (c *corpus) successWithMostCoverage() *trial {
	if found := c.withMostCoverage(1, (*trial).ok); len(found) > 0 {
		return found[0]
	}
	return nil
}

// withMostCoverage returns the calls that ran the most code, of those that pass a test.
func (c *corpus) withMostCoverage(count int, test func(*trial) bool) (trials []*trial) {
	sorted := slices.SortedStableFunc(slices.Values(c.corpusEntries), func(x, y *corpusEntry) int {
		return y.score - x.score
	})
	for _, e := range sorted {
		if test(e.trial) && len(trials) < count {
			trials = append(trials, e.trial)
		}
	}
	return trials
}

// successfulTrials returns up to count successful calls: s.bestTrial, the call that sets the fewest fields, and then
// calls that took other paths through the driver.
func (s *search) successfulTrials(count int) []*trial {
	found := []*trial{s.bestTrial}
	add := func(t *trial) {
		if len(found) < count && !slices.ContainsFunc(found, func(old *trial) bool { return old.key() == t.key() }) {
			found = append(found, t)
		}
	}

	add(s.withFewestValues())
	for priority := succeededInNewCode; priority >= 0; priority-- {
		for _, e := range s.corpusEntries {
			if e.ok() && e.priority == priority {
				add(e.trial)
			}
		}
	}
	return found
}

// withFewestValues returns the successful call that sets the fewest fields.
func (s *search) withFewestValues() *trial {
	fewest := s.bestTrial
	for _, e := range s.corpusEntries {
		if e.ok() && len(e.values()) < len(fewest.values()) {
			fewest = e.trial
		}
	}
	return fewest
}
