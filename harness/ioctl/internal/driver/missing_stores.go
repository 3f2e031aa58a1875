package driver

import (
	"fmt"
	"maps"
	"slices"
)

// missingStore describes kernel memory that every native call changes and the 32-bit call does not write, although no
// single field decides its value: a flag, a counter, or the last elements of a long array. Otherwise it returns "".
func (c *comparison) missingStore() string {
	for _, t := range c.finished {
		if t.purpose != comparesStores || c.diverged[t] || t.unionMember() != 0 {
			continue
		}

		// If the caller in the native run does not write that memory either, then the address differs between
		// processes, and the missing store is no compat bug.
		if text := c.missingStoreIn(t, c.compatRun); text != "" && c.missingStoreIn(t, c.nativeRuns[0]) == "" {
			return fmt.Sprintf("with %s, a native call %s, and the 32-bit call does not", t.name, text)
		}
	}
	return ""
}

func (c *comparison) missingStoreIn(t *trial, r run) string {
	stores := storesOf(t, r.calls[t])
	if stores == nil {
		return ""
	}

	isLong := false
	for index := range c.blocks {
		isLong = isLong || t.step().tailCopies(index) > 0
	}

	for _, address := range slices.Sorted(maps.Keys(stores[secondNew])) {
		w := stores[secondNew][address]
		if stores[callerNew][address].mask != 0 || isKernelAddress(w.value) {
			continue
		}

		if c.holdsMarker(t, w) {
			if isLong && c.poisonsHeap && stores[firstNew][address] == w && stores[firstOld][address].mask == 0 {
				return "stores all the elements in kernel memory"
			}
		} else if line := c.lineOfStore(r.calls[t][t.samples[secondNew]].trace.storedBy[address]); line != "" &&
			isFlagOrCounter(stores[:callerNew], address) {
			return "changes kernel memory at " + line
		}
	}
	return ""
}

func (c *comparison) holdsMarker(t *trial, w word) bool {
	for i, value := range t.values() {
		if f := &c.fields[i]; f.width() >= 32 && isMarker(f, value) &&
			(uint32(value) == uint32(w.value) || uint32(value) == uint32(w.value>>32)) {
			return true
		}
	}
	return false
}

// isFlagOrCounter reports whether successive calls left the same non-zero number in a word, or each added the same
// amount to it.
func isFlagOrCounter(stores []map[uint64]word, address uint64) bool {
	step := stores[1][address].value - stores[0][address].value
	for i, written := range stores {
		if w := written[address]; w.value == 0 || w.value != stores[0][address].value+uint64(i)*step {
			return false
		}
	}
	return true
}

// lineOfStore returns the line in the user's modules that has an instruction, or "".
func (c *comparison) lineOfStore(lowerHalfOfAddress uint32) string {
	for _, module := range c.modules {
		if lines := module.Within(uint64(lowerHalfOfAddress-uint32(module.address)), 1); len(lines) > 0 {
			return lines[0].String()
		}
	}
	return ""
}
