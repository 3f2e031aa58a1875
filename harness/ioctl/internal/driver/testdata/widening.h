#include <linux/ioctl.h>

#define LIMIT_NONE (~0UL)

/* ULONG_MAX means "no limit" in LIMIT_SET and in WIDENED_SET, but only the second compat handler widens it. */
struct limit { unsigned long bytes; };

#define LIMIT_SET _IOW('S', 1, struct limit)
#define WIDENED_SET _IOW('S', 2, struct limit)

/* LEVEL_ADD takes a signed long by value, and clamps it. Its compat handler does not sign-extend the value. */
#define LEVEL_ADD _IO('S', 3)
#define LEVEL_GET _IOR('S', 4, int)

/* PAGES_ALLOC has 12 slots for each descriptor. Its compat handler computes the size in bytes in 32 bits. */
#define PAGES_MAX (1 << 22)
struct allocation { unsigned long pages; };
#define PAGES_ALLOC _IOW('S', 5, struct allocation)
#define GIGABYTES_GET _IOR('S', 6, int)
