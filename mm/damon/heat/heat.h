/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Heat: how often each page is accessed, as estimated from samples.
 *
 * Only kdamond calls these, except that any task may make and free a
 * &struct damon_heat that no running context uses.
 */

#ifndef _DAMON_HEAT_H
#define _DAMON_HEAT_H

#include <linux/damon.h>

/* Rates are events a second, in this fixed point. */
#define DAMON_HEAT_RATE_SHIFT	10

/**
 * struct damon_heat_range - Memory of even access density.
 * @start:	Its first address, in the unit of the regions.
 * @end:	The address after its last.
 * @rate:	The events a second that all of it is expected to get.
 * @nr_samples:	The samples behind that, which can be none.
 */
struct damon_heat_range {
	unsigned long start;
	unsigned long end;
	u64 rate;
	u64 nr_samples;
};

/* How many of the latest samples are kept as they came. */
#define DAMON_HEAT_LATEST	256

/* The arguments of a call of damon_heat_add().  @target is NULL if it has gone since. */
struct damon_heat_sample {
	struct damon_target *target;
	unsigned long addr;
	u32 period;
};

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
bool damon_heat_known(struct damon_target *t);
u64 damon_heat_rate(struct damon_ctx *ctx, struct damon_target *t,
		    struct damon_region *r);
int damon_heat_walk(struct damon_ctx *ctx, struct damon_target *t,
		    int (*fn)(const struct damon_heat_range *range, void *data),
		    void *data);
const struct damon_heat_sample *damon_heat_latest(struct damon_ctx *ctx, u64 *nr);
bool damon_heat_kept_since(struct damon_ctx *ctx, u64 nr);
u64 damon_heat_bytes(struct damon_ctx *ctx);

#endif	/* _DAMON_HEAT_H */
