package errno

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

func init() {
	suite.Check("threads-isolated",
		"threads that each make a failing call, one after another, never see each other's errno",
		Required, AnySystem, Cites("POSIX.1-2017, System Interfaces 2.3, Error Numbers"),
		func(g *Guest) { expectIsolated(g) })

	suite.Check("addresses-distinct-and-stable",
		"each live thread's errno has an address of its own, which never moves",
		Required, AnySystem, Cites("C11 7.5: errno has thread local storage duration"),
		func(g *Guest) { expectDistinctAndStable(g) })

	suite.Check("macro-is-the-accessor",
		"the errno macro calls __errno_location, or the system's own accessor, and libc stores at that address",
		Required, Wherever(noFeatures, hasErrnoAccessor), Cites("Linux Standard Base Core 5.0, __errno_location"),
		func(g *Guest) {
			Expect(g.Probe("errno/macro.c")).To(HaveFacts(Want{
				"expansion":         MatchRegexp(`^\(\* ?%s ?\(\)\)$`, errnoAccessor(g.System())),
				"main.same_address": Yes, "main.read_through_accessor": Equal("EBADF"),
				"other.same_address": Yes, "other.read_through_accessor": Equal("EBADF"),
			}))
		})

	suite.Check("static-threads-isolated", "the threads of a static program never see each other's errno either",
		Required, Wherever(target.StaticLinking), Cites("POSIX.1-2017, System Interfaces 2.3, Error Numbers"),
		func(g *Guest) { expectIsolated(g, Static) })

	suite.Check("survives-migration", "sixteen threads that migrate between two CPUs each keep their errno",
		Required, onTwoCPUs, Cites("POSIX.1-2017, System Interfaces 2.3, Error Numbers"),
		probeReports("errno/scheduling.c", Want{
			"migrations": Equal(64), "values_changed": Equal(0), "addresses_moved": Equal(0),
		}, Args("migrate")))

	suite.Check("survives-preemption", "threads that preempt each other on one CPU each keep their errno",
		Required, onLinux, Cites("POSIX.1-2017, System Interfaces 2.3, Error Numbers"),
		probeReports("errno/scheduling.c", Want{
			"spun_on_one_cpu": Equal(3), "values_changed": Equal(0), "addresses_moved": Equal(0),
		}, Args("spin")))

	suite.Check("swapcontext-leaves-it-behind",
		"errno belongs to the thread that runs a context, and is not saved with the context",
		ImplementationDefined, On(Glibc), Cites("getcontext(3): a context is registers, a signal mask and a stack"),
		probeReports("errno/swapcontext.c", Want{
			// "finds" is the errno that the context sees when one thread has started it, or another has resumed it.
			"started.finds": Equal("EDOM"), "started.has_callers_address": Yes, "first_thread_sees": Equal("EBADF"),
			"resumed.finds": Equal("ERANGE"), "resumed.has_callers_address": Yes,
			"second_thread_sees":       Equal("EBADF"),
			"first_thread_sees_at_end": Equal("EILSEQ"),
		}))

	suite.Check("h-errno-per-thread", "each thread has an h_errno of its own, separate from its errno",
		ImplementationDefined, onPOSIX,
		Cites("glibc, inet/herrno.c; musl, src/network/h_errno.c"),
		probeReports("errno/h_errno.c", Want{
			"thread_1.h_errno": Equal(1), "thread_2.h_errno": Equal(2), "thread_3.h_errno": Equal(3),
			"thread_1.errno": Equal("EDOM"), "thread_2.errno": Equal("EDOM"), "thread_3.errno": Equal("EDOM"),
		}))

	suite.Check("arm-thread-pointer-agrees",
		"cp15's TPIDRURO, the kuser helper and libc all return the same thread pointer in each thread",
		Required, On(ABI(target.ARMv7)).Needs("CONFIG_KUSER_HELPERS"),
		Cites("Linux, Documentation/arch/arm/kernel_user_helpers.rst, kuser_get_tls; "+
			"Run-time ABI for the Arm Architecture, __aeabi_read_tp"),
		probeReports("errno/arm_thread_pointer.c", Want{
			"main.kuser_helper_agrees": Yes, "main.libc_agrees": Yes,
			"other.kuser_helper_agrees": Yes, "other.libc_agrees": Yes,
			"threads_differ": Yes,
		}))

	suite.Check("arm-thread-pointer-follows-descriptor",
		"TPIDRURO is at most 4 KiB above pthread_self(), at the same distance in every thread",
		ImplementationDefined, On(ABI(target.ARMv7)).Needs("CONFIG_KUSER_HELPERS"),
		Cites("glibc, THREAD_SELF in sysdeps/arm/nptl/tls.h; musl, __pthread_self in src/internal/pthread_impl.h"),
		func(g *Guest) {
			facts := g.Probe("errno/arm_thread_pointer.c")
			Expect(facts).To(HaveFacts(Want{
				"main.bytes_above_pthread_self":  BeNumerically("~", 2048, 2048),
				"other.bytes_above_pthread_self": Equal(facts.Int("main.bytes_above_pthread_self")),
			}))
		})
}

func expectDistinctAndStable(g *Guest, options ...Option) {
	facts := g.Probe("errno/addresses.c", options...)
	Expect(facts).To(HaveFacts(Want{
		"distinct_addresses": Equal(facts.Int("threads")), "addresses_that_moved": Equal(0),
	}))
}

func expectIsolated(g *Guest, options ...Option) {
	thread2Errno, thread3Errno := "ENOTDIR", "EISDIR"
	if g.Is(Offers(target.Windows)) {
		thread2Errno, thread3Errno = "ERANGE", "EEXIST"
	}
	Expect(g.Probe("errno/isolation.c", options...)).To(HaveFacts(Want{
		"thread_0": Equal("EBADF"), "thread_1": Equal("ENOENT"),
		"thread_2": Equal(thread2Errno), "thread_3": Equal(thread3Errno),
		"changed_by_others": Equal(0),
	}))
}
