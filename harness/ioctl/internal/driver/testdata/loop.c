#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

void setup(struct ioctl_call *call)
{
	int file = memfd_create("disk", 0);

	if (ftruncate(file, 1 << 20) == 0)
		ioctl(call->fd, LOOP_SET_FD, file);
}
