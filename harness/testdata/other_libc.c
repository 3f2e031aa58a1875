/* Runs itself again with a copy of its libc that lies elsewhere. */
#include "probe.h"

#include <unistd.h>

int main(int argc, char **argv)
{
	char *again[] = { argv[0], NULL }, *environment[] = { "LD_LIBRARY_PATH=/tmp", NULL };

	if (argc == 2) {
		REQUIRE(link(argv[1], "/tmp/libc.so.6") == 0);
		execve(argv[0], again, environment);
	}
	fact_int("started", 1);
	return probe_done();
}
