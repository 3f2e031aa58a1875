package errno

import (
	"fmt"
	"math"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// returnedErrors maps each function that errno/returned_errors.c calls to the error number that it must return.
var returnedErrors = map[string]string{
	"pthread_mutex_unlock": "EPERM", "pthread_mutex_lock": "EDEADLK", "pthread_mutex_trylock": "EBUSY",
	"pthread_cond_timedwait": "ETIMEDOUT", "pthread_attr_setstacksize": "EINVAL", "pthread_kill": "EINVAL",
	"pthread_sigmask": "EINVAL", "pthread_setschedparam": "EINVAL", "clock_nanosleep": "EINVAL",
}

func init() {
	suite.Check("error-boundary",
		"libc treats a system call's result as an error from -4095 to -1, and at no other value",
		ImplementationDefined, onLinux,
		Cites("Linux, MAX_ERRNO in include/linux/err.h; System V ABI, AMD64 supplement, A.2.1 (informative)"),
		func(g *Guest) {
			libcFunctions := []string{"syscall"}
			// "wrapper" is libc's lseek. It returns its offset in a register only where registers have 64 bits.
			if g.LongBytes() == 8 || g.ABI() == target.X32 {
				libcFunctions = append(libcFunctions, "wrapper")
			}

			facts := g.Probe("errno/error_boundary.c")
			for _, returned := range []int{0, -1, -2, -133, -256, -4094, -4095, -4096, -4097, math.MinInt32} {
				Expect(facts).To(HaveFact(fmt.Sprintf("kernel.%d.result", returned), Equal(returned)))
				result, errno := returned, 0
				if -4095 <= returned && returned <= -1 {
					result, errno = -1, -returned
				}
				for _, function := range libcFunctions {
					name := fmt.Sprintf("%s.%d", function, returned)
					Expect(facts).To(HaveFacts(Want{name + ".result": Equal(result), name + ".errno": Equal(errno)}))
				}
			}
		})

	suite.Check("every-wrapper-stores",
		"plain, cancellable, vDSO and assembly wrappers and library code all set the calling thread's errno",
		Required, onLinux, Cites("POSIX.1-2017, 2.3, Error Numbers; the ERRORS of each function's manual page"),
		everyWrapperSetsErrno)

	suite.Check("pthread-returns-error", "pthread functions and clock_nanosleep return the error number itself",
		Required, onPOSIX, Cites("POSIX.1-2017, the ERRORS of each function; pthread_setschedparam(3), ERRORS"),
		func(g *Guest) {
			facts := g.Probe("errno/returned_errors.c")
			for function, returned := range returnedErrors {
				// POSIX makes this error optional, and only Linux's manual promises it.
				if function == "pthread_setschedparam" && !g.Is(Offers(target.Linux)) {
					continue
				}
				Expect(facts).To(HaveFact(function+".returns", Equal(returned)))
			}
		})

	suite.Check("unknown-policy-rejected", "pthread_setschedparam returns EINVAL for an unknown scheduling policy",
		ImplementationDefined, onPOSIX, Cites("POSIX.1-2017, pthread_getschedparam, ERRORS, where it is optional"),
		probeReports("errno/returned_errors.c", Want{"pthread_setschedparam.returns": Equal("EINVAL")}))

	suite.Check("pthread-leaves-errno",
		"functions that return an error number do not set errno",
		ImplementationDefined, Everywhere, Cites("pthreads(7), Pthreads function return values"),
		func(g *Guest) {
			facts := g.Probe("errno/returned_errors.c")
			for function := range returnedErrors {
				Expect(facts).To(HaveFact(function+".errno", Equal("EDOM")))
			}
		})
}

var everyWrapperSetsErrno = probeReports("errno/failures.c", Want{
	"dup": Equal("EBADF"), "read": Equal("EBADF"), "ioctl": Equal("EBADF"), "syscall": Equal("ENOENT"),
	"mmap": Equal("EINVAL"), "clock_gettime": Equal("EINVAL"), "vfork": Equal("EAGAIN"),
	"clone":       Equal("EAGAIN"),
	"sem_trywait": Equal("EAGAIN"), "malloc": Equal("ENOMEM"), "strtoul": Equal("ERANGE"),
	"main_thread_sees": Equal("EDOM"),
}, asNobody)
