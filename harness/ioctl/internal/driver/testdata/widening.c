#include <linux/compat.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "widening.h"

static volatile unsigned long limit;
static int level, gigabytes;

static long set_limit(unsigned long bytes)
{
	if (bytes != LIMIT_NONE && bytes > 1 << 30)
		return -ERANGE;
	limit = bytes;
	return 0;
}

static long allocate(struct file *file, unsigned long pages, u64 bytes)
{
	if (pages > PAGES_MAX)
		return -EINVAL;
	if (file->f_pos == 12) /* f_pos counts the used slots */
		return -ENOSPC;
	file->f_pos++;
	gigabytes = bytes >> 30;
	return 0;
}

static long native_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	unsigned long bytes, pages;

	if (command == PAGES_ALLOC)
		return get_user(pages, (unsigned long __user *)argument) ?: allocate(file, pages, pages << 12);
	if (command == GIGABYTES_GET)
		return put_user(gigabytes, (int __user *)argument);
	if (command == LEVEL_GET)
		return put_user(level, (int __user *)argument);
	if (command == LEVEL_ADD) {
		level = clamp_t(int, level + clamp_t(long, argument, -100, 100), 0, 100);
		return 0;
	}

	if (command != LIMIT_SET && command != WIDENED_SET)
		return -ENOTTY;
	return get_user(bytes, (unsigned long __user *)argument) ?: set_limit(bytes);
}

static long compat_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	bool widens = command == _IOW('S', 2, u32);
	u32 bytes, pages;

	if (command == _IOW('S', 5, u32))
		return get_user(pages, (u32 __user *)compat_ptr(argument)) ?: allocate(file, pages, pages << 12);
	if (command == LEVEL_ADD || command == LEVEL_GET || command == GIGABYTES_GET)
		return native_ioctl(file, command, argument);
	if (command != _IOW('S', 1, u32) && !widens)
		return -ENOTTY;
	if (get_user(bytes, (u32 __user *)compat_ptr(argument)))
		return -EFAULT;
	return set_limit(widens && bytes == U32_MAX ? LIMIT_NONE : bytes);
}

static const struct file_operations operations = { .unlocked_ioctl = native_ioctl, .compat_ioctl = compat_ioctl };
static struct miscdevice device = { .minor = MISC_DYNAMIC_MINOR, .name = "widening", .fops = &operations };

module_misc_device(device);
MODULE_DESCRIPTION("Compat handlers that do and do not widen a 32-bit caller's long");
MODULE_LICENSE("Dual MIT/GPL");
