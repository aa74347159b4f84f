// SPDX-License-Identifier: GPL-2.0
/* Keeping up with a source: draining while kdamond sleeps, and setting the mode. */

#include <linux/delay.h>
#include <linux/kthread.h>

#include "plan.h"
#include "sampling.h"

/* The longest sleep between two drains: a quarter of what a ring is sized for. */
#define DAMON_DRAIN_US	(20 * USEC_PER_MSEC)

/* Sets the mode, if the feeds run. */
void damon_sampling_check(struct damon_ctx *ctx)
{
	struct damon_sampling *sampling = ctx->sampling;
	enum damon_mode mode;

	if (!damon_sampling_armed(ctx))
		return;
	mode = ctx->source->check(ctx);
	if (!rcu_access_pointer(sampling->spaces))
		mode = DAMON_MODE_BLIND;
	if (mode == DAMON_MODE_SAMPLES && ctx->perf_attrs.check_page_tables)
		mode = DAMON_MODE_BOTH;
	damon_sampling_mode_changes(ctx, mode);
	sampling->mode = mode;
	sampling->next_check = jiffies + HZ / 10;
}

/* Brings the events' errors, and what the source knows of their stats, up to date. */
void damon_sampling_source_stats(struct damon_ctx *ctx)
{
	struct damon_perf_event *event;

	damon_sampling_check(ctx);
	damon_for_each_perf_event(event, ctx)
		ctx->source->stats(ctx, event);
}

static void damon_sampling_poll(struct damon_ctx *ctx)
{
	damon_sampling_drain(ctx, false);
	if (time_after_eq(jiffies, ctx->sampling->next_check) &&
	    !(ctx->source->busy && ctx->source->busy()))
		damon_sampling_check(ctx);
}

/* With samples alone, an interval matters only if something is due at its end. */
static bool damon_sampling_due(struct damon_ctx *ctx)
{
	unsigned long next = ctx->passed_sample_intervals + 1;
	struct damon_perf_event *event;
	struct damos *s;

	if (!damon_sampling_only(ctx) || !list_empty(&ctx->probes) ||
	    time_after_eq(next, ctx->next_aggregation_sis))
		return true;
	damon_for_each_scheme(s, ctx) {
		if (time_after_eq(next, s->next_apply_sis))
			return true;
	}
	/* A fixed period puts no bound on a burst, which could fill a ring. */
	damon_for_each_perf_event(event, ctx) {
		if (!event->attr.freq && event->attr.sample_period)
			return true;
	}
	return false;
}

/*
 * Sleeps for a sampling interval, which may be far longer than a ring lasts,
 * and drains meanwhile.  Short ones are saved up, since waking costs more than
 * their samples do.  Returns false, at once, if @ctx has no events.
 */
bool damon_sampling_sleep(struct damon_ctx *ctx, unsigned long usecs)
{
	s64 left = min_t(u64, usecs, KTIME_MAX / NSEC_PER_USEC / 2);
	ktime_t end;

	if (!ctx->sampling)
		return false;
	ctx->sampling->unslept_us += left;
	if (usecs && ctx->sampling->unslept_us + left <= DAMON_DRAIN_US && !damon_sampling_due(ctx))
		return true;
	left = ctx->sampling->unslept_us;
	ctx->sampling->unslept_us = 0;
	end = ktime_add_us(ktime_get(), left);
	while (left > DAMON_DRAIN_US) {
		usleep_range_idle(DAMON_DRAIN_US / 2, DAMON_DRAIN_US);
		damon_sampling_poll(ctx);
		/* A suspend cannot wait for the end of a long interval. */
		left = kthread_freezable_should_stop(NULL) ? 0 :
		       max(ktime_us_delta(end, ktime_get()), 0);
	}
	usleep_range_idle(left, left + 1);
	damon_sampling_poll(ctx);
	return true;
}

void *damon_source_state(struct damon_ctx *ctx)
{
	return ctx->sampling->source_state;
}
