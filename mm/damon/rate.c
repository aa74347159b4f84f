// SPDX-License-Identifier: GPL-2.0
/* The heat of a region in real units: events a second, and the DAMOS filter on them. */

#include <linux/sizes.h>

#include "heat/heat.h"
#include "plan.h"

/**
 * damon_events_per_sec() - Tell how many of the sampled events a region gets.
 * @ctx:	The context.
 * @t:		The target.
 * @r:		The region.
 *
 * Context: The kdamond of @ctx.
 * Return: The events a second, or 0 if @ctx samples none.
 */
u64 damon_events_per_sec(struct damon_ctx *ctx, struct damon_target *t, struct damon_region *r)
{
	if (!ctx->heat)
		return 0;
	return DIV_ROUND_CLOSEST_ULL(damon_heat_rate(ctx, t, r), 1 << DAMON_HEAT_RATE_SHIFT);
}

/**
 * damos_rate_filter_match() - Match a region against a filter on its event rate.
 * @ctx:	The context.
 * @t:		The target.
 * @r:		The region.
 * @filter:	The filter.  Its range is for each MiB, so that a split changes nothing.
 *
 * Without samples all memory would look cold, and be paged out for it.  So an
 * unknown rate matches the filters that reject, and not those that allow.
 *
 * Context: The kdamond of @ctx.
 * Return: true if @filter decides on @r.
 */
bool damos_rate_filter_match(struct damon_ctx *ctx, struct damon_target *t,
			     struct damon_region *r, const struct damos_filter *filter)
{
	u64 bytes = (u64)damon_sz_region(r) * (damon_target_has_pid(ctx) ? 1 : ctx->addr_unit);
	u64 scale = SZ_1M >> DAMON_HEAT_RATE_SHIFT, rate;

	if (!damon_heat_known(t) || (ctx->sampling && ctx->sampling->mode == DAMON_MODE_BLIND))
		return !filter->allow;
	/* x86 traps if the quotient overflows. */
	rate = mul_u64_u64_div_u64(damon_heat_rate(ctx, t, r), scale, max(bytes, scale));
	rate = min_t(u64, rate, ULONG_MAX);
	return (filter->sz_range.min <= rate && rate <= filter->sz_range.max) == filter->matching;
}
