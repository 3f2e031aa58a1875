/* Prints a random number that identifies the guest. The first run stores it in a file. */
#include "probe.h"

#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

int main(void)
{
	int fd = open("/tmp/first_random", O_RDWR | O_CREAT, 0644);
	unsigned long long number;

	if (read(fd, &number, sizeof(number)) == 0)
		REQUIRE(getrandom(&number, sizeof(number), 0) == sizeof(number) && write(fd, &number, sizeof(number)) == sizeof(number));
	fact_text("random", text_of("%llx", number));
	return probe_done();
}
