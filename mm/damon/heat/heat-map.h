/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A map of spans of even access density, fitted to a window of samples.
 */

#ifndef _DAMON_HEAT_MAP_H
#define _DAMON_HEAT_MAP_H

#include "heat-window.h"

/* The fixed-point 1 of damon_log2(). */
#define DAMON_LOG_SHIFT		24
#define DAMON_LOG_ONE		((int)BIT(DAMON_LOG_SHIFT))

/**
 * struct damon_span - Pages that the samples cannot tell apart.
 * @start:	The first page.
 * @end:	The page after the last.
 * @weight:	The weight of its samples, in each part of the window.
 * @square:	The sums of the squares of their weights.
 * @first:	The index of its first sample in the window.
 * @nr:		The number of its samples.
 * @unit:	The weight that counts as one of them.
 * @evidence:	For the edge at @start, in bits.
 * @level:	Its heat, from 0 to 20 times DAMON_LOG_ONE.
 * @density:	The share of its huge pages that is in use, in bp.
 * @part:	The part of the window that tells its present density.
 * @depth:	The number of cuts in a row that made it, in this fit.
 */
struct damon_span {
	unsigned long start;
	unsigned long end;
	u64 weight[NR_DAMON_WINDOW_PARTS];
	u64 square[NR_DAMON_WINDOW_PARTS];
	unsigned int first;
	unsigned int nr;
	u32 unit;
	unsigned int evidence;
	unsigned int level;
	u16 density;
	u8 part;
	u8 depth;
};

/**
 * struct damon_map - The spans of one target.
 * @window:	The samples.
 * @spans:	Sorted, and disjoint.
 * @nr:		The number of @spans.
 * @size:	The capacity of @spans.
 * @shift:	log2 of the size of a page, in the unit of the regions.
 * @max_pages:	No span may grow beyond this.
 * @measured:	The spans' densities are up to date.
 * @rated:	The spans' levels are up to date.
 * @rated_for:	The sampling interval that they are for.
 */
struct damon_map {
	struct damon_window window;
	struct damon_span *spans;
	unsigned int nr;
	unsigned int size;
	unsigned int shift;
	unsigned long max_pages;
	bool measured;
	bool rated;
	unsigned long rated_for;
};

static inline unsigned long damon_span_pages(const struct damon_span *s)
{
	return s->end - s->start;
}

/* The bytes in a page of the map.  Only physical addresses have a unit. */
static inline unsigned long damon_map_page_size(const struct damon_ctx *ctx)
{
	return ctx->min_region_sz * (damon_target_has_pid(ctx) ? 1 : ctx->addr_unit);
}

int damon_log2(u64 x);
void damon_map_fit(struct damon_map *map, unsigned int room, unsigned int price);
void damon_map_merge(struct damon_map *map, unsigned int price, unsigned int nr);

/* In heat-density.c */
unsigned int damon_map_density(struct damon_map *map, unsigned long page,
			       unsigned long huge_pages);

/* In heat-regions.c */
void damon_map_split_regions(struct damon_map *map, struct damon_ctx *ctx,
			     struct damon_target *t, bool checked);
void damon_map_merge_regions(const struct damon_map *map,
			     struct damon_target *t, unsigned int max_diff);
void damon_hold_regions(struct damon_target *t);

#endif	/* _DAMON_HEAT_MAP_H */
