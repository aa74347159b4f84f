/* SPDX-License-Identifier: GPL-2.0 */
/* The tier action: all that the core and sysfs call. */

#ifndef _DAMON_TIER_H
#define _DAMON_TIER_H

#include <linux/damon.h>

/* In core.c */
bool damos_takes_region(struct damon_ctx *ctx, struct damon_target *t, struct damon_region *r,
			struct damos *s);
unsigned long damos_quota_left(struct damos_quota *quota);

#ifdef CONFIG_DAMON_TIER

const char *damos_tier_fault(struct damon_ctx *ctx, struct damos *s);
void damos_tier_apply(struct damon_ctx *ctx, struct damos *s);
void damos_tier_commit(struct damos *s);
void damos_tier_stop(struct damos *s);

#else

static inline void damos_tier_apply(struct damon_ctx *ctx, struct damos *s) {}
static inline void damos_tier_commit(struct damos *s) {}
static inline void damos_tier_stop(struct damos *s) {}

#endif /* CONFIG_DAMON_TIER */

#endif /* _DAMON_TIER_H */
