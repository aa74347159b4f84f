// SPDX-License-Identifier: GPL-2.0
/*
 * Floors for the accuracy of sample accounting, on seeded synthetic samples.
 *
 * Addresses are in pages (addr_unit is 4 KiB), so that 1 TiB fits 32 bits.
 */

#include <linux/sizes.h>

#include "heat-sim.h"

struct heat_pattern {
	const char *name;
	unsigned int floor;
	unsigned long pages;
	unsigned int nr_spots;
	unsigned long spot_pages;
	unsigned int noise;
	unsigned int rate;
};

static const struct heat_pattern heat_steady_patterns[] = {
	{ "1 x 128 MiB", 980, GiB(2), 1, MiB(128), 10, 5000 },
	{ "32 x 1 MiB", 980, GiB(2), 32, MiB(1), 10, 5000 },
	{ "4 x 256 KiB", 980, GiB(2), 4, KiB(256), 10, 5000 },
	{ "32 x 256 KiB", 980, GiB(2), 32, KiB(256), 10, 5000 },
	{ "1 x 128 MiB, 1000/s", 950, GiB(2), 1, MiB(128), 10, 1000 },
	{ "32 x 1 MiB, 1000/s", 950, GiB(2), 32, MiB(1), 10, 1000 },
	{ "4 x 256 KiB, 1000/s", 950, GiB(2), 4, KiB(256), 10, 1000 },
	{ "32 x 256 KiB, 1000/s", 950, GiB(2), 32, KiB(256), 10, 1000 },
	{ "400 x 16 KiB", 950, GiB(2), 400, KiB(16), 10, 5000 },
	{ "32 x 1 MiB, 50% noise", 980, GiB(2), 32, MiB(1), 50, 5000 },
	{ "32 x 1 MiB, 90% noise", 900, GiB(2), 32, MiB(1), 90, 5000 },
	/* 1000 regions can set apart 499 spots, which is 244 thousandths. */
	{ "2048 x 4 KiB", 240, GiB(2), 2048, KiB(4), 10, 5000 },
	{ "200 MiB of 1 TiB", 980, GiB(1024), 1, MiB(200), 10, 5000 },
	{ "100 GiB of 1 TiB", 980, GiB(1024), 1, GiB(100), 10, 5000 },
};

KUNIT_ARRAY_PARAM_DESC(heat_steady, heat_steady_patterns, name);

static const struct heat_pattern heat_moving_patterns[] = {
	{ "1 x 128 MiB", 900, GiB(2), 1, MiB(128), 10, 5000 },
	{ "32 x 1 MiB", 900, GiB(2), 32, MiB(1), 10, 5000 },
	{ "32 x 256 KiB", 900, GiB(2), 32, KiB(256), 10, 5000 },
};

KUNIT_ARRAY_PARAM_DESC(heat_moving, heat_moving_patterns, name);

static const struct heat_pattern heat_quiet_patterns[] = {
	{ "200 MiB of 1 TiB", 995, GiB(1024), 1, MiB(200), 0, 5000 },
	{ "100 GiB of 1 TiB", 995, GiB(1024), 1, GiB(100), 0, 5000 },
};

KUNIT_ARRAY_PARAM_DESC(heat_quiet, heat_quiet_patterns, name);

static struct heat_sim *heat_start_pattern(struct kunit *test,
					   struct heat_load *load)
{
	const struct heat_pattern *p = test->param_value;
	struct heat_sim *sim = heat_sim_new(test, 1, 1);

	*load = (struct heat_load){
		.start = MiB(100) + 3,
		.pages = p->pages,
		.nr_spots = p->nr_spots,
		.spot_pages = p->spot_pages,
		.noise = p->noise,
		.rate = p->rate,
	};
	heat_start(sim, load);
	return sim;
}

static void heat_expect_score(struct heat_sim *sim, struct heat_load *load)
{
	const struct heat_pattern *p = sim->test->param_value;
	unsigned int score = heat_score(sim, load);

	kunit_info(sim->test, "%s: %u thousandths\n", p->name, score);
	KUNIT_EXPECT_GE(sim->test, score, p->floor);
}

static void heat_test_steady(struct kunit *test)
{
	struct heat_load load;
	struct heat_sim *sim = heat_start_pattern(test, &load);

	heat_run(sim, &load, SECONDS(5));
	heat_expect_score(sim, &load);
}

static void heat_test_moving(struct kunit *test)
{
	struct heat_load load;
	struct heat_sim *sim = heat_start_pattern(test, &load);
	unsigned long old = load.spots[0] + load.spot_pages / 2;
	unsigned int was;

	/* This ends in the middle of a batch. */
	heat_run(sim, &load, SECONDS(3) + 4);
	was = heat_at(sim, load.target, old);
	while (in_range(old, load.spots[0], load.spot_pages))
		heat_place(sim, &load);
	heat_run(sim, &load, SECONDS(1));
	heat_expect_score(sim, &load);
	KUNIT_EXPECT_LE(test, heat_at(sim, load.target, old) + 4, was);
}

/* What a scheme that pages out memory of nr_accesses 0 would take and leave. */
static void heat_test_untouched_is_zero(struct kunit *test)
{
	const struct heat_pattern *p = test->param_value;
	unsigned long kept_hot = 0, kept = 0;
	struct heat_load load;
	struct heat_sim *sim = heat_start_pattern(test, &load);
	struct damon_region *r;

	heat_run(sim, &load, SECONDS(3));
	damon_for_each_region(r, load.target) {
		unsigned long hot = heat_overlap(sim, &load, r);

		if (!r->last_nr_accesses)
			continue;
		KUNIT_EXPECT_GT(test, hot, 0);
		kept_hot += hot;
		kept += damon_sz_region(r);
	}
	KUNIT_EXPECT_GE(test, kept_hot, p->spot_pages / 1000 * p->floor);
	KUNIT_EXPECT_GE(test, kept_hot, kept / 1000 * p->floor);
}

/* A region that reaches one page into a huge page would migrate all of it. */
static void heat_test_huge_page_edges(struct kunit *test)
{
	struct heat_sim *sim = heat_sim_new(test, 1, 1);
	struct heat_load load = {
		.pages = GiB(1), .nr_spots = 64, .spot_pages = MiB(4),
		.align = MiB(2), .noise = 10, .rate = 5000,
	};
	unsigned long hot = 0, moved = 0;
	struct damon_region *r;

	heat_start(sim, &load);
	heat_run(sim, &load, SECONDS(4));
	damon_for_each_region(r, load.target) {
		if (r->last_nr_accesses < 7)
			continue;
		hot += heat_overlap(sim, &load, r);
		moved += round_up(r->ar.end, MiB(2)) - round_down(r->ar.start, MiB(2));
	}
	KUNIT_EXPECT_GE(test, hot, MiB(254));
	KUNIT_EXPECT_LE(test, moved, MiB(262));
}

/* In frequency mode, another task's burst leaves a period that decays slowly. */
static void heat_test_period_spikes(struct kunit *test)
{
	struct heat_sim *sim = heat_sim_new(test, 1, 1);
	struct heat_load load = {
		.pages = GiB(2), .nr_spots = 32, .spot_pages = MiB(1),
		.noise = 10, .rate = 5000, .period = 50,
	};
	struct heat_load spike;
	unsigned int i;

	heat_start(sim, &load);
	for (i = 0; i < SECONDS(4); i++) {
		if (i == SECONDS(3))
			heat_place(sim, &load);
		spike = load;
		spike.rate = 10;
		for (spike.period = 5000; i % 5 == 0 && spike.period > 50;
		     spike.period -= spike.period / 4)
			heat_feed(sim, &spike);
		heat_run(sim, &load, 1);
	}
	KUNIT_EXPECT_GE(test, heat_score(sim, &load), 900);
}

/* Zipf's law: each doubling of the hottest memory adds as many accesses. */
static void heat_test_zipf(struct kunit *test)
{
	struct heat_sim *sim = heat_sim_new(test, 1, 1);
	struct damon_target *t = heat_target(sim, 0, BIT(17));
	unsigned int i, order, nr;

	for (i = 0; i < SECONDS(3); i++) {
		for (nr = 0; nr < 500; nr++) {
			order = heat_rand(sim, 17);
			heat_add(sim, t, BIT(order) + heat_rand(sim, BIT(order)), 10000);
		}
		heat_aggregate(sim, false);
	}
	for (order = 2; order + 2 < 17; order++)
		KUNIT_EXPECT_GT_MSG(test, heat_at(sim, t, 3 * BIT(order) / 2),
				    heat_at(sim, t, 6 * BIT(order)),
				    "order %u", order);
}

static struct kunit_case heat_accuracy_cases[] = {
	KUNIT_CASE_PARAM(heat_test_steady, heat_steady_gen_params),
	KUNIT_CASE_PARAM(heat_test_moving, heat_moving_gen_params),
	KUNIT_CASE_PARAM(heat_test_untouched_is_zero, heat_quiet_gen_params),
	KUNIT_CASE(heat_test_huge_page_edges),
	KUNIT_CASE(heat_test_period_spikes),
	KUNIT_CASE(heat_test_zipf),
	{}
};

static struct kunit_suite heat_accuracy_suite = {
	.name = "damon-heat-accuracy",
	.test_cases = heat_accuracy_cases,
};

kunit_test_suite(heat_accuracy_suite);
