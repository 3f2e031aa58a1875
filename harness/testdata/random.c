/* Prints the time and a random number, which must be fresh in a guest that was restored from a snapshot. */
#include "probe.h"

#include <sys/random.h>
#include <time.h>

int main(void)
{
	long long random;

	REQUIRE(getrandom(&random, sizeof(random), GRND_NONBLOCK) == sizeof(random));
	fact_int("random", random);
	fact_int("time", time(NULL));
	return probe_done();
}
