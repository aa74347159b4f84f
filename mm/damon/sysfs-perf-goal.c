// SPDX-License-Identifier: GPL-2.0
/* The rate goal in the sysfs interface. */

#include "sysfs-perf-goal.h"

/* Any will do: the brakes mend one that is too short, and a few steps one that is too long. */
#define DAMON_SYSFS_FIRST_PERIOD	16384

static ssize_t rate_goal_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	u32 goal;

	guard(mutex)(&damon_sysfs_perf_lock);
	goal = damon_sysfs_perf_attrs_of(kobj)->rate_goal;
	if (goal == DAMON_PERF_RATE_AUTO)
		return sysfs_emit(buf, "auto\n");
	return sysfs_emit(buf, "%u\n", goal);
}

static ssize_t rate_goal_store(struct kobject *kobj, struct kobj_attribute *attr,
			       const char *buf, size_t count)
{
	u32 goal = DAMON_PERF_RATE_AUTO;

	if (!sysfs_streq(buf, "auto")) {
		int err = kstrtou32(buf, 0, &goal);

		if (err || goal > DAMON_PERF_MAX_RATE_GOAL)
			return err ?: -ERANGE;
	}
	guard(mutex)(&damon_sysfs_perf_lock);
	damon_sysfs_perf_attrs_of(kobj)->rate_goal = goal;
	return count;
}

struct kobj_attribute damon_sysfs_perf_goal_attr = __ATTR_RW_MODE(rate_goal, 0600);

/* An event with no rate follows the goal.  With no goal either, it is left to be refused. */
void damon_sysfs_perf_follow_goal(struct damon_perf_event_attr *attr,
				  const struct damon_perf_attrs *attrs)
{
	attr->follows_goal = attrs->rate_goal && !attr->freq && !attr->sample_period;
	if (attr->follows_goal)
		attr->sample_period = DAMON_SYSFS_FIRST_PERIOD;
}
