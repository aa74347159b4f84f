/* SPDX-License-Identifier: GPL-2.0 */
/* Holding a context to its rate goal and its overhead budget. */

#ifndef _DAMON_PERF_BUDGET_H
#define _DAMON_PERF_BUDGET_H

#include <linux/sched/clock.h>

#include "goal.h"
#include "health.h"

/* What a context has spent and got, as running totals. */
struct damon_perf_usage {
	u64 now_ns;
	u64 kdamond_ns;
	u64 own_ns;		/* The part of that which went to samples. */
	u64 handler_ns;
	u64 nr_interrupts;
	u64 nr_unseen;		/* Interrupts that reached no handler. */
	u64 nr_credited;
	u64 nr_usable;
	u64 usable_events;	/* Of the events that follow the goal. */
};

/* Perf's state for a context.  Owned by kdamond. */
struct damon_perf_budget {
	u32 slowdown;	/* How many times slower than configured the events run. */
	bool starved;	/* Slowed down, they hardly ever hit the monitored memory. */
	bool has_goal;	/* Some event follows the goal. */
	struct damon_goal goal;
	struct damon_perf_usage step, last;	/* When the current step and window began. */
};

/* In the overflow handler */
static inline u64 damon_perf_budget_enter(const struct damon_perf_feed *pf)
{
	return READ_ONCE(pf->timed) ? local_clock() : 0;
}

void damon_perf_budget_exit(const struct damon_perf_sample *sample, u64 start);

u64 damon_perf_slow_rate(const struct damon_perf_event_attr *attr, u32 slowdown);

/* In kdamond, under damon_perf_lock */
void damon_perf_budget_start(struct damon_ctx *ctx);
u64 damon_perf_budget_rate(struct damon_ctx *ctx, const struct damon_perf_event *event);
void damon_perf_budget_run(struct damon_ctx *ctx, struct damon_perf_event *event);
bool damon_perf_budget_check(struct damon_ctx *ctx);

#endif /* _DAMON_PERF_BUDGET_H */
