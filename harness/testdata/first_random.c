/* Reports a random number that the guest keeps, so that one guest can be told from another. */
#include "probe.h"

#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

int main(void)
{
	int kept = open("/tmp/first_random", O_RDWR | O_CREAT, 0644);
	unsigned long long number;

	if (read(kept, &number, sizeof(number)) == 0)
		REQUIRE(getrandom(&number, sizeof(number), 0) == sizeof(number) && write(kept, &number, sizeof(number)) == sizeof(number));
	fact_text("random", text_of("%llx", number));
	return probe_done();
}
