// SPDX-License-Identifier: GPL-2.0
/*
 * Make a target's regions follow its map: boundaries, nr_accesses and age.
 */

#include <linux/math64.h>
#include <linux/sizes.h>

#include "../sampling.h"
#include "heat-map.h"

/* The scale has this many levels, and one event per 4 KiB is at this one. */
#define DAMON_NR_LEVELS		20
#define DAMON_LEVEL_OF_ONE	7

/* Up to this many samples are strays, if each has this many pages to itself. */
#define DAMON_MAX_STRAYS	2
#define DAMON_STRAY_PAGES	512

/*
 * The level of a span is a logarithm of its events per 4 KiB and sampling
 * interval: one up for a factor of two above one event, and of four below.
 * Zero is for untouched memory only.  @offset is the part that spans share.
 */
static unsigned int damon_span_level(const struct damon_span *s, s64 offset)
{
	s64 level;

	if (!s->nr || (s->nr <= DAMON_MAX_STRAYS &&
		       damon_span_pages(s) > s->nr * DAMON_STRAY_PAGES))
		return 0;
	if (!s->weight[s->part])
		return 1;

	level = offset + damon_log2(s->weight[s->part]) -
		damon_log2(damon_span_pages(s));
	if (level < 0)
		level /= 2;
	return clamp(level + DAMON_LEVEL_OF_ONE * DAMON_LOG_ONE, 1,
		     DAMON_NR_LEVELS * DAMON_LOG_ONE);
}

static void damon_map_rate(struct damon_map *map, struct damon_ctx *ctx)
{
	s64 offset[NR_DAMON_WINDOW_PARTS];
	struct damon_span *s;
	int i;

	for (i = 0; i < NR_DAMON_WINDOW_PARTS; i++)
		offset[i] = (s64)damon_log2(ctx->attrs.sample_interval) -
			    damon_log2(map->window.part_us[i]) +
			    damon_log2(SZ_4K) - damon_log2(damon_map_page_size(ctx));
	for (s = map->spans; s < map->spans + map->nr; s++)
		s->level = damon_span_level(s, offset[s->part]);
	map->rated = true;
	map->rated_for = ctx->attrs.sample_interval;
}

static unsigned int damon_level_to_nr(unsigned int level, unsigned int max_nr)
{
	return div_u64((u64)level * max_nr, DAMON_NR_LEVELS * DAMON_LOG_ONE) ?: !!level;
}

/* Set the result of @r.  It ages by the rule of the page table check. */
static void damon_set_result(struct damon_region *r, unsigned int nr_accesses,
			     unsigned int max_diff)
{
	r->nr_accesses = max(r->nr_accesses, nr_accesses);
	if (abs_diff(r->nr_accesses, r->last_nr_accesses) > max_diff ||
	    !r->nr_accesses != !r->last_nr_accesses)
		r->age = 0;
	else
		r->age++;
	/* For damon_nr_accesses_mvsum(). */
	r->last_nr_accesses = r->nr_accesses;
}

/* Without a map, nothing is known to be cold, nor to have stayed the same. */
void damon_hold_regions(struct damon_target *t)
{
	struct damon_region *r;

	damon_for_each_region(r, t) {
		r->nr_accesses = max3(r->nr_accesses, r->last_nr_accesses, 1);
		r->last_nr_accesses = r->nr_accesses;
		r->age = 0;
	}
}

/* Split the regions at the edges of the spans, and give them their heat. */
void damon_map_split_regions(struct damon_map *map, struct damon_ctx *ctx,
			     struct damon_target *t, bool checked)
{
	unsigned int max_nr = damon_nr_samples_per_aggr(&ctx->attrs);
	/* Chance moves a level by one, and the page table check's count by more. */
	unsigned int max_diff = DIV_ROUND_UP(max_nr, DAMON_NR_LEVELS) << checked;
	struct damon_span *s = map->spans, *last = s + map->nr - 1;
	struct damon_region *r;

	if (!map->rated || map->rated_for != ctx->attrs.sample_interval)
		damon_map_rate(map, ctx);
	damon_for_each_region(r, t) {
		unsigned int level = 0;

		/* A region that cannot be split is as hot as its hottest span. */
		for (;;) {
			unsigned long end = s->end << map->shift;

			if (end > r->ar.start)
				level = max(level, s->level);
			if (s == last || s->end >= r->ar.end >> map->shift)
				break;
			if (end >= r->ar.start + ctx->min_region_sz &&
			    !damon_split_region_at(t, r, end - r->ar.start))
				break;
			s++;
		}
		damon_set_result(r, damon_level_to_nr(level, max_nr), max_diff);
	}
}

/* The mean that damon_merge_two_regions() takes overflows on 32-bit machines. */
static unsigned int damon_mean(u64 a, u64 sz_a, u64 b, u64 sz_b)
{
	return div64_u64(a * sz_a + b * sz_b, sz_a + sz_b);
}

static void damon_join_regions(struct damon_target *t, struct damon_region *l,
			       struct damon_region *r)
{
	unsigned long sz_l = damon_sz_region(l), sz_r = damon_sz_region(r);
	unsigned int nr = damon_mean(l->nr_accesses, sz_l, r->nr_accesses, sz_r);
	unsigned int age = damon_mean(l->age, sz_l, r->age, sz_r);

	/* An edge that moves a little does not make the memory behind it younger. */
	if (!l->age && sz_l < sz_r / 4)
		age = r->age;
	else if (!r->age && sz_r < sz_l / 4)
		age = l->age;
	damon_merge_two_regions(t, l, r);
	l->nr_accesses = nr;
	l->last_nr_accesses = nr;
	l->age = age;
}

/* Merge regions of one span whose nr_accesses are within @max_diff. */
void damon_map_merge_regions(const struct damon_map *map,
			     struct damon_target *t, unsigned int max_diff)
{
	struct damon_span *s = map->spans, *last = s + map->nr - 1;
	struct damon_region *r, *next, *prev = NULL;

	damon_for_each_region_safe(r, next, t) {
		while (s < last && s->end <= r->ar.start >> map->shift)
			s++;
		if (prev && prev->ar.end == r->ar.start &&
		    prev->ar.start >> map->shift >= s->start &&
		    r->ar.end >> map->shift <= s->end &&
		    abs_diff(prev->nr_accesses, r->nr_accesses) <= max_diff)
			damon_join_regions(t, prev, r);
		else
			prev = r;
	}
}
