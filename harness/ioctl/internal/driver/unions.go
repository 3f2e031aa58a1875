package driver

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// A header does not say which member of a union the driver uses. If the union's layout differs between the sides and a
// trial fills another member, even a correct driver receives different data. So each member is tried with each value
// of the other fields, and a difference counts only if no member matches what the driver did.

const maxUnionMembers = 24

var selectorName = regexp.MustCompile(`(?i)type|kind|tag|cmd|op|mode|which|sel|id$|class|format|flag|event|action|what`)

// selectors returns the fields that may say which member is in use, in the union that contains the given member.
func (c *command) selectors(member int) (found []int) {
	start := slices.IndexFunc(c.fields, func(f field) bool {
		return c.unionMembers[f.unionMember].union == c.unionMembers[member].union
	})
	if start < 0 {
		return nil
	}

	for i := range c.fields {
		f, first := &c.fields[i], &c.fields[start]
		if f.unionMember == 0 && !f.reserved && f.kind != uapi.Pointer && f.index == first.index &&
			(i == 0 || i == start-1 || selectorName.MatchString(f.member)) {
			found = append(found, i)
		}
	}
	return found
}

// outsideUnions returns the values of the fields that no union member contains or points at.
func (c *command) outsideUnions(v values) values {
	outside := values{}
	maps.Copy(outside, v)
	maps.DeleteFunc(outside, func(i int, _ int64) bool { return c.enclosingMember(&c.fields[i]) != 0 })
	return outside
}

// exploreUnions fills each union member in turn, for each value of the other fields that leads to other code or that
// may select a member.
func (s *search) exploreUnions() {
	if len(s.unionMembers) == 1 || s.ignoresInput() {
		return
	}

	for i, context := range s.unionContexts() {
		if i > 0 && s.session.testsStockCode() && s.isCutShort() {
			break
		}

		var seeds []*trial
		for member := 1; member < min(len(s.unionMembers), maxUnionMembers); member++ {
			name := context.name + " and large numbers in " + s.unionMembers[member].name
			seed := s.repeat(&trial{name: name,
				steps: []step{{values: s.filled(context.values, member, true, s.firstMarker)}}})
			if len(s.run(seed)) > 0 && !seed.ok() {
				name = context.name + " and small numbers in " + s.unionMembers[member].name
				seed = s.repeat(&trial{name: name,
					steps: []step{{values: s.filled(context.values, member, true, s.smallNumber)}}})
				s.run(seed)
			}
			if seed.firstRun != nil && seed.unionMember() == member {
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

func (s *search) exploreMember(seed *trial) {
	member := seed.unionMember()
	if !seed.ok() && s.canVary() && (s.selectorNamesMember(seed) || depthOf(seed) > depthOf(s.best)/2) {
		children := s.vary(seed, toSucceed, member)
		if at := slices.IndexFunc(children, (*trial).ok); at >= 0 {
			seed = children[at]
		}
	}
	if !seed.ok() {
		return
	}

	v := s.filled(s.outsideUnions(seed.values()), member, true, s.extremeMarker)
	extreme := s.repeat(&trial{name: seed.name + ", made negative or very large", steps: []step{{values: v}}})
	if s.memberTrials = append(s.memberTrials, seed); s.succeeds(extreme) {
		s.memberTrials = append(s.memberTrials, extreme)
	}

	if s.effort != discovering && (s.canVary() || s.selectorNamesMember(seed)) {
		s.vary(seed, toCompareBriefly, member)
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
		if len(contexts) < s.effort.pick(6, 4, 12) && !slices.ContainsFunc(contexts, isSame) {
			contexts = append(contexts, unionContext{name, v})
		}
	}

	selectors := s.selectors(1)
	named := slices.IndexFunc(selectors, func(i int) bool { return selectorName.MatchString(s.fields[i].member) })
	if len(selectors) > 0 {
		index := selectors[max(named, 0)]
		var trials []*trial
		for _, value := range slices.Concat(s.constantsFor(&s.fields[index], 8, false), []int64{0, 1, 2, 3, 4},
			s.candidates[index]) {
			if s.accepts(index, value) {
				trials = append(trials, s.child(s.best, index, value))
			}
		}

		// A valid selector fails if the union has the wrong values, but it runs more code than an invalid selector.
		trials = s.run(trials...)
		for _, t := range trials {
			if t.ok() || slices.ContainsFunc(trials, func(other *trial) bool { return depthOf(other) < depthOf(t) }) &&
				slices.Contains(s.candidates[index], t.values()[index]) && t.values()[index] < 64 {
				add(t.name, t.values())
			}
		}
	}

	for _, t := range s.successes(4) {
		add(t.name, t.values())
	}
	return contexts
}

// extent returns the end of the last native field of a union member, in bits.
func (c *command) extent(member int) (end int64) {
	for i := range c.fields {
		if c.fields[i].unionMember == member {
			end = max(end, c.fields[i].end())
		}
	}
	return end
}

// contextOf identifies the values of a trial outside its unions.
func (c *command) contextOf(t *trial) string {
	outside := c.outsideUnions(t.values())
	maps.DeleteFunc(outside, func(_ int, value int64) bool { return value == 0 })
	return fmt.Sprint(outside)
}
