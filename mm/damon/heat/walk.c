// SPDX-License-Identifier: GPL-2.0
/*
 * The walk over the whole estimate.
 *
 * Memory that ranks high has been lucky as well as hot, and (2) of tree.c allows
 * for that only if heat follows a beta distribution.  So the estimate is tested
 * first.  Each sample is left out in turn, and credited to the density that its
 * page has without it, as a later sample would be.  What the memory of a density
 * is credited with is what the walk claims for it.  This is Good and Turing's idea.
 */

#include <linux/sched.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "walk.h"

/* Densities are tested in steps of an eighth of a doubling. */
#define HEAT_BIN_SHIFT		13
#define HEAT_NR_BINS		((HEAT_SHARE_SHIFT * HEAT_LOG_ONE >> HEAT_BIN_SHIFT) + 1)

/* Neighbours may tell less than (2) thinks, so pieces of 0, 1 and more samples are tested apart. */
#define HEAT_NR_KINDS		3

/* A piece with this many samples owes little to luck. */
#define HEAT_SURE		200

/* About this much of the heat is tested. */
#define HEAT_TEST_BYTES		SZ_512K

/* The pages of one density, the share that they are credited with, and the bins pooled for that. */
struct heat_bin {
	u64 pages, share;
	unsigned int first;
};

/**
 * struct heat_walk - A walk under way.
 * @ht:		Its target.
 * @fn:		Gets the ranges.
 * @data:	For @fn.
 * @err:	What @fn last returned.
 * @start:	The first page of the range that may yet grow.
 * @end:	The page after its last.
 * @share:	Its share.
 * @count:	Its samples.
 * @log:	log2 of the density of its first part.
 * @grain:	Reads the blocks.
 * @phases:	For finding their grid.
 * @bins:	The result of the test.
 */
struct heat_walk {
	struct damon_heat_target *ht;
	int (*fn)(const struct damon_heat_range *range, void *data);
	void *data;
	int err;
	u64 start, end, share, count;
	int log;
	struct heat_grain grain;
	struct heat_phases phases;
	struct heat_bin bins[HEAT_NR_KINDS][HEAT_NR_BINS];
};

static struct heat_bin *heat_bin_of(struct heat_walk *w, u64 share, u64 pages, u32 count)
{
	struct heat_bin *bins = w->bins[min(count, HEAT_NR_KINDS - 1)];

	return &bins[heat_log(div64_u64(share, pages)) >> HEAT_BIN_SHIFT];
}

static u64 heat_credit(const struct heat_bin *bin)
{
	return div64_u64(bin->share, bin->pages);
}

static void heat_test_block(struct heat_walk *w, struct heat_node *n)
{
	u64 each = div_u64(n->share, n->block->total ?: 1);
	const struct heat_piece *p;

	heat_grain_start(&w->grain, n, true);
	while ((p = heat_grain_next(&w->grain))) {
		u64 pages = heat_page(n, p->end) - heat_page(n, p->start);
		u32 count = heat_samples(&w->grain, p);

		if (count < HEAT_SURE)
			heat_bin_of(w, p->share, pages, count)->pages += pages;
		if (count && count <= HEAT_SURE)
			heat_bin_of(w, p->without, pages, count - 1)->share += count * each;
	}
}

/* Pools neighbours until the credit for each page rises from bin to bin. */
static void heat_pool_bins(struct heat_bin *bins)
{
	struct heat_bin pool = {};

	for (unsigned int i = 0; i < HEAT_NR_BINS; i++) {
		pool.pages = bins[i].pages;
		pool.share += bins[i].share;
		if (!pool.pages)
			continue;
		while (pool.first) {
			const struct heat_bin *below = &bins[pool.first - 1];

			if (heat_credit(below) < heat_credit(&pool))
				break;
			pool.pages += below->pages;
			pool.share += below->share;
			pool.first = below->first;
		}
		for (unsigned int j = pool.first; j <= i; j++) {
			if (bins[j].pages)
				bins[j] = pool;
		}
		pool = (struct heat_bin){ .first = i + 1 };
	}
}

static void heat_flush(struct heat_walk *w)
{
	const struct heat_clock *clock = &w->ht->clock;
	struct damon_heat_range range = {
		.start = w->start << w->ht->shift,
		.end = w->end << w->ht->shift,
		/* A target that has just paused keeps its ranking. */
		.rate = mul_u64_u64_shr(clock->rate ?: clock->mean_rate, w->share,
					HEAT_SHARE_SHIFT),
		.nr_samples = w->count,
	};

	if (w->start < w->end && !w->err)
		w->err = w->fn(&range, w->data);
}

/* Joins neighbours that are alike.  The difference between two with no samples is a guess. */
static void heat_emit(struct heat_walk *w, u64 start, u64 end, u64 share, u32 count)
{
	int log = heat_log(div64_u64(share, end - start));

	if (start != w->end || w->start == w->end ||
	    abs(log - w->log) > (count || w->count ? HEAT_LOG_ONE / 16 : HEAT_LOG_ONE)) {
		heat_flush(w);
		w->start = start;
		w->share = 0;
		w->count = 0;
		w->log = log;
	}
	w->end = end;
	w->share += share;
	w->count += count;
}

static void heat_walk_block(struct heat_walk *w, struct heat_node *n)
{
	const struct heat_piece *p;

	heat_grain_start(&w->grain, n, false);
	while ((p = heat_grain_next(&w->grain))) {
		u64 start = heat_page(n, p->start), end = heat_page(n, p->end), share = p->share;
		u32 count = heat_samples(&w->grain, p);
		const struct heat_bin *bin = heat_bin_of(w, share, end - start, count);

		/* A little of its own share keeps a piece in order within its pool. */
		if (count < HEAT_SURE && bin->pages)
			share = (share + 15 * (end - start) *
				 min(heat_credit(bin), div64_u64(4 * share, end - start))) / 16;
		heat_emit(w, start, end, share, count);
	}
}

static void heat_walk_leaf(struct heat_walk *w, struct heat_node *n)
{
	const struct heat_ranges *live = &w->ht->live;
	const struct heat_range *r = heat_range_from(live, n->start);

	for (; r < live->range + live->nr && r->start < heat_end(n); r++) {
		u64 start = max(r->start, n->start), end = min(r->end, heat_end(n));

		heat_emit(w, start, end, mul_u64_u64_div_u64(n->share, end - start, n->pages),
			  mul_u64_u64_div_u64(n->count / HEAT_ONE, end - start, n->pages));
	}
}

/* A @test takes the blocks of one grid, and then skips a number of cells. */
static void heat_walk_tree(struct heat_walk *w, bool test)
{
	u64 grid_end = 0, skips = div_u64(w->ht->bytes, HEAT_TEST_BYTES);
	struct heat_node *n = &w->ht->root;
	s64 skip = 0;

	memset(&w->grain, 0, sizeof(w->grain));
	w->phases.nr_grids = 0;
	for (n->share = HEAT_ALL; n && !w->err; n = heat_next(n, true)) {
		if (n->halves) {
			heat_tree_share(n);
		} else if (!n->block) {
			if (n->pages && !test)
				heat_walk_leaf(w, n);
		} else if (n->start >= grid_end && skip > 0) {
			skip -= n->block->nr;
		} else {
			if (n->start >= grid_end)
				grid_end = heat_find_grid(w->ht, n, &w->phases, &w->grain.grid);
			if (test) {
				heat_test_block(w, n);
				skip += skips * n->block->nr;
			} else {
				heat_walk_block(w, n);
			}
		}
		cond_resched();
	}
}

int heat_walk(struct damon_heat_target *ht,
	      int (*fn)(const struct damon_heat_range *range, void *data), void *data)
{
	struct heat_walk *w __free(kvfree) = kvzalloc_obj(*w, GFP_KERNEL | __GFP_NOWARN);

	if (!w)
		return -ENOMEM;
	w->ht = ht;
	w->fn = fn;
	w->data = data;
	heat_walk_tree(w, true);
	for (int i = 0; i < HEAT_NR_KINDS; i++)
		heat_pool_bins(w->bins[i]);
	heat_walk_tree(w, false);
	heat_flush(w);
	return w->err;
}
