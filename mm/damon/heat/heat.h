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

#endif	/* _DAMON_HEAT_H */
