#include <linux/bitmap.h>
#include <linux/compat.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "bitmap.h"

enum { MAX_BITS = 256, MAX_LONGS = BITS_TO_LONGS(MAX_BITS) };

struct lanes32 {
	u32 length;
	compat_uptr_t words;
};

static unsigned long mask[MAX_LONGS];

static long check_longs(unsigned int length, void __user *words)
{
	unsigned long copy[MAX_LONGS] = { 0 };

	if (length > MAX_LONGS)
		return -EINVAL;
	if (copy_from_user(copy, words, length * sizeof(long)))
		return -EFAULT;
	return copy[0] > U32_MAX ? -ERANGE : 0;
}

static long serve(unsigned int number, unsigned int length, void __user *words, unsigned int long_bits)
{
	unsigned long copy[MAX_LONGS] = { 0 };
	size_t bytes = round_up(length, number == _IOC_NR(SET_WIDE_MASK) ? 64 : long_bits) / 8;

	if (number == _IOC_NR(SET_LONGS))
		return check_longs(length, words);
	if (length == 0 || length > MAX_BITS)
		return -EINVAL;
	if (number == _IOC_NR(GET_MASK))
		return copy_to_user(words, mask, bytes) ? -EFAULT : 0;
	if (copy_from_user(copy, words, bytes))
		return -EFAULT;

	bitmap_clear(copy, length, MAX_BITS - length);
	bitmap_copy(mask, copy, MAX_BITS);
	return 0;
}

static bool is_known(unsigned int command, size_t size)
{
	return _IOC_TYPE(command) == 'B' && _IOC_SIZE(command) == size && in_range(_IOC_NR(command), 1, 4);
}

static long native_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct lanes lanes;

	if (!is_known(command, sizeof(lanes)))
		return -ENOTTY;
	if (copy_from_user(&lanes, (void __user *)argument, sizeof(lanes)))
		return -EFAULT;
	return serve(_IOC_NR(command), lanes.length, lanes.words, 64);
}

static long compat_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct lanes32 lanes;

	if (!is_known(command, sizeof(lanes)))
		return -ENOTTY;
	if (copy_from_user(&lanes, compat_ptr(argument), sizeof(lanes)))
		return -EFAULT;
	return serve(_IOC_NR(command), lanes.length, compat_ptr(lanes.words), 32);
}

static const struct file_operations operations = { .unlocked_ioctl = native_ioctl, .compat_ioctl = compat_ioctl };
static struct miscdevice device = { .minor = MISC_DYNAMIC_MINOR, .name = "bitmap", .fops = &operations };

module_misc_device(device);
MODULE_DESCRIPTION("Compat handlers that do and do not convert bitmaps and arrays of longs");
MODULE_LICENSE("Dual MIT/GPL");
