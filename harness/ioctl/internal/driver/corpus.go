package driver

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"syscall"
)

// feature is something that a call did: it ran a basic block, made a comparison with some result, or gave an errno.
type feature struct {
	address uint64
	result  int
}

// The values of feature.result for a basic block and for an errno. Those for a comparison come from cmp.Compare.
const ranBlock, gaveErrno = 2, 3

// The values of corpusEntry.priority, other than 0.
const (
	failedInNewCode          = 1
	failedWithProgress       = 3 // in new code, and with EFAULT or with a comparison that is equal for the first time
	succeededWithNewEquality = 4
	succeededInNewCode       = 5
)

// corpusEntry is a trial that showed a new feature.
type corpusEntry struct {
	*trial
	depth int
	// priority says how likely it is that varying the call reaches more code.
	priority int
	taken    bool // nextInCorpus skips the entry
}

// corpus has the calls that are worth varying.
type corpus struct {
	features       map[feature]bool
	entries        []*corpusEntry
	varied         map[string]bool // by the values of the call
	keptOneFailure bool
}

// depthOf measures how far a call got into the driver.
func depthOf(t *trial) (depth int) {
	call := t.call()
	if call.trace == nil {
		return 0
	}

	for _, c := range call.trace.comparisons {
		depth += bits.OnesCount(equalParts(c))
	}
	return depth + len(call.trace.blocks)
}

// equalParts has a bit for each 16 bits of a comparison that are equal and not zero.
func equalParts(e event) (equal uint) {
	for i := 0; i < 4 && !isKernelAddress(e.first); i++ {
		if part := uint16(e.first >> (16 * i)); part != 0 && part == uint16(e.second>>(16*i)) {
			equal |= 1 << i
		}
	}
	return equal
}

func (c *corpus) addIfNew(f feature) bool {
	if c.features == nil {
		c.features, c.varied = map[feature]bool{}, map[string]bool{}
	}

	known := c.features[f]
	c.features[f] = true
	return !known
}

// noteFeatures reports what a call did for the first time. newOrder is set for any new result of a comparison.
func (c *corpus) noteFeatures(call *call) (newCode, newEquality, newOrder bool) {
	newCode = c.addIfNew(feature{uint64(call.errno), gaveErrno})
	if call.trace != nil {
		for _, b := range call.trace.blocks {
			newCode = c.addIfNew(feature{b.address, ranBlock}) || newCode
		}
		for _, e := range call.trace.comparisons {
			if c.addIfNew(feature{e.address, cmp.Compare(e.first, e.second) + 8*int(equalParts(e))}) {
				newEquality, newOrder = newEquality || e.first == e.second, true
			}
		}
	}
	return newCode, newEquality, newOrder
}

func (c *corpus) addToCorpus(t *trial) {
	call := t.call()
	newCode, newEquality, newOrder := c.noteFeatures(call)
	entry := &corpusEntry{trial: t, depth: depthOf(t)}
	switch {
	case call.blocked, !newCode && !newOrder && t.parent != nil:
		return
	case call.ok() && newCode:
		entry.priority = succeededInNewCode
	case call.ok() && newEquality:
		entry.priority = succeededWithNewEquality
	case newCode && (newEquality || call.errno == syscall.EFAULT):
		entry.priority = failedWithProgress
	case newCode:
		entry.priority = failedInNewCode
	case !call.ok() && !newOrder && call.trace != nil:
		// Keep one more call that failed in the same way, in case the code that refused it is not traced.
		entry.taken, c.keptOneFailure = c.keptOneFailure, true
	}
	c.entries = append(c.entries, entry)
}

// nextInCorpus returns the entry that compare ranks highest, of those whose fields have not been varied yet, or nil. Of
// equal entries it takes the newest.
func (c *corpus) nextInCorpus(compare func(x, y *corpusEntry) int) (next *corpusEntry) {
	for _, e := range c.entries {
		if !e.taken && !c.varied[e.key()] && (next == nil || compare(e, next) >= 0) {
			next = e
		}
	}

	if next != nil {
		next.taken = true
	}
	return next
}

// key is the same for two trials with the same values after the same preparation.
func (t *trial) key() string { return fmt.Sprint(len(t.prerequisites), t.values()) }

// deepestSuccess returns the call that ran the most code of those that succeeded, or nil.
func (c *corpus) deepestSuccess() *trial {
	if deepest := c.deepest(1, (*trial).ok); len(deepest) > 0 {
		return deepest[0]
	}
	return nil
}

// deepest returns the calls that ran the most code, of those that pass a test.
func (c *corpus) deepest(count int, test func(*trial) bool) (trials []*trial) {
	sorted := slices.SortedStableFunc(slices.Values(c.entries), func(x, y *corpusEntry) int {
		return y.depth - x.depth
	})
	for _, e := range sorted {
		if test(e.trial) && len(trials) < count {
			trials = append(trials, e.trial)
		}
	}
	return trials
}

// successes returns up to count successful calls: s.best, the call that sets the fewest fields, and then calls that
// took other paths through the driver.
func (s *search) successes(count int) []*trial {
	found := []*trial{s.best}
	add := func(t *trial) {
		if len(found) < count && !slices.ContainsFunc(found, func(old *trial) bool { return old.key() == t.key() }) {
			found = append(found, t)
		}
	}

	add(s.withFewestValues())
	for priority := succeededInNewCode; priority >= 0; priority-- {
		for _, e := range s.entries {
			if e.ok() && e.priority == priority {
				add(e.trial)
			}
		}
	}
	return found
}

// withFewestValues returns the successful call that sets the fewest fields.
func (s *search) withFewestValues() *trial {
	fewest := s.best
	for _, e := range s.entries {
		if e.ok() && len(e.values()) < len(fewest.values()) {
			fewest = e.trial
		}
	}
	return fewest
}
