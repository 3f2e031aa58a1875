package harness

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/report"
)

// Facts are the named values that one probe printed, or that one call such as ObserveInt recorded. Every fact is saved
// in the results, even if no assertion uses it.
type Facts struct {
	prefix string // added to each name in the results
	values report.Facts
	// incomplete is set if the probe died. A fact that it never printed then does not count as another failure.
	incomplete bool
}

// abortForMissing returns the panic value that ends a check which needs a missing fact.
func (f Facts) abortForMissing(kind, name string) *session.Abort {
	if _, found := f.values[name]; !found && f.incomplete {
		abort := session.Failf("the rest of the check did not run: it needs the fact %s%s", f.prefix, name)
		abort.ProbeDied = true
		return abort
	}
	return session.Failf("there is no %s fact %s%s", kind, f.prefix, name)
}

// Int returns an integer fact. If there is none, the check fails and ends.
func (f Facts) Int(name string) int {
	number, ok := f.values[name].AsInt()
	if !ok {
		panic(f.abortForMissing("integer", name))
	}
	return number
}

// Text returns a text fact. If there is none, the check fails and ends.
func (f Facts) Text(name string) string {
	value, found := f.values[name]
	text, ok := value.AsText()
	if !found || !ok {
		panic(f.abortForMissing("text", name))
	}
	return text
}

// These matchers are for the values that probe.h's fact_bool and fact_errno print.
var (
	Yes     = gomega.Equal("yes")
	No      = gomega.Equal("no")
	NoError = gomega.Equal("none")
)

// Want maps the name of a fact to a matcher. The matcher receives the value as an int or a string.
type Want map[string]types.GomegaMatcher

// Under applies the same matchers to several threads or calls, whose facts are named LABEL.NAME.
func Under(labels []string, want Want) Want {
	all := Want{}
	for _, label := range labels {
		for name, matcher := range want {
			all[label+"."+name] = matcher
		}
	}
	return all
}

// HaveFact succeeds if Facts hold a fact of that name and it matches.
func HaveFact(name string, matcher types.GomegaMatcher) types.GomegaMatcher {
	return HaveFacts(Want{name: matcher})
}

// HaveFacts is HaveFact for several facts. Unlike Gomega's And, it reports every
// one that is wrong. A missing fact fails even a negated assertion.
func HaveFacts(want Want) types.GomegaMatcher {
	session.Current.UnusedMatchers++
	return &factsMatcher{want: want}
}

// SameFactsAs succeeds if the facts equal the reference facts, such as those of the same probe built for the kernel's
// native ABI. Also assert that the reference facts are correct, because two identical failures would also match.
func SameFactsAs(reference Facts) types.GomegaMatcher {
	want := Want{}
	for name, value := range reference.values {
		want[name] = gomega.Equal(goValue(value))
	}
	session.Current.UnusedMatchers++
	return &factsMatcher{want: want, rejectExtraFacts: true, referenceIncomplete: reference.incomplete}
}

type factsMatcher struct {
	want Want
	// rejectExtraFacts means that a fact which is not in want is also a failure.
	rejectExtraFacts bool
	// referenceIncomplete means that the reference facts of SameFactsAs come from a probe that died.
	referenceIncomplete bool

	used                      bool
	comparedFacts, wrongFacts report.Facts
	messages                  []string
}

func (m *factsMatcher) Match(actual any) (bool, error) {
	facts, ok := actual.(Facts)
	if !ok || len(m.want) == 0 && !m.referenceIncomplete {
		return false, fmt.Errorf(
			"HaveFacts needs a Facts value and at least one expected fact; it got %T and %d names", actual, len(m.want),
		)
	}

	session.Current.Assertions++
	if !m.used {
		m.used = true
		session.Current.UnusedMatchers--
	}

	m.comparedFacts, m.wrongFacts, m.messages = report.Facts{}, report.Facts{}, nil
	for _, name := range slices.Sorted(maps.Keys(m.want)) {
		fullName := facts.prefix + name
		value, found := facts.values[name]
		if !found && facts.incomplete {
			session.Current.UnprintedFacts[fullName] = true
			continue
		} else if !found {
			return false, fmt.Errorf("there is no fact %s", fullName)
		}

		matched, err := m.want[name].Match(goValue(value))
		if err != nil {
			return false, fmt.Errorf("%s: %w", fullName, err)
		}

		if m.comparedFacts[fullName] = value; !matched {
			m.wrongFacts[fullName] = value
			m.messages = append(
				m.messages,
				fmt.Sprintf("%s: saw %s, expected %s", fullName, value, describeExpected(m.want[name], value)),
			)
		}
	}

	if m.rejectExtraFacts && !m.referenceIncomplete && len(facts.values) > len(m.comparedFacts) {
		return false, fmt.Errorf("%d facts were seen, and the reference has %d", len(facts.values), len(m.want))
	}
	return len(m.wrongFacts) == 0, nil
}

func (m *factsMatcher) FailureMessage(any) string {
	session.Current.RecordWrongFacts(m.wrongFacts)
	return strings.Join(m.messages, "\n")
}

func (m *factsMatcher) NegatedFailureMessage(any) string {
	session.Current.RecordWrongFacts(m.comparedFacts)
	return "saw values that were expected to differ: " + strings.Join(m.comparedFacts.Lines(), ", ")
}

func goValue(value report.Value) any {
	if number, ok := value.AsInt(); ok {
		return number
	}
	text, _ := value.AsText()
	return text
}

// describeExpected returns Gomega's failure message on one line, without the actual value.
func describeExpected(matcher types.GomegaMatcher, value report.Value) string {
	message := matcher.FailureMessage(goValue(value))
	if lines := strings.SplitN(message, "\n", 3); len(lines) == 3 && lines[0] == "Expected" {
		message = lines[2]
	}
	return strings.NewReplacer("<int>: ", "", "<string>: ", "").Replace(strutil.CollapseSpace(message))
}
