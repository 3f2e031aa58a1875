package errno

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
)

func init() {
	suite.Check("wrappers-report-syscall-error",
		"when its system call fails, each wrapper reports the kernel's error, and only to the calling thread",
		ImplementationDefined, Everywhere.Needs("CONFIG_SECCOMP_FILTER"),
		Cites("intro(2), RETURN VALUE; seccomp(2), SECCOMP_RET_ERRNO; the RETURN VALUE of each function's manual page"),
		probeReports("errno/wrappers/syscall_error.c", mergeWants(
			// "process" is a single-threaded process, and "thread" a second thread. "wrong" lists the wrappers that did
			// not report the injected error.
			Under([]string{"process", "thread"}, Want{"calls": BeNumerically(">", 100), "wrong": Equal("none")}),
			// The main thread keeps its ERANGE while the second thread's calls fail with error 31 (EMLINK) or 4095.
			wantEach("ERANGE", "error_31.other_thread_sees", "error_4095.other_thread_sees"),
		)))
}
