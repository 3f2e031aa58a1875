/* A setup that leaves the driver of ledger.h in another state for a 32-bit program than for a native one. */
#include <sys/ioctl.h>

#include "../../../../../fixtures/compat/ledger.h"

void setup(struct ioctl_call *call)
{
	ioctl(call->fd, LEDGER_SET_ENTRY, &(struct ledger_entry){ .tag = 1000 + 7 * sizeof(long), .amount = 5 });
}
