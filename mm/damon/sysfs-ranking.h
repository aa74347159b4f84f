/* SPDX-License-Identifier: GPL-2.0 */
/* The rankings directory of the sysfs interface. */

#ifndef _DAMON_SYSFS_RANKING_H
#define _DAMON_SYSFS_RANKING_H

#include <linux/damon.h>
#include <linux/kobject.h>

struct damon_sysfs_ranking;

#ifdef CONFIG_DAMON_PERF

int damon_sysfs_rankings_add_dir(struct kobject *parent);
/* Under damon_sysfs_lock.  @slot is where a kdamond's directory keeps its ranking. */
int damon_sysfs_ranking_update(struct damon_sysfs_ranking **slot, const char *name,
			       struct damon_ctx *ctx);
int damon_sysfs_ranking_clear(struct damon_sysfs_ranking **slot);

#else

static inline int damon_sysfs_rankings_add_dir(struct kobject *parent) { return 0; }
static inline int damon_sysfs_ranking_update(struct damon_sysfs_ranking **slot, const char *name,
					     struct damon_ctx *ctx) { return -EINVAL; }
static inline int damon_sysfs_ranking_clear(struct damon_sysfs_ranking **slot) { return -EINVAL; }

#endif /* CONFIG_DAMON_PERF */

#endif /* _DAMON_SYSFS_RANKING_H */
