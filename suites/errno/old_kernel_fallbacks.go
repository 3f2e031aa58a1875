package errno

import (
	. "github.com/abilab-dev/abilab/harness"
)

// fallbackChecks lists the errno/fallbacks-* checks. They call the libc functions that fall back to an older system
// call if the kernel lacks the newer one. In the names of facts, "agrees" means that libc returned the value that the
// kernel has, or that the probe set. wantEach(value, facts...) expects each of the facts to equal value.
var fallbackChecks = []fallbackCheck{
	{
		idSuffix: "time", scenario: "time_functions", description: "clocks, timers and sleeps",
		kernelConfig: []string{"CONFIG_TIMERFD"},
		wants:        []fallbackWants{clockResults, timerResults, sleepResults},
	},
	{
		idSuffix: "waits", scenario: "waits", description: "the waits with a timeout",
		kernelConfig: []string{"CONFIG_SYSVIPC", "CONFIG_POSIX_MQUEUE"},
		wants:        []fallbackWants{waitResults},
	},
	{
		idSuffix: "files", scenario: "files_and_sockets",
		description:  "the functions for files, descriptors and sockets",
		kernelConfig: []string{"CONFIG_UNIX"},
		wants:        []fallbackWants{fileResults, descriptorResults, socketResults},
	},
	{
		idSuffix: "processes", scenario: "threads_and_processes",
		description: "the functions for threads and processes",
		wants:       []fallbackWants{processResults, returnedErrorResults},
	},
}

func clockResults(*Guest, fallbackRun) Want {
	return mergeWants(
		Under([]string{"monotonic", "coarse", "cpu_time"}, wantEach("yes", "time_agrees", "resolution_agrees")),
		wantEach("yes", "gettimeofday.agrees", "time.agrees", "adjtimex.agrees", "sched_rr_get_interval.agrees"),
		wantEach("EINVAL", "clock_gettime.invalid", "clock_getres.invalid", "clock_settime.invalid",
			"sched_rr_get_interval.invalid"),
		wantEach(0, "clock_getres.null_result"), wantEach(10000, "adjtimex.tick"),
		wantEach("none", "clock_getcpuclockid"), wantEach("ESRCH", "clock_getcpuclockid.missing"),
	)
}

func timerResults(g *Guest, run fallbackRun) Want {
	return mergeWants(
		Under([]string{"timer", "timerfd"}, mergeWants(
			wantEach(0, "set", "get", "replace"), wantEach("EINVAL", "invalid"),
			wantAfter2038(g, run, 0, "after_2038"),
			wantEach("100 kiloseconds, then every 1234.000005678", "current", "old"),
		)),
		wantEach("100 kiloseconds, then every 1234.005678000", "itimer.current", "itimer.old"),
	)
}

func sleepResults(g *Guest, run fallbackRun) Want {
	return mergeWants(
		wantEach(0, "nanosleep.short"), wantEach("EINVAL", "nanosleep.invalid"),
		wantEach("yes", "absolute.remaining_time_unwritten"),
		wantEach("EINTR", "nanosleep.interrupted", "clock_nanosleep.interrupted", "absolute.interrupted"),
		wantEach(100, "nanosleep.kiloseconds_left", "clock_nanosleep.kiloseconds_left"),
		wantAfter2038(g, run, "EINTR", "clock_nanosleep.after_2038_interrupted"),
	)
}

func waitResults(g *Guest, run fallbackRun) Want {
	everyWait := mergeWants(
		wantEach("none", "ready"), wantEach("EINVAL", "invalid"), wantEach("EINTR", "interrupted"),
		wantAfter2038(g, run, "none", "after_2038_ready"), wantAfter2038(g, run, "EINTR", "after_2038_interrupted"),
	)

	return mergeWants(
		Under([]string{"ppoll", "pselect", "select", "sem_timedwait", "mq_timedsend", "mq_timedreceive"},
			mergeWants(everyWait, wantEach("ETIMEDOUT", "expires"))),
		Under([]string{"sigtimedwait", "semtimedop"}, mergeWants(everyWait, wantEach("EAGAIN", "expires"))),
	)
}

func fileResults(g *Guest, run fallbackRun) Want {
	const fileStat = "mode 100640, links 1, owner 70000:70001, size 5, " +
		"read -1000.000000111, written 2000000000.000000333"

	want := mergeWants(
		wantEach(0, "utimensat", "futimens", "faccessat", "faccessat.real_user"),
		wantAfter2038(g, run, 0, "futimens.after_2038"),
		wantEach(fileStat, "stat.file", "fstat.file", "fstatat.file"), wantEach("yes", "lstat.is_link"),
		wantEach("1:3", "stat.device"),
		wantEach("ENOENT", "utimensat.missing", "stat.missing", "faccessat.missing"),
		wantEach("EBADF", "fstat.closed", "fstat.at_fdcwd"), wantEach("EACCES", "faccessat.denied"),
		wantEach("EINVAL", "faccessat.invalid", "fchmodat.invalid"), wantEach("EOPNOTSUPP", "fchmodat.link"),
	)

	// glibc's fallback looks at the effective user only in a set-user-ID program: see faccessat(2), BUGS.
	if g.Is(Musl) {
		want = mergeWants(want, wantEach("EACCES", "faccessat.effective_user"))
	}
	if g.Is(Musl) || g.LibcAtLeast("2.32") {
		want = mergeWants(want, wantEach(0, "fchmodat"), wantEach("yes", "fchmodat.took_effect"),
			wantEach("ENOENT", "fchmodat.missing"))
	}
	if g.Is(Glibc) || g.LibcAtLeast("1.2.5") {
		want = mergeWants(want, Under([]string{"statx"}, mergeWants(
			wantEach(fileStat, "file"), wantEach("yes", "same_file"), wantEach("1:3", "device"),
			wantEach("0", "attributes"), wantEach("ENOENT", "missing"),
		)))
	}
	if g.Is(Glibc) {
		want = mergeWants(want, wantEach(2, "pwritev2"), wantEach(3, "preadv2"), wantEach("aXY", "preadv2.text"),
			wantEach(0, "renameat2"),
			wantEach("EOPNOTSUPP", "preadv2.unknown_flag"), wantEach("EINVAL", "renameat2.unknown_flag"))
	}
	return want
}

func descriptorResults(*Guest, fallbackRun) Want {
	return mergeWants(
		wantEach("open, cloexec, nonblock", "pipe2.reader", "pipe2.writer", "dup3", "signalfd", "accept4"),
		// closed_target: the flags of newfd after a dup3 that failed because oldfd was closed.
		wantEach("open, nonblock", "dup3.closed_target"), wantEach("open", "epoll_create1", "eventfd"),
		wantEach("EINVAL", "pipe2.invalid", "dup3.same", "dup3.invalid", "accept4.invalid"),
		wantEach("EBADF", "dup3.closed"), wantEach("EAGAIN", "accept4.no_client"),
	)
}

func socketResults(*Guest, fallbackRun) Want {
	return mergeWants(
		Under([]string{"receive_timeout", "send_timeout"},
			mergeWants(wantEach(0, "set", "get"), wantEach("EINVAL", "short"), wantEach("yes", "agrees"))),
		Under([]string{"microseconds", "nanoseconds", "with_credentials", "recvmmsg", "dirty_control_buffer"},
			wantEach("none", "problem")),
		wantEach("errno 92", "getsockopt.unknown"), // ENOPROTOOPT
		wantEach("EAGAIN", "recvmmsg.empty"),
	)
}

func processResults(*Guest, fallbackRun) Want {
	return mergeWants(
		Under([]string{"posix_spawn", "fexecve"},
			mergeWants(wantEach(42, "status"), wantEach("yes", "usage_is_valid"))),
		wantEach("none", "posix_spawn"), wantEach("ENOENT", "posix_spawn.missing"), wantEach("EBADF", "fexecve.closed"),
		wantEach(0, "setrlimit", "getrlimit"), wantEach("EINVAL", "setrlimit.invalid", "getrlimit.invalid"),
		wantEach("yes", "getrlimit.agrees", "sched_getcpu.main_agrees", "sched_getcpu.thread_agrees"),
	)
}

// returnedErrorResults returns the expected facts for the functions that return an error number. Those functions must
// leave errno unchanged.
func returnedErrorResults(*Guest, fallbackRun) Want {
	return mergeWants(
		Under([]string{"clock_nanosleep", "clock_getcpuclockid", "pthread_create", "pthread_join"},
			mergeWants(wantEach("none", "returns"), wantEach("EDOM", "errno"))),
		Under([]string{
			"pthread_cond_timedwait", "pthread_mutex_timedlock", "pi_mutex_timedlock", "pthread_rwlock_timedrdlock",
		}, mergeWants(wantEach("ETIMEDOUT", "returns"), wantEach("EDOM", "errno"))),
	)
}
