package run

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2/types"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/system"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// targetLabels returns a target's Ginkgo labels. The arch and ABI labels have prefixes, because amd64 is both an arch
// and an ABI. The target's id cannot be a label, because Ginkgo allows no slash in a label.
func targetLabels(t target.Target) []string {
	return []string{t.ReleaseOrSystem(), "arch:" + string(t.Arch), "abi:" + string(t.ABI), string(t.Libc)}
}

func checkLabels(check *harness.Check) []string {
	labels := []string{report.SuiteOf(check.ID), string(check.Level)}
	if check.Trigger != nil {
		labels = append(labels, "slow")
	}
	return labels
}

// labelTerm matches one operand in a Ginkgo label filter. That is a /regular expression/, a set operation such as
// "arch: containsAny {amd64, arm64}", or a plain label. For a set operation, it captures the key and the members.
var labelTerm = regexp.MustCompile(
	`/[^/]*/|` +
		`(\w+)\s*:\s*(?i:isEmpty|containsAny|containsAll|consistsOf|isSubsetOf)\s*(\{[^}]*\}|[^&|!(),/]*)|` +
		`[^&|!(),/\s][^&|!(),/]*`,
)

// labelTerms splits a filter into simple filters, one for each label that it mentions.
func labelTerms(filter string) (terms []string) {
	for _, match := range labelTerm.FindAllStringSubmatch(filter, -1) {
		if match[1] == "" {
			terms = append(terms, strings.TrimSpace(match[0]))
			continue
		}
		for member := range strings.SplitSeq(strings.Trim(match[2], "{} "), ",") {
			if member = strings.TrimSpace(member); member == "" {
				terms = append(terms, "/(?i)^"+match[1]+":/")
			} else {
				terms = append(terms, match[1]+":"+member)
			}
		}
	}
	return terms
}

// parseLabelFilter parses a Ginkgo label filter. It refuses an unknown label, because a typing error such as "requird
// || tls" would otherwise drop checks silently.
func (c Catalog) parseLabelFilter(filter string, targets []target.Target) (types.LabelFilter, error) {
	filterFunc, err := types.ParseLabelFilter(filter)
	if err != nil {
		return nil, fmt.Errorf("the label filter %q does not parse; an example is 'required && !musl'", filter)
	}

	debianTargets, err := target.Selection{Release: "all"}.Targets()
	if err != nil {
		return nil, err
	}

	labels := append(system.BuiltIn(), string(harness.Required), string(harness.ImplementationDefined))
	for _, t := range slices.Concat(debianTargets, targets) {
		labels = append(labels, targetLabels(t)...)
	}

	for _, check := range c.Checks {
		labels = append(labels, checkLabels(check)...)
	}

	labels = strutil.SortedSet(labels)
	for _, term := range labelTerms(filter) {
		if matches, err := types.ParseLabelFilter(term); err != nil || !matches(labels) {
			return nil, fmt.Errorf("no check has the label %q: choose from %s", term, strings.Join(labels, ", "))
		}
	}
	return filterFunc, nil
}
