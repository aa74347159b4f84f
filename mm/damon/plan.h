/* SPDX-License-Identifier: GPL-2.0 */
/* What the files behind sampling.h share. */

#ifndef _DAMON_PLAN_H
#define _DAMON_PLAN_H

#include "source.h"

/* A context has this for as long as it has a plan.  Owned by kdamond. */
struct damon_sampling {
	enum damon_mode mode;
	struct damon_spaces __rcu *spaces;	/* NULL if out of memory.  Producers read it. */
	unsigned long heat_unit;	/* Of the heat's addresses: zero if they are virtual. */
	bool checked;			/* Page tables have counted in this aggregation. */
	unsigned long next_check;	/* When to ask the source again, in jiffies. */
	s64 unslept_us;			/* Of the intervals that have been counted. */
	u64 source_state[];
};

bool damon_sampling_armed(struct damon_ctx *ctx);
void damon_sampling_run(struct damon_ctx *ctx, struct damon_ctx *old);
int damon_plan_build(struct damon_ctx *ctx, const struct damon_ctx *running);
void damon_plan_release(struct damon_ctx *ctx);
struct damon_feed *damon_feed_new(struct damon_ctx *ctx, const struct damon_perf_event_attr *attr);
void damon_feed_put(struct damon_feed *feed, const struct damon_source *source);
void damon_feed_drain(struct damon_feed *feed, struct damon_ctx *ctx,
		      const struct damon_spaces *spaces, struct damon_report_stats *stats);

#endif /* _DAMON_PLAN_H */
