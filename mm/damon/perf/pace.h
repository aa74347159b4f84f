/* SPDX-License-Identifier: GPL-2.0 */
/* The period of each sample, and its weight.  This knows nothing of perf. */

#ifndef _DAMON_PERF_PACE_H
#define _DAMON_PERF_PACE_H

#include <linux/atomic.h>
#include <linux/cache.h>
#include <linux/prandom.h>

/* For the counters of one event.  kdamonds write it at any time, and handlers read it. */
struct damon_pace {
	u32 period;		/* The mean.  Zero leaves the counters as they are. */
	u32 ceiling;		/* The longest mean that all their users accept. */
	u32 all_cost, cpu_cost;	/* Of a sample, to the two brakes.  Zero is no brake. */
	/* Constant while @period is set. */
	u32 least, align;	/* What the PMU takes for a period. */
	bool clock;		/* It counts nanoseconds, on idle CPUs too. */
	bool repeats;		/* It may interrupt many times before the handler draws again. */

	atomic_t due ____cacheline_aligned_in_smp;	/* The handlers' common brake. */
};

/* For one counter.  Owned by its handler, unless it says otherwise. */
struct damon_pace_cpu {
	struct rnd_state rnd;
	u32 due;		/* Its own brake. */
	/*
	 * The last period that was drawn, its mean, and the mean of the one before.
	 * A restart writes them too: a race gives one sample a recent wrong weight.
	 */
	u32 drawn, mean, mean_before;
	u32 busy;		/* For a clock, of DAMON_PACE_BUSY.  kdamond writes it. */

	/* Throttling */
	u64 last_ns;
	u32 gap_ns;		/* Between two samples, while the counter runs. */
	u32 stop_ns;		/* Until the next tick, if the last sample was throttled. */
	u32 burst;		/* Samples since the counter was stopped, or quiet. */
	u64 owed, instalment;	/* Events that were missed, and each sample's part of them. */
};

/* The share of a CPU that works all the time. */
#define DAMON_PACE_BUSY	1024

/* In kdamond */
void damon_pace_set(struct damon_pace *pace, u32 period, u32 ceiling, u32 interrupts,
		    u32 perf_limit);
void damon_pace_note_work(struct damon_pace_cpu *c, u64 work_ns, u64 ns);
u64 damon_pace_clock_load(const struct damon_pace_cpu *c, u64 ns);
u32 damon_pace_stale(const struct damon_pace *pace, const struct damon_pace_cpu *c, bool idle,
		     u64 now_ns);

/* In any context */
void damon_pace_restart(struct damon_pace_cpu *c, u32 mean);
u32 damon_pace_draw(const struct damon_pace *pace, u32 mean, u32 random);
u32 damon_pace_braked(const struct damon_pace *pace, const struct damon_pace_cpu *c, u64 now_ns);

/* In the handler */
u32 damon_pace_sample(struct damon_pace *pace, struct damon_pace_cpu *c, u32 period, u64 now_ns);
u32 damon_pace_make_up(struct damon_pace_cpu *c, u32 weight, u64 now_ns, u32 stop_ns);

#endif /* _DAMON_PERF_PACE_H */
