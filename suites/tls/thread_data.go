package tls

import (
	"fmt"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
)

func init() {
	suite.Check("keys-random",
		"thread-specific values and their destructors are right after random steps with any number of keys",
		Required, Everywhere,
		Cites("POSIX.1-2017, pthread_key_create, pthread_key_delete and pthread_getspecific; C17, 7.26.6"),
		func(g *Guest) {
			for round := range g.Effort() {
				seed := uint32(g.Seed()) + uint32(round)
				Expect(g.As(fmt.Sprint(round)).Probe("tls/keys.c", Args(fmt.Sprint(seed)))).To(
					HaveFacts(Want{"violation": Equal("none"), "reached_limit": Yes, "destructors_ran": Yes}))
			}
		})

	suite.Check("keys-after-fork",
		"a new thread in a forked child has null key values, even if another thread was running key destructors",
		ImplementationDefined, On(), Cites("POSIX.1-2017, pthread_key_create; glibc, sysdeps/nptl/fork.h"),
		func(g *Guest) {
			facts := g.Probe("tls/keys_after_fork.c")
			Expect(facts).To(HaveFacts(Want{"running.inherits_values": No, "in_destructor.inherits_values": No}))
			if g.Is(Glibc) {
				// A thread on a new stack has no values to inherit, so it would hide a bug in clearing them.
				Expect(facts).To(HaveFacts(Want{"running.reuses_stack": Yes, "in_destructor.reuses_stack": Yes}))
			}
		})

	const (
		claimSuffix        = " starts with initial TLS and null key values, and runs key destructors"
		sigevThreadSources = "POSIX.1-2017, 2.4.1 Signal Generation and Delivery, SIGEV_THREAD; " + c11ThreadStorage
	)

	suite.Check("notification-by-timer", "each SIGEV_THREAD notification of a timer"+claimSuffix,
		ImplementationDefined, Everywhere.Needs("CONFIG_POSIX_TIMERS"), Cites(sigevThreadSources),
		notificationsGetFreshTLS("timer"))

	suite.Check("notification-by-aio", "each SIGEV_THREAD notification of aio_read"+claimSuffix,
		ImplementationDefined, Everywhere, Cites(sigevThreadSources), notificationsGetFreshTLS("aio"))

	suite.Check("notification-by-message-queue", "each SIGEV_THREAD notification of mq_notify"+claimSuffix,
		ImplementationDefined, Everywhere.Needs("CONFIG_POSIX_MQUEUE"), Cites(sigevThreadSources),
		notificationsGetFreshTLS("message_queue"))

	suite.Check("stack-sizes",
		"with TLS and a stack of any size, a thread can use both in full, or glibc refuses the stack",
		ImplementationDefined, Everywhere.Needs("CONFIG_POSIX_TIMERS"),
		Cites("glibc, nptl/allocatestack.c, allocate_stack; musl, src/thread/pthread_create.c"),
		func(g *Guest) {
			files := newStartupFiles(g)
			// The first sizes are close to the largest TLS that musl puts on a stack that the program supplies. The
			// last size is larger than any minimum stack size.
			for _, memSize := range []int{1, 600, 1300, 5000, 150_000} {
				segment := tlsSegment{fileSize: min(memSize, 100), memSize: memSize, align: 32}
				// Lazy binding would need more stack than the smallest one has.
				facts := g.As(fmt.Sprint(memSize)).In(ordinaryPIE).Probe(layoutProbe, files.templates,
					files.withTLSAndDeps("layout", segment, nil),
					Env("TRY_STACK_SIZES", "1"), Env("LD_BIND_NOW", "1"))
				Expect(facts).To(HaveFacts(Want{"blocks": Equal(1), "stack_problem": NoError, "lost": NoError}))
			}
		})
}

func notificationsGetFreshTLS(scenario string) func(*Guest) {
	return func(g *Guest) {
		// The facts are numbered by notification. The probe loads the library after the first one.
		facts := g.Probe("tls/notifications.c", Flags("-Wl,--no-as-needed", "-lrt"), Args(scenario),
			variablesLibrary(g, byTLSGetAddr))
		Expect(facts).To(
			haveFactsInEach([]string{"1", "2", "3"},
				Want{"program": beInitial, "large_is_zero": Yes, "key_is_null": Yes}))
		Expect(facts).To(haveFactsInEach([]string{"2", "3"}, Want{"library": beInitial}))
	}
}
