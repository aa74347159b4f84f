// SPDX-License-Identifier: GPL-2.0
/*
 * The measure of how densely the base pages of huge pages are used.
 */

#include <linux/pgtable.h>
#include <linux/sizes.h>

#include "heat-sim.h"

/* A huge page, in the pages of the simulation. */
#define HUGE	512UL

static struct heat_sim *heat_huge_sim(struct kunit *test, unsigned long unit)
{
	struct heat_sim *sim = heat_sim_new(test, 1, unit);

	/* Scale the addresses so that HUGE is right for any PMD_SIZE. */
	sim->ctx->addr_unit = PMD_SIZE / HUGE / unit;
	return sim;
}

static int heat_density_init(struct kunit *test)
{
	test->priv = heat_huge_sim(test, SZ_1K);
	return 0;
}

static unsigned int heat_density(struct heat_sim *sim, struct damon_target *t,
				 unsigned long page)
{
	return damon_heat_density(sim->ctx, t, heat_region(sim, t, page));
}

/* @pages pages in each of @nr huge pages, as the first half of a target. */
static struct heat_load heat_huge_load(struct heat_sim *sim, unsigned int nr,
				       unsigned long pages)
{
	struct heat_load load = {
		.pages = nr * HUGE, .nr_spots = nr, .spot_pages = pages,
		.rate = 2500,
	};

	load.target = heat_target(sim, 0, 2 * load.pages);
	heat_place(sim, &load);
	return load;
}

static void heat_test_sparse_beside_dense(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct heat_load sparse = heat_huge_load(sim, 32, 1), dense = sparse;
	unsigned long start = sparse.pages;
	unsigned int i;

	sparse.noise = 10;
	dense.nr_spots = 1;
	dense.spots = &start;
	dense.spot_pages = sparse.pages;
	for (i = 0; i < SECONDS(3); i++) {
		heat_feed(sim, &dense);
		heat_run(sim, &sparse, 1);
	}
	for (i = 1; i < 31; i++) {
		KUNIT_EXPECT_TRUE(test, in_range(heat_density(sim, sparse.target,
							      sparse.spots[i]), 1, 50));
		KUNIT_EXPECT_GE(test, heat_density(sim, dense.target, start + i * HUGE),
				8000);
	}
}

/* The regions are too few to set the hot pages apart. */
static void heat_test_share_of_pages(struct kunit *test)
{
	unsigned int order;

	for (order = 1; order < 8; order += 3) {
		struct heat_sim *sim = heat_huge_sim(test, BIT(order - 1));
		struct heat_load load = heat_huge_load(sim, 30, HUGE >> order);
		unsigned int bp = 10000 >> order;

		sim->ctx->attrs.max_nr_regions = sim->ctx->attrs.min_nr_regions;
		heat_run(sim, &load, SECONDS(3));
		KUNIT_EXPECT_GE(test, heat_density(sim, load.target, 0), bp - bp / 5);
		KUNIT_EXPECT_LE(test, heat_density(sim, load.target, 0), bp + bp / 5);
	}
}

static void heat_test_density_follows_the_load(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct heat_load load = heat_huge_load(sim, 8, HUGE);

	heat_run(sim, &load, SECONDS(1));
	KUNIT_EXPECT_GE(test, heat_density(sim, load.target, 0), 8000);
	load.spot_pages = 1;
	heat_run(sim, &load, SECONDS(1));
	KUNIT_EXPECT_TRUE(test, in_range(heat_density(sim, load.target, 0), 1, 100));
}

static void heat_test_density_unknown(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct damon_target *t = heat_target(sim, 0, 100 * HUGE);
	unsigned int i;

	KUNIT_EXPECT_EQ(test, heat_density(sim, t, 0), 0);
	for (i = 0; i < 200; i++)
		heat_add(sim, t, i * HUGE / 2, 10000);
	heat_aggregate(sim, false);
	KUNIT_EXPECT_GT(test, heat_at(sim, t, 0), 0);
	KUNIT_EXPECT_EQ(test, heat_density(sim, t, 0), 0);
}

static struct kunit_case heat_density_cases[] = {
	KUNIT_CASE(heat_test_sparse_beside_dense),
	KUNIT_CASE(heat_test_share_of_pages),
	KUNIT_CASE(heat_test_density_follows_the_load),
	KUNIT_CASE(heat_test_density_unknown),
	{}
};

static struct kunit_suite heat_density_suite = {
	.name = "damon-heat-density",
	.init = heat_density_init,
	.test_cases = heat_density_cases,
};

kunit_test_suite(heat_density_suite);
