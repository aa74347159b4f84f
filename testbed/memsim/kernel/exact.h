/* SPDX-License-Identifier: GPL-2.0 */
#include <linux/debugfs.h>

void memsim_init_exact(struct dentry *dir);
