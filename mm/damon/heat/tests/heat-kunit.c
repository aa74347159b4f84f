// SPDX-License-Identifier: GPL-2.0
/*
 * What sample accounting promises about nr_accesses, age and regions.
 */

#include <kunit/static_stub.h>
#include <linux/sizes.h>

#include "../internal.h"
#include "heat-sim.h"

/* 1 MiB with 12 events a page and sampling interval, which is level 10.6. */
#define HEAT_LEVEL	10

static struct heat_load heat_one_spot(struct heat_sim *sim)
{
	struct heat_load load = {
		.start = MiB(16), .pages = GiB(1), .nr_spots = 1,
		.spot_pages = MiB(1), .rate = 1000, .period = 614,
	};

	heat_start(sim, &load);
	return load;
}

static unsigned long heat_middle(const struct heat_load *load)
{
	return load->spots[0] + load->spot_pages / 2;
}

static unsigned int heat_of_spot(struct heat_sim *sim, const struct heat_load *load)
{
	return heat_at(sim, load->target, heat_middle(load));
}

static unsigned int heat_hottest(struct heat_sim *sim, struct damon_target *t)
{
	return heat_ranking(sim, t)[0]->last_nr_accesses;
}

static int heat_test_init(struct kunit *test)
{
	test->priv = heat_sim_new(test, 1, SZ_4K);
	return 0;
}

static void heat_test_only_regions_are_credited(struct kunit *test)
{
	static const struct damon_addr_range ranges[] = {
		{ 10, 20 }, { 30, 40 }, { 50, 60 },
	};
	struct heat_sim *sim = test->priv;
	struct damon_target *t = heat_target(sim, 0, 70);
	unsigned long page;

	KUNIT_EXPECT_TRUE(test, heat_add(sim, t, 25, 1));
	heat_set_ranges(sim, t, ranges + 1, 1);
	heat_set_ranges(sim, t, ranges, 3);
	for (page = 0; page < 70; page++)
		KUNIT_EXPECT_EQ(test, heat_add(sim, t, page, 1), page / 10 % 2);
}

static void heat_test_scale(struct kunit *test)
{
	/* Events a sample, and nr_accesses.  77 make 1.5 a page and interval. */
	static const u32 points[][2] = {
		{ 1, 4 }, { 10, 5 }, { 77, 7 }, { 154, 8 }, { 77 << 6, 13 },
		{ 77 << 12, 19 }, { 77 << 13, 20 }, { U32_MAX, 20 },
	};
	struct heat_sim *sim = test->priv;
	struct heat_load load = heat_one_spot(sim);
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(points); i++) {
		damon_heat_forget(sim->ctx);
		load.period = points[i][0];
		heat_run(sim, &load, 5);
		KUNIT_EXPECT_EQ(test, heat_of_spot(sim, &load), points[i][1]);
	}
}

static void heat_test_scale_follows_attrs(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct damon_attrs *attrs = &sim->ctx->attrs;
	struct heat_load load = heat_one_spot(sim);

	heat_run(sim, &load, 8);
	attrs->aggr_interval *= 2;
	attrs->sample_interval *= 2;
	heat_run(sim, &load, 1);
	KUNIT_EXPECT_EQ(test, heat_of_spot(sim, &load), HEAT_LEVEL + 1);

	attrs->aggr_interval *= 5;
	heat_run(sim, &load, 1);
	KUNIT_EXPECT_EQ(test, heat_of_spot(sim, &load) / 5, HEAT_LEVEL + 1);

	attrs->aggr_interval = attrs->sample_interval;
	heat_run(sim, &load, 1);
	KUNIT_EXPECT_EQ(test, heat_of_spot(sim, &load), 1);
}

/* Auto-tuning scales the intervals by how far the mean is from its goal. */
static void heat_test_intervals_converge(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct damon_attrs *attrs = &sim->ctx->attrs;
	struct heat_load load = {
		.pages = GiB(1), .nr_spots = 1, .spot_pages = MiB(100),
		.rate = 500, .period = 100000,
	};
	/* About 5% of the most that there could be, which is level 10 in the spot. */
	unsigned long i, sum, goal = 10 * load.spot_pages;
	struct damon_region *r;

	heat_start(sim, &load);
	attrs->sample_interval = 1000;
	for (i = 0; i < 25; i++) {
		attrs->aggr_interval = 20 * attrs->sample_interval;
		heat_run(sim, &load, 3);
		sum = 0;
		damon_for_each_region(r, load.target)
			sum += damon_sz_region(r) / sim->unit * r->last_nr_accesses;
		attrs->sample_interval = div_u64((u64)attrs->sample_interval *
						 (2 * goal - sum), goal);
	}
	/* Level 10 is 8 to 16 events a page, which take 4 to 8 ms. */
	KUNIT_EXPECT_TRUE(test, in_range(attrs->sample_interval, 3500UL, 5000UL));
	KUNIT_EXPECT_EQ(test, heat_of_spot(sim, &load), 10);
}

static void heat_test_addr_unit(struct kunit *test)
{
	struct heat_sim *sim = heat_sim_new(test, 1, 16);
	struct heat_load load = heat_one_spot(sim);

	heat_run(sim, &load, SECONDS(1));
	KUNIT_EXPECT_EQ(test, heat_of_spot(sim, &load), HEAT_LEVEL);
}

/* sysfs leaves addr_unit set when a context changes to virtual addresses. */
static void heat_test_addr_unit_is_physical_only(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct heat_load load = heat_one_spot(sim);

	sim->ctx->ops.id = DAMON_OPS_FVADDR;
	sim->ctx->addr_unit = SZ_4K;
	heat_run(sim, &load, SECONDS(1));
	KUNIT_EXPECT_EQ(test, heat_of_spot(sim, &load), HEAT_LEVEL);
}

static void heat_test_period_change(struct kunit *test)
{
	/* The fastest is more than a batch holds. */
	static const unsigned int rates[] = { 1000, 30700, 500 };
	struct heat_sim *sim = test->priv;
	struct heat_load load = heat_one_spot(sim);
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(rates) * SECONDS(1); i++) {
		load.rate = rates[i / SECONDS(1)];
		load.period = 614000 / load.rate;
		heat_run(sim, &load, 1);
		KUNIT_EXPECT_EQ(test, heat_of_spot(sim, &load), HEAT_LEVEL);
	}
}

/* In frequency mode, a busy CPU and an idle one give as many samples. */
static void heat_test_neighbours_of_different_period(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct heat_load idle = heat_one_spot(sim), busy = idle;
	unsigned long next = idle.spots[0] + idle.spot_pages;
	unsigned int i;

	busy.spots = &next;
	busy.period *= 32;
	for (i = 0; i < SECONDS(2); i++) {
		heat_feed(sim, &busy);
		heat_run(sim, &idle, 1);
	}
	KUNIT_EXPECT_EQ(test, heat_of_spot(sim, &idle), HEAT_LEVEL);
	KUNIT_EXPECT_EQ(test, heat_of_spot(sim, &busy), HEAT_LEVEL + 5);
}

static void heat_test_stray_sample(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct damon_target *t = heat_target(sim, 0, GiB(2));

	heat_add(sim, t, MiB(777), U32_MAX);
	heat_aggregate(sim, false);
	KUNIT_EXPECT_EQ(test, heat_hottest(sim, t), 0);
	KUNIT_EXPECT_EQ(test, damon_nr_regions(t), 10);
}

static void heat_test_idle_cools(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct heat_load load = heat_one_spot(sim);

	heat_run(sim, &load, SECONDS(4));
	heat_run(sim, NULL, 12);
	KUNIT_EXPECT_EQ(test, heat_of_spot(sim, &load), 1);
	heat_run(sim, NULL, SECONDS(3));
	KUNIT_EXPECT_EQ(test, heat_hottest(sim, load.target), 0);
	KUNIT_EXPECT_LT(test, damon_nr_regions(load.target), 13);
}

/* Page faults come once for each page, and faster than a batch holds. */
static void heat_test_burst_of_faults(struct kunit *test)
{
	unsigned long page, start = MiB(300) + 7, end = start + MiB(100);
	struct heat_sim *sim = test->priv;
	struct damon_target *t = heat_target(sim, 0, GiB(2));

	heat_run(sim, NULL, SECONDS(5));
	for (page = start; page < end; page++)
		heat_add(sim, t, page, 1);
	heat_run(sim, NULL, SECONDS(3));
	KUNIT_EXPECT_EQ(test, heat_at(sim, t, start - 32), 0);
	KUNIT_EXPECT_GE(test, heat_at(sim, t, start + 32), 1);
	KUNIT_EXPECT_GE(test, heat_at(sim, t, end - 32), 1);
	KUNIT_EXPECT_EQ(test, heat_at(sim, t, end + 32), 0);
}

static void heat_test_age(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct heat_load load = heat_one_spot(sim);
	unsigned long far = load.start + (load.spots[0] + MiB(512)) % GiB(1);

	load.noise = 10;
	heat_run(sim, &load, SECONDS(10));
	KUNIT_EXPECT_GE(test, heat_region(sim, load.target, heat_middle(&load))->age,
			SECONDS(9));
	KUNIT_EXPECT_GE(test, heat_region(sim, load.target, far)->age, SECONDS(9));

	load.spots[0] = far;
	heat_run(sim, &load, SECONDS(1));
	KUNIT_EXPECT_LE(test, heat_region(sim, load.target, heat_middle(&load))->age,
			SECONDS(1));
}

static void heat_test_blind_time_is_no_cold_time(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct heat_load load = heat_one_spot(sim);
	unsigned long far = load.start + (load.spots[0] + MiB(512)) % GiB(1);

	heat_run(sim, &load, SECONDS(1));
	for (unsigned int i = 0; i < SECONDS(5); i++) {
		damon_heat_keep(sim->ctx);
		heat_run(sim, NULL, 1);
	}
	KUNIT_EXPECT_EQ(test, heat_at(sim, load.target, far), 0);
	KUNIT_EXPECT_LE(test, heat_region(sim, load.target, far)->age, SECONDS(1));
	heat_run(sim, &load, SECONDS(3));
	KUNIT_EXPECT_GE(test, heat_region(sim, load.target, far)->age, SECONDS(2));
}

static void heat_test_result_holds_between_aggregations(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct heat_load load = heat_one_spot(sim);
	struct damon_ctx *ctx = sim->ctx;

	heat_run(sim, &load, SECONDS(1));
	ctx->next_aggregation_sis = 20;
	for (; ctx->passed_sample_intervals < 20; ctx->passed_sample_intervals++)
		KUNIT_EXPECT_EQ(test, heat_of_spot(sim, &load), HEAT_LEVEL);
}

static void heat_test_probe_hits_survive(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct heat_load load = heat_one_spot(sim);
	struct damon_region *r = damon_first_region(load.target);

	r->probe_hits[1] = 9;
	r->last_probe_hits[1] = 7;
	heat_run(sim, &load, SECONDS(1));
	heat_place(sim, &load);
	heat_run(sim, &load, SECONDS(4));
	damon_for_each_region(r, load.target) {
		KUNIT_EXPECT_EQ(test, r->probe_hits[1], 9);
		KUNIT_EXPECT_EQ(test, r->last_probe_hits[1], 7);
	}
}

static void heat_test_forget(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct heat_load a = heat_one_spot(sim), b = heat_one_spot(sim);

	heat_feed(sim, &a);
	heat_run(sim, &b, 1);
	damon_heat_free_target(a.target);
	heat_run(sim, NULL, 1);
	KUNIT_EXPECT_EQ(test, heat_hottest(sim, a.target), 0);
	KUNIT_EXPECT_GT(test, heat_hottest(sim, b.target), 0);

	damon_destroy_target(a.target, sim->ctx);
	damon_heat_forget(sim->ctx);
	/* The aggregation that was under way proves nothing. */
	heat_run(sim, NULL, 1);
	KUNIT_EXPECT_GT(test, heat_of_spot(sim, &b), 0);
	heat_run(sim, NULL, 1);
	KUNIT_EXPECT_EQ(test, heat_hottest(sim, b.target), 0);
}

static void heat_test_new_ranges_keep_history(struct kunit *test)
{
	static const struct damon_addr_range ranges[] = {
		{ 0, GiB(2) }, { GiB(3), GiB(3) + 33 },
	};
	struct heat_sim *sim = test->priv;
	struct heat_load load = heat_one_spot(sim);
	unsigned int i;

	heat_run(sim, &load, SECONDS(2));
	heat_set_ranges(sim, load.target, ranges, 2);
	/* A stack: tiny, far away, and hot. */
	for (i = 0; i < 50; i++)
		heat_add(sim, load.target, ranges[1].end - 1, 10000);
	heat_run(sim, &load, 1);
	KUNIT_EXPECT_GE(test, heat_of_spot(sim, &load), HEAT_LEVEL - 1);
	KUNIT_EXPECT_GT(test, heat_at(sim, load.target, ranges[1].end - 1), HEAT_LEVEL);
	KUNIT_EXPECT_EQ(test, heat_at(sim, load.target, ranges[1].end - 2), 0);
}

static void heat_test_busy_and_quiet_target(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct heat_load busy = {
		.pages = GiB(1), .nr_spots = 200, .spot_pages = 4, .rate = 15000,
	};
	struct heat_load quiet = {
		.pages = GiB(1), .nr_spots = 4, .spot_pages = 16, .rate = 40,
	};
	unsigned int i;

	sim->ctx->attrs.max_nr_regions = 100;
	heat_start(sim, &busy);
	heat_start(sim, &quiet);
	for (i = 0; i < SECONDS(3); i++) {
		heat_feed(sim, &busy);
		heat_run(sim, &quiet, 1);
	}
	KUNIT_EXPECT_GE(test, heat_score(sim, &quiet), 850);
	/* The busy one has the regions that the quiet one does not need. */
	KUNIT_EXPECT_GE(test, damon_nr_regions(busy.target), 75);
}

/* Their ranges alone are three times max_nr_regions.  Every other one runs now and then. */
static void heat_test_many_targets(struct kunit *test)
{
	static const struct damon_addr_range ranges[] = { { 0, 99 }, { 200, 999 }, { 2000, 2033 } };
	struct heat_load busy = {
		.pages = GiB(2), .nr_spots = 32, .spot_pages = MiB(1), .noise = 10, .rate = 4000,
	};
	struct heat_sim *sim = test->priv;
	unsigned int nr_regions = 0, nr_asleep = 0, nr = 0;
	struct damon_target *t;

	for (unsigned int i = 0; i < 999; i++)
		heat_set_ranges(sim, heat_target(sim, 0, 99), ranges, 3);
	heat_start(sim, &busy);
	for (unsigned int i = 0; i < SECONDS(4); i++) {
		damon_for_each_target(t, sim->ctx) {
			if (nr++ % 2 == 0 && !heat_rand(sim, 5))
				heat_add(sim, t, 2030, 10000);
		}
		heat_run(sim, &busy, 1);
	}
	damon_for_each_target(t, sim->ctx) {
		nr_regions += damon_nr_regions(t);
		nr_asleep += t->heat->asleep;
	}
	KUNIT_EXPECT_GE(test, heat_score(sim, &busy), 980);
	KUNIT_EXPECT_LE(test, nr_regions, 3000 + 500);
	KUNIT_EXPECT_GE(test, nr_asleep, 499);
	KUNIT_EXPECT_LE(test, damon_heat_bytes(sim->ctx), SZ_8M);

	t = list_next_entry(list_first_entry(&sim->ctx->adaptive_targets, typeof(*t), list), list);
	KUNIT_ASSERT_TRUE(test, t->heat->asleep);
	for (unsigned int i = 0; i < 100; i++)
		heat_add(sim, t, 500, 10000);
	heat_run(sim, &busy, 1);
	KUNIT_EXPECT_GE(test, heat_at(sim, t, 500), 1);
}

/* One aggregation with the page table check, which sees @seen. */
static void heat_run_checked(struct heat_sim *sim, const struct heat_load *seen)
{
	struct damon_target *t = seen->target;
	struct damon_region *r, *next;

	damon_for_each_region(r, t)
		r->nr_accesses = 20 * heat_overlap(sim, seen, r) /
				 (damon_sz_region(r) / sim->unit);
	heat_aggregate(sim, true);
	damon_for_each_region_safe(r, next, t) {
		unsigned long pages = damon_sz_region(r) / sim->unit;

		if (pages > 1 && damon_nr_regions(t) < sim->ctx->attrs.max_nr_regions)
			damon_split_region_at(t, r, (1 + heat_rand(sim, pages - 1)) *
						    sim->unit);
	}
}

static void heat_test_cold_only_if_both_agree(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct heat_load sampled = heat_one_spot(sim), cached = sampled;
	unsigned long start = MiB(600);
	unsigned int i;

	sampled.spots[0] = MiB(100);
	cached.spots = &start;
	cached.spot_pages = MiB(50);
	for (i = 0; i < SECONDS(4); i++) {
		heat_feed(sim, &sampled);
		heat_run_checked(sim, &cached);
	}
	KUNIT_EXPECT_EQ(test, heat_of_spot(sim, &sampled), HEAT_LEVEL);
	KUNIT_EXPECT_GE(test, heat_of_spot(sim, &cached), 18);
	KUNIT_EXPECT_GE(test, heat_score(sim, &cached), 900);
	KUNIT_EXPECT_EQ(test, heat_at(sim, sampled.target, MiB(300)), 0);
}

static void heat_test_sampler_goes_blind(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct heat_load load = heat_one_spot(sim);
	unsigned int i;

	heat_run(sim, &load, SECONDS(2));
	for (i = 0; i < SECONDS(6); i++) {
		heat_run_checked(sim, &load);
		KUNIT_ASSERT_GE(test, heat_of_spot(sim, &load), HEAT_LEVEL);
	}
	KUNIT_EXPECT_GE(test, heat_score(sim, &load), 900);
}

static void *heat_no_memory(struct damon_heat_target *ht, size_t bytes, bool detail)
{
	return NULL;
}

static void heat_test_no_memory_is_not_cold(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct heat_load load = heat_one_spot(sim);
	struct damon_region *r;

	heat_run(sim, &load, SECONDS(1));
	kunit_activate_static_stub(test, heat_alloc, heat_no_memory);
	heat_run(sim, &load, SECONDS(1));
	damon_heat_forget(sim->ctx);
	KUNIT_EXPECT_EQ(test, damon_heat_add(sim->ctx, load.target,
					     load.start * sim->unit, 1), -ENOMEM);
	heat_run(sim, &load, SECONDS(1));
	KUNIT_EXPECT_EQ(test, heat_of_spot(sim, &load), HEAT_LEVEL);
	damon_for_each_region(r, load.target) {
		KUNIT_EXPECT_GE(test, r->last_nr_accesses, 1);
		KUNIT_EXPECT_EQ(test, r->age, 0);
	}

	kunit_deactivate_static_stub(test, heat_alloc);
	heat_place(sim, &load);
	heat_run(sim, &load, SECONDS(5));
	KUNIT_EXPECT_EQ(test, heat_of_spot(sim, &load), HEAT_LEVEL);
	KUNIT_EXPECT_GE(test, heat_score(sim, &load), 950);
}

/* Each target has one range, whose pieces are within the limits. */
static void heat_check_regions(struct heat_sim *sim, struct heat_load *loads,
			       unsigned int nr_loads)
{
	struct damon_attrs *attrs = &sim->ctx->attrs;
	unsigned long i, nr = 0, pages = 0, largest = 0;
	struct kunit *test = sim->test;
	struct damon_region *r;

	for (i = 0; i < nr_loads; i++) {
		unsigned long at = loads[i].start * sim->unit;

		damon_for_each_region(r, loads[i].target) {
			KUNIT_ASSERT_TRUE(test, r->ar.start == at && r->ar.end > at &&
					  IS_ALIGNED(r->ar.end, sim->unit) &&
					  r->last_nr_accesses <= 20);
			at = r->ar.end;
			largest = max(largest, damon_sz_region(r) / sim->unit);
			nr++;
		}
		KUNIT_ASSERT_EQ(test, at / sim->unit, loads[i].start + loads[i].pages);
		pages += loads[i].pages;
	}
	KUNIT_ASSERT_LE(test, nr, attrs->max_nr_regions);
	KUNIT_ASSERT_LE(test, largest, DIV_ROUND_UP(pages, attrs->min_nr_regions));
}

static void heat_shake(struct heat_sim *sim, struct heat_load *load)
{
	struct damon_target *t = load->target;
	struct damon_region *r;

	switch (heat_rand(sim, 16)) {
	case 0:
		load->nr_spots = 1 + heat_rand(sim, 60);
		load->spot_pages = 1 + heat_rand(sim, load->pages / 60 >> heat_rand(sim, 12));
		load->noise = heat_rand(sim, 3) * 20;
		heat_place(sim, load);
		break;
	case 1:
		load->period = U32_MAX >> heat_rand(sim, 32);
		break;
	case 2:
		/* As a scheme's quota does. */
		r = heat_region(sim, t, load->start + heat_rand(sim, load->pages));
		if (damon_sz_region(r) > sim->unit)
			damon_split_region_at(t, r, sim->unit);
		break;
	case 3:
		if (heat_rand(sim, 2))
			damon_heat_free_target(t);
		else
			damon_heat_forget(sim->ctx);
		break;
	}
}

static void heat_test_limits_hold(struct kunit *test)
{
	unsigned int seed, i, j;

	for (seed = 0; seed < 12; seed++) {
		struct heat_sim *sim = heat_sim_new(test, seed, SZ_4K);
		struct damon_attrs *attrs = &sim->ctx->attrs;
		unsigned int nr_loads = 1 + seed % 3;
		struct heat_load loads[3];

		attrs->min_nr_regions = 3 + heat_rand(sim, 10);
		attrs->max_nr_regions = 2 * attrs->min_nr_regions + nr_loads +
					heat_rand(sim, 1 << seed / 2);
		for (j = 0; j < nr_loads; j++) {
			loads[j] = (struct heat_load){
				.start = heat_rand(sim, GiB(1)),
				.pages = 60 + heat_rand(sim, GiB(1) >> seed),
				.nr_spots = 40, .spot_pages = 1, .rate = 700,
			};
			heat_start(sim, &loads[j]);
		}
		for (i = 0; i < SECONDS(4); i++) {
			for (j = 0; j < nr_loads; j++) {
				heat_shake(sim, &loads[j]);
				heat_feed(sim, &loads[j]);
			}
			heat_aggregate(sim, !heat_rand(sim, 8));
			heat_check_regions(sim, loads, nr_loads);
		}
	}
}

static void heat_test_limit_changes(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct damon_attrs *attrs = &sim->ctx->attrs;
	struct heat_load load = {
		.pages = GiB(1), .nr_spots = 64, .spot_pages = 8, .rate = 2000,
	};

	/* There is no freedom at all. */
	attrs->max_nr_regions = attrs->min_nr_regions;
	heat_start(sim, &load);
	heat_run(sim, &load, SECONDS(1));
	heat_check_regions(sim, &load, 1);

	attrs->max_nr_regions = ULONG_MAX;
	heat_run(sim, &load, SECONDS(1));
	KUNIT_EXPECT_GE(test, heat_score(sim, &load), 950);

	attrs->max_nr_regions = 30;
	heat_run(sim, &load, 1);
	heat_check_regions(sim, &load, 1);
}

/* The size limit cuts what is one run as yet, and its samples are not in every part. */
static void heat_test_first_samples_stay_local(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct damon_target *t = heat_target(sim, GiB(1), MiB(16));

	for (unsigned int i = 0; i < 3; i++) {
		heat_add(sim, t, GiB(1) + MiB(10) + 150 * i, 10000);
		heat_aggregate(sim, false);
		KUNIT_EXPECT_GE(test, heat_at(sim, t, GiB(1) + MiB(10)), 1);
		KUNIT_EXPECT_EQ(test, heat_at(sim, t, GiB(1) + MiB(3)), 0);
	}
}

/* Two spots take five regions, so there is none to spare for the size limit's own edges. */
static void heat_test_few_regions_are_enough(struct kunit *test)
{
	unsigned long start = GiB(1) + MiB(2);
	struct heat_load load = {
		.nr_spots = 1, .spot_pages = MiB(4), .spots = &start, .rate = 500,
	};
	struct heat_sim *sim = test->priv;
	struct damon_region *r;

	sim->ctx->attrs.min_nr_regions = 3;
	sim->ctx->attrs.max_nr_regions = 5;
	load.target = heat_target(sim, GiB(1), MiB(16));
	for (unsigned int i = 0; i < SECONDS(3); i++) {
		for (int j = 0; j < 50; j++)
			heat_add(sim, load.target, start + MiB(8) + 4 * heat_rand(sim, 256), 99999);
		heat_run(sim, &load, 1);
	}
	r = heat_region(sim, load.target, start + MiB(2));
	KUNIT_EXPECT_LE(test, r->ar.start / sim->unit, start);
	KUNIT_EXPECT_GE(test, r->ar.end / sim->unit, start + MiB(4));
	KUNIT_EXPECT_GE(test, r->age, SECONDS(1));
}

/* The regions are too few to set the page apart, and its samples are no strays. */
static void heat_test_one_page_in_a_large_region(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct damon_target *t = heat_target(sim, GiB(1), MiB(16));

	sim->ctx->attrs.min_nr_regions = 3;
	sim->ctx->attrs.max_nr_regions = 3;
	for (unsigned int i = 0; i < SECONDS(2); i++) {
		for (int j = 0; j < 1000; j++)
			heat_add(sim, t, GiB(1) + MiB(7), 1);
		heat_aggregate(sim, false);
		KUNIT_ASSERT_GE(test, heat_at(sim, t, GiB(1) + MiB(7)), 1);
	}
}

/* Work that is owed for earlier changes does not leave the last one half done. */
static void heat_test_edges_settle_after_many_changes(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct heat_load load = {
		.pages = GiB(2), .nr_spots = 256, .spot_pages = KiB(256), .noise = 10, .rate = 5000,
	};

	heat_start(sim, &load);
	for (unsigned int i = 0; i < 3; i++) {
		heat_run(sim, &load, SECONDS(1));
		heat_place(sim, &load);
	}
	heat_run(sim, &load, SECONDS(4));
	KUNIT_EXPECT_GE(test, heat_score(sim, &load), 950);
}

/* kdamond's size limit is from before the operations updated the regions. */
static void heat_test_stale_size_limit(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct damon_target *t = heat_target(sim, 0, GiB(3));

	__damon_heat_aggregate(sim->ctx, 64 * sim->unit, false, sim->ctx->attrs.aggr_interval);
	KUNIT_EXPECT_LE(test, damon_nr_regions(t), 11);
}

static void heat_test_known(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct heat_load load = heat_one_spot(sim);

	KUNIT_EXPECT_FALSE(test, damon_heat_known(load.target));
	heat_feed(sim, &load);
	KUNIT_EXPECT_FALSE(test, damon_heat_known(load.target));
	heat_aggregate(sim, false);
	KUNIT_EXPECT_TRUE(test, damon_heat_known(load.target));
	damon_heat_regions_changed(sim->ctx);
	KUNIT_EXPECT_FALSE(test, damon_heat_known(load.target));
}

static struct kunit_case heat_cases[] = {
	KUNIT_CASE(heat_test_only_regions_are_credited),
	KUNIT_CASE(heat_test_scale),
	KUNIT_CASE(heat_test_scale_follows_attrs),
	KUNIT_CASE(heat_test_intervals_converge),
	KUNIT_CASE(heat_test_addr_unit),
	KUNIT_CASE(heat_test_addr_unit_is_physical_only),
	KUNIT_CASE(heat_test_period_change),
	KUNIT_CASE(heat_test_neighbours_of_different_period),
	KUNIT_CASE(heat_test_stray_sample),
	KUNIT_CASE(heat_test_idle_cools),
	KUNIT_CASE(heat_test_burst_of_faults),
	KUNIT_CASE(heat_test_age),
	KUNIT_CASE(heat_test_blind_time_is_no_cold_time),
	KUNIT_CASE(heat_test_result_holds_between_aggregations),
	KUNIT_CASE(heat_test_probe_hits_survive),
	KUNIT_CASE(heat_test_forget),
	KUNIT_CASE(heat_test_new_ranges_keep_history),
	KUNIT_CASE(heat_test_busy_and_quiet_target),
	KUNIT_CASE_SLOW(heat_test_many_targets),
	KUNIT_CASE(heat_test_cold_only_if_both_agree),
	KUNIT_CASE(heat_test_sampler_goes_blind),
	KUNIT_CASE(heat_test_no_memory_is_not_cold),
	KUNIT_CASE(heat_test_limits_hold),
	KUNIT_CASE(heat_test_limit_changes),
	KUNIT_CASE(heat_test_first_samples_stay_local),
	KUNIT_CASE(heat_test_few_regions_are_enough),
	KUNIT_CASE(heat_test_one_page_in_a_large_region),
	KUNIT_CASE(heat_test_edges_settle_after_many_changes),
	KUNIT_CASE(heat_test_stale_size_limit),
	KUNIT_CASE(heat_test_known),
	{}
};

static struct kunit_suite heat_suite = {
	.name = "damon-heat",
	.init = heat_test_init,
	.test_cases = heat_cases,
};

kunit_test_suite(heat_suite);
