/* SPDX-License-Identifier: GPL-2.0 */
#include <linux/types.h>

extern bool memsim_timing;
int memsim_init_interrupt(void);
