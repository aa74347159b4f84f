// SPDX-License-Identifier: GPL-2.0
/*
 * Monitoring with samples: the life of a context, whatever its source.
 *
 *	start, then in kdamond: arm, (drain | disarm, arm)..., stop
 */

#include <linux/slab.h>

#include "plan.h"
#include "sampling.h"

bool damon_sampling_armed(struct damon_ctx *ctx)
{
	return ctx->sampling && ctx->sampling->mode != DAMON_MODE_PAGE_TABLES;
}

/* Keeps the producers' filter in step with the targets, and drains the feeds. */
void damon_sampling_drain(struct damon_ctx *ctx, bool stats)
{
	struct damon_spaces *old = rcu_access_pointer(ctx->sampling->spaces), *spaces = old;
	struct damon_perf_event *event;

	if (!damon_sampling_armed(ctx) || ctx->maybe_corrupted) {
		spaces = NULL;
	} else if (!old || !damon_spaces_current(old, ctx)) {
		spaces = damon_spaces_new(ctx);
		damon_sampling_spaces_change(ctx, spaces);
		rcu_assign_pointer(ctx->sampling->spaces, spaces);
		damon_spaces_free(old);
	}
	damon_for_each_perf_event(event, ctx)
		damon_feed_drain(event->feed, ctx, spaces, stats ? &event->stats.reports : NULL);
}

/* Runs the plan of @ctx, in place of that of @old unless that is NULL. */
void damon_sampling_run(struct damon_ctx *ctx, struct damon_ctx *old)
{
	struct damon_perf_event *event;

	damon_for_each_perf_event(event, ctx)
		WRITE_ONCE(event->feed->spaces, &ctx->sampling->spaces);
	damon_sampling_drain(ctx, false);
	ctx->source->switch_to(old, ctx);
	damon_sampling_check(ctx);
}

/* Called before kdamond runs.  damon_sampling_stop() undoes it. */
int damon_sampling_start(struct damon_ctx *ctx)
{
	return damon_plan_build(ctx, NULL);
}

/* Starts the feeds, unless they run or the context is paused. */
void damon_sampling_arm(struct damon_ctx *ctx)
{
	if (!ctx->sampling || damon_sampling_armed(ctx) || ctx->pause)
		return;
	damon_sampling_mode_changes(ctx, DAMON_MODE_BOTH);
	ctx->sampling->mode = DAMON_MODE_BOTH;
	damon_sampling_run(ctx, NULL);
}

/* Stops the feeds, and credits what they hold. */
void damon_sampling_disarm(struct damon_ctx *ctx)
{
	if (!damon_sampling_armed(ctx))
		return;
	ctx->source->switch_to(ctx, NULL);
	damon_sampling_drain(ctx, false);
	ctx->sampling->mode = DAMON_MODE_PAGE_TABLES;
	damon_update_perf_events_stats(ctx);
}

void damon_update_perf_events_stats(struct damon_ctx *ctx)
{
	if (!ctx->sampling)
		return;
	damon_sampling_drain(ctx, true);
	damon_sampling_source_stats(ctx);
}

void damon_sampling_stop(struct damon_ctx *ctx)
{
	damon_sampling_disarm(ctx);
	damon_update_perf_events_stats(ctx);
	guard(mutex)(&damon_plan_lock);
	damon_plan_release(ctx);
}

void damon_sampling_destroy(struct damon_ctx *ctx)
{
	struct damon_perf_event *event, *next;

	damon_plan_release(ctx);
	list_for_each_entry_safe(event, next, &ctx->perf_events, list)
		kfree(event);
}
