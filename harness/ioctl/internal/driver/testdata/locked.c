#include <linux/compat.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/uaccess.h>

#include "locked.h"

static DEFINE_MUTEX(lock);
static u32 level;

static long set_level(long value, bool unlock_on_error)
{
	if (mutex_lock_interruptible(&lock))
		return -EINTR;

	if (value < 0 || value > 100) {
		if (unlock_on_error)
			mutex_unlock(&lock);
		return -ERANGE;
	}

	level = value;
	mutex_unlock(&lock);
	return 0;
}

static long native_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	long value;

	if (command == LOCKED_SET)
		return get_user(value, (long __user *)argument) ?: set_level(value, true);
	if (command != LOCKED_GET)
		return -ENOTTY;

	if (mutex_lock_interruptible(&lock))
		return -EINTR;
	value = level;
	mutex_unlock(&lock);
	return put_user(value, (u32 __user *)argument);
}

static long buggy_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	compat_long_t value;

	if (command == _IOW('L', 1, compat_long_t))
		return get_user(value, (compat_long_t __user *)compat_ptr(argument)) ?: set_level(value, false);
	return compat_ptr_ioctl(file, command, argument);
}

static const struct file_operations operations = { .unlocked_ioctl = native_ioctl, .compat_ioctl = buggy_ioctl };
static struct miscdevice device = { .minor = MISC_DYNAMIC_MINOR, .name = "locked", .fops = &operations };

module_misc_device(device);
MODULE_DESCRIPTION("A compat handler that returns an error with its lock held");
MODULE_LICENSE("Dual MIT/GPL");
