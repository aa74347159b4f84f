/* SPDX-License-Identifier: GPL-2.0 */
/* Whether a context gets enough samples. */

#ifndef _DAMON_PERF_SUPPLY_H
#define _DAMON_PERF_SUPPLY_H

#include <linux/damon.h>

struct damon_perf_sample;

/* A context's, kept in the feed of its first event.  Owned by kdamond. */
struct damon_perf_supply {
	unsigned long next_look;
	u64 nr_samples, user_ns;	/* The totals when the window began. */
	u64 last_user_ns;		/* At the last look. */
	bool open;			/* A window has begun. */
	bool scarce;			/* The last one had too few samples. */
	bool busy;			/* The targets ran before the last look. */
};

/* In the overflow handler */
void damon_perf_supply_count(const struct damon_perf_sample *sample);

/* In kdamond, under damon_perf_lock */
void damon_perf_supply_restart(struct damon_ctx *ctx);
bool damon_perf_supply_check(struct damon_ctx *ctx, bool starved);
void damon_perf_supply_describe(struct damon_ctx *ctx, struct damon_perf_event *event);

#endif /* _DAMON_PERF_SUPPLY_H */
