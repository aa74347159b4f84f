// SPDX-License-Identifier: GPL-2.0
/* The files of perf_events that limit and show what the samples cost. */

#include "heat/heat.h"
#include "sysfs-perf-cost.h"

/* Any will do: the brakes mend one that is too short, and a few steps one that is too long. */
#define DAMON_SYSFS_FIRST_PERIOD	16384

static struct damon_perf_attrs *damon_sysfs_perf_attrs_of(struct kobject *kobj)
{
	return &container_of(kobj, struct damon_sysfs_perf, kobj)->attrs;
}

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

static struct kobj_attribute damon_sysfs_perf_goal_attr = __ATTR_RW_MODE(rate_goal, 0600);

static struct attribute *damon_sysfs_perf_cost_attrs[] = {
	&damon_sysfs_perf_goal_attr.attr,
	DAMON_SYSFS_FILE(perf, "effective_rate_goal", 0400, rates.goal, AS_U64),
	DAMON_SYSFS_FILE(perf, "usable_rate", 0400, rates.usable, AS_U64),
	DAMON_SYSFS_FILE(perf, "budget_bp", 0600, attrs.budget_bp, AS_U32),
	DAMON_SYSFS_FILE(perf, "interrupt_ns", 0600, attrs.interrupt_ns, AS_U32),
	DAMON_SYSFS_FILE(perf, "overhead_bp", 0400, overhead_bp, AS_U64),
	DAMON_SYSFS_FILE(perf, "heat_max_bytes", 0600, attrs.heat_max_bytes, AS_U64),
	DAMON_SYSFS_FILE(perf, "heat_bytes", 0400, heat_bytes, AS_U64),
	NULL,
};

/* The files go with the directory. */
int damon_sysfs_perf_add_cost(struct damon_sysfs_perf *perf)
{
	static const struct attribute_group files = { .attrs = damon_sysfs_perf_cost_attrs };

	perf->attrs.interrupt_ns = DAMON_PERF_INTERRUPT_NS;
	return sysfs_create_group(&perf->kobj, &files);
}

void damon_sysfs_perf_update_cost(struct damon_sysfs_perf *perf, struct damon_ctx *ctx, bool stats)
{
	perf->heat_bytes = ctx->heat ? damon_heat_bytes(ctx) : 0;
	if (stats) {
		perf->overhead_bp = ctx->perf_overhead_bp;
		perf->rates = ctx->perf_rates;
	}
}

/* An event with no rate follows the goal.  With no goal either, it is left to be refused. */
void damon_sysfs_perf_follow_goal(struct damon_perf_event_attr *attr,
				  const struct damon_perf_attrs *attrs)
{
	attr->follows_goal = attrs->rate_goal && !attr->freq && !attr->sample_period;
	if (attr->follows_goal)
		attr->sample_period = DAMON_SYSFS_FIRST_PERIOD;
}
