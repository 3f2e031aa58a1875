package harness_test

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

func newSession(t *testing.T, runner toolbox.Runner, arch target.Arch) *session.Session {
	t.Helper()
	s := &session.Session{
		Provisioner: labtest.Open(t, runner),
		Target:      labtest.Target(arch),
		Settings:    session.Settings{Timeout: session.DefaultTimeout},
		Console:     io.Discard,
	}

	t.Cleanup(s.Close)
	return s
}

func runCheck(t *testing.T, s *session.Session, scope Scope, body func(*Guest)) report.Result {
	t.Helper()
	suite := NewSuite("test", os.DirFS("testdata"))
	suite.Check("check", "a claim", Required, scope, Cites("a source"), body)
	result, _ := s.RunCheck(t.Context(), suite.Checks()[0].Runnable)
	return result
}

// misbehave returns a check that passes unless its probe fails in the way that args name.
func misbehave(args ...string) func(*Guest) {
	return func(g *Guest) {
		if args[0] == "kernel" {
			g.Driver("trouble.c")
		}
		Expect(g.Probe("misbehave.c", Args(args...))).To(HaveFact("started", Equal(1)))
	}
}

// fault is a way in which testdata/misbehave.c fails, and what the result must then say.
type fault struct {
	args    string // the probe's arguments
	message string // a regular expression
	console string // a part of the console log
	hangs   bool
}

// expectFailures expects each fault to fail its check, and the next check in the same session to pass.
func expectFailures(t *testing.T, s *session.Session, faults ...fault) {
	t.Helper()
	for _, f := range faults {
		t.Run(f.args, func(t *testing.T) {
			g := NewWithT(t)
			if f.hangs {
				s.Settings.Timeout = 2 * time.Second
			}

			result := runCheck(t, s, Everywhere, misbehave(strings.Fields(f.args)...))
			s.Settings.Timeout = session.DefaultTimeout
			g.Expect(result.Outcome).To(Equal(report.Fail), result.Message)
			g.Expect(result.Message).To(MatchRegexp(f.message))
			g.Expect(result.Console).To(ContainSubstring(f.console))
			g.Expect(runCheck(t, s, Everywhere, misbehave("no-fault"))).To(HaveField("Outcome", report.Pass))
		})
	}
}

func TestMisbehavingProbesFailTheCheck(t *testing.T) {
	expectFailures(
		t,
		newSession(t, toolbox.Auto, target.ArchARM64),
		fault{args: "segfault", message: "ended with SIGSEGV"},
		fault{args: "no-marker", message: "without its end marker"},
		fault{args: "status", message: "ended with exit 3"},
		fault{args: "failed-require", message: `misbehave.c:\d+: open.* is false .errno: No such file`},
		fault{
			args:    "hang",
			message: "did not finish within 2s: it is asleep, in the kernel's .*(pause|poll|sigsuspend)",
			hangs:   true,
		},
		fault{args: "garbage", message: "a line that is not a fact"},
		fault{args: "half-line", message: "half a line"},
		fault{args: "twice", message: "a fact twice"},
		fault{args: "flood", message: "more than 1 MiB"},
		fault{args: "fork-bomb", message: "tasks want the CPU|no longer answers|Out of memory", hangs: true},
		fault{args: "out-of-memory", message: "Out of memory: Killed process"},
		fault{args: "power-off", message: "the kernel went down"},
		fault{args: "kernel lockdep", message: "circular locking"},
		fault{args: "kernel overflow", message: "log overflowed"},
		fault{args: "kernel sleep", message: "in uninterruptible sleep .*, in the kernel's cause", hangs: true},
		fault{args: "kernel spin", message: "it is running|its kernel spins", hangs: true},
	)
}

func TestKernelWarningOopsAndPanicFailOnEveryArch(t *testing.T) {
	for _, arch := range target.Arches {
		t.Run(string(arch), func(t *testing.T) {
			expectFailures(t, newSession(t, toolbox.Auto, arch),
				fault{args: "kernel warn", message: "WARNING: .*trouble.c", console: "cut here"},
				fault{args: "kernel oops", message: "NULL pointer dereference", console: "[trouble]"},
				// On some 32-bit ARM kernels, the call trace of a panic stops before it reaches the module.
				fault{args: "kernel panic", message: "Kernel panic - not syncing: asked to", console: "dump_stack"})
		})
	}
}

func TestOutcomesOfChecks(t *testing.T) {
	s := newSession(t, toolbox.Auto, target.ArchARM64)
	expectStarted := func(facts Facts) { Expect(facts).To(HaveFact("started", Equal(1))) }
	for name, c := range map[string]struct {
		scope   Scope
		body    func(*Guest)
		want    report.Outcome
		message string
	}{
		"children left behind": {body: func(g *Guest) {
			misbehave("orphans")(g)
			misbehave("orphans")(g.As("again"))
		}, want: report.Pass},
		"warning text logged by a program": {body: misbehave("log-fake-warning"), want: report.Pass},
		"a static probe": {
			body: func(g *Guest) { expectStarted(g.Probe("misbehave.c", Static)) }, want: report.Pass,
		},
		"a driver that warns when it is loaded": {body: func(g *Guest) {
			expectStarted(g.Probe("misbehave.c"))
			g.Driver("warns_on_load.c")
		}, want: report.Fail, message: "during loading the module warns_on_load: WARNING"},
		"a probe that runs with another libc": {body: func(g *Guest) {
			expectStarted(g.Probe("other_libc.c", Args(g.LibraryDir()+"/libc.so.6")))
		}, want: report.Error, message: `the libc "/tmp/libc.so.6"`},
		"a duplicate fact name": {body: func(g *Guest) {
			expectStarted(g.Probe("misbehave.c"))
			expectStarted(g.Probe("misbehave.c"))
		}, want: report.Error, message: "two facts named started"},
		"compiler warning": {
			body: func(g *Guest) { g.Probe("warning.c") }, want: report.Error, message: "-Werror=unused-variable",
		},
		"TryProgram with a compiler error": {
			body: func(g *Guest) { g.TryProgram("warning.c") }, want: report.Error, message: "-Werror=unused-variable",
		},
		"missing fixture": {
			body: func(g *Guest) { g.Probe("missing.c") }, want: report.Error, message: "missing.c",
		},
		"missing module": {
			body: func(g *Guest) { g.Modules("missing") }, want: report.Error, message: "no module missing",
		},
		"a library from outside the libc under test": {body: func(g *Guest) {
			g.Probe("misbehave.c",
				Flags("-L/usr/lib/gcc-cross/aarch64-linux-gnu/14", "-L/usr/lib/gcc/aarch64-linux-gnu/14"))
		}, want: report.Error, message: "not part of the libc under test"},
		"Debian's kernel lacks a needed option": {
			scope: Everywhere.Needs("CONFIG_MISSING"), body: misbehave(""), want: report.Error,
			message: "without CONFIG_MISSING",
		},
		"two programs from the same source": {body: func(g *Guest) {
			first, second := g.Program("status.c", Define("STATUS", 1)), g.Program("status.c", Define("STATUS", 2))
			Expect(g.ObserveText("statuses", g.Run(first).Status+", "+g.Run(second).Status)).To(
				HaveFact("statuses", Equal("exit 1, exit 2")))
		}, want: report.Pass},
		"another ABI, and a config option": {body: func(g *Guest) {
			expectStarted(g.WithABI(target.ARMv7).Probe("misbehave.c"))
			configMatches := g.KernelHas("CONFIG_COMPAT") && !g.KernelHas("CONFIG_MISSING")
			Expect(g.ObserveBool("has", configMatches && g.WithABI(target.ARMv7).LongBytes() == 4)).
				To(HaveFact("has", Yes))
		}, want: report.Pass},
		"two programs with the same name": {body: func(g *Guest) {
			g.Program("status.c", Define("STATUS", 1), Named("same"))
			g.Program("status.c", Define("STATUS", 2), Named("same"))
		}, want: report.Error, message: "two files named same"},
		"a static library": {
			body: func(g *Guest) { g.Library("status.c", Static) }, want: report.Error, message: "cannot be Static",
		},
		"Env given to Library": {
			body: func(g *Guest) { g.Library("status.c", Env("A", "b")) }, want: report.Error,
			message: "only built here",
		},
		"Define given to Run": {body: func(g *Guest) {
			g.Run(g.Program("status.c"), Define("STATUS", 1))
		}, want: report.Error, message: "already built"},
		"an unknown kernel parameter": {body: func(g *Guest) {
			g.Reboot(Boot{KernelArgs: "kptx=1"})
			expectStarted(g.Probe("misbehave.c"))
		}, want: report.Error, message: "kptx=1 did not take effect"},
		"an expected boot message is missing": {body: func(g *Guest) {
			g.ProveBootLog("Kernel page table isolation (KPTI)")
			expectStarted(g.Probe("misbehave.c"))
		}, want: report.Error, message: "did not take effect"},
		"kernel that does not boot": {body: func(g *Guest) {
			g.Reboot(Boot{KernelArgs: "rdinit=/missing"})
			expectStarted(g.Probe("misbehave.c"))
		}, want: report.Error, message: "Kernel panic"},
	} {
		if result := runCheck(t, s, c.scope, c.body); result.Outcome != c.want ||
			!strings.Contains(result.Message, c.message) {
			t.Errorf("%s: got %s with %q, want %s with %q", name, result.Outcome, result.Message, c.want, c.message)
		}
	}
}

func TestACPUFeatureThatQEMULacksIsAnError(t *testing.T) {
	result := runCheck(t, newSession(t, toolbox.Auto, target.ArchAMD64), Everywhere, func(g *Guest) {
		g.Reboot(Boot{CPU: "qemu64,+avx512f"})
		misbehave("no-fault")(g)
	})
	NewWithT(t).Expect(result).To(And(
		HaveField("Outcome", report.Error), HaveField("Message", ContainSubstring("cannot provide avx512f"))))
}

// The outcome is a pass if the host was busy during the hang, and an error otherwise.
func TestAHangThatDoesNotRepeatIsNotAFailure(t *testing.T) {
	g, s, attempts := NewWithT(t), newSession(t, toolbox.Auto, target.ArchARM64), 0
	s.Settings.Timeout = 2 * time.Second

	result := runCheck(t, s, Everywhere, func(g *Guest) {
		attempts++
		misbehave(map[int]string{1: "hang", 2: "no-fault"}[attempts])(g)
	})
	g.Expect(attempts).To(Equal(2))
	g.Expect(result.Outcome).To(BeElementOf(report.Error, report.Pass), result.Message)
}

func TestAWrongFactBeforeAHangStillFails(t *testing.T) {
	s, attempts := newSession(t, toolbox.Auto, target.ArchARM64), 0
	s.Settings.Timeout = 2 * time.Second

	result := runCheck(t, s, Everywhere, func(g *Guest) {
		attempts++
		Expect(g.ObserveInt("attempt", attempts)).To(HaveFact("attempt", Equal(2)))
		misbehave(map[int]string{1: "hang", 2: "no-fault"}[attempts])(g)
	})
	NewWithT(t).Expect(result.Outcome).To(Equal(report.Fail), result.Message)
}

func TestABootTimeoutIsAnError(t *testing.T) {
	g, s := NewWithT(t), newSession(t, toolbox.Auto, target.ArchARM64)
	machine, err := s.Provisioner.Machine(
		t.Context(), s.Target, provision.Boot{KernelArgs: "rdinit=/missing rootdelay=1000"},
	)

	g.Expect(err).NotTo(HaveOccurred())
	machine.TimeoutFactor = 0.025
	_, err = machine.Start(t.Context(), io.Discard)
	g.Expect(err).To(MatchError(ContainSubstring("the boot did not finish within 3s")))
	g.Expect(errors.As(err, new(*backend.Fault))).To(BeFalse(), "a boot timeout is not a failure of the check")
}

func TestRestoredGuestsHaveTheCurrentTimeAndDistinctRandomBytes(t *testing.T) {
	s := newSession(t, toolbox.Auto, target.ArchARM64)
	readTimeAndRandom := func() report.Result {
		before := int(time.Now().Unix())
		return runCheck(t, s, Everywhere, func(g *Guest) {
			g.MarkDirty()
			Expect(g.Probe("random.c")).To(HaveFact("time", BeNumerically(">=", before)))
		})
	}

	g, first, second := NewWithT(t), readTimeAndRandom(), readTimeAndRandom()
	g.Expect([]report.Result{first, second}).To(HaveEach(HaveField("Outcome", report.Pass)))
	g.Expect(first.Facts["random"]).NotTo(Equal(second.Facts["random"]))
}

// SALT has a new value each time, so the program is never in the cache and each runner has to compile it.
func TestEachRunnerBuildsAndRuns(t *testing.T) {
	labtest.EachRunner(t, func(t *testing.T, runner toolbox.Runner) {
		t.Helper()
		result := runCheck(t, newSession(t, runner, target.ArchARM64), Everywhere, func(g *Guest) {
			Expect(g.Probe("misbehave.c", Define("SALT", int(time.Now().UnixNano())))).To(HaveFact("started", Equal(1)))
		})
		NewWithT(t).Expect(result.Outcome).To(Equal(report.Pass), result.Message)
	})
}
