/* SPDX-License-Identifier: GPL-2.0 */
/* Looking up a user address, in the overflow handler. */

#ifndef _DAMON_PERF_WALK_H
#define _DAMON_PERF_WALK_H

#include <linux/mm_types.h>

bool damon_perf_walk(struct mm_struct *mm, unsigned long addr, bool readable, unsigned long *pfn);

#endif /* _DAMON_PERF_WALK_H */
