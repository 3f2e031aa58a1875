package driver

import (
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// This file guesses from the header's constants which member of a union a selector (the field that says which member is
// in use) chooses.

// selectorNamesMember reports whether a trial's selector has the value of a constant that is named after the member
// that the trial fills, such as EVENT_RANGE for u.range.
func (c *command) selectorNamesMember(t *trial) bool {
	return t.unionMember() != noUnionMember && c.namesMember(t.nativeCall().sent, t.unionMember())
}

// namesMember reports whether a selector in a native argument has the value of a constant that is named after a member.
func (c *command) namesMember(memory memoryImage, member int) bool {
	return slices.ContainsFunc(c.unionMembers[member].namedSelectors, func(i int) bool {
		return c.valueNamesMember(c.fields[i].get(native, memory), member)
	})
}

// valueNamesMember reports whether a constant with the given value is named after a member. It caches its results,
// because a header can have thousands of constants, and it is called for each element of an array in each trial.
func (c *command) valueNamesMember(value int64, member int) bool {
	key := [2]int64{value, int64(member)}
	if answer, isKnown := c.valueNamesMemberCache[key]; isKnown {
		return answer
	}

	suffix := "_" + strings.ToUpper(c.unionMembers[member].name)
	c.valueNamesMemberCache[key] = slices.ContainsFunc(c.header.definitions[native].Constants,
		func(k uapi.Constant) bool {
			return int64(k.Value) == value &&
				(strings.HasSuffix(k.Name, suffix) || c.resemblesOnlyThisMember(k.Name, member))
		})
	return c.valueNamesMemberCache[key]
}

// resemblesOnlyThisMember reports whether a constant's name resembles that of just one member, as VALUE_BIG does
// as_big. That could be chance, so a constant with the same prefix must resemble another member.
func (c *command) resemblesOnlyThisMember(constant string, member int) bool {
	if c.resembledMember(constant, member) != member {
		return false
	}

	prefix := constant[:strings.LastIndex(constant, "_")+1]
	return prefix != "" && slices.ContainsFunc(c.header.definitions[native].Constants, func(other uapi.Constant) bool {
		lastWord, hasPrefix := strings.CutPrefix(other.Name, prefix)
		return hasPrefix && !strings.Contains(lastWord, "_") &&
			!slices.Contains([]int{0, member}, c.resembledMember(other.Name, member))
	})
}

// resembledMember looks in the union that contains sibling for a member whose name resembles a constant's last word. It
// returns that member if there is exactly one, and otherwise 0.
func (c *command) resembledMember(constant string, sibling int) int {
	lastWord := strings.ToLower(constant[strings.LastIndex(constant, "_")+1:])
	resembles := func(word string) bool {
		return word == lastWord || strings.HasSuffix(word, "64") && strings.HasSuffix(lastWord, "64")
	}

	members := slices.DeleteFunc(slices.Clone(c.unionMembers[sibling].siblings), func(member int) bool {
		return !slices.ContainsFunc(strings.Split(strings.ToLower(c.unionMembers[member].name), "_"), resembles)
	})
	if len(members) != 1 {
		return 0
	}
	return members[0]
}

var paddingNamePattern = regexp.MustCompile(`(?i)raw|pad|align|size`)

// isPaddingMember reports whether a member may be there only to give its union a size or an alignment.
func (a *argument) isPaddingMember(member int) bool {
	return paddingNamePattern.MatchString(a.unionMembers[member].name) ||
		!slices.ContainsFunc(a.unionMembers[member].fields, func(i int) bool {
			return !a.fields[i].reserved && a.fields[i].narrowerWidth() > 8
		})
}
