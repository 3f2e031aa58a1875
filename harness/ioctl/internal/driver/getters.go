package driver

import (
	"bytes"
	"maps"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// This file chooses the getters: ioctls that read the driver's state back after each test call, to show what the driver
// received.

const maxGetters = 24

// getter is a native call that reads the driver's state.
type getter struct {
	*discoveredIoctl
	values values
	// sourceFields maps each field that selects what to read to the tested ioctl's field of the same name.
	sourceFields map[int]int
}

// readback has the getters of a search. Element n-1 is the one with step.getter n.
type readback struct {
	getters []getter
	// lastRead has each getter's last result. affected has the getters whose result has changed.
	lastRead map[int]*call
	affected map[int]bool
}

// initGetters chooses the getters, and reads the state from before the first call.
func (s *search) initGetters() {
	s.lastRead, s.affected = map[int]*call{}, map[int]bool{}
	limit := s.session.maxRelatedIoctls(s.pick(byEffort{discovering: 0, brief: maxGetters / 2, thorough: maxGetters}))
	for _, other := range s.otherIoctls {
		if !other.isGetter || len(s.getters) >= limit {
			continue
		}

		s.getters = append(s.getters, getter{discoveredIoctl: other, values: other.fewestValues})
		if other.hasPointeeOrUnknownLength() && !maps.Equal(other.fewestValues, other.valuesWithoutOutputs) {
			s.getters = append(s.getters, getter{discoveredIoctl: other, values: other.valuesWithoutOutputs})
		}
		if sourceFields := fieldsWithSameName(other.command, other.inputFields, s.command); len(sourceFields) > 0 {
			s.getters = append(s.getters, getter{other, other.valuesWithoutOutputs, sourceFields})
		}
	}

	if steps := s.getterSteps(nil, allGetters); len(steps) > 0 {
		s.run(s.helperTrial(initialState, steps...))
	}
}

const initialState = "the state before any call"

func (a *argument) hasPointeeOrUnknownLength() bool { return len(a.buffers) > 1 || !a.hasGuardPage }

// fieldsWithSameName pairs some fields of one command with the fields of another that have the same names.
func fieldsWithSameName(to *command, fields []int, from *command) map[int]int {
	sourceFields := map[int]int{}
	for _, i := range fields {
		f := &to.fields[i]
		source := slices.IndexFunc(from.fields, func(other field) bool { return other.member == f.member })
		if source >= 0 && f.member != "" && f.arrayIndex == 0 && f.kind != uapi.Pointer && !f.reserved &&
			f.buffer == argumentBuffer {
			sourceFields[i] = source
		}
	}
	return sourceFields
}

// withCopiedFields returns v with some values copied from source. sourceFields maps each field of c to the field of
// source to copy.
func (c *command) withCopiedFields(v values, sourceFields map[int]int, source values) values {
	for _, i := range slices.Sorted(maps.Keys(sourceFields)) {
		if value, isSet := source[sourceFields[i]]; isSet && c.isValidForBothABIs(i, value) &&
			!isPointeeAddress(value) {
			v = c.withValue(v, i, value)
		}
	}
	return v
}

func isPointeeAddress(value int64) bool {
	return value >= firstPointeeAddress && value < argumentsStart
}

// The values of getterSteps's parameter all.
const allGetters, onlyAffectedGetters = true, false

// getterSteps returns the calls that read the state back after a call with some values.
func (r *readback) getterSteps(sent values, all bool) (steps []step) {
	for i, g := range r.getters {
		if all || r.affected[i+1] {
			v := g.withCopiedFields(g.values, g.sourceFields, sent)
			steps = append(steps, step{command: g.command, values: v, byNativeHelper: true, getter: i + 1})
		}
	}
	return steps
}

// dequeueSteps returns calls of the getters that may remove what they return. They empty the driver's queue after a
// call whose effect is not read back. Otherwise the queue could fill up, or return that call's values after a later
// call.
func (r *readback) dequeueSteps() (steps []step) {
	for i, g := range r.getters {
		if r.affected[i+1] && g.sourceFields == nil && (!isNamedLikeGetter(g.name) || len(g.prerequisites) > 0) {
			steps = append(steps, step{command: g.command, values: g.values, byNativeHelper: true})
		}
	}
	return steps
}

func (r *readback) noteReadback(st *step, c *call) {
	if st.getter == notAGetter {
		return
	}
	if last := r.lastRead[st.getter]; last != nil && !sameNativeResults(last, c) {
		r.affected[st.getter] = true
	}
	r.lastRead[st.getter] = c
}

func sameNativeResults(x, y *call) bool {
	return x.errno == y.errno && x.result == y.result && slices.EqualFunc(x.after, y.after, bytes.Equal)
}
