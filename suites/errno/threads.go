package errno

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

func init() {
	suite.Check("threads-isolated", "threads that fail in turn never see each other's errno",
		Required, Everywhere, Cites("POSIX.1-2017, System Interfaces 2.3, Error Numbers"),
		func(g *Guest) {
			Expect(g.Probe("errno/isolation.c")).To(HaveFacts(Want{
				"thread_0": Equal("EBADF"), "thread_1": Equal("ENOENT"), "thread_2": Equal("ENOTDIR"), "thread_3": Equal("EISDIR"),
				"changed_by_others": Equal(0),
			}))
		})

	suite.Check("addresses-distinct-and-stable", "each live thread's errno has an address of its own, which never moves",
		Required, Everywhere, Cites("C11 7.5: errno has thread local storage duration"),
		func(g *Guest) {
			facts := g.Probe("errno/addresses.c")
			Expect(facts).To(HaveFacts(Want{"distinct_addresses": Equal(facts.Int("threads")), "addresses_that_moved": Equal(0)}))
		})

	suite.Check("macro-is-the-accessor", "the errno macro is a call of __errno_location, and libc stores where that points",
		Required, Everywhere, Cites("Linux Standard Base Core 5.0, __errno_location"),
		func(g *Guest) {
			Expect(g.Probe("errno/macro.c")).To(HaveFacts(Want{
				"expansion":         MatchRegexp(`^\(\*__errno_location ?\(\)\)$`),
				"main.same_address": Yes, "main.read_through_accessor": Equal("EBADF"),
				"other.same_address": Yes, "other.read_through_accessor": Equal("EBADF"),
			}))
		})

	// The control: it shows that these probes do see sharing where there is some.
	suite.Check("clone-vm-shares", "a CLONE_VM child with no thread pointer of its own shares its parent's errno",
		ImplementationDefined, Everywhere, Cites("clone(2), CLONE_VM and CLONE_SETTLS"),
		func(g *Guest) {
			Expect(g.Probe("errno/clone_vm.c")).To(HaveFacts(Want{"same_address": Yes, "parent_sees": Equal("EBADF")}))
		})

	suite.Check("arm-thread-pointer-agrees", "cp15's TPIDRURO, the kuser helper and libc give each thread the same thread pointer",
		Required, On(ABI(target.ARMv7)).Needs("CONFIG_KUSER_HELPERS"),
		Cites("Linux, Documentation/arch/arm/kernel_user_helpers.rst, kuser_get_tls; Run-time ABI for the Arm Architecture, __aeabi_read_tp"),
		func(g *Guest) {
			facts := g.Probe("errno/arm_thread_pointer.c")
			Expect(facts).To(HaveFacts(Want{
				"main.kuser_helper_agrees": Yes, "main.libc_agrees": Yes,
				"other.kuser_helper_agrees": Yes, "other.libc_agrees": Yes,
				"main.bytes_above_pthread_self":  BeNumerically("~", 2048, 2048),
				"other.bytes_above_pthread_self": Equal(facts.Int("main.bytes_above_pthread_self")),
				"threads_differ":                 Yes,
			}))
		})
}
