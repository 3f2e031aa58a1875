#include <sys/syscall.h>
#include <unistd.h>

void setup(struct ioctl_call *call) { call->fd = syscall(SYS_inotify_init1, 0); }
