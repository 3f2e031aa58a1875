#include <linux/ioctl.h>
#include <linux/types.h>

/* The compat handlers of all but POOL_ALLOC and POOL_GET_RATE have a bug. */

/* The argument points to an unsigned long. */
#define POOL_FEATURES _IO('P', 1)

struct pool_info { unsigned long capacity; };
#define POOL_INFO _IOR('P', 2, struct pool_info)

struct pool_free { const unsigned long *handles; __u32 count; };
#define POOL_ALLOC _IO('P', 3)
#define POOL_FREE _IOW('P', 4, struct pool_free)

struct pool_option {
	__u32 id;
	union { __s32 small; __s64 rate; const char *label; } u;
};
#define POOL_SET_OPTION _IOW('P', 5, struct pool_option)
#define POOL_GET_RATE _IOR('P', 6, __s64)
