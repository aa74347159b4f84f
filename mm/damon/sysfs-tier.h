/* SPDX-License-Identifier: GPL-2.0 */
/* The tier directory of a scheme. */

#ifndef _DAMON_SYSFS_TIER_H
#define _DAMON_SYSFS_TIER_H

#include <linux/damon.h>
#include <linux/kobject.h>

struct damon_sysfs_tier;

#ifdef CONFIG_DAMON_TIER

/* All under damon_sysfs_lock. */
int damon_sysfs_tier_add_dir(struct kobject *parent, struct damon_sysfs_tier **dir);
void damon_sysfs_tier_rm_dir(struct damon_sysfs_tier *dir);
int damon_sysfs_tier_apply(struct damon_sysfs_tier *dir, struct damon_ctx *ctx, struct damos *s);
void damon_sysfs_tier_update(struct damon_sysfs_tier *dir, const struct damos *s);

#else

static inline int damon_sysfs_tier_add_dir(struct kobject *parent,
					   struct damon_sysfs_tier **dir) { return 0; }
static inline void damon_sysfs_tier_rm_dir(struct damon_sysfs_tier *dir) {}
static inline int damon_sysfs_tier_apply(struct damon_sysfs_tier *dir, struct damon_ctx *ctx,
					 struct damos *s) { return 0; }
static inline void damon_sysfs_tier_update(struct damon_sysfs_tier *dir, const struct damos *s) {}

#endif /* CONFIG_DAMON_TIER */

#endif /* _DAMON_SYSFS_TIER_H */
