/* SPDX-License-Identifier: GPL-2.0 */
/* Keeping actions that reclaim off the pages in use: all that the core calls. */

#ifndef _DAMON_IN_USE_H
#define _DAMON_IN_USE_H

#include <linux/damon.h>

#ifdef CONFIG_DAMON_PERF

unsigned long damos_apply_unless_in_use(struct damon_ctx *ctx, struct damon_target *t,
					struct damon_region *r, struct damos *s,
					unsigned long *sz_filter_passed);

#else

static inline unsigned long damos_apply_unless_in_use(struct damon_ctx *ctx, struct damon_target *t,
						      struct damon_region *r, struct damos *s,
						      unsigned long *sz_filter_passed)
{
	return ctx->ops.apply_scheme(ctx, t, r, s, sz_filter_passed);
}

#endif /* CONFIG_DAMON_PERF */

#endif /* _DAMON_IN_USE_H */
