package suites_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/build"
	"github.com/abilab-dev/abilab/harness/kernel"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/suites"
)

func TestKernelFragmentHasWhatEveryCheckNeeds(t *testing.T) {
	g := NewWithT(t)
	targets, err := target.Selection{}.Targets()
	g.Expect(err).NotTo(HaveOccurred())
	plan, err := suites.Catalog().Plan(targets, nil, "")
	g.Expect(err).NotTo(HaveOccurred())
	for _, planned := range plan.Targets {
		fragment, err := build.KernelFragment(planned.Target.Arch)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(kernel.Config(fragment).Lacks(kernel.Essentials(planned.Target.Arch)...)).To(BeEmpty())
		for _, check := range planned.Checks {
			g.Expect(kernel.Config(fragment).Lacks(check.Scope.Options(planned.Target)...)).To(BeEmpty(), "%s on %s", check.ID, planned.Target)
		}
	}
}
