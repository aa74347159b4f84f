/* SPDX-License-Identifier: GPL-2.0 */
/*
 * DAMON Perf Samples: What the Core Calls
 */

#ifndef _DAMON_PERF_H
#define _DAMON_PERF_H

#include <linux/damon.h>

#ifdef CONFIG_DAMON_PERF

void damon_perf_destroy_events(struct damon_ctx *ctx);
int damon_perf_start(struct damon_ctx *ctx);
void damon_perf_stop(struct damon_ctx *ctx);
int damon_perf_stage(struct damon_ctx *stage, struct damon_ctx *dst,
		     struct damon_ctx *src);
void damon_perf_commit(struct damon_ctx *dst, struct damon_ctx *stage);
void damon_perf_arm(struct damon_ctx *ctx);
void damon_perf_disarm(struct damon_ctx *ctx);
bool damon_perf_sleep(struct damon_ctx *ctx, unsigned long usecs);
bool damon_perf_only(struct damon_ctx *ctx);

#else

static inline void damon_perf_destroy_events(struct damon_ctx *ctx) {}
static inline int damon_perf_start(struct damon_ctx *ctx) { return 0; }
static inline void damon_perf_stop(struct damon_ctx *ctx) {}
static inline void damon_perf_commit(struct damon_ctx *dst, struct damon_ctx *stage) {}
static inline void damon_perf_arm(struct damon_ctx *ctx) {}
static inline void damon_perf_disarm(struct damon_ctx *ctx) {}
static inline bool damon_perf_only(struct damon_ctx *ctx) { return false; }

static inline int damon_perf_stage(struct damon_ctx *stage, struct damon_ctx *dst,
				   struct damon_ctx *src)
{
	return 0;
}

static inline bool damon_perf_sleep(struct damon_ctx *ctx, unsigned long usecs)
{
	return false;
}

#endif /* CONFIG_DAMON_PERF */

#endif /* _DAMON_PERF_H */
