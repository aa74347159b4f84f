/* SPDX-License-Identifier: GPL-2.0 */
/* The overhead budget. */

#ifndef _DAMON_PERF_BUDGET_H
#define _DAMON_PERF_BUDGET_H

#include <linux/sched/clock.h>

#include "health.h"

/* The fixed-point 1 of a slowdown. */
#define DAMON_PERF_FULL_SPEED	1024

/* What a context has spent, as running totals. */
struct damon_perf_usage {
	u64 now_ns;
	u64 kdamond_ns;
	u64 handler_ns;
	u64 nr_interrupts;
	u64 nr_credited;
};

/* Perf's state for a context.  Owned by kdamond. */
struct damon_perf_budget {
	u32 slowdown;	/* How many times slower than configured the events run. */
	bool starved;	/* Slowed down, they hardly ever hit the monitored memory. */
	struct damon_perf_usage last;	/* When the current window began. */
};

static inline u64 damon_perf_budget_enter(const struct damon_perf_feed *pf)
{
	return READ_ONCE(pf->timed) ? local_clock() : 0;
}

static inline void damon_perf_budget_exit(const struct damon_perf_feed *pf, u64 start)
{
	struct damon_perf_ring *own = this_cpu_ptr(damon_perf_rings(pf));

	local64_inc(&own->nr_interrupts);
	if (start)
		local64_add(local_clock() - start, &own->handler_ns);
}

u32 damon_perf_budget_next(u32 slowdown, u64 overhead_bp, u64 budget_bp, u64 per_sec);
u64 damon_perf_slow_rate(const struct damon_perf_event_attr *attr, u32 slowdown);

/* In kdamond, under damon_perf_lock */
void damon_perf_budget_start(struct damon_ctx *ctx);
u64 damon_perf_budget_rate(struct damon_ctx *ctx, const struct damon_perf_event *event);
bool damon_perf_budget_check(struct damon_ctx *ctx);

#endif /* _DAMON_PERF_BUDGET_H */
