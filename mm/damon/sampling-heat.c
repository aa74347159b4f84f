// SPDX-License-Identifier: GPL-2.0
/* Monitoring with samples: when heat sets the regions, holds them, and is forgotten. */

#include "heat/heat.h"
#include "plan.h"
#include "sampling.h"

/* Do samples stand in for the page table check? */
bool damon_sampling_only(struct damon_ctx *ctx)
{
	return ctx->sampling && ctx->sampling->mode == DAMON_MODE_SAMPLES;
}

/* Did the last drain know of a live process?  That spares a search through those that exited. */
bool damon_sampling_has_process(struct damon_ctx *ctx)
{
	const struct damon_spaces *spaces;

	if (!damon_sampling_armed(ctx))
		return false;
	spaces = rcu_access_pointer(ctx->sampling->spaces);
	return spaces && spaces->nr && spaces->space[spaces->nr - 1].mm;
}

/* Returns true if this sampling interval is to have no page table check. */
bool damon_sampling_begin_interval(struct damon_ctx *ctx)
{
	if (damon_sampling_only(ctx))
		return true;
	if (ctx->sampling)
		ctx->sampling->checked = true;
	return false;
}

/* Sets the regions from the heat.  Returns false if @ctx has none. */
bool damon_sampling_aggregate(struct damon_ctx *ctx, unsigned long sz_limit)
{
	if (!ctx->sampling)
		return false;
	/* The page table check alone misses what stays in the TLB. */
	if (ctx->sampling->mode == DAMON_MODE_BLIND ||
	    !rcu_access_pointer(ctx->sampling->spaces))
		damon_heat_keep(ctx);
	damon_heat_aggregate(ctx, sz_limit, ctx->sampling->checked);
	ctx->sampling->checked = false;
	return true;
}

/* Called before the mode is set to @mode, which has samples. */
void damon_sampling_mode_changes(struct damon_ctx *ctx, enum damon_mode mode)
{
	enum damon_mode old = ctx->sampling->mode;

	/* The time without samples would read as cold. */
	if (mode != old && (old == DAMON_MODE_PAGE_TABLES || old == DAMON_MODE_BLIND)) {
		damon_heat_forget(ctx);
		damon_sampling_regions_changed(ctx);
	}
}

/* Called before @spaces, which may be NULL, becomes the context's table. */
void damon_sampling_spaces_change(struct damon_ctx *ctx, const struct damon_spaces *spaces)
{
	const struct damon_spaces *old = rcu_access_pointer(ctx->sampling->spaces);

	for (unsigned int i = 0; spaces && i < spaces->nr; i++) {
		const struct damon_space *space = &spaces->space[i];

		/* Its heat is of another address space. */
		if (!old || !damon_spaces_has(old, space->mm, space->target))
			damon_heat_free_target(space->target);
	}
}

/* Other memory may be monitored now, even by another kind of address. */
void damon_sampling_regions_changed(struct damon_ctx *ctx)
{
	unsigned long unit = damon_target_has_pid(ctx) ? 0 : ctx->addr_unit;

	if (!ctx->sampling)
		return;
	if (ctx->sampling->heat_unit != unit)
		damon_heat_forget(ctx);
	ctx->sampling->heat_unit = unit;
	damon_heat_regions_changed(ctx);
}

void damon_sampling_free_target(struct damon_target *t)
{
	damon_heat_free_target(t);
}

unsigned int damon_sampling_density(struct damon_ctx *ctx, struct damon_target *t,
				    struct damon_region *r)
{
	return damon_heat_density(ctx, t, r);
}
