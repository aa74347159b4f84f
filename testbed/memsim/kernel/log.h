/* SPDX-License-Identifier: GPL-2.0 */
#include <linux/debugfs.h>

#include "abi.h"

void memsim_log(const struct memsim_access *access, u64 period);
u64 memsim_nr_logged(void);
void memsim_init_log(struct dentry *dir);
