/* SPDX-License-Identifier: GPL-2.0 */
/*
 * DAMON Perf Samples: the Consumer Side
 */

#ifndef _DAMON_PERF_SAMPLER_H
#define _DAMON_PERF_SAMPLER_H

#include <linux/damon.h>

/* The fixed-point 1 of &damon_perf_budget->slowdown. */
#define DAMON_PERF_FULL_SPEED	1024

/**
 * struct damon_perf_usage - What a context has spent, as running totals.
 * @now_ns:		When.
 * @kdamond_ns:		The CPU time of kdamond.
 * @handler_ns:		That of the timed handlers.
 * @nr_interrupts:	Number of overflows.
 * @nr_credited:	Number of samples of the monitored memory.
 */
struct damon_perf_usage {
	u64 now_ns;
	u64 kdamond_ns;
	u64 handler_ns;
	u64 nr_interrupts;
	u64 nr_credited;
};

/**
 * struct damon_perf_budget - The state of the overhead control.
 * @slowdown:	How many times slower than configured the events run.
 * @starved:	Slowed down, the events hardly ever hit the monitored memory.
 * @last:	The totals when the current window began.
 */
struct damon_perf_budget {
	u32 slowdown;
	bool starved;
	struct damon_perf_usage last;
};

/**
 * struct damon_sampler - The state of a context that runs on samples.
 * @heat:	The accounting, which &damon_ctx->heat points to while we run.
 * @spaces:	The targets' address spaces, or NULL if out of memory.
 * @physical:	The kind of address that @heat holds.
 * @addr_unit:	Likewise.
 * @armed:	The listeners are armed.
 * @blind:	An event has a faulty counter.
 * @next_check:	When to look at the counters again, in jiffies.
 * @next_retry:	When to replace the faulty ones again.
 * @budget:	The overhead control.
 *
 * Owned by kdamond.
 */
struct damon_sampler {
	struct damon_heat *heat;
	struct damon_spaces *spaces;
	bool physical;
	unsigned long addr_unit;
	bool armed;
	bool blind;
	unsigned long next_check;
	unsigned long next_retry;
	struct damon_perf_budget budget;
};

/* perf-health.c */
void damon_perf_health_reset(struct damon_perf_event *event);
void damon_perf_health_check(struct damon_ctx *ctx);

/* perf-budget.c */
u32 damon_perf_budget_next(u32 slowdown, u64 overhead_bp, u64 budget_bp,
			   u64 per_sec);
u64 damon_perf_budget_rate(const struct damon_perf_event_attr *attr, u32 slowdown);
void damon_perf_budget_reset(struct damon_ctx *ctx);
bool damon_perf_budget_check(struct damon_ctx *ctx);

#endif /* _DAMON_PERF_SAMPLER_H */
