// SPDX-License-Identifier: MIT OR GPL-2.0
#include <linux/module.h>

static int __init warn(void)
{
	WARN_ON(1);
	return 0;
}
module_init(warn);
MODULE_DESCRIPTION("A module that warns as it loads");
MODULE_LICENSE("Dual MIT/GPL");
