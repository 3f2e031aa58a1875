package suites_test

import (
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/suites"
)

// documentCitation matches a citation that starts with a standard, an ABI document or a manual.
// Headers, including UAPI headers, and Kconfig help count as source code, not as documents.
var documentCitation = regexp.MustCompile("^(" + strings.Join([]string{
	`C11\b`, `POSIX\.1-\d{4}, `, `RFC \d+`, `Linux Standard Base `,
	`System V `, `Drepper, `, `Oliva, `,
	`[\w.-]+\([1-8](const)?\)`, `(glibc|gcc) manual, `, `Linux( [\d.]+)?, Documentation/\S+\.(rst|txt)`,
}, "|") + ")")

func TestRequiredChecksCiteADocumentFirst(t *testing.T) {
	for _, check := range suites.Catalog().Checks {
		if check.Level == harness.Required && !documentCitation.MatchString(string(check.Source)) {
			t.Errorf("%s is required, but does not start by citing a standard, an ABI document or a manual: %s",
				check.ID, check.Source)
		}
	}
}

// It is easy to give these checks the wrong level: a document covers their subject, but may not promise what they
// assert.
func TestLevelsMatchTheCitedSources(t *testing.T) {
	const required, implDefined = harness.Required, harness.ImplementationDefined

	checks := map[string]*harness.Check{}
	for _, check := range suites.Catalog().Checks {
		checks[check.ID] = check
	}

	for _, want := range []struct {
		id     string
		level  harness.Level
		source string
	}{
		{"compat/uid16-read", required, "sysctl/kernel.rst"},
		{"compat/restart-syscall", implDefined, "get_nr_restart_syscall"},
		{"compat/padding-leak", implDefined, "compat_u64"},
		{"compat/bit-fields", implDefined, "compat_ulong_t"},
		{"compat/no-handler", implDefined, "fs/ioctl.c"},
		{"compat/loop-status", implDefined, "loop_info64_to_compat"},
		{"compat/sound-timer-status", implDefined, "sound/core/timer.c"},
		{"errno/registers-inherited-by-fork", implDefined, "copy_thread"},
		{"errno/x86-without-fsgsbase", implDefined, "load_seg_legacy"},
		{"errno/x86-selector-and-base", required, "fsgs.rst"},
		{"errno/error-boundary", implDefined, "MAX_ERRNO"},
		{"tls/static-program-dynamic-tls", implDefined, "rtld_static_init.c"},
	} {
		t.Run(want.id, func(t *testing.T) {
			g := NewWithT(t)
			g.Expect(checks).To(HaveKey(want.id))
			g.Expect(checks[want.id].Level).To(Equal(want.level))
			g.Expect(string(checks[want.id].Source)).To(ContainSubstring(want.source))
		})
	}
}
