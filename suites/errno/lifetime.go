package errno

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

func init() {
	suite.Check("zero-at-startup", "errno is zero when a program's constructors and main begin",
		Required, AnySystem, Cites("C11 7.5: errno in the initial thread is zero at program startup"),
		func(g *Guest) { expectZeroAtStartup(g) })

	suite.Check("zero-at-static-startup", "errno is zero when a static program begins, whose libc has set up TLS by itself",
		Required, Wherever(target.StaticLinking), Cites("C11 7.5: errno in the initial thread is zero at program startup"),
		func(g *Guest) { expectZeroAtStartup(g, Static) })

	suite.Check("zero-in-new-thread", "a new thread's errno is zero, whatever its creator's is and whatever its memory held",
		ImplementationDefined, onLinux, Cites("glibc, _dl_allocate_tls_init in elf/dl-tls.c; musl, src/thread/pthread_create.c"),
		func(g *Guest) {
			Expect(g.Probe("errno/new_thread.c")).To(HaveFacts(Want{
				"fresh":  NoError,
				"reused": NoError, "memory_was_reused": Yes,
				"dirty_stack": NoError, "lay_in_dirty_stack": Yes,
			}))
		})

	suite.Check("alive-in-tsd-destructor", "a destructor of thread-specific data still has its thread's errno",
		Required, onPOSIX, Cites("POSIX.1-2017, pthread_key_create, and 2.3, Error Numbers"),
		func(g *Guest) {
			Expect(g.Probe("errno/thread_exit.c", Args("return"))).To(HaveFacts(Want{
				"cancelled": No, "joiner_sees": Equal("ERANGE"),
				"destructor.finds": Equal("EDOM"), "destructor.same_address": Yes, "destructor.after_failing": Equal("EBADF"),
			}))
		})

	suite.Check("alive-in-cancellation", "a cancelled thread's cleanup handler and destructor have its errno, not the canceller's",
		Required, Wherever(target.POSIX|target.Cancel), Cites("POSIX.1-2017, 2.9.5, Thread Cancellation, and 2.3, Error Numbers"),
		func(g *Guest) {
			Expect(g.Probe("errno/thread_exit.c", Args("cancel"))).To(HaveFacts(Want{
				"cancelled": Yes, "joiner_sees": Equal("ERANGE"),
				"cleanup.finds": Equal("EDOM"), "cleanup.same_address": Yes, "cleanup.after_failing": Equal("EBADF"),
				"destructor.finds": Equal("EBADF"), "destructor.same_address": Yes, "destructor.after_failing": Equal("EBADF"),
			}))
		})
}

func expectZeroAtStartup(g *Guest, options ...Option) {
	want := Want{"in_main": NoError}
	if g.Is(Offers(target.Constructors)) {
		want["in_constructor"] = NoError
	}
	Expect(g.Probe("errno/startup.c", options...)).To(HaveFacts(want))
}
