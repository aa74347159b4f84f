// SPDX-License-Identifier: GPL-2.0
/*
 * Heat: its life, its input and its queries.  tree.c explains the method.
 *
 * See Documentation/mm/damon/sample_accounting.rst.
 */

#include <linux/pgtable.h>
#include <linux/prandom.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/timekeeping.h>

#include "internal.h"

/* A batch that has grown to this many samples does not wait for its tick to end. */
#define HEAT_MAX_BATCH	512

/* Among many targets, one with few samples has longer ticks, since each tick has its cost. */
#define HEAT_FEW_SAMPLES	16
#define HEAT_LONG_TICK_US	(390 * USEC_PER_MSEC)

#define HEAT_STALL_US	(100 * USEC_PER_MSEC)

/* A span with no recent sample has a rate only if this many older ones vouch for it. */
#define HEAT_SOME	16

/**
 * damon_heat_new() - Make the heat of a context.
 *
 * Return: the value for &damon_ctx->heat, or NULL if out of memory.
 */
struct damon_heat *damon_heat_new(void)
{
	struct damon_heat *heat = kvzalloc_obj(*heat);

	if (!heat)
		return NULL;
	INIT_LIST_HEAD(&heat->targets);
	prandom_seed_state(&heat->rnd, 1);
	heat->bytes = kmalloc_size_roundup(sizeof(*heat));
	return heat;
}

/**
 * damon_heat_free_target() - Free the heat of a target, if it has any.
 * @t:	The target.
 */
void damon_heat_free_target(struct damon_target *t)
{
	struct damon_heat_target *ht = t->heat;

	if (!ht)
		return;
	for (int i = 0; i < DAMON_HEAT_LATEST; i++) {
		if (ht->heat->latest[i].target == t)
			ht->heat->latest[i].target = NULL;
	}
	heat_tree_prune(ht, &ht->root);
	heat_ranges_free(ht, &ht->monitored);
	heat_ranges_free(ht, &ht->live);
	heat_free(ht, ht->batch, ht->batch_size * sizeof(*ht->batch));
	heat_free(ht, ht->spans, ht->spans_size * sizeof(*ht->spans));
	ht->heat->nr_targets--;
	ht->heat->freed_at = ht->heat->nr_added;
	list_del(&ht->list);
	heat_free(ht, ht, sizeof(*ht));
	t->heat = NULL;
}

static void damon_heat_free_targets(struct damon_heat *heat)
{
	struct damon_heat_target *ht, *next;

	list_for_each_entry_safe(ht, next, &heat->targets, list)
		damon_heat_free_target(ht->target);
}

/**
 * damon_heat_free() - Free the heat of a context.
 * @heat:	What damon_heat_new() returned.  May be NULL.
 */
void damon_heat_free(struct damon_heat *heat)
{
	if (heat)
		damon_heat_free_targets(heat);
	kvfree(heat);
}

/**
 * damon_heat_forget() - Drop samples that no longer describe the memory.
 * @ctx:	The context.
 */
void damon_heat_forget(struct damon_ctx *ctx)
{
	if (!ctx->heat)
		return;
	damon_heat_free_targets(ctx->heat);
	ctx->heat->last = 0;
	ctx->heat->partial = true;
}

/**
 * damon_heat_keep() - Let no region cool in the aggregation that is under way.
 * @ctx:	The context, whose samples are missing some accesses.
 */
void damon_heat_keep(struct damon_ctx *ctx)
{
	ctx->heat->partial = true;
}

/**
 * damon_heat_regions_changed() - Note that other memory may be monitored now.
 * @ctx:	The context.
 */
void damon_heat_regions_changed(struct damon_ctx *ctx)
{
	struct damon_heat_target *ht;

	if (!ctx->heat)
		return;
	heat_for_each_target(ht, ctx->heat) {
		ht->synced = false;
		ht->remap = true;
	}
}

/* Returns the heat of @t, in step with its regions, or NULL. */
static struct damon_heat_target *damon_heat_of(struct damon_ctx *ctx, struct damon_target *t)
{
	struct damon_heat_target *ht = t->heat;

	if (!ht) {
		ht = kzalloc_obj(*ht, GFP_KERNEL | __GFP_NOWARN);
		if (!ht)
			return NULL;
		ht->heat = ctx->heat;
		ht->target = t;
		ht->shift = ilog2(ctx->min_region_sz);
		ht->clock.now = 2 * HEAT_HALF_LIFE;
		ht->root.aged_at = ht->clock.now;
		ht->summed_at = ht->clock.now;
		ht->changed = true;
		ht->bytes = kmalloc_size_roundup(sizeof(*ht));
		ctx->heat->bytes += ht->bytes;
		ctx->heat->nr_targets++;
		list_add_tail(&ht->list, &ctx->heat->targets);
		t->heat = ht;
	}
	return ht->synced || !heat_sync(ctx, ht) ? ht : NULL;
}

static void damon_heat_cap(struct damon_ctx *ctx)
{
	struct damon_heat_target *ht;
	u64 pages = 0;

	heat_for_each_target(ht, ctx->heat)
		pages += min(ht->resident, ht->root.pages * heat_page_size(ctx)) >> PAGE_SHIFT;
	ctx->heat->max_bytes = ctx->perf_attrs.heat_max_bytes ?: max(pages, SZ_8M);
	heat_keep_to_cap(ctx->heat);
}

/* A sample outside the live pages is of a new mapping, or of one that is gone. */
static void damon_heat_flush(struct damon_ctx *ctx, struct damon_heat_target *ht, bool last)
{
	struct heat_sample *to = ht->batch, *end = to + ht->nr_batch;

	if (ht->remap)
		heat_sync(ctx, ht);
	if (ht->strayed) {
		for (struct heat_sample *s = ht->batch; s < end; s++) {
			if (heat_has(&ht->live, s->page))
				*to++ = *s;
		}
		ht->nr_batch = to - ht->batch;
		ht->strayed = false;
	}
	heat_tree_add(ht, last);
}

static int damon_heat_make_room(struct damon_ctx *ctx, struct damon_heat_target *ht)
{
	struct heat_sample *batch = NULL;

	if (ht->batch_size < HEAT_MAX_BATCH)
		batch = heat_grow(ht, ht->batch, &ht->batch_size, sizeof(*batch));
	if (batch) {
		ht->batch = batch;
	} else {
		damon_heat_cap(ctx);
		damon_heat_flush(ctx, ht, false);
	}
	return ht->batch ? 0 : -ENOMEM;
}

/**
 * damon_heat_add() - Account one sample.
 * @ctx:	The context.
 * @t:		The target that was accessed.
 * @addr:	The address, in the unit of @t's regions.
 * @period:	The number of events that the sample stands for.
 *
 * Return: 0, -ERANGE if @addr is outside every region, or -ENOMEM.
 */
int damon_heat_add(struct damon_ctx *ctx, struct damon_target *t,
		   unsigned long addr, u32 period)
{
	struct damon_heat_target *ht = t->heat;

	if (unlikely(!ht || !ht->synced))
		ht = damon_heat_of(ctx, t);
	if (!ht || (ht->nr_batch == ht->batch_size && damon_heat_make_room(ctx, ht))) {
		ctx->heat->lost = true;
		return -ENOMEM;
	}
	ctx->heat->latest[ctx->heat->nr_added++ % DAMON_HEAT_LATEST] =
		(struct damon_heat_sample){ t, addr, period ?: 1 };
	addr >>= ht->shift;
	if (!heat_has(&ht->live, addr)) {
		if (!heat_has(&ht->monitored, addr))
			return -ERANGE;
		ht->remap = true;
		ht->strayed = true;
	}
	ht->batch[ht->nr_batch++] = (struct heat_sample){ .page = addr, .period = period ?: 1 };
	return 0;
}

static bool damon_heat_tick_due(struct damon_heat_target *ht)
{
	struct heat_tick *tick = ht->clock.ticks;

	if (ht->heat->nr_targets > HEAT_MANY_TARGETS && tick->us < HEAT_LONG_TICK_US &&
	    tick->nr + ht->nr_batch < HEAT_FEW_SAMPLES)
		return false;
	return heat_clock_due(&ht->clock);
}

/* damon_heat_aggregate(), for an aggregation that took @elapsed_us. */
void __damon_heat_aggregate(struct damon_ctx *ctx, unsigned long sz_limit,
			    bool checked, u64 elapsed_us)
{
	unsigned long limit = min(ctx->attrs.max_nr_regions, INT_MAX);
	struct damon_heat_target *ht;
	struct damon_target *t;

	damon_heat_cap(ctx);
	damon_for_each_target(t, ctx) {
		if (t->heat) {
			t->heat->synced = false;
			t->heat->asleep &= !t->heat->nr_batch && !t->heat->clock.ticks[0].nr;
			t->heat->remap &= !t->heat->asleep;
		}
		ht = damon_heat_of(ctx, t);
		if (!ht)
			continue;
		ht->map_wait_us -= elapsed_us;
		ht->clock.ticks[0].us += elapsed_us;
		if (!damon_heat_tick_due(ht))
			continue;
		if (ht->asleep) {
			ht->clock.ticks[0].us = 0;
			ht->clock.now++;
			continue;
		}
		/* Nothing tells of an unmapping. */
		ht->remap |= !(ht->clock.now % heat_lasting(&ht->clock));
		ht->patience -= ht->patience && !(ht->clock.now % HEAT_WINDOW);
		damon_heat_flush(ctx, ht, true);
		/* During a long walk the rings overflow, and the target may lose its CPU. */
		if (ctx->heat->walked && elapsed_us > ctx->attrs.aggr_interval + HEAT_STALL_US)
			heat_clock_bridge(&ht->clock);
		heat_clock_advance(&ht->clock);
	}

	/* The page table check needs regions of its own to search with. */
	if (checked && ctx->attrs.min_nr_regions < limit / 4)
		limit /= 2;
	heat_summarize(ctx, sz_limit, limit);
	heat_set_regions(ctx, checked);
	damon_heat_cap(ctx);
	ctx->heat->lost = false;
	ctx->heat->partial = false;
	ctx->heat->walked = false;
}

/**
 * damon_heat_aggregate() - Set the regions from the samples.
 * @ctx:	The context.
 * @sz_limit:	The size that no region may grow beyond.
 * @checked:	The page table check has counted in &damon_region->nr_accesses.
 *
 * Called in place of kdamond_merge_regions(), at the end of each aggregation
 * interval.
 */
void damon_heat_aggregate(struct damon_ctx *ctx, unsigned long sz_limit,
			  bool checked)
{
	s64 elapsed_us = max(ctx->attrs.aggr_interval, 1);
	ktime_t now = ktime_get();

	/* Samples keep coming while kdamond is late, or busy with schemes. */
	if (ctx->heat->last)
		elapsed_us = max(elapsed_us, ktime_us_delta(now, ctx->heat->last));
	ctx->heat->last = now;
	__damon_heat_aggregate(ctx, sz_limit, checked, elapsed_us);
}

/**
 * damon_heat_density() - Tell how densely a region uses its huge pages.
 * @ctx:	The context.
 * @t:		The target.
 * @r:		The region.
 *
 * A huge page is an aligned range of PMD_SIZE here, however it is mapped.
 *
 * Return: the share of their base pages that is in use, from 1 to 10000, or 0
 * if the samples do not tell.
 */
unsigned int damon_heat_density(struct damon_ctx *ctx, struct damon_target *t,
				struct damon_region *r)
{
	unsigned long huge_pages = PMD_SIZE / heat_page_size(ctx);
	struct damon_heat_target *ht = t->heat;

	if (!ht || !ht->nr_spans || !is_power_of_2(huge_pages))
		return 0;
	return heat_span_density(ht, heat_span_from(ht, r->ar.start >> ht->shift), huge_pages);
}

/**
 * damon_heat_known() - Tell whether a rate of zero means that memory is cold.
 * @t:	The target.
 *
 * Return: true if the heat has been summed up for the regions that @t has now.
 */
bool damon_heat_known(struct damon_target *t)
{
	return t->heat && t->heat->synced && t->heat->nr_spans;
}

/**
 * damon_heat_rate() - Tell how often a region is accessed.
 * @ctx:	The context.
 * @t:		The target.
 * @r:		The region.
 *
 * Return: its events a second, shifted left by DAMON_HEAT_RATE_SHIFT.
 */
u64 damon_heat_rate(struct damon_ctx *ctx, struct damon_target *t, struct damon_region *r)
{
	struct damon_heat_target *ht = t->heat;
	u64 start, end, share = 0;

	if (!ht || !ht->nr_spans)
		return 0;
	start = r->ar.start >> ht->shift;
	end = r->ar.end >> ht->shift;
	for (struct heat_span *s = heat_span_from(ht, start);
	     s < ht->spans + ht->nr_spans && s->start < end && s->end > start; s++) {
		u64 pages = min(s->end, end) - max(s->start, start);

		if (s->recent || mul_u64_u64_shr(s->share, s->basis, HEAT_SHARE_SHIFT) >= HEAT_SOME)
			share += mul_u64_u64_div_u64(s->share, pages, s->end - s->start);
	}
	return mul_u64_u64_shr(ht->clock.rate, share, HEAT_SHARE_SHIFT);
}

/**
 * damon_heat_walk() - Go through all that is known about a target's heat.
 * @ctx:	The context.
 * @t:		The target.
 * @fn:		Called for each range, and may sleep.  Nonzero ends the walk.
 * @data:	For @fn.
 *
 * The ranges are disjoint, come in address order, and cover the memory that is
 * monitored and mapped.  Their rates predict later samples, so memory that has
 * had none gets some too.  The time is linear in damon_heat_bytes().
 *
 * Return: 0, -ENOMEM, or what @fn ended the walk with.
 */
int damon_heat_walk(struct damon_ctx *ctx, struct damon_target *t,
		    int (*fn)(const struct damon_heat_range *range, void *data),
		    void *data)
{
	struct damon_heat_target *ht;

	if (!ctx->heat)
		return 0;
	ht = damon_heat_of(ctx, t);
	if (!ht)
		return -ENOMEM;
	ht->remap = true;
	ctx->heat->walked = true;
	return heat_sync(ctx, ht) ?: heat_walk(ht, fn, data);
}

/**
 * damon_heat_latest() - Give the latest samples, on which an estimate can be tried.
 * @ctx:	The context.
 * @nr:		Gets the number of all samples so far.
 *
 * Return: an array that has sample i at i % DAMON_HEAT_LATEST.
 */
const struct damon_heat_sample *damon_heat_latest(struct damon_ctx *ctx, u64 *nr)
{
	*nr = ctx->heat->nr_added;
	return ctx->heat->latest;
}

/**
 * damon_heat_kept_since() - Tell whether any heat has been forgotten.
 * @ctx:	The context.
 * @nr:		What damon_heat_latest() gave for the number of samples, at some time.
 *
 * Return: true if no target has lost its heat since then.
 */
bool damon_heat_kept_since(struct damon_ctx *ctx, u64 nr)
{
	return ctx->heat->freed_at <= nr && nr <= ctx->heat->nr_added;
}

/**
 * damon_heat_bytes() - Tell how much memory the heat of a context takes.
 * @ctx:	The context.
 *
 * Return: the bytes, as the allocator rounds them.
 */
u64 damon_heat_bytes(struct damon_ctx *ctx)
{
	return ctx->heat ? ctx->heat->bytes : 0;
}
