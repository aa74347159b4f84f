/* SPDX-License-Identifier: GPL-2.0 */
/* Whether a plan gets its counters, and keeps them.  All under damon_perf_lock. */

#ifndef _DAMON_PERF_HEALTH_H
#define _DAMON_PERF_HEALTH_H

#include "perf.h"

/* room.c */
int damon_perf_check_room(struct damon_ctx *ctx, const struct damon_ctx *running);

/* health.c */
int damon_perf_watch_alloc(struct damon_perf_feed *pf);
void damon_perf_watch_start(struct damon_ctx *ctx);
bool damon_perf_is_faulty(struct damon_perf_feed *pf, int cpu);
bool damon_perf_is_steady(const struct damon_perf_event_attr *attr, const char *pmu_name);
bool damon_perf_is_blind(struct damon_ctx *ctx);

#endif /* _DAMON_PERF_HEALTH_H */
