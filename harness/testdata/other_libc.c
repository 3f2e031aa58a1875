/* Executes itself again, with its libc loaded from another path. */
#include "probe.h"

#include <unistd.h>

int main(int argc, char **argv)
{
	char *new_argv[] = { argv[0], NULL }, *environment[] = { "LD_LIBRARY_PATH=/tmp", NULL };

	if (argc == 2) {
		REQUIRE(link(argv[1], "/tmp/libc.so.6") == 0);
		execve(argv[0], new_argv, environment);
	}
	fact_int("started", 1);
	return probe_done();
}
