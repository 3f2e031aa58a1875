package driver

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// A header does not say which member of a union the driver uses. If the union's layout differs between the native and
// the 32-bit caller and a trial fills another member, even a correct driver receives different data. So each member is
// tried with each value of the other fields, and a difference counts only if no member matches what the driver did.

const maxUnionMembers = 24

var selectorNamePattern = regexp.MustCompile(
	`(?i)type|kind|tag|cmd|op|mode|which|sel|id$|class|format|flag|event|action|what`)

// indexUnions finds the fields, the siblings and the selectors of each union member. They are needed for each array
// element in each trial, which is too often to search for them.
func (a *argument) indexUnions() {
	for i := range a.fields {
		if f := &a.fields[i]; f.unionMember != noUnionMember {
			m := &a.unionMembers[f.unionMember]
			m.fields, m.endBit = append(m.fields, i), max(m.endBit, f.nativeEndBit())
		}
	}

	membersOfUnion := map[string][]int{}
	for member := 1; member < len(a.unionMembers); member++ {
		union := a.unionMembers[member].union
		membersOfUnion[union] = append(membersOfUnion[union], member)
	}

	for _, members := range membersOfUnion {
		selectors, namedSelectors := a.findSelectors(members)
		for _, member := range members {
			m := &a.unionMembers[member]
			m.siblings, m.selectors, m.namedSelectors = members, selectors, namedSelectors
		}
	}
}

// findSelectors returns the fields that may say which of a union's members is in use: the argument's first field, the
// field before the union, and those whose names suggest it.
func (a *argument) findSelectors(members []int) (all, named []int) {
	start := slices.IndexFunc(a.fields, func(f field) bool { return slices.Contains(members, f.unionMember) })
	for i := 0; i < len(a.fields) && start >= 0; i++ {
		f := &a.fields[i]
		if f.unionMember != noUnionMember || f.reserved || f.kind == uapi.Pointer ||
			f.arrayIndex != a.fields[start].arrayIndex {
			continue
		}

		if selectorNamePattern.MatchString(f.member) {
			all, named = append(all, i), append(named, i)
		} else if i == 0 || i == start-1 {
			all = append(all, i)
		}
	}
	return all, named
}

// outsideUnions returns the values of the fields that no union member contains or points at.
func (c *command) outsideUnions(v values) values {
	outside := values{}
	maps.Copy(outside, v)
	maps.DeleteFunc(outside, func(i int, _ int64) bool { return c.enclosingMember(&c.fields[i]) != noUnionMember })
	return outside
}

// exploreUnions fills each union member in turn, for each value of the other fields that leads to other code or that
// may select a member.
func (s *search) exploreUnions() {
	if len(s.unionMembers) == 1 || s.ignoresInput() {
		return
	}

	for i, context := range s.unionContexts() {
		if i > 0 && s.session.testsDebianKernelOnly() && s.isPastSoftDeadline() {
			break
		}

		var seeds []*trial
		for member := 1; member < min(len(s.unionMembers), maxUnionMembers); member++ {
			name := context.name + " and large numbers in " + s.unionMembers[member].name
			seed := s.newTrialWithAllGetters(name,
				s.withAllFieldsSet(context.values, member, integersPointAtBuffers, s.firstMarker))
			if len(s.run(seed)) > 0 && !seed.ok() {
				name = context.name + " and small numbers in " + s.unionMembers[member].name
				seed = s.newTrialWithAllGetters(name,
					s.withAllFieldsSet(context.values, member, integersPointAtBuffers, s.smallNumber))
				s.run(seed)
			}
			if seed.firstNativeRun != nil && seed.unionMember() == member {
				seeds = append(seeds, seed)
			}
		}

		for _, seed := range seeds {
			s.exploreMember(seed)
		}
	}

	// To prepare other ioctls, prefer the trials whose selector constant is named after the member that they fill.
	slices.SortStableFunc(s.memberTrials, func(x, y *trial) int {
		return map[bool]int{true: 1}[s.selectorNamesMember(y)] - map[bool]int{true: 1}[s.selectorNamesMember(x)]
	})
}

// withEachUnionMember returns trials that repeat a failed call whose unions were empty, each with one member filled.
// The driver may have accepted the selector, and refused a member that is zero.
func (s *search) withEachUnionMember(failed *trial) (trials []*trial) {
	for member := 1; member < min(len(s.unionMembers), maxUnionMembers); member++ {
		if failed.unionMember() == noUnionMember {
			v := s.withAllFieldsSet(failed.values(), member, integersPointAtBuffers, s.smallNumber)
			name := failed.name + " and small numbers in " + s.unionMembers[member].name
			trials = append(trials, s.newTrialWithAllGetters(name, v))
		}
	}
	return trials
}

func (s *search) exploreMember(seed *trial) {
	member := seed.unionMember()
	if !seed.ok() && s.canMutate() &&
		(s.selectorNamesMember(seed) || coverageScore(seed) > coverageScore(s.bestTrial)/2) {
		mutations := s.mutateFields(seed, untilSuccess, member)
		if at := slices.IndexFunc(mutations, (*trial).ok); at >= 0 {
			seed = mutations[at]
		}
	}
	if !seed.ok() {
		return
	}

	v := s.withAllFieldsSet(s.outsideUnions(seed.values()), member, integersPointAtBuffers, s.extremeMarker)
	extreme := s.newTrialWithAllGetters(seed.name+", made negative or very large", v)
	if s.memberTrials = append(s.memberTrials, seed); s.succeeds(extreme) {
		s.memberTrials = append(s.memberTrials, extreme)
	}

	if s.effort != discovering && (s.canMutate() || s.selectorNamesMember(seed)) {
		s.mutateFields(seed, fewValues, member)
	}
}

// unionContext is one set of values for the fields outside the unions, such as the selector.
type unionContext struct {
	name   string
	values values
}

func (s *search) unionContexts() (contexts []unionContext) {
	add := func(name string, v values) {
		v = s.outsideUnions(v)
		isSame := func(old unionContext) bool { return maps.Equal(old.values, v) }
		if len(contexts) < s.pick(byEffort{discovering: 6, brief: 4, thorough: 12}) &&
			!slices.ContainsFunc(contexts, isSame) {
			contexts = append(contexts, unionContext{name, v})
		}
	}

	if selectors := slices.Concat(s.unionMembers[1].namedSelectors, s.unionMembers[1].selectors); len(selectors) > 0 {
		index := selectors[0]
		var trials []*trial
		for _, value := range slices.Concat(s.constantsFor(&s.fields[index], 8, false), []int64{0, 1, 2, 3, 4},
			s.candidates[index]) {
			if s.isValidForBothABIs(index, value) {
				trials = append(trials, s.trialWithField(s.bestTrial, index, value))
			}
		}

		// A valid selector fails if the union has the wrong values, but it runs more code than an invalid selector.
		trials = s.run(trials...)
		for _, t := range trials {
			if t.ok() || slices.ContainsFunc(trials,
				func(other *trial) bool { return coverageScore(other) < coverageScore(t) }) &&
				slices.Contains(s.candidates[index], t.values()[index]) && t.values()[index] < 64 {
				add(t.name, t.values())
			}
		}
	}

	for _, t := range s.successfulTrials(4) {
		add(t.name, t.values())
	}
	return contexts
}

// keyOfValuesOutsideUnions identifies the values of a trial outside its unions.
func (c *command) keyOfValuesOutsideUnions(t *trial) string {
	outside := c.outsideUnions(t.values())
	maps.DeleteFunc(outside, func(_ int, value int64) bool { return value == 0 })
	return fmt.Sprint(outside)
}
