// SPDX-License-Identifier: MIT OR GPL-2.0
/* A comment at the end of a line lists the checks that must reach it. guest_test.go defines those checks. */
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

static volatile int counter;

static long on_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	counter += 1; /* checks: crash first second */
	if (command == 1001) {
		pr_debug("first\n");
		counter += 2; /* checks: first */
	} else if (command == 1002) {
		counter *= 3; /* checks: second */
		counter ^= 1;
	} else if (command == 1003) {
		counter -= 4; /* checks: */
		counter |= 8;
	}
	return 0;
}

static const struct file_operations operations = { .owner = THIS_MODULE, .unlocked_ioctl = on_ioctl };
static struct miscdevice device = { .minor = MISC_DYNAMIC_MINOR, .name = "covered", .fops = &operations };

/* The guest's init process loads the module, so no check reaches this function. */
static int __init load(void)
{
	counter = 1; /* checks: */
	return misc_register(&device);
}
module_init(load);
MODULE_DESCRIPTION("A driver whose lines are reached by different checks");
MODULE_LICENSE("Dual MIT/GPL");
