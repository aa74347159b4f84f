/* SPDX-License-Identifier: GPL-2.0 */
/* Monitoring with samples: the part of sampling.h that keeps up with a source. */

#ifndef _DAMON_MODE_H
#define _DAMON_MODE_H

#include <linux/damon.h>

#ifdef CONFIG_DAMON_REPORTS

bool damon_sampling_sleep(struct damon_ctx *ctx, unsigned long usecs);
void damon_sampling_check(struct damon_ctx *ctx);
void damon_sampling_source_stats(struct damon_ctx *ctx);

#else

static inline bool damon_sampling_sleep(struct damon_ctx *ctx, unsigned long us) { return false; }

#endif /* CONFIG_DAMON_REPORTS */

#endif /* _DAMON_MODE_H */
