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

#include <linux/math64.h>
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

/* The scale has this many levels, and one event per 4 KiB is at this one. */
#define DAMON_NR_LEVELS		20
#define DAMON_LEVEL_OF_ONE	7

/* Up to this many samples are strays, if each has this many pages to itself. */
#define DAMON_MAX_STRAYS	2
#define DAMON_STRAY_PAGES	512

/**
 * struct damon_heat - The accounting of one context.  kdamond owns all of it.
 * @targets:	The list of &struct damon_heat_target.
 * @nr_targets:	Its length.
 * @open_size:	The capacity of all open batches.
 * @price:	The evidence that an edge needs while regions are scarce.
 * @last:	The time of the last aggregation, or zero.
 * @lost:	A sample was lost for want of memory in this aggregation.
 */
struct damon_heat {
	struct list_head targets;
	unsigned int nr_targets;
	unsigned int open_size;
	unsigned int price;
	ktime_t last;
	bool lost;
};

/**
 * struct damon_heat_target - The accounting of one target.
 * @map:	Its samples and spans.
 * @heat:	The context's accounting.
 * @target:	The target.
 * @list:	The entry in &damon_heat->targets.
 * @shift:	log2 of the size of a page of @map.
 * @synced:	@map covers the same memory as the regions.
 * @refit:	The spans were replaced, and say nothing until the next fit.
 */
struct damon_heat_target {
	struct damon_map map;
	struct damon_heat *heat;
	struct damon_target *target;
	struct list_head list;
	unsigned int shift;
	bool synced;
	bool refit;
};

#define damon_for_each_heat_target(ht, heat) \
	list_for_each_entry(ht, &(heat)->targets, list)

/**
 * damon_heat_new() - Make the accounting of a context.
 * @attrs:	The context's attributes.
 *
 * Return: the value for &damon_ctx->heat, or NULL if out of memory.
 */
struct damon_heat *damon_heat_new(const struct damon_attrs *attrs)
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
 * @t:		The target whose samples to drop, or NULL for all.
 */
void damon_heat_forget(struct damon_ctx *ctx, struct damon_target *t)
{
	if (t) {
		damon_heat_free_target(t);
	} else if (ctx->heat) {
		damon_heat_free_targets(ctx->heat);
		ctx->heat->price = 0;
		ctx->heat->last = 0;
	}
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
	ht->shift = ilog2(ctx->min_region_sz);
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
		unsigned long page = r->ar.start >> ht->shift;

		while (page < r->ar.end >> ht->shift) {
			if (s == end || page != at ||
			    damon_span_pages(s) > ht->map.max_pages)
				return false;
			page = min(s->end, r->ar.end >> ht->shift);
			at = page;
			if (at == s->end && ++s < end)
				at = s->start;
		}
	}
	return s == end;
}

/* If the spans no longer fit, start again from the regions' boundaries. */
static int damon_heat_sync(struct damon_heat_target *ht)
{
	struct damon_map *map = &ht->map;
	struct damon_region *r;
	struct damon_span *s;

	ht->synced = damon_heat_map_fits(ht);
	if (ht->synced)
		return 0;
	s = damon_fit_array(map->spans, &map->size, 0,
			    damon_nr_regions(ht->target) + 1, sizeof(*s));
	if (!s)
		return -ENOMEM;
	map->spans = s;
	damon_for_each_region(r, ht->target) {
		*s = (struct damon_span){
			.start = r->ar.start >> ht->shift,
			.end = r->ar.end >> ht->shift,
		};
		if (damon_span_pages(s))
			s++;
	}
	map->nr = s - map->spans;
	ht->synced = true;
	ht->refit = true;
	return 0;
}

/* The accounting of @t, in step with its regions.  NULL if out of memory. */
static struct damon_heat_target *damon_heat_of(struct damon_ctx *ctx,
					       struct damon_target *t)
{
	struct damon_heat_target *ht = t->heat ?: damon_heat_new_target(ctx, t);

	return ht && (ht->synced || !damon_heat_sync(ht)) ? ht : NULL;
}

/**
 * damon_heat_add() - Account one sample.
 * @ctx:	The context.
 * @t:		The target that was accessed.
 * @addr:	The address, in the unit of @t's regions.
 * @period:	The number of events that the sample stands for.
 *
 * Return: false if @addr is outside every region, or if out of memory.
 */
bool damon_heat_add(struct damon_ctx *ctx, struct damon_target *t,
		    unsigned long addr, u32 period)
{
	struct damon_heat_target *ht = damon_heat_of(ctx, t);
	struct damon_window *w;

	if (!ht) {
		ctx->heat->lost = true;
		return false;
	}
	if (!damon_map_covers(&ht->map, addr >> ht->shift))
		return false;

	/* A batch that cannot grow is thinned instead. */
	w = &ht->map.window;
	if (w->nr_open == w->open_size && !w->nr_owed) {
		unsigned int size = w->open_size + w->open_size / 4 * 2;

		if (damon_heat_may_hold(ctx, ht, size))
			damon_heat_resize_open(ht, size);
	}
	damon_window_add(w, ctx, addr >> ht->shift, period ?: 1);
	return true;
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
 * How many spans there may be during a fit.  Going over @limit lets better
 * edges replace worse ones, if merging is sure to get back under it.  Merging
 * can leave one span for each range, and two for each of min_nr_regions.
 */
static unsigned long damon_heat_fit_limit(struct damon_ctx *ctx,
					  unsigned long limit)
{
	unsigned long i, worst = 2 * ctx->attrs.min_nr_regions;
	struct damon_heat_target *ht;

	damon_for_each_heat_target(ht, ctx->heat) {
		struct damon_span *s = ht->map.spans;

		for (i = 0; i < ht->map.nr; i++)
			worst += !i || s[i - 1].end != s[i].start;
	}
	return worst <= limit ? limit + limit / 2 : limit;
}

/* Slide the window of @ht, and fit its spans to it. */
static void damon_heat_fit(struct damon_ctx *ctx, struct damon_heat_target *ht,
			   unsigned long room, unsigned int price)
{
	struct damon_window *w = &ht->map.window;
	unsigned int nr_open = w->nr_open, half = w->open_size / 4 * 2;

	if (damon_window_slide(w))
		return;
	if (half >= DAMON_BATCH_MIN &&
	    (nr_open < half / 2 || !damon_heat_may_hold(ctx, ht, w->open_size)))
		damon_heat_resize_open(ht, half);

	damon_map_count(&ht->map);
	damon_map_split(&ht->map, min(room, UINT_MAX), price + price / 4);
	damon_map_merge(&ht->map, price);
	damon_map_move_edges(&ht->map);
	ht->refit = false;
}

/* Raise the price of an edge until there are at most @limit spans. */
static void damon_heat_limit_spans(struct damon_heat *heat, unsigned long limit)
{
	struct damon_heat_target *ht;
	unsigned int price;

	while (damon_heat_nr_spans(heat) > limit && heat->price < SZ_16M) {
		heat->price += max(heat->price / 8, 2);
		damon_for_each_heat_target(ht, heat) {
			/* In the end, even those within their share must pay. */
			price = heat->price < SZ_8M ?
				damon_heat_price(ht, limit) : heat->price;
			if (price && ht->synced && !ht->refit)
				damon_map_merge(&ht->map, price);
		}
	}
}

static void damon_heat_fit_all(struct damon_ctx *ctx, unsigned long limit)
{
	unsigned long fit_limit = damon_heat_fit_limit(ctx, limit);
	unsigned long nr = damon_heat_nr_spans(ctx->heat);
	struct damon_heat *heat = ctx->heat;
	struct damon_heat_target *ht;

	if (nr < limit - limit / 8)
		heat->price -= DIV_ROUND_UP(heat->price, 16);
	damon_for_each_heat_target(ht, heat) {
		unsigned long room = fit_limit - min(nr, fit_limit);

		if (!ht->synced ||
		    (!ht->refit && !damon_window_due(&ht->map.window)))
			continue;
		nr -= ht->map.nr;
		damon_heat_fit(ctx, ht, room, damon_heat_price(ht, limit));
		nr += ht->map.nr;
	}
	damon_heat_limit_spans(heat, limit);
}

/*
 * The nr_accesses of a span: a logarithm of its events per 4 KiB and sampling
 * interval.  A level is a factor of two above one event, and of four below.
 */
static unsigned int damon_heat_nr_accesses(struct damon_ctx *ctx,
					   struct damon_heat_target *ht,
					   const struct damon_span *s)
{
	unsigned int max_nr = damon_nr_samples_per_aggr(&ctx->attrs);
	s64 level;

	if (!s->nr || (s->nr <= DAMON_MAX_STRAYS &&
		       damon_span_pages(s) > s->nr * DAMON_STRAY_PAGES))
		return 0;
	if (!s->weight[s->part])
		return 1;

	level = (s64)damon_log2(s->weight[s->part]) -
		damon_log2(ht->map.window.part_us[s->part]) +
		damon_log2(ctx->attrs.sample_interval) -
		damon_log2(damon_span_pages(s) << ht->shift) -
		damon_log2(ctx->addr_unit) + ilog2(SZ_4K) * DAMON_LOG_ONE;
	if (level < 0)
		level /= 2;
	level = clamp(level + DAMON_LEVEL_OF_ONE * DAMON_LOG_ONE, 0,
		      DAMON_NR_LEVELS * DAMON_LOG_ONE);
	return div_u64(level * max_nr, DAMON_NR_LEVELS * DAMON_LOG_ONE) ?: 1;
}

/* Set the result of @r.  It ages by the rule of the page table check. */
static void damon_heat_set(struct damon_region *r, unsigned int nr_accesses,
			   unsigned int max_diff)
{
	r->nr_accesses = max(r->nr_accesses, nr_accesses);
	if (abs_diff(r->nr_accesses, r->last_nr_accesses) > max_diff ||
	    !r->nr_accesses != !r->last_nr_accesses)
		r->age = 0;
	else
		r->age++;
}

/* Without a map, nothing is known to be cold, nor to have stayed the same. */
static void damon_heat_hold(struct damon_target *t)
{
	struct damon_region *r;

	damon_for_each_region(r, t) {
		r->nr_accesses = max3(r->nr_accesses, r->last_nr_accesses, 1);
		r->age = 0;
	}
}

/* Split the regions at the edges of the spans, and give them their heat. */
static void damon_heat_split_regions(struct damon_ctx *ctx,
				     struct damon_heat_target *ht)
{
	unsigned int max_diff = damon_nr_samples_per_aggr(&ctx->attrs) / 10;
	struct damon_span *s = ht->map.spans, *last = s + ht->map.nr - 1;
	unsigned int of_span = damon_heat_nr_accesses(ctx, ht, s);
	struct damon_region *r;

	damon_for_each_region(r, ht->target) {
		unsigned int nr_accesses = 0;

		/* A region that cannot be split is as hot as its hottest span. */
		for (;;) {
			unsigned long end = s->end << ht->shift;

			if (end > r->ar.start)
				nr_accesses = max(nr_accesses, of_span);
			if (s == last || s->end >= r->ar.end >> ht->shift)
				break;
			if (end >= r->ar.start + ctx->min_region_sz &&
			    !damon_split_region_at(ht->target, r, end - r->ar.start))
				break;
			of_span = damon_heat_nr_accesses(ctx, ht, ++s);
		}
		damon_heat_set(r, nr_accesses, max_diff);
	}
}

/* An edge that moves a little does not make the memory behind it younger. */
static void damon_heat_merge_two(struct damon_target *t, struct damon_region *l,
				 struct damon_region *r)
{
	unsigned int least = min(l->nr_accesses, r->nr_accesses);

	if (!l->age && damon_sz_region(l) < damon_sz_region(r) / 4)
		l->age = r->age;
	else if (!r->age && damon_sz_region(r) < damon_sz_region(l) / 4)
		r->age = l->age;
	damon_merge_two_regions(t, l, r);
	/* The average overflows for huge regions on 32-bit machines. */
	l->nr_accesses = max(l->nr_accesses, least);
}

/* Merge regions of one span whose nr_accesses are within @max_diff. */
static void damon_heat_merge_regions(struct damon_heat_target *ht,
				     unsigned int max_diff)
{
	struct damon_span *s = ht->map.spans, *last = s + ht->map.nr - 1;
	struct damon_region *r, *next, *prev = NULL;

	damon_for_each_region_safe(r, next, ht->target) {
		while (s < last && s->end <= r->ar.start >> ht->shift)
			s++;
		if (prev && prev->ar.end == r->ar.start &&
		    prev->ar.start >> ht->shift >= s->start &&
		    r->ar.end >> ht->shift <= s->end &&
		    abs_diff(prev->nr_accesses, r->nr_accesses) <= max_diff)
			damon_heat_merge_two(ht->target, prev, r);
		else
			prev = r;
	}
}

static bool damon_heat_usable(struct damon_heat_target *ht)
{
	return ht && ht->synced && !ht->refit && ht->map.nr;
}

/* Only the page table check makes regions of one span differ. */
static void damon_heat_limit_regions(struct damon_ctx *ctx)
{
	unsigned int max_nr = damon_nr_samples_per_aggr(&ctx->attrs);
	u64 max_diff = max_nr / 10;
	struct damon_target *t;

	for (;; max_diff = 2 * max_diff + 1) {
		unsigned long nr = 0;

		damon_for_each_target(t, ctx) {
			if (damon_heat_usable(t->heat))
				damon_heat_merge_regions(t->heat, min(max_diff, max_nr));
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
	struct damon_region *r;

	damon_for_each_target(t, ctx) {
		ht = t->heat ?: damon_heat_new_target(ctx, t);
		if (!ht)
			continue;
		ht->map.window.open_us += elapsed_us;
		ht->map.max_pages = sz_limit >> ht->shift;
		damon_heat_sync(ht);
	}
	/* The page table check needs regions of its own to search with. */
	if (checked && ctx->attrs.min_nr_regions < limit / 4)
		limit /= 2;
	damon_heat_fit_all(ctx, limit);

	damon_for_each_target(t, ctx) {
		if (damon_heat_usable(t->heat) && !ctx->heat->lost)
			damon_heat_split_regions(ctx, t->heat);
		else
			damon_heat_hold(t);
	}
	damon_heat_limit_regions(ctx);
	ctx->heat->lost = false;

	/* For damon_nr_accesses_mvsum(). */
	damon_for_each_target(t, ctx) {
		damon_for_each_region(r, t)
			r->last_nr_accesses = r->nr_accesses;
	}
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
