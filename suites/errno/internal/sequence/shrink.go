package sequence

import "slices"

// Shrink removes steps for as long as the sequence still fails. firstFailing runs the candidates, and returns the index
// of the first that fails, or -1.
func Shrink(sequence Sequence, firstFailing func([]Sequence) int) Sequence {
	// size is how many steps to remove at a time. 0 is the last attempt: remove one step and renumber the tasks.
	for size := max(len(sequence)/2, 1); len(sequence) > 0; {
		candidates := sequence.withoutRanges(max(size, 1))
		if size == 0 {
			candidates = withRenumberedTasks(candidates)
		}

		if failing := firstFailing(candidates); failing >= 0 {
			sequence, size = candidates[failing], max(size, 1)
		} else if size == 0 {
			break
		} else {
			size /= 2
		}
	}
	return sequence
}

// withoutRanges returns copies of the sequence, each with one range of consecutive steps removed.
func (s Sequence) withoutRanges(size int) (candidates []Sequence) {
	for end := len(s); end > 0; end -= size {
		candidates = append(candidates, slices.Concat(s[:max(end-size, 0)], s[end:]))
	}
	return candidates
}

// withRenumberedTasks returns copies of the sequences in which every task index from some value on is lowered by one.
// Removing a clone step removes a task, so without this renumbering the later steps would run in the wrong tasks.
func withRenumberedTasks(sequences []Sequence) (candidates []Sequence) {
	const maxCandidates = 60 // limits the output of the C program that runs the candidates

	for _, sequence := range sequences {
		for firstRenumbered := 1; firstRenumbered < maxLiveTasks; firstRenumbered++ {
			renumbered := slices.Clone(sequence)
			for i := range renumbered {
				if renumbered[i].task >= firstRenumbered {
					renumbered[i].task--
				}
			}
			candidates = append(candidates, renumbered)
		}
	}
	return candidates[:min(len(candidates), maxCandidates)]
}
