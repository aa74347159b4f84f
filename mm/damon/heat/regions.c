// SPDX-License-Identifier: GPL-2.0
/*
 * Make a target's regions follow its spans: boundaries, nr_accesses and age.  The
 * two are apart since DAMOS and the page table check split regions for their own ends.
 */

#include <linux/sizes.h>

#include "../sampling.h"
#include "internal.h"

/* The scale has this many levels, and one event per 4 KiB is at this one. */
#define HEAT_NR_LEVELS		20
#define HEAT_LEVEL_OF_ONE	7

/* Samples are strays only if each has this many pages to itself. */
#define HEAT_STRAY_PAGES	512

/* On a scale of this many steps or fewer, memory 2^HEAT_FAINT times cooler than usual is 0. */
#define HEAT_FEW_STEPS		4
#define HEAT_FAINT		6

/* Spans keep their nr_accesses until the scale has moved by this much. */
#define HEAT_SCALE_SLACK	(HEAT_LOG_ONE / 64)

static void heat_rescale(struct damon_ctx *ctx, struct damon_heat_target *ht)
{
	struct heat_scale scale = { .faint = INT_MIN };
	s64 usual = 0;

	scale.max_nr = damon_nr_samples_per_aggr(&ctx->attrs);
	if (ht->asleep && scale.max_nr == ht->scale.max_nr)
		return;
	scale.offset = heat_log(ht->clock.rate) + heat_log(ctx->attrs.sample_interval) -
		       heat_log(USEC_PER_SEC) + heat_log(SZ_4K) - heat_log(heat_page_size(ctx)) -
		       (DAMON_HEAT_RATE_SHIFT + HEAT_SHARE_SHIFT) * HEAT_LOG_ONE;
	if (scale.max_nr > HEAT_FEW_STEPS && scale.max_nr == ht->scale.max_nr &&
	    abs(scale.offset - ht->scale.offset) < HEAT_SCALE_SLACK)
		return;
	for (struct heat_span *s = ht->spans; s < ht->spans + ht->nr_spans; s++) {
		usual += (s64)(s->share >> 16) * s->log;
		s->nr_accesses = UINT_MAX;
	}
	usual >>= HEAT_SHARE_SHIFT - 16;
	if (scale.max_nr <= HEAT_FEW_STEPS)
		scale.faint = min(usual + scale.offset - HEAT_FAINT * HEAT_LOG_ONE, 0);
	ht->scale = scale;
}

/* The level rises by one for a factor of two above one event, and of four below. */
static unsigned int heat_level(const struct heat_span *s, const struct heat_scale *scale)
{
	int level = s->log + scale->offset;

	if (!s->recent || level < scale->faint ||
	    (s->recent <= HEAT_STRAYS && s->end - s->start > s->recent * HEAT_STRAY_PAGES))
		return 0;
	if (level < 0)
		level /= 2;
	level = clamp(level + HEAT_LEVEL_OF_ONE * HEAT_LOG_ONE, 0, HEAT_NR_LEVELS * HEAT_LOG_ONE);
	return div_u64((u64)level * scale->max_nr, HEAT_NR_LEVELS * HEAT_LOG_ONE) ?: 1;
}

static unsigned int heat_nr_accesses(struct damon_heat_target *ht, struct heat_span *s)
{
	if (unlikely(s->nr_accesses == UINT_MAX))
		s->nr_accesses = heat_level(s, &ht->scale);
	return s->nr_accesses;
}

/*
 * Set the result of @r.  It ages by the rule of the page table check.  But @partial
 * samples do not age a cold region, which may have cooled only because they stopped.
 */
static void damon_set_result(struct damon_region *r, unsigned int nr_accesses,
			     unsigned int max_diff, bool partial)
{
	r->nr_accesses = max(r->nr_accesses, nr_accesses);
	if (r->nr_accesses != r->last_nr_accesses &&
	    (abs_diff(r->nr_accesses, r->last_nr_accesses) > max_diff ||
	     !r->nr_accesses || !r->last_nr_accesses))
		r->age = 0;
	else if (r->nr_accesses || !partial)
		r->age++;
	/* For damon_nr_accesses_mvsum(). */
	r->last_nr_accesses = r->nr_accesses;
}

/* Without a summary, nothing is known to be cold, nor to have stayed the same. */
static void damon_hold_regions(struct damon_target *t)
{
	struct damon_region *r;

	damon_for_each_region(r, t) {
		r->nr_accesses = max3(r->nr_accesses, r->last_nr_accesses, 1);
		r->last_nr_accesses = r->nr_accesses;
		r->age = 0;
	}
}

/* Split the regions at the edges of the spans, and give them their heat. */
static void heat_split_regions(struct damon_ctx *ctx, struct damon_heat_target *ht, bool checked)
{
	struct heat_span *s = ht->spans, *last = s + ht->nr_spans - 1;
	unsigned int max_diff, shift = ht->shift;
	struct damon_region *r;

	heat_rescale(ctx, ht);
	/* Chance moves a level by one, and the page table check's count by more. */
	max_diff = DIV_ROUND_UP(ht->scale.max_nr, HEAT_NR_LEVELS) << checked;
	damon_for_each_region(r, ht->target) {
		unsigned int nr;

		while (s->end <= r->ar.start >> shift && s < last)
			s++;
		nr = heat_nr_accesses(ht, s);
		/* A region that cannot be split is as hot as its hottest span. */
		while (unlikely(s->end < r->ar.end >> shift) && s < last &&
		       damon_split_region_at(ht->target, r, (s->end << shift) - r->ar.start))
			nr = max(nr, heat_nr_accesses(ht, ++s));
		damon_set_result(r, nr, max_diff, ctx->heat->partial);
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
static void heat_merge_regions(struct damon_heat_target *ht, unsigned int max_diff)
{
	struct heat_span *s = ht->spans, *last = s + ht->nr_spans - 1;
	struct damon_region *r, *next, *prev = NULL;

	damon_for_each_region_safe(r, next, ht->target) {
		while (s < last && s->end <= r->ar.start >> ht->shift)
			s++;
		if (prev && prev->ar.start >> ht->shift >= s->start &&
		    prev->ar.end == r->ar.start && r->ar.end >> ht->shift <= s->end &&
		    abs_diff(prev->nr_accesses, r->nr_accesses) <= max_diff)
			damon_join_regions(ht->target, prev, r);
		else
			prev = r;
	}
}

void heat_set_regions(struct damon_ctx *ctx, bool checked)
{
	unsigned int max_nr = damon_nr_samples_per_aggr(&ctx->attrs);
	struct damon_target *t;
	struct damon_region *r;

	damon_for_each_target(t, ctx) {
		/* Samples that miss some accesses cannot show that memory has cooled. */
		if (ctx->heat->partial) {
			damon_for_each_region(r, t)
				r->nr_accesses = max(r->nr_accesses, r->last_nr_accesses);
		}
		if (t->heat && t->heat->nr_spans && !ctx->heat->lost)
			heat_split_regions(ctx, t->heat, checked);
		else
			damon_hold_regions(t);
	}

	/* Merge within each span, as kdamond_merge_regions() would. */
	for (u64 max_diff = checked ? max_nr / 10 : 0;; max_diff = 2 * max_diff + 1) {
		unsigned long nr = 0, nr_spans = 0;

		damon_for_each_target(t, ctx) {
			if (t->heat && t->heat->nr_spans && damon_nr_regions(t) > t->heat->nr_spans)
				heat_merge_regions(t->heat, min(max_diff, max_nr));
			nr += damon_nr_regions(t);
			nr_spans += t->heat ? t->heat->nr_spans : 0;
		}
		if (nr <= max(ctx->attrs.max_nr_regions, nr_spans) || max_diff >= max_nr)
			return;
	}
}
