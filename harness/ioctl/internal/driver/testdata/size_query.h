#include <linux/ioctl.h>
#include <linux/types.h>

struct lane {
	__u32 id, flags, owner, group;
	unsigned long start;
};

struct lane_list {
	__u32 bytes;
	struct lane *lanes;
};

#define LANES_GET _IOWR('Z', 1, struct lane_list)
