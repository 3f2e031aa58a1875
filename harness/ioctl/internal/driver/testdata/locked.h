#include <linux/ioctl.h>
#include <linux/types.h>

#define LOCKED_SET _IOW('L', 1, long)
#define LOCKED_GET _IOR('L', 2, __u32)
