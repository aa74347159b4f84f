/* SPDX-License-Identifier: GPL-2.0 */
/* Pacing perf's counters. */

#ifndef _DAMON_PERF_PERIOD_H
#define _DAMON_PERF_PERIOD_H

#include <asm/local64.h>

#include "pace.h"

struct damon_perf_feed;
struct damon_perf_sample;
struct damon_perf_set;

/* What a set has on one CPU.  Owned by the handler, unless it says otherwise. */
struct damon_perf_pacer {
	struct damon_pace_cpu pace;
	/* The counter that @pace is of, and its attr's period.  A restart writes them too. */
	u32 id, period;
	unsigned long tick;	/* In jiffies, of the last sample. */
	/* Of the sample at hand: its weight, and what it adds to the controller's load. */
	u32 weight, load;
	u64 work_ns, work_at;	/* For a clock, and under damon_perf_lock: its CPU's work. */
};

/* The load that a feed's handler has seen on one CPU. */
struct damon_perf_tally {
	local64_t events, usable_events, nr_usable;
	u64 events_seen, dropped_seen;	/* Owned by kdamond. */
};

/* How a feed's rate came about. */
enum damon_perf_rate_kind {
	DAMON_PERF_EXACT,	/* The user's. */
	DAMON_PERF_SLOWED,	/* The user's, slowed down by the budget. */
	DAMON_PERF_STEERED,	/* The goal's. */
};

/* What a feed asks of its set, beside the rate.  Under damon_perf_lock. */
struct damon_perf_wish {
	enum damon_perf_rate_kind kind;
	u32 interrupts;		/* If steered, how many a second are expected. */
};

/* In the overflow handler */
void damon_perf_pace_sample(struct damon_perf_sample *sample);
u32 damon_perf_sample_load(const struct damon_perf_sample *sample);

/* Under damon_perf_lock */
bool damon_perf_is_clock(const struct damon_perf_set *set);
u32 damon_perf_limit(void);
u32 damon_perf_align(const struct damon_perf_set *set);
u64 damon_perf_fit_period(const struct damon_perf_set *set, u32 period);
void damon_perf_pace_feed(struct damon_perf_feed *pf, u64 rate, struct damon_perf_wish wish);

#endif /* _DAMON_PERF_PERIOD_H */
