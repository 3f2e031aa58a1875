/*
 * ORACLE_MARKER(n) logs n when it is executed. A test inserts it before sampled lines of an arm64 libc, to verify
 * abilab's coverage, and replaces the size of logged[] with the number of markers. It calls no libc function and
 * needs no relocation, so it works in early ld.so and preserves errno.
 */
#ifndef ORACLE_MARKER
#pragma GCC diagnostic ignored "-Wdangling-else"
#pragma GCC diagnostic ignored "-Wimplicit-fallthrough"
#pragma GCC diagnostic ignored "-Wmisleading-indentation"
#pragma GCC diagnostic ignored "-Wswitch-unreachable"

#define ORACLE_MESSAGE(n) "<7>oracle-marker " #n " program\n"
#define ORACLE_MARKER(n) oracle_marker(n, ORACLE_MESSAGE(n), sizeof(ORACLE_MESSAGE(n)) - 1)

static inline __attribute__((always_inline)) long oracle_syscall(long number, long a, long b, long c, long d)
{
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c,
		      x3 __asm__("x3") = d;

	__asm__ __volatile__("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
	return x0;
}

/* Writes the message to the kernel log, once in each process. */
static __attribute__((noinline, unused)) void oracle_marker(int n, const char *message, long length)
{
	enum { fchmodat = 53, openat = 56, close = 57, write = 64, prlimit = 261 }; /* arm64's system calls */
	enum { rlimit_nofile = 7, at_fdcwd = -100, o_wronly = 1 };
	static char logged[ORACLE_MARKERS];
	struct { long soft, hard; } limit, raised;
	long kmsg_fd;

	if (logged[n])
		return;
	logged[n] = 1;

	/* Make /dev/kmsg world-writable while the probe is still root, so that it can log after dropping privileges. */
	oracle_syscall(fchmodat, at_fdcwd, (long)"/dev/kmsg", 0666, 0);

	/* The probe may have used up its descriptors on purpose. */
	if ((kmsg_fd = oracle_syscall(openat, at_fdcwd, (long)"/dev/kmsg", o_wronly, 0)) < 0) {
		oracle_syscall(prlimit, 0, rlimit_nofile, 0, (long)&limit);
		raised.soft = raised.hard = 4096;
		oracle_syscall(prlimit, 0, rlimit_nofile, (long)&raised, 0);
		kmsg_fd = oracle_syscall(openat, at_fdcwd, (long)"/dev/kmsg", o_wronly, 0);
		oracle_syscall(prlimit, 0, rlimit_nofile, (long)&limit, 0);
	}

	oracle_syscall(write, kmsg_fd, (long)message, length, 0);
	oracle_syscall(close, kmsg_fd, 0, 0, 0);
}
#endif
