package run

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2/types"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Labels may hold no slash, and amd64 is both an arch and an ABI.
func targetLabels(t target.Target) []string {
	return []string{t.Origin(), "arch:" + string(t.Arch), "abi:" + string(t.ABI), string(t.Libc)}
}

func checkLabels(check *harness.Check) []string {
	return []string{report.SuiteOf(check.ID), string(check.Level)}
}

// betweenLabels matches the rest of Ginkgo's filters: a regular expression, an operation on a set, or an operator.
var betweenLabels = regexp.MustCompile(`/[^/]*/|\w+\s*:\s*(?i:isEmpty|contains|consists|isSubset)(?:[^&|!(),/{]|\{[^}]*\})*|[&|!(),]`)

// parseLabelFilter refuses a word that is no label, which in "requird || tls" would drop checks in silence.
func (c Catalog) parseLabelFilter(filter string, targets []target.Target) (types.LabelFilter, error) {
	passes, err := types.ParseLabelFilter(filter)
	if err != nil {
		return nil, fmt.Errorf("the label filter %q does not parse; an example is 'required && !musl'", filter)
	}
	debians, err := target.Selection{Release: "all"}.Targets()
	if err != nil {
		return nil, err
	}
	labels := []string{string(harness.Required), string(harness.ImplementationDefined)}
	for _, t := range slices.Concat(debians, targets) {
		labels = append(labels, targetLabels(t)...)
	}
	for _, check := range c.Checks {
		labels = append(labels, checkLabels(check)...)
	}
	labels = slices.Compact(slices.Sorted(slices.Values(labels)))
	for _, word := range betweenLabels.Split(filter, -1) {
		word = strings.TrimSpace(word)
		if word != "" && !slices.ContainsFunc(labels, func(label string) bool { return strings.EqualFold(label, word) }) {
			return nil, fmt.Errorf("no check has the label %q: choose from %s", word, strings.Join(labels, ", "))
		}
	}
	return passes, nil
}
