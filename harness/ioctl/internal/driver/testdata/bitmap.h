#include <linux/ioctl.h>

/* In each *_MASK ioctl, `words` points at a bitmap of `length` bits. In SET_LONGS it points at `length` numbers. */
struct lanes {
	unsigned int length;
	unsigned long *words;
};

#define SET_MASK _IOW('B', 1, struct lanes)
#define GET_MASK _IOWR('B', 2, struct lanes)

/* The compat handlers of these two access the 32-bit caller's memory as if it held native longs. */
#define SET_WIDE_MASK _IOW('B', 3, struct lanes)
#define SET_LONGS _IOW('B', 4, struct lanes)
