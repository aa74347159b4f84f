/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Sources of access reports: all that one needs to know of DAMON.
 *
 *	event	What the user asks to sample: a struct damon_perf_event.
 *	source	The operations that turn events into reports.  Perf is one.
 *	feed	An event's rings, one for each CPU, from its source to kdamond.
 *	plan	The events of a context, each with its feed.
 */

#ifndef _DAMON_SOURCE_H
#define _DAMON_SOURCE_H

#include "backlog.h"
#include "report-ring.h"
#include "spaces.h"

/* Where a context learns of accesses. */
enum damon_mode {
	DAMON_MODE_PAGE_TABLES,	/* No feed runs. */
	DAMON_MODE_BOTH,	/* Samples add to the page table check. */
	DAMON_MODE_SAMPLES,	/* Samples stand in for it. */
	DAMON_MODE_BLIND,	/* As BOTH, but samples are missing, so nothing cools. */
};

struct damon_feed {
	/* Constant.  The rate is the plan's, and zero here.  cpus is not empty. */
	struct damon_perf_event_attr attr;
	bool physical;
	struct damon_report_ring __percpu *rings;
	/* Points to the context's table.  Set by kdamond before the feed runs. */
	struct damon_spaces __rcu **spaces;
	refcount_t refs;
	/* What became of the reports that were consumed.  Owned by kdamond. */
	struct damon_report_stats drained ____cacheline_aligned_in_smp;
	struct damon_backlog backlog;
};

struct damon_source {
	/* The sizes of its own structs, which begin with a feed and with a ring. */
	size_t feed_size, ring_size;
	/* Checks @ctx's plan, to follow @running's if not NULL, and sets up its new feeds. */
	int (*prepare)(struct damon_ctx *ctx, const struct damon_ctx *running);
	/* Undoes that for a feed that does not run, and may never have been set up. */
	void (*release)(struct damon_feed *feed);
	/*
	 * The rest are called by kdamond.  This one stops the feeds that only @from
	 * has, waits for their producers, and runs those of @to.  Either may be NULL.
	 */
	void (*switch_to)(struct damon_ctx *from, struct damon_ctx *to);
	/* Fills in the stats of @event, other than its reports. */
	void (*stats)(struct damon_ctx *ctx, struct damon_perf_event *event);
	/* Says what the samples are worth, ten times a second while the feeds run. */
	enum damon_mode (*check)(struct damon_ctx *ctx);
	/* Optional.  Would that have to wait?  Then it is put off, so that the drain goes on. */
	bool (*busy)(void);
	size_t state_size;	/* Of what it keeps for a context, in damon_source_state(). */
};

/* All the events of a context have one source. */
static inline void damon_add_event(struct damon_ctx *ctx, struct damon_perf_event *event,
				   const struct damon_source *source)
{
	ctx->source = source;
	list_add_tail(&event->list, &ctx->perf_events);
}

/* For producers, under RCU: is @mm, or physical memory if NULL, monitored? */
static inline bool damon_feed_wants(const struct damon_feed *feed, const struct mm_struct *mm)
{
	const struct damon_spaces *spaces = rcu_dereference(*READ_ONCE(feed->spaces));

	return spaces && damon_spaces_find(spaces, mm) < spaces->nr;
}

__printf(3, 4) int damon_event_fail(struct damon_perf_event *event, int err, const char *fmt, ...);
struct damon_perf_event *damon_plan_find(const struct damon_ctx *ctx, struct damon_feed *feed);
void *damon_source_state(struct damon_ctx *ctx);

#endif /* _DAMON_SOURCE_H */
