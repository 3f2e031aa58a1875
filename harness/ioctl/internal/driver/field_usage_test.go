package driver

import (
	"strings"
	"testing"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

func TestFieldUsageExcusesOnlyTheNamedField(t *testing.T) {
	sets := func(start, length int64) fakeDriver { return fakeDriver{fields: values{0: start, 1: length}} }
	unused := func(name string) uapi.FieldUsage { return uapi.FieldUsage{Unused: uapi.FieldNames{name}} }
	dependsOnABI := func(name string) uapi.FieldUsage { return uapi.FieldUsage{ABIDependent: uapi.FieldNames{name}} }
	for name, c := range map[string]struct {
		usage          uapi.FieldUsage
		native, compat fakeDriver
		want           string
	}{
		"unused and zero":                 {unused("length"), sets(5, 0), sets(5, 0), "translated"},
		"another field is unused":         {unused("len"), sets(5, 0), sets(5, 0), "inconclusive"},
		"listed as unused, but it is set": {unused("length"), sets(5, 6), sets(5, 0), "broken"},
		"depends on the ABI":              {dependsOnABI("start"), sets(5, 6), sets(9, 6), "translated"},
		"another field depends on it":     {dependsOnABI("start"), sets(5, 6), sets(5, 7), "broken"},
	} {
		span := spanCommand()
		span.layoutPerABI[native].Usage = c.usage
		if got := verdictOf(span, []fakeDriver{c.native}, c.compat); string(got.Verdict) != c.want {
			t.Errorf("%s: got %s: %s; want %s", name, got.Verdict, got.Evidence, c.want)
		}
	}
}

func TestOnlyTheUnionMemberInUseHasFields(t *testing.T) {
	for usedMember, want := range map[string]string{"": "mtu address", "mtu": "mtu", "other": "mtu address"} {
		view := func(long int64) uapi.View {
			return uapi.View{
				Usage: uapi.FieldUsage{UnionMembers: []string{usedMember}},
				Argument: &uapi.Type{Kind: uapi.Union, Size: long, Members: []uapi.Member{
					{Name: "mtu", Type: &uapi.Type{Kind: uapi.Signed, Size: 4}},
					{Name: "address", Type: &uapi.Type{Kind: uapi.Signed, Size: long}},
				}},
			}
		}

		var names []string
		for _, f := range newArgument([2]uapi.View{view(8), view(4)}, nil, nil).fields {
			names = append(names, f.name())
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("with the member %q in use, the fields are %q, not %q", usedMember, got, want)
		}
	}
}

func TestSecondsMayDifferOnlySlightlyAndInAVaryingTimestamp(t *testing.T) {
	c := comparison{nondeterministic: map[string]bool{"now.tv_nsec": true}}
	for _, test := range []struct {
		key  string
		x, y int64
		want bool
	}{
		{"now.tv_sec", 13, 14, true}, {"now.tv_sec", 13, 0, false}, {"now.tv_sec", 13, 1300, false},
		{"timeout.tv_sec", 13, 14, false},
	} {
		if got := c.differBySeconds(test.key, test.x, test.y); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
