// SPDX-License-Identifier: GPL-2.0
/* The tier directory of a scheme. */

#include <linux/slab.h>

#include "sysfs-perf.h"
#include "sysfs-tier.h"
#include "tier/tier.h"

/* The values are under damon_sysfs_perf_lock. */
struct damon_sysfs_tier {
	struct kobject kobj;
	struct damos_tier_attrs attrs;
	struct damos_tier_stat stat;
	char error[DAMON_PERF_ERROR_LEN];
};

static_assert(!offsetof(struct damon_sysfs_tier, kobj));

#define DAMOS_TIER_ATTR(n, as) DAMON_SYSFS_FILE(tier, #n, 0600, attrs.n, as)
#define DAMOS_TIER_STAT(n) DAMON_SYSFS_FILE(tier, #n, 0400, stat.n, AS_U64)

static struct attribute *damon_sysfs_tier_attrs[] = {
	DAMOS_TIER_ATTR(fast_nid, AS_INT),
	DAMOS_TIER_ATTR(slow_nid, AS_INT),
	DAMOS_TIER_ATTR(fast_bytes, AS_U64),
	DAMON_SYSFS_FILE(tier, "error", 0400, error, AS_TEXT),
	NULL,
};

static struct attribute *damon_sysfs_tier_stats_attrs[] = {
	DAMOS_TIER_STAT(limit_bytes),
	DAMOS_TIER_STAT(fast_used_bytes),
	DAMOS_TIER_STAT(slow_used_bytes),
	DAMOS_TIER_STAT(fast_share_bp),
	DAMOS_TIER_STAT(promoted_bytes),
	DAMOS_TIER_STAT(demoted_bytes),
	DAMOS_TIER_STAT(split_bytes),
	DAMOS_TIER_STAT(failed_bytes),
	DAMOS_TIER_STAT(nr_rounds),
	NULL,
};

static const struct attribute_group *damon_sysfs_tier_groups[] = {
	&(const struct attribute_group){ .attrs = damon_sysfs_tier_attrs },
	&(const struct attribute_group){ .name = "stats", .attrs = damon_sysfs_tier_stats_attrs },
	NULL,
};

static void damon_sysfs_tier_release(struct kobject *kobj)
{
	kfree(kobj);
}

static const struct kobj_type damon_sysfs_tier_ktype = {
	.release = damon_sysfs_tier_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = damon_sysfs_tier_groups,
};

int damon_sysfs_tier_add_dir(struct kobject *parent, struct damon_sysfs_tier **dirp)
{
	struct damon_sysfs_tier *dir = kzalloc_obj(*dir);
	int err;

	if (!dir)
		return -ENOMEM;
	dir->attrs.fast_nid = NUMA_NO_NODE;
	dir->attrs.slow_nid = NUMA_NO_NODE;
	err = kobject_init_and_add(&dir->kobj, &damon_sysfs_tier_ktype, parent, "tier");
	if (err)
		kobject_put(&dir->kobj);
	else
		*dirp = dir;
	return err;
}

void damon_sysfs_tier_rm_dir(struct damon_sysfs_tier *dir)
{
	kobject_del(&dir->kobj);
	kobject_put(&dir->kobj);
}

/* Gives @s, a new scheme of @ctx, the values of @dir, or says there why it cannot. */
int damon_sysfs_tier_apply(struct damon_sysfs_tier *dir, struct damon_ctx *ctx, struct damos *s)
{
	guard(mutex)(&damon_sysfs_perf_lock);

	s->tier_attrs = dir->attrs;
	strscpy(dir->error, s->action == DAMOS_TIER ? damos_tier_fault(ctx, s) ?: "" : "");
	return dir->error[0] ? -EINVAL : 0;
}

void damon_sysfs_tier_update(struct damon_sysfs_tier *dir, const struct damos *s)
{
	guard(mutex)(&damon_sysfs_perf_lock);

	dir->stat = s->tier_stat;
}
