// SPDX-License-Identifier: GPL-2.0
/*
 * The ranking of scattered memory, against the truth and against one counter
 * for each chunk.  Addresses are in pages, so that 1 TiB fits 32 bits.
 */

#include <linux/prandom.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "../internal.h"
#include "heat-sim.h"

/* All of a heap's accesses. */
#define WHOLE	BIT_ULL(32)

enum heap_shape {
	QUARTER,	/* 92.5% of the accesses go to a quarter of the chunks. */
	POWER,		/* The best part x of the chunks gets the eighth root of x. */
	SPOTS,		/* 90% go to a 32nd of them. */
	STEPS,		/* 60% go to a 16th of them, and 30% to a quarter that includes it. */
	ZIPF,		/* The chunk of rank r gets 1 / (r + 128), as behind a cache. */
};

/**
 * struct heap - A mapping whose chunks are in random order of heat.
 * @pages:	Its size.
 * @chunk:	That of a chunk.
 * @shape:	How the chunks differ.
 * @start:	Its first page.
 * @nr:		The number of chunks.
 * @below:	The accesses of all chunks below each.
 * @counts:	The samples of each.
 * @stay:	The percentage of the samples that are in the same page as the one before.
 */
struct heap {
	unsigned long pages, chunk;
	enum heap_shape shape;
	unsigned long start, nr;
	u64 *below;
	u32 *counts;
	unsigned int stay;
};

struct heap_case {
	const char *name;
	struct heap heaps[2];
	unsigned int seconds;
	unsigned long offset;
	u64 max_bytes;
};

/* Memory of one rank: what is claimed for it, and what it gets. */
struct heap_piece {
	u64 claim, truth;
	unsigned long pages;
};

struct heap_sim {
	struct heat_sim *sim;
	struct damon_target *target;
	struct heap heaps[2];
	unsigned int nr_heaps;
	unsigned long pages, walked;
	/* Ranks are logarithms of the density, in steps of 1/32. */
	struct heap_piece ranks[128 * 32];
};

KUNIT_DEFINE_ACTION_WRAPPER(heap_kvfree, kvfree, const void *);

static void *heap_alloc(struct kunit *test, size_t nr, size_t size)
{
	void *p = kvcalloc(nr, size, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, p);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, heap_kvfree, p), 0);
	return p;
}

/* The accesses of the best @rank chunks. */
static u64 heap_best(const struct heap *h, u64 rank)
{
	u64 x = div64_ul(rank << 32, h->nr);

	if (h->shape == QUARTER)
		return div_u64(x + 36 * min(x, WHOLE / 4), 10);
	if (h->shape == SPOTS)
		return div_u64(x + 288 * min(x, WHOLE / 32), 10);
	if (h->shape == STEPS)
		return div_u64(x + 12 * min(x, WHOLE / 4) + 96 * min(x, WHOLE / 16), 10);
	if (h->shape == ZIPF)
		return div_u64((u64)heat_log_ratio(rank + 128, 128) << 32,
			       heat_log_ratio(h->nr + 128, 128));
	for (int i = 0; i < 3 && x < WHOLE; i++)
		x = int_sqrt64(x << 32);
	return x;
}

static void heap_shuffle(struct heap_sim *hs, struct heap *h)
{
	u64 best = 0;

	for (unsigned long i = 1; i <= h->nr; i++) {
		unsigned long other = 1 + heat_rand(hs->sim, i);

		h->below[i] = h->below[other];
		h->below[other] = heap_best(h, i) - best;
		best += h->below[other];
	}
	for (unsigned long i = 1; i <= h->nr; i++)
		h->below[i] += h->below[i - 1];
	memset(h->counts, 0, h->nr * sizeof(*h->counts));
}

static struct heap_sim *heap_start(struct kunit *test, const struct heap_case *c)
{
	struct heap_sim *hs = heap_alloc(test, 1, sizeof(*hs));

	hs->sim = heat_sim_new(test, 1, 1);
	hs->sim->ctx->perf_attrs.heat_max_bytes = c->max_bytes;
	for (unsigned int i = 0; i < ARRAY_SIZE(c->heaps) && c->heaps[i].pages; i++) {
		struct heap *h = &hs->heaps[hs->nr_heaps++];

		*h = c->heaps[i];
		h->start = GiB(3) + c->offset + hs->pages;
		h->nr = h->pages / h->chunk;
		h->below = heap_alloc(test, h->nr + 1, sizeof(*h->below));
		h->counts = heap_alloc(test, h->nr, sizeof(*h->counts));
		heap_shuffle(hs, h);
		hs->pages += h->pages;
	}
	hs->target = heat_target(hs->sim, hs->heaps[0].start, hs->pages);
	return hs;
}

static unsigned long heap_pick(struct heap_sim *hs, const struct heap *h)
{
	u32 pick = prandom_u32_state(&hs->sim->rnd);
	unsigned long at = 0;

	for (unsigned long nr = h->nr; nr > 1; nr -= nr / 2)
		at += h->below[at + nr / 2] <= pick ? nr / 2 : 0;
	return at * h->chunk + heat_rand(hs->sim, h->chunk);
}

/* 5,000 samples a second, of which each heap gets an equal part. */
static void heap_run(struct heap_sim *hs, unsigned int seconds)
{
	struct damon_ctx *ctx = hs->sim->ctx;
	struct heap *h = NULL;
	unsigned long page = 0;

	for (unsigned int i = 1; i <= seconds * 5000; i++) {
		if (!h || !h->stay || heat_rand(hs->sim, 100) >= h->stay) {
			h = &hs->heaps[heat_rand(hs->sim, hs->nr_heaps)];
			page = heap_pick(hs, h);
		}
		h->counts[page / h->chunk]++;
		heat_add(hs->sim, hs->target, h->start + page, 10000);
		if (i % 500)
			continue;
		heat_aggregate(hs->sim, false);
		KUNIT_ASSERT_LE(hs->sim->test, damon_heat_bytes(ctx),
				ctx->perf_attrs.heat_max_bytes ?: max(hs->pages, SZ_8M));
	}
}

static u64 heap_below(const struct heap_sim *hs, unsigned long page)
{
	u64 sum = 0;

	for (const struct heap *h = hs->heaps; h < hs->heaps + hs->nr_heaps; h++) {
		unsigned long in = clamp(page, h->start, h->start + h->pages) - h->start;
		const u64 *below = &h->below[in / h->chunk];

		sum += below[0];
		if (in % h->chunk)
			sum += div64_ul((below[1] - below[0]) * (in % h->chunk), h->chunk);
	}
	return div_u64(sum, hs->nr_heaps);
}

static void heap_rank(struct heap_sim *hs, unsigned long start, unsigned long end, u64 claim)
{
	int log = heat_log(claim) - heat_log(end - start) + 48 * HEAT_LOG_ONE;
	struct heap_piece *p = &hs->ranks[claim ? log / (HEAT_LOG_ONE / 32) : 0];

	p->claim += claim;
	p->truth += heap_below(hs, end) - heap_below(hs, start);
	p->pages += end - start;
}

/* The thousandths of the accesses in the best part 1 / @by of the memory, and the claim. */
static int heap_score(struct heap_sim *hs, unsigned int by, int *claimed)
{
	u64 truth = 0, claim = 0, all = 0;
	unsigned long left = hs->pages / by;

	for (struct heap_piece *p = hs->ranks + ARRAY_SIZE(hs->ranks); p-- > hs->ranks;) {
		unsigned long taken = min(left, p->pages);

		truth += mul_u64_u64_div_u64(p->truth, taken, p->pages ?: 1);
		claim += mul_u64_u64_div_u64(p->claim, taken, p->pages ?: 1);
		all += p->claim;
		left -= taken;
	}
	if (claimed)
		*claimed = div64_u64(claim * 1000, all ?: 1);
	return truth * 1000 >> 32;
}

static int heap_take(const struct damon_heat_range *range, void *data)
{
	struct heap_sim *hs = data;

	if (range->start != hs->walked || range->end <= range->start)
		return -EINVAL;
	hs->walked = range->end;
	heap_rank(hs, range->start, range->end, range->rate);
	return 0;
}

static void heap_rank_by_heat(struct heap_sim *hs)
{
	memset(hs->ranks, 0, sizeof(hs->ranks));
	hs->walked = hs->heaps[0].start;
	KUNIT_ASSERT_EQ(hs->sim->test, damon_heat_walk(hs->sim->ctx, hs->target, heap_take, hs), 0);
	KUNIT_ASSERT_EQ(hs->sim->test, hs->walked, hs->heaps[0].start + hs->pages);
}

static void heap_rank_by_counters(struct heap_sim *hs)
{
	memset(hs->ranks, 0, sizeof(hs->ranks));
	for (struct heap *h = hs->heaps; h < hs->heaps + hs->nr_heaps; h++) {
		for (unsigned long i = 0; i < h->nr; i++)
			heap_rank(hs, h->start + i * h->chunk, h->start + (i + 1) * h->chunk,
				  h->counts[i]);
	}
}

/* The best quarter serves 0.95 of what it does for the counters, and any part what is claimed. */
static int heap_expect_ranking(struct heap_sim *hs)
{
	struct kunit *test = hs->sim->test;
	int score, claimed, counters;

	heap_rank_by_counters(hs);
	counters = heap_score(hs, 4, NULL);
	heap_rank_by_heat(hs);
	score = heap_score(hs, 4, &claimed);
	kunit_info(test, "%d thousandths, claimed %d, counters %d, %llu KiB\n", score, claimed,
		   counters, damon_heat_bytes(hs->sim->ctx) >> 10);
	KUNIT_EXPECT_GE(test, 100 * score, 95 * counters);
	for (unsigned int by = 2; by <= 256; by *= 2) {
		int truth = heap_score(hs, by, &claimed);

		KUNIT_EXPECT_LE_MSG(test, abs(claimed - truth), 50, "the best 1/%u", by);
	}
	return score;
}

static const struct heap_case heap_cases[] = {
	{ "1 GiB, power law by 4 KiB", { { GiB(1), KiB(4), POWER } }, 20 },
	{ "1 GiB, power law by 64 KiB", { { GiB(1), KiB(64), POWER } }, 20 },
	{ "1 GiB, a quarter by 64 KiB", { { GiB(1), KiB(64), QUARTER } }, 20 },
	{ "16 GiB, power law by 256 KiB", { { GiB(16), KiB(256), POWER } }, 20 },
	{ "64 GiB, a quarter by 2 MiB", { { GiB(64), MiB(2), QUARTER } }, 20 },
	{ "1 TiB, a quarter by 2 MiB", { { GiB(1024), MiB(2), QUARTER } }, 20 },
	{ "1 TiB, power law by 32 MiB", { { GiB(1024), MiB(32), POWER } }, 20 },
	{ "two grains", { { GiB(2), KiB(8), POWER }, { GiB(4), MiB(1), QUARTER } }, 20 },
	{ "16 GiB, steps by 1 MiB", { { GiB(16), MiB(1), STEPS } }, 20 },
	{ "fragmented physical memory", { { GiB(1), KiB(4), SPOTS } }, 10 },
	{ "unaligned 16 KiB", { { MiB(512), KiB(16), QUARTER } }, 10, 1 },
	{ "unaligned 2 MiB", { { GiB(32), MiB(2), QUARTER } }, 10, 200 },
	{ "a quarter by 12 KiB", { { MiB(384), KiB(12), QUARTER } }, 10 },
	{ "unaligned 400 KiB", { { MiB(8000), KiB(400), QUARTER } }, 10, 21 },
	{ "a cap of 1 MiB", { { GiB(16), MiB(2), QUARTER } }, 60, .max_bytes = SZ_1M },
};

KUNIT_ARRAY_PARAM_DESC(heap, heap_cases, name);

static void heat_test_scattered(struct kunit *test)
{
	const struct heap_case *c = test->param_value;
	struct heap_sim *hs = heap_start(test, c);

	heap_run(hs, c->seconds);
	heap_expect_ranking(hs);
}

/* The second walk takes its grid from the first. */
static void heat_test_grid_is_kept(struct kunit *test)
{
	static const struct heap_case c = {
		.heaps = { { MiB(384), KiB(48), QUARTER } }, .offset = 5,
	};
	struct heap_sim *hs = heap_start(test, &c);
	int score;

	heap_run(hs, 5);
	heap_rank_by_heat(hs);
	score = heap_score(hs, 4, NULL);
	KUNIT_EXPECT_EQ(test, heap_expect_ranking(hs), score);
}

/* Five minutes rank better than 20 s, yet count for nothing once the heat has moved. */
static void heat_test_evidence_builds_and_goes(struct kunit *test)
{
	static const struct heap_case c = { .heaps = { { GiB(64), KiB(512), QUARTER } } };
	struct heap_sim *hs = heap_start(test, &c);
	int early;

	heap_run(hs, 20);
	early = heap_expect_ranking(hs);
	heap_run(hs, 280);
	KUNIT_EXPECT_GE(test, heap_expect_ranking(hs), early + 50);
	heap_shuffle(hs, hs->heaps);
	heap_run(hs, 5);
	heap_expect_ranking(hs);
}

/* As tiering leaves physical memory: the hot chunks lie together, and none stands out. */
static void heap_sort(struct heap *h)
{
	for (unsigned long i = 1; i <= h->nr; i++)
		h->below[i] = heap_best(h, i);
}

static const struct heap_case heap_even_cases[] = {
	{ "1 GiB by 64 KiB", { { GiB(1), KiB(64), QUARTER } } },
	{ "128 MiB by 4 KiB", { { MiB(128), KiB(4), QUARTER } } },
	{ "32 GiB by 2 MiB", { { GiB(32), MiB(2), QUARTER } } },
};

KUNIT_ARRAY_PARAM_DESC(heap_even, heap_even_cases, name);

/* Even samples make no claim that scattered ones would fail, but would drown them for minutes. */
static void heat_test_even_heat_scatters(struct kunit *test)
{
	struct heap_sim *hs = heap_start(test, test->param_value);

	heap_sort(hs->heaps);
	heap_run(hs, 40);
	heap_shuffle(hs, hs->heaps);
	heap_run(hs, 10);
	heap_expect_ranking(hs);
}

/* With a short period, one visit to a page gives several samples, which prove no more than one. */
static void heat_test_visits(struct kunit *test)
{
	static const unsigned int stays[] = { 20, 50, 90 };

	for (int i = 0; i < ARRAY_SIZE(stays); i++) {
		struct heap_case c = { .heaps = { { MiB(128), KiB(4), ZIPF, .stay = stays[i] } } };
		struct heap_sim *hs = heap_start(test, &c);

		for (int moved = 0; moved < 2; moved++) {
			int counters;

			heap_run(hs, 15);
			heap_rank_by_counters(hs);
			counters = heap_score(hs, 4, NULL);
			heap_rank_by_heat(hs);
			KUNIT_EXPECT_GE_MSG(test, 100 * heap_score(hs, 4, NULL), 95 * counters,
					    "%u%% stay, moved %d", stays[i], moved);
			heap_shuffle(hs, hs->heaps);
		}
	}
}

/* A table with few samples for each page, and Zipf's law: neighbours tell nothing. */
static void heat_test_as_good_as_page_counters(struct kunit *test)
{
	static const struct heap_case c = { .heaps = { { MiB(128), KiB(4), ZIPF } } };
	struct heap_sim *hs = heap_start(test, &c);
	int counters;

	heap_run(hs, 3);
	heap_rank_by_counters(hs);
	counters = heap_score(hs, 4, NULL);
	KUNIT_EXPECT_GE(test, heap_expect_ranking(hs), counters - 2);
}

static void heat_test_pause_keeps_evidence(struct kunit *test)
{
	static const struct heap_case c = { .heaps = { { MiB(256), KiB(16), QUARTER } } };
	struct heap_sim *hs = heap_start(test, &c);

	heap_run(hs, 4);
	heat_run(hs->sim, NULL, SECONDS(10));
	heap_run(hs, 1);
	heap_expect_ranking(hs);
}

static void heat_test_cap_is_lowered(struct kunit *test)
{
	static const struct heap_case c = { .heaps = { { GiB(1), KiB(256), QUARTER } } };
	struct heap_sim *hs = heap_start(test, &c);

	heap_run(hs, 8);
	KUNIT_ASSERT_GT(test, damon_heat_bytes(hs->sim->ctx), SZ_512K);
	hs->sim->ctx->perf_attrs.heat_max_bytes = SZ_512K;
	heap_run(hs, 1);
	heap_expect_ranking(hs);

	/* Less than the regions need leaves no detail, and loses no sample. */
	hs->sim->ctx->perf_attrs.heat_max_bytes = 1;
	heat_aggregate(hs->sim, false);
	for (unsigned int i = 0; i < 2000; i++)
		KUNIT_ASSERT_TRUE(test, heat_add(hs->sim, hs->target, hs->heaps[0].start + i, 1));
	heat_aggregate(hs->sim, false);
	KUNIT_EXPECT_GE(test, heat_at(hs->sim, hs->target, hs->heaps[0].start), 1);
	KUNIT_EXPECT_LT(test, damon_heat_bytes(hs->sim->ctx), SZ_256K);
}

static int heap_stop(const struct damon_heat_range *range, void *data)
{
	return ++*(int *)data == 3 ? -ENOSPC : 0;
}

static void heat_test_walk_stops(struct kunit *test)
{
	static const struct heap_case c = { .heaps = { { MiB(16), KiB(16), QUARTER } } };
	struct heap_sim *hs = heap_start(test, &c);
	int nr = 0;

	/* No time has passed yet. */
	heap_rank_by_heat(hs);
	heap_run(hs, 1);
	KUNIT_EXPECT_EQ(test, damon_heat_walk(hs->sim->ctx, hs->target, heap_stop, &nr), -ENOSPC);
	KUNIT_EXPECT_EQ(test, nr, 3);
}

static struct kunit_case heat_rank_cases[] = {
	KUNIT_CASE_PARAM_ATTR(heat_test_scattered, heap_gen_params,
			      { .speed = KUNIT_SPEED_VERY_SLOW }),
	KUNIT_CASE_ATTR(heat_test_evidence_builds_and_goes, { .speed = KUNIT_SPEED_VERY_SLOW }),
	KUNIT_CASE_PARAM_ATTR(heat_test_even_heat_scatters, heap_even_gen_params,
			      { .speed = KUNIT_SPEED_VERY_SLOW }),
	KUNIT_CASE(heat_test_as_good_as_page_counters),
	KUNIT_CASE_SLOW(heat_test_visits),
	KUNIT_CASE_SLOW(heat_test_grid_is_kept),
	KUNIT_CASE(heat_test_pause_keeps_evidence),
	KUNIT_CASE(heat_test_cap_is_lowered),
	KUNIT_CASE(heat_test_walk_stops),
	{}
};

static struct kunit_suite heat_rank_suite = {
	.name = "damon-heat-rank",
	.test_cases = heat_rank_cases,
};

kunit_test_suite(heat_rank_suite);
