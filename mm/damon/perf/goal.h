/* SPDX-License-Identifier: GPL-2.0 */
/* The controller of the sampling rate.  It knows nothing of perf, of clocks or of locks. */

#ifndef _DAMON_PERF_GOAL_H
#define _DAMON_PERF_GOAL_H

#include <linux/damon.h>
#include <linux/sizes.h>

/* The fixed-point 1 of a slowdown. */
#define DAMON_PERF_FULL_SPEED	1024

/* The least time between two steps.  They are meant to come ten times a second. */
#define DAMON_GOAL_STEP_NS	(80 * NSEC_PER_MSEC)
/* The accounting does most of its work in one burst, this often. */
#define DAMON_GOAL_BUDGET_NS	(400 * NSEC_PER_MSEC)
/* Steps enough for a second. */
#define DAMON_GOAL_STEPS	13

/* Below this many samples a second, hot memory would pass for cold. */
#define DAMON_PERF_MIN_RATE	100
/* Leaves a report's period room for a few times the mean. */
#define DAMON_GOAL_MAX_PERIOD	SZ_1G

/* What happened in one step.  Events are the sum of the samples' periods. */
struct damon_goal_load {
	u64 ns;
	u64 nr_usable;		/* Samples with an address, of any event. */
	/* The rest is of the events that follow the goal. */
	u64 events;		/* Each period of these costs an interrupt. */
	u64 usable_events;
	u64 busiest;		/* The most that one counter saw. */
};

/* What the controller is told. */
struct damon_goal_terms {
	const struct damon_perf_attrs *attrs;
	unsigned int nr_cpus;
	u32 perf_limit;		/* Interrupts a second that perf allows one counter. */
	u32 slowdown;
	u32 enough_period;	/* The least of the schemes' &damos->enough_period. */
};

struct damon_goal {
	struct damon_goal_load loads[DAMON_GOAL_STEPS];	/* The latest first. */
	u32 period;		/* For every event that follows the goal, on every CPU. */
	u32 interrupts;		/* How many a second that should give. */
	struct damon_perf_rates rates;
};

static inline bool damon_goal_is_default(const struct damon_perf_attrs *attrs)
{
	return !attrs->rate_goal || attrs->rate_goal == DAMON_PERF_RATE_AUTO;
}

void damon_goal_start(struct damon_goal *goal, const struct damon_goal_terms *terms, u64 period);
void damon_goal_add(struct damon_goal *goal, const struct damon_goal_load *load);
void damon_goal_steer(struct damon_goal *goal, const struct damon_goal_terms *terms);
u32 damon_goal_rate(const struct damon_goal_terms *terms);
u32 damon_goal_budget(const struct damon_goal_terms *terms);
u32 damon_goal_slowdown(const struct damon_goal_terms *terms, u64 cost_bp, u64 per_sec);
u32 damon_perf_budget_next(u32 slowdown, u64 overhead_bp, u64 budget_bp, u64 per_sec);

#endif /* _DAMON_PERF_GOAL_H */
