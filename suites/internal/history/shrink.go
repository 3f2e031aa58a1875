package history

import "slices"

// attemptCost is the time to start the interpreter, expressed as a number of steps.
const attemptCost = 20

// Shrink returns a shorter history (a script of loader calls and TLS accesses) for which stillFails is true. It stops
// when the histories that it has tried add up to `budget` steps.
func Shrink(script Script, budget int, stillFails func(Script) bool) Script {
	s := shrinker{best: script, budget: budget, stillFails: stillFails, passing: map[string]bool{}}
	for before := ""; before != s.best.String() && s.budget > 0; {
		before = s.best.String()
		s.shrinkList(s.best, func(list Script) Script { return list })
	}
	return s.best
}

type shrinker struct {
	best       Script
	budget     int
	stillFails func(Script) bool
	passing    map[string]bool // the text of each history that did not fail
}

func (s *shrinker) try(candidate Script) bool {
	if s.budget <= 0 {
		return false
	}

	candidate = withoutUnusedLibraries(candidate)
	text := candidate.String()
	if text == s.best.String() || s.passing[text] {
		return !s.passing[text]
	}

	s.budget -= attemptCost + candidate.Len()
	if !s.stillFails(candidate) {
		s.passing[text] = true
		return false
	}
	s.best = candidate
	return true
}

// withoutUnusedLibraries removes the top-level steps that write a library that no step can load.
func withoutUnusedLibraries(script Script) Script {
	used := map[int]bool{}
	for count := -1; count != len(used); {
		count = len(used)
		markUsed(script, used)
	}
	return slices.DeleteFunc(slices.Clone(script),
		func(s Step) bool { return s.Verb == WriteLibrary && !used[s.Library] })
}

func markUsed(script Script, used map[int]bool) {
	for _, step := range slices.Backward(script) {
		if step.Verb == Open || slices.Contains(step.Flags, Preloaded) {
			used[step.Library] = true
		}
		for _, needed := range step.Spec.Needs {
			if used[step.Library] {
				used[needed] = true
			}
		}
		markUsed(step.Body, used)
	}
}

// shrinkList shrinks the steps of the history or of one body (the steps nested in another step). historyWith returns
// the complete history with `list` replaced by its argument.
func (s *shrinker) shrinkList(list Script, historyWith func(Script) Script) Script {
	replace := func(from, to int, replacement ...Step) bool {
		candidate := slices.Concat(list[:from], replacement, list[to:])
		if !s.try(historyWith(candidate)) {
			return false
		}
		list = candidate
		return true
	}

	// Later steps depend on earlier ones, so go backwards.
	for length := (len(list) + 1) / 2; length > 0; length /= 2 {
		for to := len(list); to > 0; to -= length {
			replace(max(0, to-length), to)
		}
	}

	for i := len(list) - 1; i >= 0; i-- {
		if len(list[i].Body) > 0 && replace(i, i+1, list[i].Body...) {
			continue
		}

		for _, simplify := range simplifications {
			if step := simplify(list[i]); step.line() != list[i].line() {
				replace(i, i+1, step)
			}
		}

		// A dependency may show the bug without the library that needs it.
		for step, ok := s.openDependency(list[i]); ok && replace(i, i+1, step); {
			step, ok = s.openDependency(step)
		}

		withBody := func(body Script) Script {
			changed := slices.Clone(list)
			changed[i].Body = body
			return changed
		}
		list = withBody(s.shrinkList(list[i].Body, func(body Script) Script { return historyWith(withBody(body)) }))
	}
	return list
}

// openDependency changes an open step so that it opens the library's first dependency instead. ok is false if there is
// none, or if it has a higher number, which could mean a dependency cycle.
func (s *shrinker) openDependency(step Step) (_ Step, ok bool) {
	index := slices.IndexFunc(s.best, func(w Step) bool { return w.Verb == WriteLibrary && w.Library == step.Library })
	if step.Verb != Open || index < 0 || len(s.best[index].Spec.Needs) == 0 {
		return step, false
	}

	step.Library = s.best[index].Spec.Needs[0]
	return step, step.Library < s.best[index].Library
}

// simplifications must never change a step into one that fails on a correct libc. They keep the flag Preloaded, because
// musl can crash when it refuses a library. They also keep a thread's stack size, because the size that is needed
// depends on the start-up libraries.
var simplifications = []func(Step) Step{
	func(s Step) Step { s.Thread = 0; return s },
	func(s Step) Step { s.Spec.Needs, s.Spec.ImportsFrom = nil, 0; return s },
	func(s Step) Step { s.Spec.Align, s.Spec.AlignOffset = 0, 0; return s },
	func(s Step) Step {
		if s.Verb == Touch || s.Verb == TouchAll {
			s.Flags = []Flag{ByExport}
		} else {
			s.Flags = slices.DeleteFunc(slices.Clone(s.Flags), func(flag Flag) bool { return flag != Preloaded })
		}
		return s
	},
	func(s Step) Step {
		if s.Verb == Repeat {
			s.Count = min(s.Count, 8)
		}
		return s
	},
}
