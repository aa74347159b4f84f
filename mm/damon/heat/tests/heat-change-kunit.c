// SPDX-License-Identifier: GPL-2.0
/*
 * How the heat follows change, and the rates that it tells.  Addresses are in pages.
 */

#include <kunit/static_stub.h>
#include <linux/sort.h>

#include "../internal.h"
#include "heat-sim.h"

static int heat_change_init(struct kunit *test)
{
	test->priv = heat_sim_new(test, 1, 1);
	return 0;
}

/**
 * struct heat_wss_case - A working set that moves every 3 s.
 * @name:	For the log.
 * @pages:	Its size.
 * @step:	How far it moves.
 * @sweep:	The samples in one pass through it, or zero for a random order.
 */
struct heat_wss_case {
	const char *name;
	unsigned long pages, step, sweep;
};

static const struct heat_wss_case heat_wss_cases[] = {
	{ "10 MiB", MiB(10), MiB(10) + 1 },
	{ "100 MiB", MiB(100), MiB(100) + 1 },
	{ "10 MiB, by half of itself", MiB(10), MiB(5) + 1 },
	{ "100 MiB, by half of itself", MiB(100), MiB(50) + 1 },
	{ "10 MiB, swept in 63 ms", MiB(10), MiB(10) + 1, 315 },
	{ "100 MiB, swept in 570 ms", MiB(100), MiB(100) + 1, 2850 },
};

KUNIT_ARRAY_PARAM_DESC(heat_wss, heat_wss_cases, name);

static int heat_compare_sizes(const void *a, const void *b)
{
	return cmp_int(*(const unsigned int *)a, *(const unsigned int *)b);
}

/* The pages that "damo report wss" counts. */
static unsigned long heat_wss(struct damon_target *t)
{
	struct damon_region *r;
	unsigned long pages = 0;

	damon_for_each_region(r, t)
		pages += r->last_nr_accesses ? damon_sz_region(r) : 0;
	return pages;
}

static void heat_test_wss(struct kunit *test)
{
	const struct heat_wss_case *c = test->param_value;
	unsigned long start = GiB(3) + 77, at = 0, sum = 0;
	struct heat_sim *sim = test->priv;
	struct damon_target *t = heat_target(sim, start, 4 * c->pages + 3);
	unsigned int percent[SECONDS(20)], nr = ARRAY_SIZE(percent);

	for (unsigned int i = 0; i < 500 * nr; i++) {
		/* It moves in the middle of an aggregation, and comes back after 12 s. */
		unsigned long base = start + (i + 170) / 15000 % 4 * c->step;

		at += heat_rand(sim, c->sweep ? 2 * c->pages / c->sweep + 1 : c->pages);
		heat_add(sim, t, base + at % c->pages, 10000);
		if (i % 500 < 499)
			continue;
		heat_aggregate(sim, false);
		percent[i / 500] = 100 * heat_wss(t) / c->pages;
		sum += percent[i / 500];
	}
	sort(percent, nr, sizeof(*percent), heat_compare_sizes, NULL);
	kunit_info(test, "quartiles %u%% and %u%%, mean %lu%%\n", percent[nr / 4],
		   percent[nr / 4 * 3], sum / nr);
	KUNIT_EXPECT_GE(test, percent[nr / 4], 90);
	KUNIT_EXPECT_LE(test, percent[nr / 4 * 3], 110);
	KUNIT_EXPECT_LE(test, abs_diff(sum / nr, 100UL), 10);
}

/*
 * Perf's frequency mode, at 1,000 samples a second.  For 20 ms in 200 the CPU runs
 * another process, which is 30 times as fast, and the period trails behind both.
 */
static void heat_test_move_beside_bursts(struct kunit *test)
{
	struct heat_load load = {
		.pages = GiB(2), .nr_spots = 32, .spot_pages = MiB(1), .noise = 10, .rate = 10,
		.period = 2000,
	};
	struct heat_sim *sim = test->priv;
	unsigned int events = 0;

	heat_start(sim, &load);
	for (unsigned int ms = 1; ms <= 8000; ms++) {
		bool burst = ms % 200 < 20;
		int speed = burst ? 60000 : 2000;

		for (events += speed; events >= load.period; events -= load.period) {
			if (!burst)
				heat_feed(sim, &load);
		}
		if (ms % 4 == 0)
			load.period += (speed - (int)load.period) / 8;
		if (ms == 5050)
			heat_place(sim, &load);
		if (ms % 100 == 0)
			heat_aggregate(sim, false);
	}
	KUNIT_EXPECT_GE(test, heat_score(sim, &load), 900);
}

/**
 * struct heat_cpu - A CPU whose period perf sets, for 5,000 samples a second.
 * @us:		The time.
 * @stamp:	That of the last sample.
 * @period:	The period for the next samples.
 * @last:	That which is running.
 * @left:	What is left of it.
 * @events:	Those since the last tick of the scheduler.
 */
struct heat_cpu {
	unsigned int us, stamp;
	int period, last, left, events;
};

#define HEAT_NEW_CPU	{ .period = 1, .last = 1 }

/* As perf_adjust_period(). */
static void heat_adjust(struct heat_cpu *cpu, int events, int us)
{
	int delta = events * 200 / us - cpu->period;

	cpu->period = max(cpu->period + (delta + (delta < 0 ? -7 : 7)) / 8, 1);
	if (cpu->left > 8 * cpu->period)
		cpu->left = 0;
}

/* Runs @load, after 3 ms of another process that is 500 times as fast. */
static void heat_run_after_burst(struct heat_sim *sim, struct heat_cpu *cpu, struct heat_load *load,
				 unsigned int ms)
{
	for (unsigned int step = 0; step < ms * 20; step++) {
		int events = step < 60 ? 5500 : 11;

		cpu->us += 50;
		cpu->events += events;
		cpu->left -= events;
		if (cpu->left <= 0) {
			load->rate = 10;
			load->period = cpu->last;
			if (step >= 60)
				heat_feed(sim, load);
			if (cpu->us - cpu->stamp < 8000)
				heat_adjust(cpu, cpu->last, cpu->us - cpu->stamp);
			cpu->stamp = cpu->us;
			cpu->last = cpu->period;
			cpu->left = cpu->period;
		}
		if (cpu->us % 4000 == 0) {
			heat_adjust(cpu, cpu->events, 4000);
			cpu->events = 0;
		}
		if (cpu->us % 100000 == 0)
			heat_aggregate(sim, false);
	}
}

/* Whoever starts DAMON, or looks at it, leaves a few samples of a very long period. */
static void heat_test_faint_spots_after_bursts(struct kunit *test)
{
	for (unsigned int seed = 0; seed < 4; seed++) {
		struct heat_sim *sim = heat_sim_new(test, seed, 1);
		struct heat_load load = {
			.pages = GiB(2), .nr_spots = seed % 2 ? 8 : 32, .spot_pages = MiB(1),
			.noise = seed % 2 ? 95 : 70,
		};
		struct heat_cpu cpu = HEAT_NEW_CPU;

		heat_start(sim, &load);
		heat_run_after_burst(sim, &cpu, &load, 2450);
		heat_run_after_burst(sim, &cpu, &load, 2470);
		heat_run_after_burst(sim, &cpu, &load, 180);
		KUNIT_EXPECT_GE(test, heat_score(sim, &load), 960);
	}
}

/* So does whoever moves the working set. */
static void heat_test_wss_after_bursts(struct kunit *test)
{
	unsigned long start;
	struct heat_load load = { .nr_spots = 1, .spot_pages = MiB(10), .spots = &start };
	struct heat_cpu cpu = HEAT_NEW_CPU;
	struct heat_sim *sim = test->priv;

	load.target = heat_target(sim, GiB(3), MiB(256));
	for (unsigned int i = 0; i < 8; i++) {
		start = GiB(3) + i % 2 * MiB(128) + heat_rand(sim, MiB(118));
		heat_run_after_burst(sim, &cpu, &load, 1030);
		KUNIT_EXPECT_LE(test, abs_diff(heat_wss(load.target), MiB(10)), MiB(1));
	}
}

/* At 1,000 samples a second, a spot that has gone leaves its neighbourhood nearly none. */
static void heat_test_old_spots_cool(struct kunit *test)
{
	for (unsigned int seed = 0; seed < 4; seed++) {
		struct heat_sim *sim = heat_sim_new(test, seed, 1);
		struct heat_load old = {
			.start = MiB(22), .pages = GiB(2), .nr_spots = 32, .spot_pages = MiB(1),
			.noise = 10, .rate = 1000,
		}, new;

		heat_start(sim, &old);
		heat_run(sim, &old, SECONDS(5));
		new = old;
		heat_place(sim, &new);
		heat_run(sim, &new, 12);
		KUNIT_EXPECT_GE(test, heat_score(sim, &new), 900);
	}
}

/* Some memory, and the events a second that the walk gives it. */
struct heat_query {
	unsigned long start, end;
	u64 rate;
};

static int heat_query_range(const struct damon_heat_range *range, void *data)
{
	struct heat_query *q = data;
	unsigned long pages = clamp(q->end, range->start, range->end) -
			      clamp(q->start, range->start, range->end);

	q->rate += mul_u64_u64_div_u64(range->rate, pages, range->end - range->start);
	return 0;
}

static u64 heat_walked_rate(struct heat_sim *sim, struct damon_target *t, unsigned long start,
			    unsigned long pages)
{
	struct heat_query q = { start, start + pages };

	KUNIT_ASSERT_EQ(sim->test, damon_heat_walk(sim->ctx, t, heat_query_range, &q), 0);
	return q.rate >> DAMON_HEAT_RATE_SHIFT;
}

/* The events a second of as many @pages as dense as the region of @page. */
static u64 heat_region_rate(struct heat_sim *sim, struct damon_target *t, unsigned long page,
			    unsigned long pages)
{
	struct damon_region *r = heat_region(sim, t, page);

	return mul_u64_u64_div_u64(damon_heat_rate(sim->ctx, t, r), pages, damon_sz_region(r)) >>
	       DAMON_HEAT_RATE_SHIFT;
}

/* The pages below this are all that the target has mapped. */
static unsigned long heat_mapped_end;

static int heat_one_mapping(struct damon_ctx *ctx, struct damon_heat_target *ht,
			    struct heat_ranges *live)
{
	live->range = heat_grow(ht, NULL, &live->size, sizeof(*live->range));
	if (!live->range)
		return -ENOMEM;
	live->range[live->nr++] = (struct heat_range){ .end = heat_mapped_end };
	return 0;
}

/* Neither the place nor its neighbours keep the heat, and the other spot keeps its own. */
static void heat_test_unmapping_leaves_no_heat(struct kunit *test)
{
	struct heat_load load = {
		.pages = GiB(1), .nr_spots = 2, .spot_pages = MiB(9), .noise = 10, .rate = 5000,
	};
	unsigned long half = HEAT_EVENTS_PER_SEC / 2, spot = half / 10 * 9;
	struct heat_sim *sim = test->priv;

	kunit_activate_static_stub(test, heat_read_mappings, heat_one_mapping);
	heat_mapped_end = GiB(1);
	heat_start(sim, &load);
	heat_run(sim, &load, SECONDS(3));

	heat_mapped_end = load.spots[1];
	KUNIT_EXPECT_EQ(test, heat_walked_rate(sim, load.target, load.spots[1], MiB(9)), 0);
	KUNIT_EXPECT_LT(test, heat_walked_rate(sim, load.target, GiB(1) / 2, GiB(1) / 2), half / 8);
	KUNIT_EXPECT_TRUE(test, in_range(heat_walked_rate(sim, load.target, load.spots[0], MiB(9)),
					 (u64)(spot - spot / 10), (u64)(spot / 5)));
	heat_run(sim, NULL, 1);
	KUNIT_EXPECT_EQ(test, heat_at(sim, load.target, load.spots[1] + MiB(4)), 0);

	heat_mapped_end = GiB(1);
	KUNIT_EXPECT_LT(test, heat_walked_rate(sim, load.target, load.spots[1], MiB(9)),
			half / 100);
}

/* As after an exec: the program starts up, and maps memory that it does not use yet. */
static void heat_test_unused_mapping_has_no_heat(struct kunit *test)
{
	static const struct damon_addr_range ranges[] = {
		{ GiB(1), GiB(1) + MiB(256) }, { GiB(8), GiB(8) + MiB(2) },
	};
	struct heat_load load = { .start = GiB(8), .pages = MiB(2), .noise = 100, .rate = 300 };
	struct heat_sim *sim = test->priv;

	load.target = heat_target(sim, 0, 1);
	heat_set_ranges(sim, load.target, ranges, 2);
	heat_run(sim, &load, 1);
	KUNIT_EXPECT_EQ(test, heat_walked_rate(sim, load.target, GiB(1), MiB(256)), 0);
}

/* On fragmented memory, the pages of a busy CPU lie between those of an idle one. */
static void heat_test_periods_rank_pages(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct damon_target *t = heat_target(sim, 0, MiB(64));
	u64 rates[2] = {};

	for (unsigned int i = 1; i <= 20000; i++) {
		heat_add(sim, t, 16 * heat_rand(sim, 1024) + i % 2, i % 2 ? 16000 : 1000);
		if (i % 500 == 0)
			heat_aggregate(sim, false);
	}
	for (unsigned int i = 0; i < 32; i++)
		rates[i % 2] += heat_walked_rate(sim, t, 1024 * (i / 2) + i % 2, 1);
	KUNIT_EXPECT_GE(test, rates[1], 4 * rates[0]);
}

/* Another task's burst leaves one heavy sample, on a page that lies apart from the others. */
static void heat_test_lone_heavy_sample(struct kunit *test)
{
	struct heat_load load = { .pages = MiB(2), .noise = 100, .rate = 400, .period = 400 };
	struct heat_sim *sim = test->priv;
	u64 lone, rest;

	load.target = heat_target(sim, 0, GiB(1));
	heat_run(sim, &load, SECONDS(10));
	heat_add(sim, load.target, MiB(700), 1000000);
	heat_run(sim, &load, SECONDS(1));
	lone = heat_walked_rate(sim, load.target, MiB(512), MiB(512));
	rest = heat_walked_rate(sim, load.target, 0, MiB(2));
	KUNIT_EXPECT_LT(test, lone, rest / 100);
	KUNIT_EXPECT_GT(test, rest, load.rate * load.period * 9 / 10);
}

/*
 * In frequency mode a rare event gives as many samples as a common one, each of almost no
 * weight.  Their number must not pass for heat when a page nearby gets heavy samples.
 */
static void heat_test_feather_samples(struct kunit *test)
{
	for (unsigned int seed = 0; seed < 16; seed++) {
		struct heat_sim *sim = heat_sim_new(test, seed, 1);
		struct heat_load load = {
			.start = MiB(40), .pages = MiB(2), .noise = 100, .rate = 800,
			.period = 140000,
		};
		unsigned long stack = MiB(1) + heat_rand(sim, MiB(30));
		u64 all, own, most = 0;

		load.target = heat_target(sim, 0, GiB(1));
		for (unsigned int i = 0; i < SECONDS(5); i++) {
			for (unsigned int j = 0; j < 20; j++)
				heat_add(sim, load.target, stack, 3);
			heat_run(sim, &load, 1);
		}
		/* A busy neighbour starves the target, and reads one of its pages. */
		load.rate = 10;
		load.period = 40000;
		for (unsigned int i = 0; i < SECONDS(3); i++) {
			for (unsigned int j = heat_rand(sim, 12); i < 2 && j; j--)
				heat_add(sim, load.target, stack, 3);
			for (unsigned int j = heat_rand(sim, 3); j; j--)
				heat_add(sim, load.target, stack - 3, load.period);
			heat_run(sim, &load, 1);
			all = heat_walked_rate(sim, load.target, 0, GiB(1));
			own = heat_walked_rate(sim, load.target, stack, 1);
			most = max(most, div64_u64(100 * own, all));
		}
		KUNIT_EXPECT_LE(test, most, 2);
	}
}

/* Page faults beside a sampler are as light, and their memory still gets its own rate. */
static void heat_test_faults_beside_a_sampler(struct kunit *test)
{
	struct heat_load load = { .pages = MiB(4), .noise = 100, .rate = 1000, .period = 50000 };
	struct heat_load faults = {
		.start = MiB(700), .pages = MiB(1), .noise = 100, .rate = 1000, .period = 1,
	};
	struct heat_sim *sim = test->priv;
	u64 rate;

	load.target = heat_target(sim, 0, GiB(1));
	faults.target = load.target;
	for (unsigned int i = 0; i < SECONDS(5); i++) {
		heat_feed(sim, &faults);
		heat_run(sim, &load, 1);
	}
	rate = heat_walked_rate(sim, load.target, faults.start, faults.pages);
	KUNIT_EXPECT_GT(test, rate, faults.rate * 3 / 4);
	KUNIT_EXPECT_LT(test, rate, faults.rate * 5 / 4);
	KUNIT_EXPECT_GT(test, heat_at(sim, load.target, faults.start + faults.pages / 2), 0);
}

/* A walk reads the mappings while samples of one that came and went are waiting. */
static void heat_test_short_lived_mapping(struct kunit *test)
{
	struct heat_sim *sim = test->priv;
	struct damon_target *t = heat_target(sim, 0, GiB(1));

	kunit_activate_static_stub(test, heat_read_mappings, heat_one_mapping);
	heat_mapped_end = MiB(1);
	heat_run(sim, NULL, 1);
	for (unsigned int i = 0; i < 100; i++)
		heat_add(sim, t, MiB(700) + i, 10000);
	heat_walked_rate(sim, t, 0, GiB(1));
	heat_run(sim, NULL, 1);
	KUNIT_EXPECT_EQ(test, heat_walked_rate(sim, t, 0, GiB(1)), 0);
}

/* The coolest spot gets 200 samples.  nr_accesses is too coarse to tell 5 from 7. */
static void heat_test_graded_rates(struct kunit *test)
{
	struct heat_load load = { .pages = GiB(2), .nr_spots = 4, .spot_pages = MiB(4) };
	struct heat_sim *sim = test->priv;
	struct heat_load noise = { .pages = GiB(2), .noise = 100, .rate = 200, .period = 10000 };
	u64 last[2] = {};

	heat_start(sim, &load);
	noise.target = load.target;
	for (unsigned int i = 0; i < 200 * 16; i++) {
		unsigned int spot = int_sqrt(i * 7 % 16);

		heat_add(sim, load.target, load.spots[spot] + heat_rand(sim, MiB(4)), 10000);
		if (i % 160 == 159)
			heat_run(sim, &noise, 1);
	}
	for (unsigned int i = 0; i < 4; i++) {
		u64 exact = (2 * i + 1) * 100 * 10000, rates[] = {
			heat_region_rate(sim, load.target, load.spots[i] + MiB(2), MiB(4)),
			heat_walked_rate(sim, load.target, load.spots[i], MiB(4)),
		};

		for (int j = 0; j < 2; j++) {
			KUNIT_EXPECT_LE(test, 100 * abs_diff(rates[j], exact), 15 * exact);
			KUNIT_EXPECT_GT(test, rates[j], last[j]);
			last[j] = rates[j];
		}
	}
}

/* Two samples a second, for long.  Chance can leave a gap in which none is recent. */
static void heat_test_slow_rate(struct kunit *test)
{
	struct heat_load load = { .pages = GiB(1), .noise = 100, .rate = 200, .period = 10000 };
	struct heat_sim *sim = test->priv;

	load.target = heat_target(sim, 0, GiB(1));
	for (unsigned int i = 0; i < 200; i++) {
		heat_add(sim, load.target, MiB(500) + i % 4, 10000);
		heat_run(sim, &load, 5);
	}
	heat_run(sim, &load, SECONDS(4));
	KUNIT_EXPECT_EQ(test, heat_at(sim, load.target, MiB(500)), 0);
	KUNIT_EXPECT_TRUE(test, in_range(heat_region_rate(sim, load.target, MiB(500), 4),
					 17000ULL, 6000ULL));
}

/* A walk keeps kdamond away for two seconds, and most of their samples are lost. */
static void heat_test_long_walk_keeps_the_rate(struct kunit *test)
{
	struct heat_load load = { .pages = GiB(1), .noise = 100, .rate = 5000 };
	struct heat_sim *sim = test->priv;

	load.target = heat_target(sim, 0, GiB(1));
	heat_run(sim, &load, SECONDS(1));
	heat_walked_rate(sim, load.target, 0, GiB(1));
	heat_feed(sim, &load);
	__damon_heat_aggregate(sim->ctx, GiB(1), false, 2 * USEC_PER_SEC);
	KUNIT_EXPECT_GE(test, heat_walked_rate(sim, load.target, 0, GiB(1)),
			HEAT_EVENTS_PER_SEC / 100 * 85);
}

/* The background is 700 times cooler than the spots, and must not be rounded up to their result. */
static void heat_test_short_aggregations(struct kunit *test)
{
	for (unsigned int steps = 1; steps <= 4; steps++) {
		struct heat_sim *sim = heat_sim_new(test, steps, 1);
		struct heat_load load = {
			.pages = GiB(2), .nr_spots = 13, .spot_pages = MiB(2), .noise = 10,
			.rate = 5000,
		};
		unsigned long sum[2] = {}, hot = load.nr_spots * load.spot_pages;
		struct damon_region *r;

		sim->ctx->attrs.aggr_interval = steps * sim->ctx->attrs.sample_interval;
		heat_start(sim, &load);
		heat_run(sim, &load, 400 / steps);
		damon_for_each_region(r, load.target) {
			unsigned long in = heat_overlap(sim, &load, r);

			sum[0] += r->last_nr_accesses * (damon_sz_region(r) - in);
			sum[1] += r->last_nr_accesses * in;
		}
		KUNIT_EXPECT_GE(test, 100 * sum[1] / hot, 95);
		KUNIT_EXPECT_LE(test, 100 * sum[0] / (load.pages - hot), 5);
	}
}

static struct kunit_case heat_change_cases[] = {
	KUNIT_CASE_PARAM(heat_test_wss, heat_wss_gen_params),
	KUNIT_CASE(heat_test_move_beside_bursts),
	KUNIT_CASE(heat_test_faint_spots_after_bursts),
	KUNIT_CASE(heat_test_wss_after_bursts),
	KUNIT_CASE(heat_test_old_spots_cool),
	KUNIT_CASE(heat_test_unmapping_leaves_no_heat),
	KUNIT_CASE(heat_test_unused_mapping_has_no_heat),
	KUNIT_CASE(heat_test_periods_rank_pages),
	KUNIT_CASE(heat_test_lone_heavy_sample),
	KUNIT_CASE(heat_test_feather_samples),
	KUNIT_CASE(heat_test_faults_beside_a_sampler),
	KUNIT_CASE(heat_test_short_lived_mapping),
	KUNIT_CASE(heat_test_graded_rates),
	KUNIT_CASE(heat_test_slow_rate),
	KUNIT_CASE(heat_test_long_walk_keeps_the_rate),
	KUNIT_CASE(heat_test_short_aggregations),
	{}
};

static struct kunit_suite heat_change_suite = {
	.name = "damon-heat-change",
	.init = heat_change_init,
	.test_cases = heat_change_cases,
};

kunit_test_suite(heat_change_suite);
