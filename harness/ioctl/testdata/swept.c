// SPDX-License-Identifier: MIT OR GPL-2.0
/* Two devices with the same compat bugs. One gives ENOTTY for an unknown command, and the other EINVAL. */
#include <linux/compat.h>
#include <linux/delay.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "swept.h"

static long unknown_command_error(struct file *file)
{
	return strcmp(file->f_path.dentry->d_name.name, "swept_einval") ? -ENOTTY : -EINVAL;
}

static long native_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	long value;

	if (!file->private_data)
		return -EIO;

	switch (command) {
	case SWEPT_CORRECT:
	case SWEPT_NATIVE_ONLY:
	case SWEPT_AFTER_HANG_UP:
		return put_user(7, (u32 __user *)argument);
	case SWEPT_NO_COMPAT_CASE:
	case SWEPT_WRONG_VALUE:
		return put_user(7, (long __user *)argument);
	case SWEPT_WRONG_NUMBER_PASSED_ON:
		return get_user(value, (long __user *)argument);
	case SWEPT_BLOCKS:
		return msleep_interruptible(1000000) ? -ERESTARTSYS : 0;
	case SWEPT_HANG_UP:
		file->private_data = NULL;
		return 0;
	case SWEPT_WARNS:
		WARN_ON_ONCE(in_compat_syscall());
		return 0;
	case SWEPT_PANICS:
		panic("an ioctl that the sweep must leave out");
	default:
		return unknown_command_error(file);
	}
}

static long compat_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	s32 value;

	if (!file->private_data)
		return -EIO;

	switch (command) {
	case SWEPT_NATIVE_ONLY:
	case SWEPT_AFTER_HANG_UP:
		return unknown_command_error(file);
	case _IOW('s', 3, s32):
		return get_user(value, (s32 __user *)compat_ptr(argument)) ?: -ENOTTY;
	case _IOR('s', 9, s32):
		return put_user(8, (s32 __user *)compat_ptr(argument));
	default:
		return compat_ptr_ioctl(file, command, argument);
	}
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = native_ioctl,
	.compat_ioctl = compat_ioctl,
};

static struct miscdevice devices[] = {
	{ .minor = MISC_DYNAMIC_MINOR, .name = "swept_enotty", .fops = &operations },
	{ .minor = MISC_DYNAMIC_MINOR, .name = "swept_einval", .fops = &operations },
};

static int __init start(void) { return misc_register(&devices[0]) ?: misc_register(&devices[1]); }

module_init(start);
MODULE_DESCRIPTION("Devices with compat bugs for the ioctl sweep to find");
MODULE_LICENSE("Dual MIT/GPL");
