package ioctl_test

import (
	"io"
	"strings"
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/ioctl"
	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

var setups = fstest.MapFS{
	"setups/einval.c": {Data: []byte("#include <fcntl.h>\n" +
		`void setup(struct ioctl_call *call) { call->fd = open("/dev/swept_einval", O_RDWR); }`)},
	"setups/timerfd.c": {Data: []byte("#include <sys/syscall.h>\n#include <unistd.h>\n" +
		"void setup(struct ioctl_call *call) { call->fd = syscall(SYS_timerfd_create, 1, 0); }")},
	"setups/typo.c": {Data: []byte("void setup(struct ioctl_call *call) { typo }")},
}

func sweptHeader(only ...string) []ioctl.Header {
	return []ioctl.Header{{
		Name: "testdata/swept.h", Only: only, Except: []ioctl.Exception{{Pattern: "*_PANICS", Reason: "it panics"}},
	}}
}

var testSweep = ioctl.Sweep{
	{Name: "enotty", Headers: sweptHeader(), Node: "/dev/swept_enotty"},
	{Name: "einval", Headers: sweptHeader("*_CORRECT", "*_ONLY", "*_UNIMPLEMENTED"), Setup: "setups/einval.c"},
	{Name: "not-built", Headers: sweptHeader(), Node: "/dev/null", Needs: []string{"CONFIG_NO_SUCH_OPTION"}},
	{Name: "no-node", Headers: sweptHeader(), Node: "/dev/missing"},
	{Name: "no-header", Headers: []ioctl.Header{{Name: "linux/missing.h"}}, Node: "/dev/null"},
	{Name: "typo", Headers: sweptHeader(), Setup: "setups/typo.c"},
}

// runSweep runs one check of testSweep on the driver testdata/swept.c. It returns its sub-results, one for each ioctl,
// by name.
func runSweep(t *testing.T, id string, settings session.Settings) map[string]report.Result {
	t.Helper()
	return runCheckOf(t, testSweep, id, settings, "testdata/swept.c")
}

func runCheckOf(
	t *testing.T, sweep ioctl.Sweep, id string, settings session.Settings, drivers ...string,
) map[string]report.Result {
	t.Helper()
	return runCheckIn(t, newSession(t, settings, provision.CoverageScope{}, drivers...), sweep, id)
}

func newSession(
	t *testing.T, settings session.Settings, coverage provision.CoverageScope, drivers ...string,
) *session.Session {
	t.Helper()
	modules, err := provision.LocateModules(drivers)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())

	settings.Timeout = session.DefaultTimeout
	s := &session.Session{
		Provisioner: labtest.OpenWith(t, func(o *provision.Options) { o.Modules, o.Coverage = modules, coverage }),
		Target:      labtest.Target(target.ArchARM64), Settings: settings, Console: io.Discard,
		Reproducers: t.TempDir(),
	}
	s.Target.ABI = target.ARMv7
	return s
}

func runCheckIn(t *testing.T, s *session.Session, sweep ioctl.Sweep, id string) map[string]report.Result {
	t.Helper()
	g := NewWithT(t)
	suite, items := harness.NewSuite("test", setups), map[string]report.Result{}
	sweep.Register(suite)
	for _, check := range suite.Checks() {
		if check.ID == id {
			result, _ := s.RunCheck(t.Context(), check.Runnable)
			g.Expect(result.Outcome).To(Equal(report.Pass), result.Message)
		}
	}

	for _, item := range s.Items() {
		items[strings.TrimPrefix(item.Check, id+"/")] = item
	}
	return items
}

// outcomesOf gives each item's outcome, followed by the fact "result" unless it passed.
func outcomesOf(items map[string]report.Result) map[string]string {
	outcomes := map[string]string{}
	for name, item := range items {
		outcomes[name] = string(item.Outcome)
		if fact, ok := item.Facts["result"]; ok && item.Outcome != report.Pass {
			outcomes[name] += " " + fact.String()
		}
	}
	return outcomes
}

func TestENOTTYCheckFindsIoctlsThatOnlyANativeCallerReaches(t *testing.T) {
	g := NewWithT(t)
	deviations, err := known.Parse(`format = 1
		[[deviation]]
		checks = ["test/enotty/enotty/SWEPT_NO_COMPAT_CASE", "test/enotty/einval/SWEPT_NATIVE_ONLY"]
		component = "kernel"
		facts = { result = "ENOTTY" }
		reason = "The test driver has this bug on purpose."
		source = "swept.c"`, []string{"test/enotty"})
	g.Expect(err).NotTo(HaveOccurred())

	items := runSweep(t, "test/enotty", session.Settings{Known: deviations})
	g.Expect(outcomesOf(items)).To(Equal(map[string]string{
		"enotty/SWEPT_CORRECT":                "pass",
		"enotty/SWEPT_NATIVE_ONLY":            `fail "ENOTTY"`,
		"enotty/SWEPT_NO_COMPAT_CASE":         `known "ENOTTY"`,
		"enotty/SWEPT_WRONG_NUMBER_PASSED_ON": `fail "ENOTTY"`,
		"enotty/SWEPT_UNIMPLEMENTED":          "unproven",
		"enotty/SWEPT_BLOCKS":                 "pass",
		"enotty/SWEPT_HANG_UP":                "pass",
		"enotty/SWEPT_AFTER_HANG_UP":          `fail "ENOTTY"`,
		"enotty/SWEPT_WARNS":                  `fail "kernel fault"`,
		"enotty/SWEPT_WRONG_VALUE":            "pass",
		"einval/SWEPT_CORRECT":                "pass",
		"einval/SWEPT_NATIVE_ONLY":            `fail "EINVAL"`,
		"einval/SWEPT_UNIMPLEMENTED":          "unproven",
		"not-built":                           "unproven",
		"no-node":                             `fail "cannot open"`,
		"no-header":                           "unproven",
		"typo":                                "error",
	}))
	g.Expect(items["not-built"].Message).To(ContainSubstring("CONFIG_NO_SUCH_OPTION"))
	g.Expect(items["no-node"].Message).To(ContainSubstring("/dev/missing: No such file"))
}

func TestFullComparisonFindsAWrongValueAndWritesAReproducer(t *testing.T) {
	g, id := NewWithT(t), "test/sweep/enotty"
	only := map[string][]string{id: {"swept_correct", "*_value", "swept_unimplemented"}}

	items := runSweep(t, id, session.Settings{OnlyItems: only})
	g.Expect(outcomesOf(items)).To(And(HaveLen(3), HaveKeyWithValue("SWEPT_CORRECT", "pass"),
		HaveKeyWithValue("SWEPT_WRONG_VALUE", HavePrefix("fail")), HaveKeyWithValue("SWEPT_UNIMPLEMENTED", "unproven")))
	g.Expect(items["SWEPT_WRONG_VALUE"].Reproducer).To(BeARegularFile())
}

// On Debian's kernel, the full comparison reuses the same guests for the ioctls of all of a device's headers.
func TestOnlyTheFullComparisonRecordsCoverage(t *testing.T) {
	g := NewWithT(t)
	s := newSession(t, session.Settings{}, provision.CoverageScope{Kernel: true}, "testdata/swept.c")
	sweep := ioctl.Sweep{{Name: "one", Headers: sweptHeader("*_CORRECT"), Node: "/dev/swept_enotty"}}
	runCheckIn(t, s, sweep, "test/enotty")
	runCheckIn(t, s, sweep, "test/sweep/one")

	trace, err := s.Provisioner.Trace(s.Target)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(trace.Checks).To(ConsistOf("test/sweep/one/SWEPT_CORRECT"))
}

func TestFullComparisonFindsABugInGuestsThatOtherHeadersUsed(t *testing.T) {
	timerfd := ioctl.Sweep{{Name: "timerfd", Setup: "setups/timerfd.c", Headers: []ioctl.Header{
		{Name: "asm/ioctls.h", Only: []string{"FIONBIO", "FIOCLEX"}},
		{Name: "asm/ioctls.h", Only: []string{"FIOASYNC"}, Incomparable: []ioctl.Exception{{Pattern: "*ASYNC"}}},
		{Name: "linux/timerfd.h"},
	}}}

	items := runCheckOf(t, timerfd, "test/sweep/timerfd", session.Settings{})
	NewWithT(t).Expect(outcomesOf(items)).To(Equal(map[string]string{
		"FIONBIO": "pass", "FIOCLEX": "pass", "FIOASYNC": "unproven", "TFD_IOC_SET_TICKS": `fail "ENOTTY"`,
	}))
}
