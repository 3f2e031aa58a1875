package driver

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

var (
	countName  = regexp.MustCompile(`(?i)count|cnt|num|(^|_)nr?($|_)|^n[a-z]+s$|capacity|^max|entries$`)
	limitName  = regexp.MustCompile(`MAX|LIMIT|NUM|COUNT|NR_|SIZE|LEN|DEPTH`)
	arrayIndex = regexp.MustCompile(`\[\d+\]`)
)

// tryCounts makes all the elements of each array valid, and then tries several element counts. These include the limits
// that the header defines, and the values that the driver compares the count with.
func (s *search) tryCounts() {
	hasArray := slices.ContainsFunc(s.fields, func(f field) bool { return f.index > 0 && f.width() > 8 })
	if !hasArray && len(s.blocks) == 1 || s.ignoresInput() {
		return
	}

	var longer *trial // has more elements than the best call
	for _, parent := range s.successes(s.effort.pick(0, 1, 4)) {
		name := parent.name + " and copies of the first element"
		uniform := s.repeat(&trial{name: name, steps: []step{{values: s.withEqualElements(parent)}}})
		if !s.succeeds(uniform) {
			continue
		}

		var children []*trial
		for _, i := range s.variableFields(uniform) {
			for _, count := range s.countsFor(i) {
				children = append(children, s.child(uniform, i, count))
			}
		}

		// A driver that silently drops elements does so at the highest counts.
		children = s.runWithControls(uniform, children)
		slices.Reverse(children)
		if trials := s.storeTrials(uniform, children); s.effort == thorough {
			s.run(trials[:min(len(trials), 6)]...)
		}

		for _, t := range children {
			f := &s.fields[t.changed]
			if t.ok() && countName.MatchString(f.member) && s.best.sent(f) < 2 && t.sent(f) <= flexibleArrayLength {
				longer = cmp.Or(longer, t)
			}
		}
	}

	if longer != nil && s.effort == thorough {
		s.vary(longer, toCompareBriefly, 0)
	}
}

// withEqualElements returns a trial's values, with each array's first element copied to its other elements.
func (c *command) withEqualElements(t *trial) values {
	v, byPath := values{}, map[string]*field{}
	maps.Copy(v, t.values())
	for i := range c.fields {
		f := &c.fields[i]
		byPath[f.path] = f
		first := byPath[arrayIndex.ReplaceAllString(f.path, "[0]")]
		isByte := f.width() == 8 && f.path[len(f.path)-1] == ']'
		if first == nil || first == f || isByte || !c.inUse(first.block, native, t.call().sent) {
			continue
		}

		value := t.sent(first)
		if first.target != 0 && f.target != 0 && value == c.blocks[first.target].address[native] {
			value = c.blocks[f.target].address[native]
		}

		delete(v, i)
		if f.unionMember == 0 && c.accepts(i, value) {
			v[i] = value
		}
	}
	return v
}

// countsFor returns, in rising order, the counts to try in a field that may hold one.
func (s *search) countsFor(index int) (counts []int64) {
	const maxLimits = 12
	f := &s.fields[index]
	isNamed := countName.MatchString(f.member) || sizeName.MatchString(f.member)
	if f.index > 0 || f.reserved || f.kind == uapi.Pointer ||
		!isNamed && (f.block != 0 || len(s.candidates[index]) == 0) {
		return nil
	}

	counts = []int64{2, flexibleArrayLength}
	for _, constant := range s.header.definitions[native].Constants {
		limit := int64(constant.Value)
		if isNamed && limit > 2 && limit <= bufferBytes && limitName.MatchString(constant.Name) &&
			len(counts) < 3*maxLimits && !slices.Contains(counts, limit) {
			counts = append(counts, limit-1, limit, limit+1)
		}
	}

	if rule, isSize := s.sizes[index]; isSize {
		for i := range counts {
			counts[i] = rule.size(native, counts[i])
		}
	} else if isNamed {
		counts = append(counts, 9, 17, 33, 65, 129, 257) // just over the usual sizes of a compat handler's array
	}

	counts = slices.DeleteFunc(append(counts, s.candidates[index]...), func(count int64) bool {
		return count < 2 || count > bufferBytes+1 || !s.accepts(index, count)
	})
	slices.Sort(counts)
	return slices.Compact(counts)
}

// withOneElement returns a trial's values, changed so that the driver should use one element of a block. It sets the
// fields beside the block's pointer to 1: those that are named like a count or a size and, with allFields, also all
// others that are not zero.
func (c *command) withOneElement(t *trial, index int, allFields bool) values {
	v := t.values()
	for i := range c.fields {
		f := &c.fields[i]
		isNamed := countName.MatchString(f.member) || sizeName.MatchString(f.member)
		if rule, isSize := c.sizes[i]; isSize {
			v = c.withValue(v, i, rule.size(native, 1))
		} else if c.mayHoldCount(f, index) && !isBufferAddress(t.sent(f)) && (isNamed || allFields && t.sent(f) != 0) &&
			(f.unionMember == 0 || f.unionMember == t.unionMember()) {
			v = c.withValue(v, i, 1)
		}
	}
	return v
}

// successWith returns the best successful call that passes a block, or nil.
func (s *search) successWith(index int) *trial {
	passes := func(t *trial) bool { return t.ok() && s.inUse(index, native, t.call().sent) }
	if passes(s.best) {
		return s.best
	} else if found := s.deepest(1, passes); len(found) > 0 {
		return found[0]
	}
	return nil
}

// tryArraysBeforeGuard passes each array with one element, which a guard page follows. That finds a compat handler that
// copies as many bytes as a native element has.
func (s *search) tryArraysBeforeGuard() {
	for index, b := range s.blocks {
		parent := s.successWith(index)
		if b.stride[native] == b.stride[compat] || parent == nil {
			continue
		}

		for _, allFields := range []bool{true, false} {
			v := s.withOneElement(parent, index, allFields)
			whole := s.repeat(&trial{name: "one element in " + displayPath(b.arrayPath), steps: []step{{values: v}}})
			if !s.succeeds(whole) {
				continue
			}

			// A handler may clear all of an output array, whose length is in a field with any name.
			if call := whole.call(); allFields || slices.Equal(call.sent[index], call.after[index]) {
				s.run(s.withCondition(whole, "a guard page after it", func(st *step) {
					st.placement, st.truncation = truncatedByGuard, s.truncateToOneElement(index)
				}))
			}
		}
	}
}

func (a *argument) truncateToOneElement(index int) truncation {
	result := truncation{block: index}
	for _, s := range sides {
		if result.bytes[s] = a.blocks[index].start[s] + a.blocks[index].stride[s]; index == 0 {
			result.bytes[s] = max(result.bytes[s], a.views[s].Size())
		}
	}
	return result
}

// hasCount reports whether a block is known to hold an array, and not a single struct behind a pointer.
func (a *argument) hasCount(index int) bool {
	return index == 0 || slices.ContainsFunc(a.fields, func(f field) bool {
		return a.mayHoldCount(&f, index) && countName.MatchString(f.member)
	})
}
