/* SPDX-License-Identifier: GPL-2.0 */
/* Monitoring with samples: the part of sampling.h that lets heat set the regions. */

#ifndef _DAMON_SAMPLING_HEAT_H
#define _DAMON_SAMPLING_HEAT_H

#include "source.h"

/* In core.c */
int damon_split_region_at(struct damon_target *t, struct damon_region *r, unsigned long sz_r);
void damon_merge_two_regions(struct damon_target *t, struct damon_region *l,
			     struct damon_region *r);

/* Do samples set the regions of @ctx? */
static inline bool damon_sampling_used(const struct damon_ctx *ctx)
{
	return IS_ENABLED(CONFIG_DAMON_REPORTS) && ctx->heat;
}

#ifdef CONFIG_DAMON_REPORTS

bool damon_sampling_only(struct damon_ctx *ctx);
bool damon_sampling_has_process(struct damon_ctx *ctx);
bool damon_sampling_begin_interval(struct damon_ctx *ctx);
bool damon_sampling_aggregate(struct damon_ctx *ctx, unsigned long sz_limit);
void damon_sampling_mode_changes(struct damon_ctx *ctx, enum damon_mode mode);
void damon_sampling_spaces_change(struct damon_ctx *ctx, const struct damon_spaces *spaces);
void damon_sampling_regions_changed(struct damon_ctx *ctx);
void damon_sampling_free_target(struct damon_target *t);
unsigned int damon_sampling_density(struct damon_ctx *ctx, struct damon_target *t,
				    struct damon_region *r);

#else

static inline bool damon_sampling_only(struct damon_ctx *ctx) { return false; }
static inline bool damon_sampling_has_process(struct damon_ctx *ctx) { return false; }
static inline bool damon_sampling_begin_interval(struct damon_ctx *ctx) { return false; }
static inline bool damon_sampling_aggregate(struct damon_ctx *ctx,
					    unsigned long sz_limit) { return false; }
static inline void damon_sampling_regions_changed(struct damon_ctx *ctx) {}
static inline void damon_sampling_free_target(struct damon_target *t) {}
static inline unsigned int damon_sampling_density(struct damon_ctx *ctx, struct damon_target *t,
						  struct damon_region *r) { return 0; }

#endif /* CONFIG_DAMON_REPORTS */

#endif /* _DAMON_SAMPLING_HEAT_H */
