/* A probe that fails in the way that its argument selects. */
#include "probe.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/reboot.h>
#include <sys/statvfs.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	const char *failure = argc > 1 ? argv[1] : "";

#define IS(name) (strcmp(failure, name) == 0)
	fact_int("started", 1);
	if (IS("segfault"))
		raise(SIGSEGV);
	if (IS("no-marker"))
		return 0;
	if (IS("status"))
		return probe_done() + 3;
	if (IS("failed-require"))
		REQUIRE(open("/missing", O_RDONLY) >= 0);
	if (IS("hang"))
		pause();
	if (IS("garbage"))
		REQUIRE(write(1, "\xff\0\x1b[2J\n", 7) == 7);
	if (IS("half-line"))
		return probe_done() + (write(1, "@int late=1", 11) != 11);
	if (IS("twice"))
		fact_int("started", 1);
	if (IS("flood"))
		for (int i = 0; i < 100 << 10; i++)
			printf("%1023d\n", i);
	if (IS("orphans")) {
		/* Orphans that survived an earlier run would still hold this lock. */
		REQUIRE(flock(creat("/tmp/orphans", 0644), LOCK_EX | LOCK_NB) == 0);
		for (int i = 0; i < 5; i++)
			if (fork() == 0)
				for (setsid();;)
					pause();
	}
	if (IS("fork-bomb"))
		for (;;)
			fork();
	if (IS("out-of-memory"))
		for (char *volatile page; (page = malloc(1 << 20));)
			memset(page, 1, 1 << 20);
	if (IS("fill-rootfs")) {
		struct statvfs root;

		REQUIRE(statvfs("/", &root) == 0);
		REQUIRE(posix_fallocate(creat("/filler", 0644), 0, root.f_bavail * root.f_frsize - (1 << 20)) == 0);
	}
	if (IS("power-off"))
		reboot(RB_POWER_OFF);
	if (IS("log-fake-warning"))
		dprintf(open("/dev/kmsg", O_WRONLY), "WARNING: logged by a program, not by the kernel\n");
	if (IS("kernel"))
		dprintf(open("/dev/trouble", O_WRONLY), "%s", argv[2]);
	return probe_done();
}
