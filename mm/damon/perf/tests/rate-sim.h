/* SPDX-License-Identifier: GPL-2.0 */
/* A simulated machine, with the real controller and the real pacing on its counters. */

#ifndef _DAMON_PERF_RATE_SIM_H
#define _DAMON_PERF_RATE_SIM_H

#include <kunit/test.h>

#include "../goal.h"
#include "../pace.h"

struct rate_sim_cpu {
	u64 load;		/* Events a millisecond.  For a clock, nanoseconds of work. */
	/* Since rate_sim_run() was called */
	u64 events, weight, nr_interrupts;

	/* The driver's */
	u32 next, running, left, nr_in_tick;
	bool throttled;
	struct damon_pace_cpu pace;
	u64 step_events;
};

/* What a run gave, for each second. */
struct rate_sim_result {
	u64 usable, interrupts, restarts, throttles;
	u64 cost_ns, kdamond_ns;
	u32 least_period, most_period;
};

struct rate_sim {
	struct damon_perf_attrs attrs;
	struct damon_goal_terms terms;
	u32 usable_percent;
	u32 exact_period;	/* Unless zero, there is no goal. */
	bool reloads_late;	/* As PEBS does: after the handler, and not before. */

	struct damon_goal goal;
	struct damon_pace pace;
	struct damon_goal_load step;
	struct rate_sim_result total;
	struct rnd_state rnd;
	u64 now, window_ns, window_interrupts;
	struct rate_sim_cpu cpus[];
};

static inline struct rate_sim_cpu *rate_sim_end(struct rate_sim *sim)
{
	return sim->cpus + sim->terms.nr_cpus;
}

struct rate_sim *rate_sim_new(struct kunit *test, unsigned int nr_cpus, u32 goal, bool clock);
struct rate_sim_result rate_sim_run(struct rate_sim *sim, unsigned int ms);

#endif /* _DAMON_PERF_RATE_SIM_H */
