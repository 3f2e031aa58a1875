package errno

import (
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	. "github.com/abilab-dev/abilab/harness"
)

func init() {
	suite.Check("handler-shares-with-thread",
		"a signal handler reads and overwrites the errno of the thread that it interrupts, and no other",
		Required, onPOSIX,
		Cites("signal-safety(7), errno; POSIX.1-2017, sigaction, APPLICATION USAGE, and 2.3, Error Numbers"),
		handlerSharesErrno("own", No))

	suite.Check("handler-on-alternate-stack",
		"a handler on an alternate signal stack also uses the errno of the thread that it interrupts",
		Required, onPOSIX, Cites("POSIX.1-2017, sigaltstack; signal-safety(7), errno"),
		handlerSharesErrno("alternate", Yes))

	suite.Check("eintr-outlasts-handler",
		"an interrupted call sets EINTR after the handler has run, even if the handler changed errno",
		Required, onPOSIX, Cites("POSIX.1-2017, sigsuspend and pselect; ppoll(2)"),
		func(g *Guest) {
			facts := g.Probe("errno/interrupted_call.c")
			for _, call := range []string{"sigsuspend", "ppoll", "pselect"} {
				Expect(facts).To(HaveFacts(Want{
					call + ".left_by_handler": Equal("EBADF"), call + ".error": Equal("EINTR"),
				}))
			}
		})

	suite.Check("setgid-spares-other-threads",
		"the signal that libc sends to apply setgid to all threads preserves their errno, even on failure",
		Required, Everywhere, Cites("nptl(7), NPTL and process credential changes; POSIX.1-2017, 2.3, Error Numbers"),
		probeReports("errno/setgid_broadcast.c", Want{
			// The bystander is the thread that does not call setgid.
			"as_root": NoError, "as_user": Equal("EPERM"), "bystanders_gid": Equal(7),
			"bystander_sees": Equal("EDOM"),
		}))
}

// handlerSharesErrno returns the body of a check. stack is the handler's stack: "own" (the thread's) or "alternate".
func handlerSharesErrno(stack string, onAlternateStack types.GomegaMatcher) func(*Guest) {
	return probeReports("errno/signal_handler.c", Want{
		"on_alternate_stack": onAlternateStack, "same_address": Yes,
		"handler_sees": Equal("EDOM"), "thread_sees_after": Equal("EBADF"), "sender_sees": Equal("ERANGE"),
	}, Args(stack))
}
