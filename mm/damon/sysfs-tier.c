// SPDX-License-Identifier: GPL-2.0
/* The tier directory of a scheme. */

#include <linux/slab.h>

#include "sysfs-tier.h"
#include "tier/tier.h"

struct damos_sysfs_tier {
	struct kobject kobj;
	struct damos_tier_attrs attrs;
	struct damos_tier_stat stat;
	const char *error;
};

static_assert(!offsetof(struct damos_sysfs_tier, kobj));

/* Guards the values. */
static DEFINE_MUTEX(damos_sysfs_tier_lock);

/* A file that stands for the field at @offset in the directory's struct. */
struct damos_sysfs_tier_file {
	struct kobj_attribute attr;
	enum { AS_INT, AS_U64, AS_TEXT } format;
	size_t offset;
};

static ssize_t damos_sysfs_tier_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	struct damos_sysfs_tier_file *file = container_of(attr, typeof(*file), attr);
	void *field = (void *)kobj + file->offset;

	guard(mutex)(&damos_sysfs_tier_lock);

	if (file->format == AS_TEXT)
		return *(char **)field ? sysfs_emit(buf, "%s\n", *(char **)field) : 0;
	if (file->format == AS_INT)
		return sysfs_emit(buf, "%d\n", *(int *)field);
	return sysfs_emit(buf, "%llu\n", *(u64 *)field);
}

static ssize_t damos_sysfs_tier_store(struct kobject *kobj, struct kobj_attribute *attr,
				      const char *buf, size_t count)
{
	struct damos_sysfs_tier_file *file = container_of(attr, typeof(*file), attr);
	void *field = (void *)kobj + file->offset;

	guard(mutex)(&damos_sysfs_tier_lock);

	if (file->format == AS_INT)
		return kstrtoint(buf, 0, field) ?: (ssize_t)count;
	return kstrtou64(buf, 0, field) ?: (ssize_t)count;
}

#define DAMOS_TIER_FILE(file, perm, field, as, writer)				\
	(&(&(struct damos_sysfs_tier_file) {					\
		.attr.attr = { .name = file, .mode = perm },			\
		.attr.show = damos_sysfs_tier_show,				\
		.attr.store = writer,						\
		.offset = offsetof(struct damos_sysfs_tier, field),		\
		.format = as,							\
	})->attr.attr)

#define DAMOS_TIER_ATTR(n, as) DAMOS_TIER_FILE(#n, 0600, attrs.n, as, damos_sysfs_tier_store)
#define DAMOS_TIER_STAT(n) DAMOS_TIER_FILE(#n, 0400, stat.n, AS_U64, NULL)

static struct attribute *damos_sysfs_tier_attrs[] = {
	DAMOS_TIER_ATTR(fast_nid, AS_INT),
	DAMOS_TIER_ATTR(slow_nid, AS_INT),
	DAMOS_TIER_ATTR(fast_bytes, AS_U64),
	DAMOS_TIER_FILE("error", 0400, error, AS_TEXT, NULL),
	NULL,
};

static struct attribute *damos_sysfs_tier_stats_attrs[] = {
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

static const struct attribute_group *damos_sysfs_tier_groups[] = {
	&(const struct attribute_group){ .attrs = damos_sysfs_tier_attrs },
	&(const struct attribute_group){ .name = "stats", .attrs = damos_sysfs_tier_stats_attrs },
	NULL,
};

static void damos_sysfs_tier_release(struct kobject *kobj)
{
	kfree(kobj);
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
	guard(mutex)(&damos_sysfs_tier_lock);

	s->tier_attrs = dir->attrs;
	dir->error = s->action == DAMOS_TIER ? damos_tier_fault(ctx, s) : NULL;
	return dir->error ? -EINVAL : 0;
}

void damos_sysfs_tier_update(struct damos_sysfs_tier *dir, const struct damos *s)
{
	guard(mutex)(&damos_sysfs_tier_lock);

	dir->stat = s->tier_stat;
}
