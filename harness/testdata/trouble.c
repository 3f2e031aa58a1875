// SPDX-License-Identifier: MIT OR GPL-2.0
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/sched.h>
#include <linux/uaccess.h>

static int *volatile null_pointer;

/* Causes the kernel fault whose name is written to /dev/trouble. */
static ssize_t cause(struct file *file, const char __user *from, size_t length, loff_t *position)
{
	char fault_name[16] = "";
	int i;

	if (length >= sizeof(fault_name) || copy_from_user(fault_name, from, length))
		return -EINVAL;
	WARN_ON(!strcmp(fault_name, "warn"));
	if (!strcmp(fault_name, "oops"))
		*null_pointer = 1;
	if (!strcmp(fault_name, "panic"))
		panic("asked to");
	if (!strcmp(fault_name, "lockdep"))
		pr_warn("WARNING: possible circular locking dependency detected\n");
	if (!strcmp(fault_name, "overflow"))
		for (i = 0; i < 4000; i++)
			pr_info("%500d\n", i);
	while (!strcmp(fault_name, "sleep"))
		schedule_timeout_uninterruptible(HZ);
	while (!strcmp(fault_name, "spin"))
		local_irq_disable();
	return length;
}

static const struct file_operations operations = { .owner = THIS_MODULE, .write = cause };
static struct miscdevice device = { .minor = MISC_DYNAMIC_MINOR, .name = "trouble", .fops = &operations };
module_misc_device(device);
MODULE_DESCRIPTION("A driver that causes kernel faults on request");
MODULE_LICENSE("Dual MIT/GPL");
