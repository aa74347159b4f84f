// SPDX-License-Identifier: GPL-2.0
/* The tier directory of a scheme.  Each value is one word, so it needs no lock. */

#include <linux/slab.h>

#include "sysfs-tier.h"
#include "tier/tier.h"

struct damos_sysfs_tier {
	struct kobject kobj;
	struct damos_tier_attrs attrs;
	struct damos_tier_stat stat;
	const char *error;
};

#define damos_sysfs_tier_of(k) container_of(k, struct damos_sysfs_tier, kobj)

#define DAMOS_TIER_SHOW(name, field, format)						\
static ssize_t name##_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)	\
{											\
	return sysfs_emit(buf, format "\n", READ_ONCE(damos_sysfs_tier_of(kobj)->field));	\
}

#define DAMOS_TIER_ATTR(name, format, parse)						\
DAMOS_TIER_SHOW(name, attrs.name, format)						\
static ssize_t name##_store(struct kobject *kobj, struct kobj_attribute *attr,		\
			    const char *buf, size_t count)				\
{											\
	return parse(buf, 0, &damos_sysfs_tier_of(kobj)->attrs.name) ?: (ssize_t)count;	\
}											\
static struct kobj_attribute name##_attr = __ATTR_RW_MODE(name, 0600)

#define DAMOS_TIER_STAT(name)								\
DAMOS_TIER_SHOW(name, stat.name, "%llu")						\
static struct kobj_attribute name##_attr = __ATTR_RO_MODE(name, 0400)

DAMOS_TIER_ATTR(fast_nid, "%d", kstrtoint);
DAMOS_TIER_ATTR(slow_nid, "%d", kstrtoint);
DAMOS_TIER_ATTR(fast_bytes, "%llu", kstrtou64);
DAMOS_TIER_STAT(limit_bytes);
DAMOS_TIER_STAT(fast_used_bytes);
DAMOS_TIER_STAT(slow_used_bytes);
DAMOS_TIER_STAT(fast_share_bp);
DAMOS_TIER_STAT(promoted_bytes);
DAMOS_TIER_STAT(demoted_bytes);
DAMOS_TIER_STAT(split_bytes);
DAMOS_TIER_STAT(failed_bytes);
DAMOS_TIER_STAT(nr_rounds);

static ssize_t error_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	const char *error = READ_ONCE(damos_sysfs_tier_of(kobj)->error);

	return error ? sysfs_emit(buf, "%s\n", error) : 0;
}

static struct kobj_attribute error_attr = __ATTR_RO_MODE(error, 0400);

static struct attribute *damos_sysfs_tier_attrs[] = {
	&fast_nid_attr.attr,
	&slow_nid_attr.attr,
	&fast_bytes_attr.attr,
	&error_attr.attr,
	NULL,
};

static struct attribute *damos_sysfs_tier_stats_attrs[] = {
	&limit_bytes_attr.attr,
	&fast_used_bytes_attr.attr,
	&slow_used_bytes_attr.attr,
	&fast_share_bp_attr.attr,
	&promoted_bytes_attr.attr,
	&demoted_bytes_attr.attr,
	&split_bytes_attr.attr,
	&failed_bytes_attr.attr,
	&nr_rounds_attr.attr,
	NULL,
};

static const struct attribute_group *damos_sysfs_tier_groups[] = {
	&(const struct attribute_group){ .attrs = damos_sysfs_tier_attrs },
	&(const struct attribute_group){ .name = "stats", .attrs = damos_sysfs_tier_stats_attrs },
	NULL,
};

static void damos_sysfs_tier_release(struct kobject *kobj)
{
	kfree(damos_sysfs_tier_of(kobj));
}

static const struct kobj_type damos_sysfs_tier_ktype = {
	.release = damos_sysfs_tier_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = damos_sysfs_tier_groups,
};

int damos_sysfs_tier_add_dir(struct kobject *parent, struct damos_sysfs_tier **dirp)
{
	struct damos_sysfs_tier *dir = kzalloc_obj(*dir);
	int err;

	if (!dir)
		return -ENOMEM;
	dir->attrs.fast_nid = NUMA_NO_NODE;
	dir->attrs.slow_nid = NUMA_NO_NODE;
	err = kobject_init_and_add(&dir->kobj, &damos_sysfs_tier_ktype, parent, "tier");
	if (err)
		kobject_put(&dir->kobj);
	else
		*dirp = dir;
	return err;
}

void damos_sysfs_tier_rm_dir(struct damos_sysfs_tier *dir)
{
	kobject_del(&dir->kobj);
	kobject_put(&dir->kobj);
}

/* Gives @s, a new scheme of @ctx, the values of @dir, or says there why it cannot. */
int damos_sysfs_tier_apply(struct damos_sysfs_tier *dir, struct damon_ctx *ctx, struct damos *s)
{
	s->tier_attrs = data_race(dir->attrs);
	WRITE_ONCE(dir->error, s->action == DAMOS_TIER ? damos_tier_fault(ctx, s) : NULL);
	return dir->error ? -EINVAL : 0;
}

void damos_sysfs_tier_update(struct damos_sysfs_tier *dir, const struct damos *s)
{
	data_race(dir->stat = s->tier_stat);
}
