package driver

import (
	"bytes"
	"maps"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

const maxGetters = 24

// getter is a native call that reads the driver's state.
type getter struct {
	*discoveredIoctl
	values values
	// links has, for each field that selects what to read, the field of the tested ioctl that has the same name.
	links map[int]int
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
	for _, other := range s.others {
		if !other.isGetter || len(s.getters) >= s.session.relatedLimit(s.effort.pick(0, maxGetters/2, maxGetters)) {
			continue
		}

		s.getters = append(s.getters, getter{discoveredIoctl: other, values: other.fewestValues})
		if other.hasBuffers() && !maps.Equal(other.fewestValues, other.valuesWithoutOutputs) {
			s.getters = append(s.getters, getter{discoveredIoctl: other, values: other.valuesWithoutOutputs})
		}
		if links := sameNames(other.command, other.inputFields, s.command); len(links) > 0 {
			s.getters = append(s.getters, getter{other, other.valuesWithoutOutputs, links})
		}
	}

	if steps := s.getterSteps(nil, true); len(steps) > 0 {
		s.run(s.helperTrial(initialState, steps...))
	}
}

const initialState = "the state before any call"

func (a *argument) hasBuffers() bool { return len(a.blocks) > 1 || !a.guarded }

// sameNames pairs some fields of one command with the fields of another that have the same names.
func sameNames(to *command, fields []int, from *command) map[int]int {
	links := map[int]int{}
	for _, i := range fields {
		f := &to.fields[i]
		source := slices.IndexFunc(from.fields, func(other field) bool { return other.member == f.member })
		if source >= 0 && f.member != "" && f.index == 0 && f.kind != uapi.Pointer && !f.reserved && f.block == 0 {
			links[i] = source
		}
	}
	return links
}

// linked returns v with some values copied from source. links maps each field of c to the field of source to copy.
func (c *command) linked(v values, links map[int]int, source values) values {
	for _, i := range slices.Sorted(maps.Keys(links)) {
		if value, isSet := source[links[i]]; isSet && c.accepts(i, value) && !isBufferAddress(value) {
			v = c.withValue(v, i, value)
		}
	}
	return v
}

func isBufferAddress(value int64) bool { return value >= firstBuffer && value < argumentsStart }

// getterSteps returns the calls that read the state back after a call with some values.
func (r *readback) getterSteps(sent values, all bool) (steps []step) {
	for i, g := range r.getters {
		if all || r.affected[i+1] {
			v := g.linked(g.values, g.links, sent)
			steps = append(steps, step{command: g.command, values: v, byHelper: true, getter: i + 1})
		}
	}
	return steps
}

// dequeueSteps returns calls of the getters that may remove what they return. They follow a call whose effect is not
// read back, so that a queue neither fills up nor returns that call's values when a later call is read back.
func (r *readback) dequeueSteps() (steps []step) {
	for i, g := range r.getters {
		if r.affected[i+1] && g.links == nil && (!namesGetter(g.name) || len(g.prerequisites) > 0) {
			steps = append(steps, step{command: g.command, values: g.values, byHelper: true})
		}
	}
	return steps
}

func (r *readback) noteReadback(st *step, c *call) {
	if st.getter == 0 {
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

// readsBackNegative reports whether a getter returned a value in a field of the type long.
func (t *trial) readsBackNegative(value int64) bool {
	for i, st := range t.steps {
		if st.getter != 0 && slices.ContainsFunc(st.command.fields, func(f field) bool {
			return f.kind == uapi.Signed && f.bits[native] == 64 && f.get(native, t.firstRun[i].after) == value
		}) {
			return true
		}
	}
	return false
}
