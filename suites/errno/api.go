package errno

import (
	"fmt"
	"strings"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/suites/internal/glibcmalloc"
	"github.com/abilab-dev/abilab/suites/internal/oldkernel"
)

func init() {
	withPTYsAndSockets := Everywhere.Needs("CONFIG_UNIX98_PTYS", "CONFIG_UNIX", "CONFIG_INET")

	suite.Check("api-never-zero", "no function sets errno to zero, or depends on the value that errno had before",
		Required, withPTYsAndSockets, Cites("C11 7.5; POSIX.1-2024, errno, and each function's RETURN VALUE"),
		expectTables("text_calls", "stdio_calls", "file_calls", "process_calls", "lookups"))

	suite.Check("api-unchanged",
		"functions that are documented to preserve errno do so on success, at end of input, and if nothing is found",
		Required, withPTYsAndSockets,
		Cites("POSIX.1-2024, each function's DESCRIPTION and RETURN VALUE; nice(2), getpriority(2), gettext(3)"),
		expectTables("kept_by_conversions", "kept_by_streams", "kept_by_queries", "kept_by_lookups"))

	suite.Check("api-messages", "%m, perror, warn and syslog print the caller's errno",
		Required, withPTYsAndSockets, Cites("POSIX.1-2024, perror and syslog; printf(3), err(3), error(3)"),
		expectTables("messages"))

	suite.Check("api-returned-errors", "functions return the right error number, also from a child or a helper thread",
		ImplementationDefined, withPTYsAndSockets.Needs("CONFIG_ADVISE_SYSCALLS"),
		Cites("the ERRORS of each function in POSIX.1-2024, where some are optional, or in its manual page"),
		expectTables("threads", "spawning", "other_results"))

	suite.Check("api-library-errors", "conversions, streams, allocation and libm set errno to the right error",
		ImplementationDefined, withPTYsAndSockets,
		Cites("the ERRORS of each function in POSIX.1-2024, where some are optional; math_error(7)"),
		expectTables("conversions", "streams", "allocations", "math"))

	suite.Check("api-system-errors", "wrappers and their fallbacks for an old kernel fail with the right errno",
		ImplementationDefined,
		oldkernel.Scope().Needs("CONFIG_UNIX98_PTYS", "CONFIG_UNIX", "CONFIG_SYSVIPC", "CONFIG_POSIX_MQUEUE",
			"CONFIG_TIMERFD"),
		Cites("the ERRORS of each function in POSIX.1-2024, or in its manual page"),
		func(g *Guest) {
			expectSystemErrors := expectTables("descriptors", "paths", "processes", "no_descriptors", "unprivileged")
			expectSystemErrors(g.As("current"))
			oldestKernel := oldkernel.Supported(g)[0]
			expectSystemErrors(oldestKernel.Simulate(g.As("old")))
		})

	suite.Check("api-inner-failures",
		"if an allocation or system call inside a function fails, errno is that error, or is kept if so documented",
		ImplementationDefined, withPTYsAndSockets.Needs("CONFIG_SECCOMP_FILTER"),
		Cites("POSIX.1-2024, 2.3 Error Numbers; the sources of errno/api-unchanged and errno/api-messages"),
		expectTablesWithFaults("inner_failures", "kept_by_queries", "messages"))
}

// expectTables returns the body of a check that runs the named tables of fixtures/errno/api. Each row of a table is one
// libc call, with the outcome that the call must have.
func expectTables(tables ...string) func(*Guest) {
	return func(g *Guest) {
		facts := probeTables(g, Args(tables...))
		for _, table := range tables {
			expectRows(facts, table)
		}
	}
}

// expectTablesWithFaults is like expectTables, but makes the allocations and system calls inside each libc call fail.
func expectTablesWithFaults(tables ...string) func(*Guest) {
	return func(g *Guest) {
		facts := probeTables(g, Args("--faults"), Args(tables...), glibcmalloc.WithoutHugePages)
		for _, table := range tables {
			expectRows(facts, table+".allocation")
			expectRows(facts, table+".system_call")
			Expect(facts).To(HaveFact(table+".system_call.injected", Yes))
		}
		Expect(facts).To(HaveFact(tables[0]+".allocation.injected", Yes))
	}
}

// probeTables runs errno/api/tables.c. It builds the probe without optimisation, so that the compiler neither replaces
// a call nor assumes what it does. It omits the frame pointer, which on ARM would occupy the register that holds the
// system call's number.
func probeTables(g *Guest, options ...Option) Facts {
	return g.Probe("errno/api/tables.c", append(options,
		Flags("-O0", "-fno-builtin", "-fomit-frame-pointer", "-Wl,--no-as-needed", "-lrt", "-lutil"))...)
}

// expectRows asserts that a table ran, and that each row had its expected outcome. The probe lists only the rows that
// did not. A row's name ends with the expected outcome, as in "dup_CLOSED.EBADF". Each row is a separate fact, so a
// known deviation in one row cannot hide a failure in another.
func expectRows(facts Facts, table string) {
	Expect(facts).To(HaveFact(table+".rows", BeNumerically(">", 0)))

	for i := range facts.Int(table + ".listed") {
		row := facts.Text(fmt.Sprintf("%s.listed_%d", table, i))
		_, expected, _ := strings.Cut(row, ".")
		Expect(facts).To(HaveFact(table+"."+row, Equal(expected)))
	}
}
