// SPDX-License-Identifier: GPL-2.0
/*
 * Accounting of access samples: region boundaries, nr_accesses and age.
 *
 * Each target has a map of spans that is fitted to its latest samples.  At each
 * aggregation its regions are made to follow the map.  The two are apart since
 * DAMOS and the page table check split and merge regions for their own ends.
 *
 * See Documentation/mm/damon/sample_accounting.rst.
 */

#include <linux/pgtable.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/timekeeping.h>

#include "heat.h"
#include "heat-map.h"

/* The capacity of all open batches together, and the least of each. */
#define DAMON_BATCH_PER_REGION	8
#define DAMON_BATCH_TOTAL_MIN	4096
#define DAMON_BATCH_TOTAL_MAX	65536
#define DAMON_BATCH_MIN		64

/* More evidence, in bits, than a window can give for an edge. */
#define DAMON_MAX_PRICE		SZ_16M

/**
 * struct damon_heat - The accounting of one context.  kdamond owns all of it.
 * @targets:	The list of &struct damon_heat_target.
 * @nr_targets:	Its length.
 * @open_size:	The capacity of all open batches.
 * @price:	The evidence that an edge needs while regions are scarce.
 * @last:	The time of the last aggregation, or zero.
 * @lost:	A sample was lost for want of memory in this aggregation.
 * @partial:	The samples of this aggregation miss some accesses.
 */
struct damon_heat {
	struct list_head targets;
	unsigned int nr_targets;
	unsigned int open_size;
	unsigned int price;
	ktime_t last;
	bool lost;
	bool partial;
};

/**
 * struct damon_heat_target - The accounting of one target.
 * @map:	Its samples and spans.
 * @heat:	The context's accounting.
 * @target:	The target.
 * @list:	The entry in &damon_heat->targets.
 * @ranges:	The monitored pages: the regions, with neighbours joined.
 * @nr_ranges:	The number of @ranges.
 * @synced:	@map and @ranges cover the same memory as the regions.
 * @refit:	The spans are new or out of date, and say nothing until a fit.
 */
struct damon_heat_target {
	struct damon_map map;
	struct damon_heat *heat;
	struct damon_target *target;
	struct list_head list;
	struct damon_addr_range *ranges;
	unsigned int nr_ranges;
	bool synced;
	bool refit;
};

#define damon_for_each_heat_target(ht, heat) \
	list_for_each_entry(ht, &(heat)->targets, list)

/**
 * damon_heat_new() - Make the accounting of a context.
 *
 * Return: the value for &damon_ctx->heat, or NULL if out of memory.
 */
struct damon_heat *damon_heat_new(void)
{
	struct damon_heat *heat = kzalloc_obj(*heat);

	if (heat)
		INIT_LIST_HEAD(&heat->targets);
	return heat;
}

/**
 * damon_heat_free_target() - Free the samples of a target, if it has any.
 * @t:	The target.
 */
void damon_heat_free_target(struct damon_target *t)
{
	struct damon_heat_target *ht = t->heat;

	if (!ht)
		return;
	ht->heat->nr_targets--;
	ht->heat->open_size -= ht->map.window.open_size;
	list_del(&ht->list);
	damon_window_destroy(&ht->map.window);
	kvfree(ht->map.spans);
	kvfree(ht->ranges);
	kfree(ht);
	t->heat = NULL;
}

static void damon_heat_free_targets(struct damon_heat *heat)
{
	struct damon_heat_target *ht, *next;

	list_for_each_entry_safe(ht, next, &heat->targets, list)
		damon_heat_free_target(ht->target);
}

/**
 * damon_heat_free() - Free the accounting of a context.
 * @heat:	What damon_heat_new() returned.  May be NULL.
 */
void damon_heat_free(struct damon_heat *heat)
{
	if (heat)
		damon_heat_free_targets(heat);
	kfree(heat);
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
	ctx->heat->price = 0;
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
	damon_for_each_heat_target(ht, ctx->heat)
		ht->synced = false;
}

static int damon_heat_resize_open(struct damon_heat_target *ht,
				  unsigned int size)
{
	unsigned int old_size = ht->map.window.open_size;
	int err = damon_window_resize_open(&ht->map.window, size);

	if (!err)
		ht->heat->open_size += size - old_size;
	return err;
}

/* A target always gets an equal share, and may borrow what others leave. */
static bool damon_heat_may_hold(struct damon_ctx *ctx,
				struct damon_heat_target *ht, unsigned int size)
{
	struct damon_heat *heat = ctx->heat;
	unsigned int others = heat->open_size - ht->map.window.open_size;
	unsigned int total = DAMON_BATCH_PER_REGION *
		clamp(ctx->attrs.max_nr_regions,
		      DAMON_BATCH_TOTAL_MIN / DAMON_BATCH_PER_REGION,
		      DAMON_BATCH_TOTAL_MAX / DAMON_BATCH_PER_REGION);

	total = roundup_pow_of_two(total);
	return size <= total / heat->nr_targets || others + size <= total;
}

static struct damon_heat_target *damon_heat_new_target(struct damon_ctx *ctx,
						       struct damon_target *t)
{
	struct damon_heat_target *ht = kzalloc_obj(*ht, GFP_KERNEL | __GFP_NOWARN);

	if (!ht)
		return NULL;
	ht->heat = ctx->heat;
	if (damon_heat_resize_open(ht, DAMON_BATCH_MIN)) {
		kfree(ht);
		return NULL;
	}
	ht->target = t;
	ht->map.shift = ilog2(ctx->min_region_sz);
	list_add_tail(&ht->list, &ctx->heat->targets);
	ctx->heat->nr_targets++;
	t->heat = ht;
	return ht;
}

/* Do the spans cover the regions and no more, and keep to the size limit? */
static bool damon_heat_map_fits(struct damon_heat_target *ht)
{
	struct damon_span *s = ht->map.spans, *end = s + ht->map.nr;
	struct damon_region *r;
	unsigned long at;

	if (s == end)
		return !damon_nr_regions(ht->target);
	at = s->start;
	damon_for_each_region(r, ht->target) {
		unsigned long page = r->ar.start >> ht->map.shift;

		while (page < r->ar.end >> ht->map.shift) {
			if (s == end || page != at ||
			    damon_span_pages(s) > ht->map.max_pages)
				return false;
			page = min(s->end, r->ar.end >> ht->map.shift);
			at = page;
			if (at == s->end && ++s < end)
				at = s->start;
		}
	}
	return s == end;
}

/* Start the spans again from the regions' boundaries. */
static int damon_heat_seed(struct damon_heat_target *ht)
{
	unsigned int nr = damon_nr_regions(ht->target) + 1;
	struct damon_addr_range *ranges;
	struct damon_map *map = &ht->map;
	struct damon_region *r;
	struct damon_span *s;

	ht->refit = true;
	map->nr = 0;
	ht->nr_ranges = 0;
	s = damon_fit_array(map->spans, &map->size, 0, nr, sizeof(*s));
	if (!s)
		return -ENOMEM;
	map->spans = s;
	ranges = kvmalloc_objs(*ranges, nr, GFP_KERNEL | __GFP_NOWARN);
	if (!ranges)
		return -ENOMEM;
	kvfree(ht->ranges);
	ht->ranges = ranges;

	damon_for_each_region(r, ht->target) {
		s->start = r->ar.start >> ht->map.shift;
		s->end = r->ar.end >> ht->map.shift;
		if (s->start == s->end)
			continue;
		if (!map->nr++ || s[-1].end != s->start)
			ranges[ht->nr_ranges++].start = s->start;
		ranges[ht->nr_ranges - 1].end = s++->end;
	}
	return 0;
}

/* Return the accounting of @t, in step with its regions, or NULL. */
static struct damon_heat_target *damon_heat_of(struct damon_ctx *ctx,
					       struct damon_target *t)
{
	struct damon_heat_target *ht = t->heat ?: damon_heat_new_target(ctx, t);

	if (ht && !ht->synced)
		ht->synced = damon_heat_map_fits(ht) || !damon_heat_seed(ht);
	return ht && ht->synced ? ht : NULL;
}

static bool damon_heat_covers(struct damon_heat_target *ht, unsigned long page)
{
	const struct damon_addr_range *range = ht->ranges;
	unsigned int nr;

	for (nr = ht->nr_ranges; nr > 1; nr -= nr / 2) {
		if (range[nr / 2].start <= page)
			range += nr / 2;
	}
	return nr && range->start <= page && page < range->end;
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
	struct damon_window *w;

	if (unlikely(!ht || !ht->synced))
		ht = damon_heat_of(ctx, t);
	if (!ht) {
		ctx->heat->lost = true;
		return -ENOMEM;
	}
	if (!damon_heat_covers(ht, addr >> ht->map.shift))
		return -ERANGE;

	/* A batch that cannot grow is thinned instead. */
	w = &ht->map.window;
	if (w->nr_open == w->open_size && !w->nr_owed &&
	    damon_heat_may_hold(ctx, ht, 2 * w->open_size))
		damon_heat_resize_open(ht, 2 * w->open_size);
	damon_window_add(w, ctx, addr >> ht->map.shift, period ?: 1);
	return 0;
}

static bool damon_heat_usable(struct damon_heat_target *ht)
{
	return ht && ht->synced && !ht->refit && ht->map.nr;
}

static unsigned long damon_heat_nr_spans(struct damon_heat *heat)
{
	struct damon_heat_target *ht;
	unsigned long nr = 0;

	damon_for_each_heat_target(ht, heat)
		nr += ht->map.nr;
	return nr;
}

/* A target within its equal share of @limit spans pays nothing for them. */
static unsigned int damon_heat_price(struct damon_heat_target *ht,
				     unsigned long limit)
{
	return ht->map.nr > limit / ht->heat->nr_targets ? ht->heat->price : 0;
}

/*
 * The spans that a target may add beyond @limit.  This lets better edges replace
 * worse ones, but merging must be sure to get back under the limit.  It can
 * leave one span for each range, and two for each of min_nr_regions.
 */
static unsigned long damon_heat_overdraft(struct damon_ctx *ctx,
					  unsigned long limit)
{
	unsigned long worst = 2 * ctx->attrs.min_nr_regions;
	struct damon_heat_target *ht;

	damon_for_each_heat_target(ht, ctx->heat)
		worst += ht->nr_ranges;
	return worst <= limit ? limit / 2 / (ctx->heat->nr_targets ?: 1) + 2 : 0;
}

/* Slide the window of @ht, and fit its spans to it. */
static void damon_heat_fit(struct damon_ctx *ctx, struct damon_heat_target *ht,
			   unsigned int room, unsigned int price)
{
	struct damon_window *w = &ht->map.window;
	bool oversized = w->nr_open < w->open_size / 4 ||
			 !damon_heat_may_hold(ctx, ht, w->open_size);

	ht->refit = true;
	if (damon_window_slide(w))
		return;
	if (oversized && w->open_size > DAMON_BATCH_MIN)
		damon_heat_resize_open(ht, w->open_size / 2);

	/* A new edge must outbid the old ones, or they would take turns. */
	damon_map_fit(&ht->map, room, price + price / 4);
	ht->refit = false;
}

/* Raise the price of an edge until there are at most @limit spans. */
static void damon_heat_limit_spans(struct damon_heat *heat, unsigned long limit)
{
	unsigned long nr = damon_heat_nr_spans(heat);
	struct damon_heat_target *ht;

	while (nr > limit) {
		/* In the end, even those within their share must pay. */
		bool last = heat->price >= DAMON_MAX_PRICE;

		damon_for_each_heat_target(ht, heat) {
			unsigned int price = last ? UINT_MAX : damon_heat_price(ht, limit);

			if (!price || nr <= limit || !damon_heat_usable(ht))
				continue;
			nr -= ht->map.nr;
			damon_map_merge(&ht->map, price, nr < limit ? limit - nr : 1);
			nr += ht->map.nr;
		}
		if (last || nr <= limit)
			break;
		heat->price += max(heat->price / 8, 2);
	}
}

static void damon_heat_fit_all(struct damon_ctx *ctx, unsigned long limit)
{
	unsigned long overdraft = damon_heat_overdraft(ctx, limit);
	unsigned long nr = damon_heat_nr_spans(ctx->heat);
	struct damon_heat *heat = ctx->heat;
	struct damon_heat_target *ht;
	bool fitted = false;

	damon_for_each_heat_target(ht, heat) {
		unsigned long room = limit - min(nr, limit) + overdraft;

		if (!ht->synced ||
		    (!ht->refit && !damon_window_due(&ht->map.window)))
			continue;
		nr -= ht->map.nr;
		damon_heat_fit(ctx, ht, room, damon_heat_price(ht, limit));
		nr += ht->map.nr;
		fitted = true;
	}
	if (fitted)
		heat->price -= DIV_ROUND_UP(heat->price, nr < limit ? 2 : 16);
	damon_heat_limit_spans(heat, limit);
}

/* Samples that miss some accesses cannot show that memory has cooled. */
static void damon_heat_keep_last(struct damon_target *t)
{
	struct damon_region *r;

	damon_for_each_region(r, t)
		r->nr_accesses = max(r->nr_accesses, r->last_nr_accesses);
}

/* Merge the regions within each span, as kdamond_merge_regions() would. */
static void damon_heat_limit_regions(struct damon_ctx *ctx, bool checked)
{
	unsigned int max_nr = damon_nr_samples_per_aggr(&ctx->attrs);
	u64 max_diff = checked ? max_nr / 10 : 0;
	struct damon_target *t;

	for (;; max_diff = 2 * max_diff + 1) {
		unsigned long nr = 0;

		damon_for_each_target(t, ctx) {
			if (damon_heat_usable(t->heat) &&
			    damon_nr_regions(t) > t->heat->map.nr)
				damon_map_merge_regions(&t->heat->map, t,
							min(max_diff, max_nr));
			nr += damon_nr_regions(t);
		}
		if (nr <= ctx->attrs.max_nr_regions || max_diff >= max_nr)
			return;
	}
}

/* damon_heat_aggregate(), for an aggregation that took @elapsed_us. */
void __damon_heat_aggregate(struct damon_ctx *ctx, unsigned long sz_limit,
			    bool checked, u64 elapsed_us)
{
	unsigned long limit = min(ctx->attrs.max_nr_regions, INT_MAX);
	struct damon_heat_target *ht;
	struct damon_target *t;

	damon_for_each_target(t, ctx) {
		ht = t->heat ?: damon_heat_new_target(ctx, t);
		if (!ht)
			continue;
		ht->map.window.open_us += elapsed_us;
		ht->map.max_pages = sz_limit >> ht->map.shift;
		ht->synced = false;
		damon_heat_of(ctx, t);
	}

	/* The page table check needs regions of its own to search with. */
	if (checked && ctx->attrs.min_nr_regions < limit / 4)
		limit /= 2;
	damon_heat_fit_all(ctx, limit);

	damon_for_each_target(t, ctx) {
		if (ctx->heat->partial)
			damon_heat_keep_last(t);
		if (damon_heat_usable(t->heat) && !ctx->heat->lost)
			damon_map_split_regions(&t->heat->map, ctx, t, checked);
		else
			damon_hold_regions(t);
	}
	damon_heat_limit_regions(ctx, checked);
	ctx->heat->lost = false;
	ctx->heat->partial = false;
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
	unsigned long huge_pages = PMD_SIZE / damon_map_page_size(ctx);
	struct damon_heat_target *ht = t->heat;

	/* A commit between aggregations is no reason to have no answer. */
	if (!ht || !damon_heat_usable(damon_heat_of(ctx, t)) ||
	    !is_power_of_2(huge_pages))
		return 0;
	return damon_map_density(&ht->map, r->ar.start >> ht->map.shift,
				 huge_pages);
}
