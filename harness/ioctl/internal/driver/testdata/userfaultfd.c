#include <linux/userfaultfd.h>
#include <sys/syscall.h>
#include <unistd.h>

void setup(struct ioctl_call *call)
{
	call->fd = syscall(SYS_userfaultfd, 0);
	((struct uffdio_api *)call->argument)->api = UFFD_API;
}
