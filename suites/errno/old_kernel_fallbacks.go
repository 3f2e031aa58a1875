package errno

import (
	. "github.com/abilab-dev/abilab/harness"
)

var fallbackGroups = []fallbackGroup{
	{
		check: "time", scenario: "time_functions", subject: "clocks, timers and sleeps",
		options: []string{"CONFIG_TIMERFD"}, results: []fallbackResults{clockResults, timerResults, sleepResults},
	},
	{
		check: "waits", scenario: "waits", subject: "the waits with a timeout",
		options: []string{"CONFIG_SYSVIPC", "CONFIG_POSIX_MQUEUE"}, results: []fallbackResults{waitResults},
	},
	{
		check: "files", scenario: "files_and_sockets", subject: "the functions for files, descriptors and sockets",
		options: []string{"CONFIG_UNIX"}, results: []fallbackResults{fileResults, descriptorResults, socketResults},
	},
	{
		check: "processes", scenario: "threads_and_processes", subject: "the functions for threads and processes",
		results: []fallbackResults{processResults, returnedResults},
	},
}

func clockResults(*Guest, fallbackRun) Want {
	return allOf(
		Under([]string{"monotonic", "coarse", "cpu_time"}, are("yes", "time_agrees", "resolution_agrees")),
		are("yes", "gettimeofday.agrees", "time.agrees", "adjtimex.agrees", "sched_rr_get_interval.agrees"),
		are("EINVAL", "clock_gettime.invalid", "clock_getres.invalid", "clock_settime.invalid",
			"sched_rr_get_interval.invalid"),
		are(0, "clock_getres.without_result"), are(10000, "adjtimex.tick"),
		are("none", "clock_getcpuclockid"), are("ESRCH", "clock_getcpuclockid.missing"),
	)
}

func timerResults(g *Guest, run fallbackRun) Want {
	return allOf(
		Under([]string{"timer", "timerfd"}, allOf(
			are(0, "set", "get", "replace"), are("EINVAL", "invalid"), farTimes(g, run, 0, "far"),
			are("100 thousand, then every 1234.000005678", "current", "old"),
		)),
		are("100 thousand, then every 1234.005678000", "itimer.current", "itimer.old"),
	)
}

func sleepResults(g *Guest, run fallbackRun) Want {
	return allOf(
		are(0, "nanosleep.short"), are("EINVAL", "nanosleep.invalid"), are("yes", "absolute.keeps_remainder"),
		are("EINTR", "nanosleep.interrupted", "clock_nanosleep.interrupted", "absolute.interrupted"),
		are(100, "nanosleep.thousands_left", "clock_nanosleep.thousands_left"),
		farTimes(g, run, "EINTR", "clock_nanosleep.far_interrupted"),
	)
}

func waitResults(g *Guest, run fallbackRun) Want {
	every := allOf(
		are("none", "ready"), are("EINVAL", "invalid"), are("EINTR", "interrupted"),
		farTimes(g, run, "none", "far_ready"), farTimes(g, run, "EINTR", "far_interrupted"),
	)

	return allOf(
		Under([]string{"ppoll", "pselect", "select", "sem_timedwait", "mq_timedsend", "mq_timedreceive"},
			allOf(every, are("ETIMEDOUT", "expires"))),
		Under([]string{"sigtimedwait", "semtimedop"}, allOf(every, are("EAGAIN", "expires"))),
	)
}

func fileResults(g *Guest, run fallbackRun) Want {
	const status = "mode 100640, links 1, owner 70000:70001, size 5, read -1000.000000111, written 2000000000.000000333"

	want := allOf(
		are(0, "utimensat", "futimens", "faccessat", "faccessat.real_user"), farTimes(g, run, 0, "futimens.far"),
		are(status, "stat.file", "fstat.file", "fstatat.file"), are("yes", "lstat.is_link"), are("1:3", "stat.device"),
		are("ENOENT", "utimensat.missing", "stat.missing", "faccessat.missing"),
		are("EBADF", "fstat.closed", "fstat.current_folder"), are("EACCES", "faccessat.denied"),
		are("EINVAL", "faccessat.invalid", "fchmodat.invalid"), are("EOPNOTSUPP", "fchmodat.link"),
	)

	// glibc's fallback looks at the effective user only in a set-user-ID program: see faccessat(2), BUGS.
	if g.Is(Musl) {
		want = allOf(want, are("EACCES", "faccessat.effective_user"))
	}
	if g.Is(Musl) || g.LibcAtLeast("2.32") {
		want = allOf(want, are(0, "fchmodat"), are("yes", "fchmodat.took_effect"), are("ENOENT", "fchmodat.missing"))
	}
	if g.Is(Glibc) || g.LibcAtLeast("1.2.5") {
		want = allOf(want, Under([]string{"statx"}, allOf(
			are(status, "file"), are("yes", "same_file"), are("1:3", "device"), are("0", "attributes"),
			are("ENOENT", "missing"),
		)))
	}
	if g.Is(Glibc) {
		want = allOf(want, are(2, "pwritev2"), are(3, "preadv2"), are("aXY", "preadv2.text"), are(0, "renameat2"),
			are("EOPNOTSUPP", "preadv2.unknown_flag"), are("EINVAL", "renameat2.unknown_flag"))
	}
	return want
}

func descriptorResults(*Guest, fallbackRun) Want {
	return allOf(
		are("open, cloexec, nonblock", "pipe2.reader", "pipe2.writer", "dup3", "signalfd", "accept4"),
		are("open, nonblock", "dup3.closed_target"), are("open", "epoll_create1", "eventfd"),
		are("EINVAL", "pipe2.invalid", "dup3.same", "dup3.invalid", "accept4.invalid"),
		are("EBADF", "dup3.closed"), are("EAGAIN", "accept4.no_client"),
	)
}

func socketResults(*Guest, fallbackRun) Want {
	return allOf(
		Under([]string{"receive_timeout", "send_timeout"},
			allOf(are(0, "set", "get"), are("EINVAL", "short"), are("yes", "agrees"))),
		Under([]string{"microseconds", "nanoseconds", "with_credentials", "in_batch", "in_used_buffer"},
			are("none", "problem")),
		are("errno 92", "getsockopt.unknown"), // ENOPROTOOPT
		are("EAGAIN", "recvmmsg.empty"),
	)
}

func processResults(*Guest, fallbackRun) Want {
	return allOf(
		Under([]string{"posix_spawn", "fexecve"}, allOf(are(42, "status"), are("yes", "usage_is_valid"))),
		are("none", "posix_spawn"), are("ENOENT", "posix_spawn.missing"), are("EBADF", "fexecve.closed"),
		are(0, "setrlimit", "getrlimit"), are("EINVAL", "setrlimit.invalid", "getrlimit.invalid"),
		are("yes", "getrlimit.agrees", "sched_getcpu.main_agrees", "sched_getcpu.thread_agrees"),
	)
}

// returnedResults is for the functions that return an error number. They must leave errno unchanged.
func returnedResults(*Guest, fallbackRun) Want {
	return allOf(
		Under([]string{"clock_nanosleep", "cpu_clock", "pthread_create", "pthread_join"},
			allOf(are("none", "returns"), are("EDOM", "errno"))),
		Under([]string{
			"pthread_cond_timedwait", "pthread_mutex_timedlock", "inheriting_timedlock", "pthread_rwlock_timedrdlock",
		}, allOf(are("ETIMEDOUT", "returns"), are("EDOM", "errno"))),
	)
}
