#include <sys/timerfd.h>

void setup(struct ioctl_call *call) { call->fd = timerfd_create(CLOCK_MONOTONIC, 0); }
