package suites_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/suites"
)

// The fragment is the Kconfig fragment in images/kernel, from which abilab configures a kernel that it builds.
func TestKernelFragmentHasWhatEveryCheckNeeds(t *testing.T) {
	g := NewWithT(t)
	targets, err := target.Selection{}.Targets()
	g.Expect(err).NotTo(HaveOccurred())
	plan, err := suites.Catalog().Plan(targets, nil, "")
	g.Expect(err).NotTo(HaveOccurred())
	for _, planned := range plan.Targets {
		fragment, err := build.KernelFragment(planned.Target.Arch)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(kernel.Config(fragment).Lacks(kernel.RequiredOptions(planned.Target.Arch)...)).To(BeEmpty())
		for _, check := range planned.Checks {
			g.Expect(kernel.Config(fragment).Lacks(check.Scope.Options(planned.Target)...)).To(
				BeEmpty(), "%s on %s", check.ID, planned.Target)
		}
	}
}

// A check can also ask for kernel options while it runs, with Guest.Needs or Guest.Wants. Check.Scope does not list
// those options, so this test searches the source of the suites for them.
func TestKernelFragmentsHaveEveryOptionThatASuiteNames(t *testing.T) {
	g := NewWithT(t)
	var fragments string
	for _, arch := range target.Arches {
		fragment, err := build.KernelFragment(arch)
		g.Expect(err).NotTo(HaveOccurred())
		fragments += fragment
	}

	if !kernel.Config(fragments).Has("CONFIG_UNMAP_KERNEL_AT_EL0") {
		t.Error("kpti=1 needs CONFIG_UNMAP_KERNEL_AT_EL0, which images/kernel lacks")
	}

	files, err := filepath.Glob("../../../../suites/*/*.go")
	g.Expect(files, err).NotTo(BeEmpty())
	option := regexp.MustCompile(`"CONFIG_[\w|]+"`)
	for _, file := range files {
		text, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		for _, quoted := range option.FindAllString(string(text), -1) {
			if !kernel.Config(fragments).Has(strings.Trim(quoted, `"`)) {
				t.Errorf("%s needs %s, which images/kernel lacks", file, quoted)
			}
		}
	}
}
