/* SPDX-License-Identifier: GPL-2.0 */
/* Whether a plan gets its counters, and keeps them. */

#ifndef _DAMON_PERF_HEALTH_H
#define _DAMON_PERF_HEALTH_H

#include "perf.h"

/* What kdamond last saw of a feed's counter on one CPU. */
struct damon_perf_watch {
	int fault;		/* Zero, or what is wrong, as an errno. */
	u64 nr_seen;		/* All samples. */
	s64 nr_usable;		/* Those with an address. */
	u64 nr_samples;		/* All samples, when @nr_usable last changed. */
	/* When the current silence began, or was last looked into. */
	unsigned long since;
	u64 user_ns;
	/* If @counted, the counter's value when it was first and last looked into. */
	bool counted;
	u64 first_count, last_count;
	u64 period;		/* The longest in between. */
	bool still;		/* It has not moved since user time was @still_ns. */
	u64 still_ns;
};

/* What a feed has on one CPU.  Its handlers write the counts. */
struct damon_perf_ring {
	struct damon_report_ring ring;
	local64_t nr_throttled ____cacheline_aligned_in_smp;
	local64_t nr_interrupts, handler_ns;
	struct damon_perf_tally tally;
	local64_t nr_kindless;	/* Filtered out for not saying load or store. */
	local64_t nr_on_target;	/* Taken while a target ran. */
	struct damon_perf_watch watch ____cacheline_aligned_in_smp;
};

#define damon_perf_rings(pf) ((struct damon_perf_ring __percpu *)(pf)->feed.rings)

/* What damon_perf_status() returns, beside an errno. */
enum { DAMON_PERF_RUNNING, DAMON_PERF_PENDING, DAMON_PERF_ABSENT };

/* In the overflow handler */
static inline void damon_perf_watch_sample(const struct damon_perf_sample *sample)
{
	damon_perf_supply_count(sample);
	/* Perf's mark on a counter that it has just throttled. */
	if (unlikely(sample->counter->hw.interrupts == U64_MAX))
		local64_inc(&this_cpu_ptr(damon_perf_rings(sample->pf))->nr_throttled);
}

bool damon_perf_is_steady(const struct damon_perf_event_attr *attr, const char *pmu_name);
bool damon_perf_drops(const struct damon_perf_set *set);

/* Source operations */
void damon_perf_stats(struct damon_ctx *ctx, struct damon_perf_event *event);
enum damon_mode damon_perf_check(struct damon_ctx *ctx);
bool damon_perf_busy(void);

/* Under damon_perf_lock */
int damon_perf_status(struct damon_perf_set *set, int cpu);
void damon_perf_watch_start(struct damon_ctx *ctx);
int damon_perf_check_room(struct damon_ctx *ctx, const struct damon_ctx *running);

#endif /* _DAMON_PERF_HEALTH_H */
