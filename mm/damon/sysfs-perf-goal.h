/* SPDX-License-Identifier: GPL-2.0 */
/* The rate goal in the sysfs interface. */

#ifndef _DAMON_SYSFS_PERF_GOAL_H
#define _DAMON_SYSFS_PERF_GOAL_H

#include "sysfs-perf.h"

extern struct kobj_attribute damon_sysfs_perf_goal_attr;

void damon_sysfs_perf_follow_goal(struct damon_perf_event_attr *attr,
				  const struct damon_perf_attrs *attrs);

/* In sysfs-perf.c: what a perf_events directory has staged. */
struct damon_perf_attrs *damon_sysfs_perf_attrs_of(struct kobject *kobj);

#endif /* _DAMON_SYSFS_PERF_GOAL_H */
