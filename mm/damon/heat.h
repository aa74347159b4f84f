/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Accounting of access samples: region boundaries, nr_accesses and age.
 *
 * Only kdamond calls these, except that any task may make and free a
 * &struct damon_heat that no running context uses.
 */

#ifndef _DAMON_HEAT_H
#define _DAMON_HEAT_H

#include <linux/damon.h>

/* In core.c */
int damon_split_region_at(struct damon_target *t, struct damon_region *r,
			  unsigned long sz_r);
void damon_merge_two_regions(struct damon_target *t, struct damon_region *l,
			     struct damon_region *r);

#ifdef CONFIG_DAMON_REPORTS

struct damon_heat *damon_heat_new(void);
void damon_heat_free(struct damon_heat *heat);
void damon_heat_free_target(struct damon_target *t);
int damon_heat_add(struct damon_ctx *ctx, struct damon_target *t,
		   unsigned long addr, u32 period);
void damon_heat_aggregate(struct damon_ctx *ctx, unsigned long sz_limit,
			  bool checked);
void __damon_heat_aggregate(struct damon_ctx *ctx, unsigned long sz_limit,
			    bool checked, u64 elapsed_us);
void damon_heat_forget(struct damon_ctx *ctx);
void damon_heat_keep(struct damon_ctx *ctx);
void damon_heat_regions_changed(struct damon_ctx *ctx);
unsigned int damon_heat_density(struct damon_ctx *ctx, struct damon_target *t,
				struct damon_region *r);

#else	/* CONFIG_DAMON_REPORTS */

static inline void damon_heat_free_target(struct damon_target *t)
{
}

static inline void damon_heat_aggregate(struct damon_ctx *ctx,
					unsigned long sz_limit, bool checked)
{
}

static inline void damon_heat_regions_changed(struct damon_ctx *ctx)
{
}

static inline unsigned int damon_heat_density(struct damon_ctx *ctx,
					      struct damon_target *t,
					      struct damon_region *r)
{
	return 0;
}

#endif	/* CONFIG_DAMON_REPORTS */

#endif	/* _DAMON_HEAT_H */
