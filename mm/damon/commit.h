/* SPDX-License-Identifier: GPL-2.0 */
/* Monitoring with samples: the part of sampling.h that changes a running plan. */

#ifndef _DAMON_COMMIT_H
#define _DAMON_COMMIT_H

#include <linux/damon.h>

#ifdef CONFIG_DAMON_REPORTS

extern struct mutex damon_plan_lock;
int damon_sampling_plan(struct damon_ctx *next, struct damon_ctx *dst, struct damon_ctx *src);
void damon_sampling_commit(struct damon_ctx *dst, struct damon_ctx *next);

#else

static inline int damon_sampling_plan(struct damon_ctx *next, struct damon_ctx *dst,
				      struct damon_ctx *src) { return 0; }
static inline void damon_sampling_commit(struct damon_ctx *dst, struct damon_ctx *next) {}

#endif /* CONFIG_DAMON_REPORTS */

#endif /* _DAMON_COMMIT_H */
