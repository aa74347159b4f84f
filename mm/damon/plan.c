// SPDX-License-Identifier: GPL-2.0
/* Plans: giving each event of a context its feed. */

#include <linux/slab.h>

#include "heat/heat.h"
#include "plan.h"

struct damon_perf_event *damon_new_perf_event(void)
{
	return kzalloc_obj(struct damon_perf_event);
}

/* Writes the reason for @err into @event, and returns @err. */
int damon_event_fail(struct damon_perf_event *event, int err, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsnprintf(event->error, sizeof(event->error), fmt, args);
	va_end(args);
	return err;
}

static int __damon_plan_build(struct damon_ctx *ctx, const struct damon_ctx *running)
{
	struct damon_perf_event *event;
	struct damon_probe *probe;
	unsigned int nr = 0;

	damon_for_each_perf_event(event, ctx)
		event->error[0] = '\0';
	ctx->sampling = kzalloc(sizeof(*ctx->sampling) + ctx->source->state_size, GFP_KERNEL);
	ctx->heat = damon_heat_new();

	damon_for_each_perf_event(event, ctx) {
		if (++nr > DAMON_MAX_PERF_EVENTS)
			return damon_event_fail(event, -E2BIG, "too many events; use at most %d",
						DAMON_MAX_PERF_EVENTS);
		damon_for_each_probe(probe, ctx) {
			if (probe->weight)
				return damon_event_fail(event, -EINVAL,
							"a probe weight turns access checks off; set every weight to 0");
		}
		event->feed = event->feed ?: damon_feed_new(ctx, &event->attr);
		if (!event->feed || !ctx->sampling || !ctx->heat)
			return damon_event_fail(event, -ENOMEM,
						"out of memory; free some and try again");
	}
	return ctx->source->prepare(ctx, running);
}

/* Leaves @ctx with its events, but no plan.  Feeds that only it has must not run. */
void damon_plan_release(struct damon_ctx *ctx)
{
	struct damon_perf_event *event;

	damon_for_each_perf_event(event, ctx) {
		damon_feed_put(event->feed, ctx->source);
		event->feed = NULL;
	}
	damon_heat_free(ctx->heat);
	ctx->heat = NULL;
	if (ctx->sampling)
		damon_spaces_free(rcu_access_pointer(ctx->sampling->spaces));
	kfree(ctx->sampling);
	ctx->sampling = NULL;
}

/* Gives a feed to each event that has none, unless @ctx has a plan or no events. */
int damon_plan_build(struct damon_ctx *ctx, const struct damon_ctx *running)
{
	int err;

	if (list_empty(&ctx->perf_events) || ctx->sampling)
		return 0;
	err = __damon_plan_build(ctx, running);
	if (err)
		damon_plan_release(ctx);
	return err;
}
