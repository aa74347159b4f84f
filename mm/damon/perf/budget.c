// SPDX-License-Identifier: GPL-2.0
/*
 * The overhead budget.
 *
 * Measures what a context costs, and slows its events down by one common
 * factor while that is more than its budget.  Reports carry their period, so
 * the heat does not change with it.
 */

#include <linux/sched/cputime.h>
#include <linux/timekeeping.h>

#include "budget.h"

/* The accounting does most of its work in one burst, this often. */
#define DAMON_PERF_WINDOW_NS	(400 * NSEC_PER_MSEC)
/* Below this many samples a second, hot memory would pass for cold. */
#define DAMON_PERF_MIN_RATE	100
#define DAMON_PERF_MAX_SLOWDOWN	(DAMON_PERF_FULL_SPEED << 20)
/* IBS takes no other period. */
#define DAMON_PERF_PERIOD_ALIGN	16

/* Returns the slowdown for the next window, given how this one went. */
u32 damon_perf_budget_next(u32 slowdown, u64 overhead_bp, u64 budget_bp, u64 per_sec)
{
	const u64 one = DAMON_PERF_FULL_SPEED;
	u64 factor;

	if (!budget_bp)
		return one;
	factor = min(div64_u64(overhead_bp * one, budget_bp),
		     div_u64(per_sec * one, DAMON_PERF_MIN_RATE));
	/* A new period costs an IPI for each CPU. */
	if (abs_diff(factor, one) < one / 32)
		return slowdown;
	/* Brake at once, but do not leap on one quiet window. */
	factor = clamp(factor, one / 2, one * 64);
	return clamp(slowdown * factor / one, one, DAMON_PERF_MAX_SLOWDOWN);
}

/* Returns the period or frequency of @attr, slowed down. */
u64 damon_perf_slow_rate(const struct damon_perf_event_attr *attr, u32 slowdown)
{
	u64 rate = damon_perf_rate(attr);

	if (slowdown == DAMON_PERF_FULL_SPEED)
		return rate;
	if (attr->freq)
		return max(div_u64(rate * DAMON_PERF_FULL_SPEED, slowdown), 1);
	if (rate > U32_MAX)
		return rate;
	rate = rate * slowdown / DAMON_PERF_FULL_SPEED;
	return rate < DAMON_PERF_PERIOD_ALIGN ? rate : ALIGN(rate, DAMON_PERF_PERIOD_ALIGN);
}

u64 damon_perf_budget_rate(struct damon_ctx *ctx, const struct damon_perf_event *event)
{
	struct damon_perf_budget *budget = damon_source_state(ctx);

	return damon_perf_slow_rate(&event->attr, budget->slowdown ?: DAMON_PERF_FULL_SPEED);
}

static void damon_perf_usage(struct damon_ctx *ctx, struct damon_perf_usage *usage)
{
	struct damon_perf_event *event;
	int cpu;

	*usage = (struct damon_perf_usage) {
		.now_ns = ktime_get_ns(),
		.kdamond_ns = task_sched_runtime(current),
	};
	damon_for_each_perf_event(event, ctx) {
		struct damon_perf_feed *pf = damon_perf_feed_of(event);

		usage->nr_credited += pf->feed.drained.nr_credited;
		for_each_cpu(cpu, &pf->feed.attr.cpus) {
			struct damon_perf_ring *own = per_cpu_ptr(damon_perf_rings(pf), cpu);

			usage->handler_ns += local64_read(&own->handler_ns);
			usage->nr_interrupts += local64_read(&own->nr_interrupts);
		}
	}
}

/* Begins a window, since the totals of another plan do not compare. */
void damon_perf_budget_start(struct damon_ctx *ctx)
{
	struct damon_perf_budget *budget = damon_source_state(ctx);
	struct damon_perf_event *event;

	if (!ctx->perf_attrs.budget_bp || !budget->slowdown)
		*budget = (struct damon_perf_budget){ .slowdown = DAMON_PERF_FULL_SPEED };
	damon_for_each_perf_event(event, ctx)
		WRITE_ONCE(damon_perf_feed_of(event)->timed, ctx->perf_attrs.budget_bp != 0);
	damon_perf_usage(ctx, &budget->last);
}

/* Returns false if other contexts keep all our counters faster than we ask. */
static bool damon_perf_sets_the_pace(struct damon_ctx *ctx)
{
	struct damon_perf_event *event;

	damon_for_each_perf_event(event, ctx) {
		struct damon_perf_feed *pf = damon_perf_feed_of(event);

		if (pf->set->attr.sample_period == pf->rate)
			return true;
	}
	return false;
}

/* Sets the rates for the next window, if it is time.  Returns true if @ctx is starved. */
bool damon_perf_budget_check(struct damon_ctx *ctx)
{
	struct damon_perf_budget *budget = damon_source_state(ctx);
	struct damon_perf_usage last = budget->last, *now = &budget->last;
	struct damon_perf_event *event;
	u64 window_ns, sampling_ns, nr, cost_bp;
	u32 slowdown;

	if (ktime_get_ns() - last.now_ns < DAMON_PERF_WINDOW_NS)
		return budget->starved;
	damon_perf_usage(ctx, now);

	window_ns = now->now_ns - last.now_ns;
	nr = now->nr_interrupts - last.nr_interrupts;
	sampling_ns = now->handler_ns - last.handler_ns + nr * ctx->perf_attrs.interrupt_ns;
	ctx->perf_overhead_bp = mul_u64_u64_div_u64(sampling_ns + now->kdamond_ns - last.kdamond_ns,
						    10000, window_ns);
	/* Or the cost of the page table check would keep us starved for good. */
	cost_bp = budget->starved ? mul_u64_u64_div_u64(sampling_ns, 10000, window_ns) :
				    ctx->perf_overhead_bp;

	budget->starved = budget->slowdown > DAMON_PERF_FULL_SPEED &&
			  div64_u64((now->nr_credited - last.nr_credited) * NSEC_PER_SEC,
				    window_ns) < DAMON_PERF_MIN_RATE / 4;

	slowdown = damon_perf_budget_next(budget->slowdown, cost_bp, ctx->perf_attrs.budget_bp,
					  div64_u64(nr * NSEC_PER_SEC, window_ns));
	/* Braking to no effect would leave us nearly stopped when the others go. */
	if (slowdown < budget->slowdown || damon_perf_sets_the_pace(ctx))
		budget->slowdown = slowdown;
	damon_for_each_perf_event(event, ctx)
		damon_perf_feed_run(damon_perf_feed_of(event), damon_perf_budget_rate(ctx, event));
	return budget->starved;
}
