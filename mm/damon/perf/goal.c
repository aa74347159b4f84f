// SPDX-License-Identifier: GPL-2.0
/*
 * The controller of the sampling rate.
 *
 * Each sample says how many events it stands for, so the sum over a second is
 * the load, whichever periods were in force and however late a CPU took them up.
 * The period for a goal follows from the load alone, with nothing to wind up:
 *
 *	period = max(usable events / goal,
 *		     all events / most interrupts,
 *		     events of the busiest counter / half of perf's limit)
 *
 * It is the same for all CPUs and events.  So every access has one chance of
 * being sampled, all samples weigh the same, and an idle CPU takes none.
 *
 * The budget acts through one factor, the slowdown, which grows while the cost
 * is too high.  It divides the goal, as it does the rates that the user has set.
 *
 * The default goal also gives way if the schemes can do with a longer period.
 */

#include "goal.h"

#define DAMON_PERF_MAX_SLOWDOWN	(DAMON_PERF_FULL_SPEED << 20)

/* The default cost is at most this share of one CPU, or that of each if it is more. */
#define DAMON_GOAL_BP		300
#define DAMON_GOAL_CPU_BP	10
/* The default goal grows with that cost, until more samples would tell little more. */
#define DAMON_GOAL_RATE		5000
#define DAMON_GOAL_MOST_RATE	20000
/* What the default budget leaves in any case, since fixed costs do not fall with the rate. */
#define DAMON_GOAL_LEAST_RATE	500

/* Schemes that need few samples leave at least 1 / this of the goal, to show a change. */
#define DAMON_GOAL_REST		16

/* Interrupts that one usable sample is worth.  A compute loop on IBS gives none. */
#define DAMON_GOAL_TRIES	8
/* A step with this many times the load of each before it is no recurring burst. */
#define DAMON_GOAL_SURGE	4
/* The most that the period falls in one step, since few samples prove little. */
#define DAMON_GOAL_FALL		8

/* Returns the slowdown for the next window, given how this one went. */
u32 damon_perf_budget_next(u32 slowdown, u64 overhead_bp, u64 budget_bp, u64 per_sec)
{
	const u64 one = DAMON_PERF_FULL_SPEED;
	u64 factor;

	if (!budget_bp)
		return one;
	factor = min(div64_u64(overhead_bp * one, budget_bp),
		     div_u64(per_sec * one, DAMON_PERF_MIN_RATE));
	/* A new frequency costs an IPI for each CPU. */
	if (abs_diff(factor, one) < one / 32)
		return slowdown;
	/* Brake at once, but do not leap on one quiet window. */
	factor = clamp(factor, one / 2, one * 64);
	return clamp(slowdown * factor / one, one, DAMON_PERF_MAX_SLOWDOWN);
}

static u32 damon_goal_default_bp(const struct damon_goal_terms *terms)
{
	return max(DAMON_GOAL_BP, terms->nr_cpus * DAMON_GOAL_CPU_BP);
}

/* Returns the goal, in usable samples a second. */
u32 damon_goal_rate(const struct damon_goal_terms *terms)
{
	if (!damon_goal_is_default(terms->attrs))
		return min(terms->attrs->rate_goal, DAMON_PERF_MAX_RATE_GOAL);
	return min(DAMON_GOAL_RATE * damon_goal_default_bp(terms) / DAMON_GOAL_BP,
		   DAMON_GOAL_MOST_RATE);
}

/* Returns the budget of a context that has a goal, or zero if there is none. */
u32 damon_goal_budget(const struct damon_goal_terms *terms)
{
	if (terms->attrs->budget_bp || !damon_goal_is_default(terms->attrs))
		return terms->attrs->budget_bp;
	/* The cost hovers around a budget, and is to stay under the default. */
	return damon_goal_default_bp(terms) * 9 / 10;
}

/* damon_perf_budget_next(), for a context that has a goal. */
u32 damon_goal_slowdown(const struct damon_goal_terms *terms, u64 cost_bp, u64 per_sec)
{
	u32 next = damon_perf_budget_next(terms->slowdown, cost_bp, damon_goal_budget(terms),
					  per_sec);

	if (terms->attrs->budget_bp || !damon_goal_is_default(terms->attrs))
		return next;
	return min(next, DAMON_PERF_FULL_SPEED * damon_goal_rate(terms) / DAMON_GOAL_LEAST_RATE);
}

static u32 damon_goal_slowed(const struct damon_goal_terms *terms, u32 rate)
{
	return max(div_u64((u64)rate * DAMON_PERF_FULL_SPEED, terms->slowdown), 1);
}

/* Interrupts have a known price, so they need not overrun the budget to be cut. */
static u32 damon_goal_most_interrupts(const struct damon_goal_terms *terms)
{
	u64 most = (u64)damon_goal_rate(terms) * DAMON_GOAL_TRIES;
	u64 ns = (u64)damon_goal_budget(terms) * (NSEC_PER_SEC / 10000 * 2 / 3);

	if (ns && terms->attrs->interrupt_ns)
		most = min(most, max(div_u64(ns, terms->attrs->interrupt_ns), DAMON_PERF_MIN_RATE));
	return damon_goal_slowed(terms, most);
}

/* Forgets the load, and begins with @period. */
void damon_goal_start(struct damon_goal *goal, const struct damon_goal_terms *terms, u64 period)
{
	*goal = (struct damon_goal) {
		.period = clamp(period, 1, DAMON_GOAL_MAX_PERIOD),
		.interrupts = damon_goal_slowed(terms, damon_goal_rate(terms)),
	};
}

static u64 damon_goal_per_sec(u64 count, u64 ns)
{
	return mul_u64_u64_div_u64(count, NSEC_PER_SEC, ns ?: 1);
}

/* Returns the load of the last second, for each second. */
static struct damon_goal_load damon_goal_mean(const struct damon_goal *goal)
{
	struct damon_goal_load sum = {};

	for (int i = 0; i < DAMON_GOAL_STEPS && sum.ns <= NSEC_PER_SEC - DAMON_GOAL_STEP_NS; i++) {
		sum.ns += goal->loads[i].ns;
		sum.nr_usable += goal->loads[i].nr_usable;
		sum.events += goal->loads[i].events;
		sum.usable_events += goal->loads[i].usable_events;
		sum.busiest += goal->loads[i].busiest;
	}
	return (struct damon_goal_load) {
		.ns = NSEC_PER_SEC,
		.nr_usable = damon_goal_per_sec(sum.nr_usable, sum.ns),
		.events = damon_goal_per_sec(sum.events, sum.ns),
		.usable_events = damon_goal_per_sec(sum.usable_events, sum.ns),
		.busiest = damon_goal_per_sec(sum.busiest, sum.ns),
	};
}

static bool damon_goal_surges(const struct damon_goal *goal, const struct damon_goal_load *load)
{
	u64 bar = damon_goal_per_sec(load->events, load->ns) / DAMON_GOAL_SURGE;

	/* One or two samples in a step are no surge, however few came before. */
	if (load->events < 16ULL * goal->period)
		return false;
	for (int i = 0; i < DAMON_GOAL_STEPS; i++) {
		if (damon_goal_per_sec(goal->loads[i].events, goal->loads[i].ns) >= bar)
			return false;
	}
	return true;
}

/* Takes in one step. */
void damon_goal_add(struct damon_goal *goal, const struct damon_goal_load *load)
{
	/* Bursts are averaged, so that the period does not swing with them. */
	if (damon_goal_surges(goal, load))
		memset(goal->loads, 0, sizeof(goal->loads));
	memmove(goal->loads + 1, goal->loads, sizeof(goal->loads) - sizeof(*load));
	goal->loads[0] = *load;
	goal->rates.usable = damon_goal_mean(goal).nr_usable;
}

/* Sets the period for the next step. */
void damon_goal_steer(struct damon_goal *goal, const struct damon_goal_terms *terms)
{
	u32 rate = damon_goal_slowed(terms, damon_goal_rate(terms));
	u32 most = damon_goal_most_interrupts(terms);
	struct damon_goal_load load = damon_goal_mean(goal);
	u64 wanted = div_u64(load.usable_events, rate);
	u64 allowed = max(div_u64(load.events, most),
			  div_u64(load.busiest * 2, terms->perf_limit));
	u64 period;

	if (damon_goal_is_default(terms->attrs))
		allowed = max(allowed, min(terms->enough_period, wanted * DAMON_GOAL_REST));
	period = max3(wanted, allowed, goal->period / DAMON_GOAL_FALL);
	period = clamp(period, 1, DAMON_GOAL_MAX_PERIOD);
	/* Less than this is noise. */
	if (abs_diff(period, (u64)goal->period) > goal->period / 32)
		goal->period = period;
	goal->interrupts = max_t(u64, div_u64(load.events, goal->period), min(rate, most));
	goal->rates.goal = allowed > wanted ? max(div64_u64(load.usable_events, allowed), 1) : rate;
}
