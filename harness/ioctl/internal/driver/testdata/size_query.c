#include <linux/compat.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "size_query.h"

static const struct lane lanes[] = { { 1, 2, 3, 4, 5 }, { 6, 7, 8, 9, 10 }, { 11, 12, 13, 14, 15 } };

/* On a little-endian kernel, a 32-bit lane is the start of the native one. */
static long get_lanes(void __user *buffer, u32 __user *bytes, size_t lane_bytes)
{
	u32 room, count;

	if (get_user(room, bytes))
		return -EFAULT;
	if (!buffer)
		return put_user(sizeof(lanes), bytes);

	for (count = 0; count < min_t(u32, room / lane_bytes, ARRAY_SIZE(lanes)); count++)
		if (copy_to_user(buffer + count * lane_bytes, &lanes[count], lane_bytes))
			return -EFAULT;
	return put_user(count * lane_bytes, bytes);
}

static long native_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct lane_list __user *list = (void __user *)argument;
	struct lane __user *buffer;

	if (command != LANES_GET)
		return -ENOTTY;
	return get_user(buffer, &list->lanes) ?: get_lanes(buffer, &list->bytes, sizeof(struct lane));
}

static long buggy_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	u32 __user *list = compat_ptr(argument);
	compat_uptr_t buffer;

	if (command != _IOWR('Z', 1, u32[2]))
		return -ENOTTY;
	return get_user(buffer, &list[1]) ?: get_lanes(compat_ptr(buffer), &list[0], 5 * sizeof(u32));
}

static const struct file_operations operations = { .unlocked_ioctl = native_ioctl, .compat_ioctl = buggy_ioctl };
static struct miscdevice device = { .minor = MISC_DYNAMIC_MINOR, .name = "size_query", .fops = &operations };

module_misc_device(device);
MODULE_DESCRIPTION("A compat handler that answers a query for the buffer's size with the native size");
MODULE_LICENSE("Dual MIT/GPL");
