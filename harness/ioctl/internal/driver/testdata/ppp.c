#include <sys/ioctl.h>
#include <linux/ppp-ioctl.h>

void setup(struct ioctl_call *call)
{
	if (call->request != PPPIOCNEWUNIT)
		ioctl(call->fd, PPPIOCNEWUNIT, &(int){ -1 });
}
