// SPDX-License-Identifier: GPL-2.0
/* Heat follows pages that migrate. */

#include <linux/prandom.h>

#include "../move.h"
#include "heat-sim.h"

#define PAGES	MiB(128)
#define FAST	GiB(1)
#define SLOW	(FAST + PAGES)

/* A workload of PAGES, of which the first quarter gets 90% of the accesses. */
struct placed {
	struct heat_sim *sim;
	struct damon_target *t;
	u32 at[PAGES];
	u64 rate[2 * PAGES];
};

static void placed_run(struct placed *p, unsigned int aggregations)
{
	while (aggregations--) {
		for (int i = 0; i < 500; i++) {
			unsigned long pages = heat_rand(p->sim, 10) ? PAGES / 4 : PAGES;

			heat_add(p->sim, p->t, p->at[heat_rand(p->sim, pages)], 1000);
		}
		heat_aggregate(p->sim, false);
	}
}

static int placed_note(const struct damon_heat_range *range, void *data)
{
	struct placed *p = data;
	unsigned long start = range->start / p->sim->unit, end = range->end / p->sim->unit;

	for (unsigned long page = start; page < end; page++)
		p->rate[page - FAST] = div_u64(range->rate, end - start);
	return 0;
}

/* The percentage of the estimated rate that is at the hot pages. */
static unsigned int placed_score(struct placed *p)
{
	u64 hot = 0, all = 0;

	KUNIT_ASSERT_EQ(p->sim->test, damon_heat_walk(p->sim->ctx, p->t, placed_note, p), 0);
	for (unsigned long page = 0; page < 2 * PAGES; page++)
		all += p->rate[page];
	for (unsigned long page = 0; page < PAGES / 4; page++)
		hot += p->rate[p->at[page] - FAST];
	return div64_u64(100 * hot, all);
}

/* Puts the chunks in random places from @base on. */
static void placed_shuffle(struct placed *p, u32 *at, unsigned long base, unsigned long chunk)
{
	for (unsigned long page = 0; page < PAGES; page++)
		at[page] = base + page;
	for (unsigned long i = 1; i < PAGES / chunk; i++) {
		unsigned long j = heat_rand(p->sim, i + 1);

		for (unsigned long page = 0; page < chunk; page++)
			swap(at[i * chunk + page], at[j * chunk + page]);
	}
}

static void moves_keep_what_was_learnt(struct kunit *test, unsigned long chunk)
{
	struct placed *p = kvzalloc_obj(*p);
	u32 *to = kunit_kcalloc(test, PAGES, sizeof(*to), GFP_KERNEL);
	struct damon_heat_move moves[16];
	unsigned int before;

	KUNIT_ASSERT_TRUE(test, p && to);
	p->sim = heat_sim_new(test, chunk, SZ_4K);
	p->t = heat_target(p->sim, FAST, 2 * PAGES);
	placed_shuffle(p, p->at, SLOW, chunk);
	placed_run(p, SECONDS(20));
	before = placed_score(p);
	KUNIT_EXPECT_GT(test, before, 70);

	/* Half of the hot pages move, and as many cold ones. */
	placed_shuffle(p, to, FAST, chunk);
	for (unsigned long page = PAGES / 8; page < PAGES * 3 / 8; page++) {
		moves[page % 16] = (struct damon_heat_move){
			(u64)p->at[page] * SZ_4K, (u64)to[page] * SZ_4K, SZ_4K };
		p->at[page] = to[page];
		if (page % 16 == 15)
			damon_heat_move(p->sim->ctx, moves, 16);
	}
	KUNIT_EXPECT_GE(test, placed_score(p), before - 8);
	/* No change is seen, which would drop the detail. */
	placed_run(p, SECONDS(1));
	KUNIT_EXPECT_GE(test, placed_score(p), before - 8);
	kvfree(p);
}

static void scattered_pages(struct kunit *test)
{
	moves_keep_what_was_learnt(test, 1);
}

static void scattered_chunks(struct kunit *test)
{
	moves_keep_what_was_learnt(test, KiB(64));
}

/* Samples of almost no weight, as a rare event gives in frequency mode, gain none by a move. */
static void feathers_stay_light(struct kunit *test)
{
	struct damon_heat_move move = { (u64)FAST * SZ_4K, (u64)(SLOW + PAGES - 1) * SZ_4K, SZ_4K };
	struct placed *p = kvzalloc_obj(*p);
	u64 all = 0;

	KUNIT_ASSERT_NOT_NULL(test, p);
	p->sim = heat_sim_new(test, 0, SZ_4K);
	p->t = heat_target(p->sim, FAST, 2 * PAGES);
	for (unsigned long page = 0; page < PAGES; page++)
		p->at[page] = SLOW + page;
	/* A whole sample comes first, so they begin in a block of whole ones. */
	heat_add(p->sim, p->t, SLOW, 1000);
	for (int i = 0; i < SECONDS(2); i++) {
		for (int j = 0; j < 100; j++)
			heat_add(p->sim, p->t, FAST, 1);
		placed_run(p, 1);
	}
	damon_heat_move(p->sim->ctx, &move, 1);
	KUNIT_EXPECT_GT(test, placed_score(p), 85);
	for (unsigned long page = 0; page < 2 * PAGES; page++)
		all += p->rate[page];
	KUNIT_EXPECT_LT(test, p->rate[2 * PAGES - 1], all / 1000);
	kvfree(p);
}

static struct kunit_case damon_heat_move_cases[] = {
	KUNIT_CASE_SLOW(scattered_pages),
	KUNIT_CASE_SLOW(scattered_chunks),
	KUNIT_CASE(feathers_stay_light),
	{}
};

static struct kunit_suite damon_heat_move_suite = {
	.name = "damon-heat-move",
	.test_cases = damon_heat_move_cases,
};

kunit_test_suite(damon_heat_move_suite);
