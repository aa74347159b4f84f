/* SPDX-License-Identifier: GPL-2.0 */
/* The files of perf_events that limit and show what the samples cost. */

#ifndef _DAMON_SYSFS_PERF_COST_H
#define _DAMON_SYSFS_PERF_COST_H

#include "sysfs-perf.h"

int damon_sysfs_perf_add_cost(struct damon_sysfs_perf *perf);

/* Under damon_sysfs_perf_lock */
void damon_sysfs_perf_update_cost(struct damon_sysfs_perf *perf, struct damon_ctx *ctx, bool stats);
void damon_sysfs_perf_follow_goal(struct damon_perf_event_attr *attr,
				  const struct damon_perf_attrs *attrs);

#endif /* _DAMON_SYSFS_PERF_COST_H */
