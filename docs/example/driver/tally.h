/* SPDX-License-Identifier: MIT OR GPL-2.0 */
#include <linux/ioctl.h>
#include <linux/types.h>

/* Adds to the open file's total, and returns the total in the same place. */
#define TALLY_ADD _IOWR('t', 0xe0, __s64)
