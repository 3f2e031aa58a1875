package harness

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/report"
)

func TestVerdictFollowsFromAssertionsAndKnownDeviations(t *testing.T) {
	facts := Facts{prefix: "probe.", values: report.Facts{"errno": report.Text("ENOTTY"), "count": report.Int(3)}}
	knownBug := func(wrongFacts report.Facts) known.List { return known.List{{Facts: wrongFacts, Reason: "a bug"}} }
	knownENOTTY := knownBug(report.Facts{"probe.errno": report.Text("ENOTTY")})
	passes := func() { Expect(facts).To(HaveFact("count", Equal(3))) }
	fails := func() { Expect(facts).To(HaveFact("errno", NoError)) }

	for name, c := range map[string]struct {
		body       func()
		deviations known.List
		strict     bool
		want       report.Outcome
		message    string
	}{
		"a correct fact": {body: passes, want: report.Pass},
		"a wrong fact": {
			body: fails, want: report.Fail, message: `probe.errno: saw "ENOTTY", expected to equal none`,
		},
		"no assertion":              {body: func() {}, want: report.Error, message: "asserted nothing"},
		"no assertion about a fact": {body: func() { Expect(1).To(Equal(1)) }, want: report.Error},
		"empty Want":                {body: func() { Expect(facts).To(HaveFacts(Want{})) }, want: report.Fail},
		"missing fact": {
			body: func() { Expect(facts).NotTo(HaveFact("typo", Yes)) }, want: report.Fail,
			message: "no fact probe.typo",
		},
		"missing integer": {body: func() { passes(); facts.Int("errno") }, want: report.Fail},
		"missing text":    {body: func() { passes(); facts.Text("typo") }, want: report.Fail},
		"more facts than the reference": {body: func() {
			Expect(facts).To(SameFactsAs(Facts{values: report.Facts{"count": report.Int(3)}}))
		}, want: report.Fail},
		"same facts": {body: func() { Expect(facts).To(SameFactsAs(facts)) }, want: report.Pass},
		"panic":      {body: func() { passes(); panic("oh") }, want: report.Error, message: "panicked: oh"},
		"failure before a skip": {
			body: func() { fails(); panic(&session.Abort{Outcome: report.Skip}) }, want: report.Fail,
		},

		"a known deviation": {
			body: func() { fails(); passes() }, deviations: knownENOTTY, want: report.Known, message: "a bug",
		},
		"a known deviation with --strict": {
			body: fails, deviations: knownENOTTY, strict: true, want: report.Fail, message: "--strict",
		},
		"a deviation that is fixed": {body: passes, deviations: knownENOTTY, want: report.Fixed},
		"the deviation lists a different wrong value": {
			body: fails, deviations: knownBug(report.Facts{"probe.errno": report.Text("EINVAL")}), want: report.Fail,
		},
		"partly matching deviation": {
			body:       fails,
			deviations: knownBug(report.Facts{"probe.errno": report.Text("ENOTTY"), "probe.count": report.Int(3)}),
			want:       report.Fail,
		},
		"a known deviation with --strict, and then a skip": {
			body:       func() { fails(); panic(&session.Abort{Outcome: report.Skip}) },
			deviations: knownENOTTY, strict: true,
			want: report.Fail,
		},
		"a wrong fact that no deviation lists, and then an error": {
			body:       func() { fails(); panic(&session.Abort{Outcome: report.Error}) },
			deviations: knownBug(report.Facts{"probe.count": report.Int(4)}), want: report.Fail,
		},
		"partly matching deviation, and then an error": {
			body:       func() { fails(); panic(&session.Abort{Outcome: report.Error}) },
			deviations: knownBug(report.Facts{"probe.errno": report.Text("ENOTTY"), "probe.count": report.Int(4)}),
			want:       report.Error,
		},
		"a known deviation, and then another wrong fact": {
			body:       func() { fails(); Expect(facts).To(HaveFact("count", Equal(4))) },
			deviations: knownENOTTY, want: report.Fail,
		},
		"a known deviation, and then a failure that is not about a fact": {
			body: func() { fails(); Expect(1).To(Equal(2)) }, deviations: knownENOTTY, want: report.Fail,
		},
		"a known deviation, and then a crash": {
			body: func() { fails(); panic(session.Failf("died")) }, deviations: knownENOTTY, want: report.Fail,
		},
		"a known wrong fact stops And before its other matchers run": {body: func() {
			Expect(facts).To(And(HaveFact("errno", NoError), HaveFact("count", Equal(4))))
		}, deviations: knownENOTTY, want: report.Fail},
	} {
		if got, message := session.RecordAssertions(c.body).
			Verdict(c.deviations, c.strict); got != c.want ||
			!strings.Contains(message, c.message) {
			t.Errorf("%s: got %s with %q, want %s with %q", name, got, message, c.want, c.message)
		}
	}
}
