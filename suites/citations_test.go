package suites_test

import (
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/suites"
)

// document matches a citation that starts with a standard, an ABI document or a manual.
// A header, even a UAPI one, and Kconfig help are source code.
var document = regexp.MustCompile("^(" + strings.Join([]string{
	`C11\b`, `POSIX\.1-\d{4}, `, `RFC \d+`, `Linux Standard Base `,
	`System V `, `Drepper, `, `Oliva, `,
	`[\w.-]+\([1-8](const)?\)`, `(glibc|gcc) manual, `, `Linux( [\d.]+)?, Documentation/\S+\.(rst|txt)`,
}, "|") + ")")

func TestRequiredChecksCiteADocumentFirst(t *testing.T) {
	for _, check := range suites.Catalog().Checks {
		if check.Level == harness.Required && !document.MatchString(string(check.Source)) {
			t.Errorf("%s is required, but does not start by citing a standard, an ABI document or a manual: %s",
				check.ID, check.Source)
		}
	}
}

// These checks are easy to mislabel: a document covers their subject, but may not promise what they assert.
func TestLevelsFollowTheSources(t *testing.T) {
	const required, defined = harness.Required, harness.ImplementationDefined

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
		{"compat/restart-syscall", defined, "get_nr_restart_syscall"},
		{"compat/padding-leak", defined, "compat_u64"},
		{"compat/bit-fields", defined, "compat_ulong_t"},
		{"compat/no-handler", defined, "fs/ioctl.c"},
		{"compat/loop-status", defined, "loop_info64_to_compat"},
		{"compat/sound-timer-status", defined, "sound/core/timer.c"},
		{"errno/registers-inherited-by-fork", defined, "copy_thread"},
		{"errno/x86-without-fsgsbase", defined, "load_seg_legacy"},
		{"errno/x86-selector-and-base", required, "fsgs.rst"},
		{"errno/error-boundary", defined, "MAX_ERRNO"},
		{"tls/static-program-dynamic-tls", defined, "rtld_static_init.c"},
	} {
		t.Run(want.id, func(t *testing.T) {
			g := NewWithT(t)
			g.Expect(checks).To(HaveKey(want.id))
			g.Expect(checks[want.id].Level).To(Equal(want.level))
			g.Expect(string(checks[want.id].Source)).To(ContainSubstring(want.source))
		})
	}
}
