/* The ioctls of swept.c. */
#include <linux/ioctl.h>
#include <linux/types.h>

#define SWEPT_CORRECT _IOR('s', 0, __u32)
#define SWEPT_NATIVE_ONLY _IOR('s', 1, __u32)
#define SWEPT_NO_COMPAT_CASE _IOR('s', 2, long)
#define SWEPT_WRONG_NUMBER_PASSED_ON _IOW('s', 3, long)
#define SWEPT_UNIMPLEMENTED _IOR('s', 4, __u32)
#define SWEPT_BLOCKS _IO('s', 5)
#define SWEPT_HANG_UP _IO('s', 6)
#define SWEPT_AFTER_HANG_UP _IOR('s', 7, __u32)
#define SWEPT_WARNS _IO('s', 8)
#define SWEPT_WRONG_VALUE _IOR('s', 9, long)
#define SWEPT_PANICS _IO('s', 10)
