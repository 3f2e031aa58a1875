#include <linux/compat.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "pool.h"

enum { HANDLE = 0x4d17, OPTION_RATE = 2 };

static const unsigned long capacity = 6UL << 30;
static bool is_allocated;
static s64 rate;

static long free_handles(const unsigned long __user *handles, u32 count)
{
	unsigned long handle;

	if (count == 0 || count > 16)
		return -EINVAL;
	for (u32 i = 0; i < count; i++) {
		if (get_user(handle, handles + i))
			return -EFAULT;
		if (handle != HANDLE || !is_allocated || i > 0)
			return -ENOENT;
	}

	is_allocated = false;
	return 0;
}

static long set_option(u32 id, s64 value)
{
	if (id != OPTION_RATE)
		return -EINVAL;
	if (value < 1)
		return -ERANGE;
	rate = value;
	return 0;
}

static long native_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	void __user *user = (void __user *)argument;
	struct pool_option option;
	struct pool_free list;

	switch (command) {
	case POOL_FEATURES:
		return put_user(3UL, (unsigned long __user *)user);
	case POOL_INFO:
		return put_user(capacity, (unsigned long __user *)user);
	case POOL_ALLOC:
		is_allocated = true;
		return HANDLE;
	case POOL_FREE:
		return copy_from_user(&list, user, sizeof(list)) ? -EFAULT : free_handles(list.handles, list.count);
	case POOL_SET_OPTION:
		return copy_from_user(&option, user, sizeof(option)) ? -EFAULT : set_option(option.id, option.u.rate);
	case POOL_GET_RATE:
		return put_user(rate, (s64 __user *)user);
	}
	return -ENOTTY;
}

/* This handler is for i386, whose struct pool_option has no padding. */
static long compat_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	void __user *user = compat_ptr(argument);
	u32 words[3];

	switch (command) {
	case _IOR('P', 2, u32):
		return put_user(capacity, (u32 __user *)user);
	case _IOW('P', 4, u32[2]):
		return copy_from_user(words, user, 8) ? -EFAULT : free_handles(compat_ptr(words[0]), words[1]);
	case _IOW('P', 5, u32[3]):
		return copy_from_user(words, user, 12) ? -EFAULT : set_option(words[0], words[1]);
	}
	return native_ioctl(file, command, (unsigned long)user);
}

static const struct file_operations operations = { .unlocked_ioctl = native_ioctl, .compat_ioctl = compat_ioctl };
static struct miscdevice device = { .minor = MISC_DYNAMIC_MINOR, .name = "pool", .fops = &operations };

module_misc_device(device);
MODULE_DESCRIPTION("Compat bugs that the types in the header do not reveal");
MODULE_LICENSE("Dual MIT/GPL");
