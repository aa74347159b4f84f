// SPDX-License-Identifier: GPL-2.0
/*
 * Changing the events of a running context.
 *
 * The new plan is built whole and checked in the task that asks for it, which
 * changes nothing that runs.  kdamond then swaps it in, which cannot fail.  An
 * event that differs in its rate at most has the same feed in both plans, so its
 * counts and counters go on.
 */

#include "plan.h"
#include "sampling.h"

/*
 * Lets the builder of a plan read the running one, which changes only under it.
 * A source's locks nest inside.
 */
DEFINE_MUTEX(damon_plan_lock);

/* Returns the event that has @feed in @ctx, or NULL.  @ctx may be NULL too. */
struct damon_perf_event *damon_plan_find(const struct damon_ctx *ctx, struct damon_feed *feed)
{
	struct damon_perf_event *event;

	if (!ctx)
		return NULL;
	damon_for_each_perf_event(event, ctx) {
		if (event->feed == feed)
			return event;
	}
	return NULL;
}

/* Would an event of @ctx with @attr give the reports that @feed does? */
static bool damon_feed_suits(const struct damon_feed *feed, struct damon_ctx *ctx,
			     const struct damon_perf_event_attr *attr)
{
	return feed->physical == !damon_target_has_pid(ctx) &&
	       damon_same_perf_event(&feed->attr, attr) &&
	       cpumask_equal(&feed->attr.cpus,
			     cpumask_empty(&attr->cpus) ? cpu_possible_mask : &attr->cpus);
}

static void damon_plan_keep_feeds(struct damon_ctx *ctx, const struct damon_ctx *running)
{
	struct damon_perf_event *event, *old;

	damon_for_each_perf_event(old, running) {
		damon_for_each_perf_event(event, ctx) {
			if (!event->feed && damon_feed_suits(old->feed, ctx, &event->attr)) {
				event->feed = old->feed;
				refcount_inc(&event->feed->refs);
				break;
			}
		}
	}
}

int damon_prepare_perf_events(struct damon_ctx *ctx, const struct damon_ctx *running)
{
	if (list_empty(&ctx->perf_events) || ctx->sampling)
		return 0;

	guard(mutex)(&damon_plan_lock);

	if (!running || !running->sampling || running->source != ctx->source)
		return damon_plan_build(ctx, NULL);
	damon_plan_keep_feeds(ctx, running);
	return damon_plan_build(ctx, running);
}

/* Gives @to, which has no events, copies of those of @from, and maybe its plan. */
static int damon_plan_copy(struct damon_ctx *to, struct damon_ctx *from, bool take_feeds)
{
	struct damon_perf_event *event, *copy;

	to->perf_attrs = from->perf_attrs;
	damon_for_each_perf_event(event, from) {
		copy = damon_new_perf_event();
		if (!copy)
			return -ENOMEM;
		copy->attr = event->attr;
		damon_add_event(to, copy, from->source);
		if (take_feeds) {
			copy->feed = event->feed;
			refcount_inc(&copy->feed->refs);
		}
	}
	if (take_feeds) {
		swap(to->sampling, from->sampling);
		swap(to->heat, from->heat);
		damon_plan_release(from);
	}
	return 0;
}

/* Exchanges two plans.  With @keep_state, what @ctx has learnt stays with it. */
static void damon_plan_swap(struct damon_ctx *ctx, struct damon_ctx *next, bool keep_state)
{
	struct damon_perf_event *event, *old;
	LIST_HEAD(events);

	damon_for_each_perf_event(event, next) {
		old = event->feed ? damon_plan_find(ctx, event->feed) : NULL;
		if (old) {
			event->stats = old->stats;
			strscpy(event->error, old->error);
		}
	}
	guard(mutex)(&damon_plan_lock);

	list_splice_init(&next->perf_events, &events);
	list_splice_init(&ctx->perf_events, &next->perf_events);
	list_splice(&events, &ctx->perf_events);
	swap(ctx->perf_attrs, next->perf_attrs);
	swap(ctx->source, next->source);
	if (keep_state)
		return;
	swap(ctx->sampling, next->sampling);
	swap(ctx->heat, next->heat);
}

/* The half of a commit that can fail.  Leaves @src's events in @next, ready for @dst. */
int damon_sampling_plan(struct damon_ctx *next, struct damon_ctx *dst, struct damon_ctx *src)
{
	bool runs = !list_empty(&src->perf_events) && damon_is_running(dst);
	int err = runs ? damon_prepare_perf_events(src, dst) : 0;

	/* What is queued is for the targets as they are now. */
	if (damon_sampling_armed(dst))
		damon_sampling_drain(dst, false);
	return err ?: damon_plan_copy(next, src, runs);
}

/* The half that cannot.  Leaves the old events in @next, to be destroyed. */
void damon_sampling_commit(struct damon_ctx *dst, struct damon_ctx *next)
{
	bool goes_on = dst->sampling && next->sampling && dst->source == next->source;

	damon_sampling_regions_changed(dst);
	if (!goes_on || dst->pause)
		damon_sampling_disarm(dst);
	damon_plan_swap(dst, next, goes_on);
	if (damon_sampling_armed(dst))
		damon_sampling_run(dst, next);
}
