// SPDX-License-Identifier: GPL-2.0
/* Tests of the rate goal, on simulated machines.  Their costs are modelled. */

#include <linux/jiffies.h>

#include "rate-sim.h"

#define BIG	512
/* Accesses a millisecond of a busy CPU. */
#define BUSY	1000000
#define AUTO	DAMON_PERF_RATE_AUTO

#define EXPECT_NEAR(test, got, want, percent) do {					\
	u64 __got = (got), __want = (want);						\
											\
	KUNIT_EXPECT_LE_MSG(test, abs_diff(__got, __want) * 100, __want * (percent),	\
			    "%s is %llu, not %llu", #got, __got, __want);		\
} while (0)

/* Of 16 CPUs, one has @load, three a tenth of it, four a hundredth, and half are idle. */
static void load_unevenly(struct rate_sim *sim, u64 load)
{
	for (struct rate_sim_cpu *c = sim->cpus; c < rate_sim_end(sim); c++) {
		int i = (c - sim->cpus) % 16;

		c->load = i < 8 ? div_u64(load, i >= 4 ? 100 : i ? 10 : 1) : 0;
	}
}

static void damon_rate_test_hundredfold(struct kunit *test)
{
	static const u32 goals[] = { 1000, 5000, 20000 };

	for (int i = 0; i < 2 * ARRAY_SIZE(goals); i++) {
		u32 goal = goals[i / 2];
		struct rate_sim *sim = rate_sim_new(test, BIG, goal, false);

		sim->reloads_late = i % 2;
		sim->usable_percent = i % 2 ? 100 : 33;
		/* From the start, down, and up again. */
		for (int phase = 0; phase < 3; phase++) {
			struct rate_sim_result change, then;

			load_unevenly(sim, phase == 1 ? BUSY / 100 : BUSY);
			change = rate_sim_run(sim, 2000);
			then = rate_sim_run(sim, 300);
			kunit_info(test, "goal %u, phase %d: %llu/s for 2 s, then %llu/s\n", goal,
				   phase, change.usable, then.usable);
			EXPECT_NEAR(test, then.usable, goal, 25);
			/* The brake holds a surge before kdamond knows of it. */
			KUNIT_EXPECT_LE(test, change.usable, 2 * goal);
		}
	}
}

static u64 rate_with_enough(struct rate_sim *sim, u32 period)
{
	sim->terms.enough_period = period;
	rate_sim_run(sim, 2000);
	return rate_sim_run(sim, 2000).usable;
}

static void damon_rate_test_schemes_need_less(struct kunit *test)
{
	struct rate_sim *sim = rate_sim_new(test, 1, AUTO, false);

	sim->cpus[0].load = 1000;
	EXPECT_NEAR(test, rate_with_enough(sim, 1000), 1000, 15);
	EXPECT_NEAR(test, sim->goal.rates.goal, 1000, 15);
	EXPECT_NEAR(test, rate_with_enough(sim, 64000), 5000 / 16, 25);
	EXPECT_NEAR(test, rate_with_enough(sim, 10), 5000, 15);
	sim->attrs.rate_goal = 3000;
	EXPECT_NEAR(test, rate_with_enough(sim, 64000), 3000, 15);
}

static void damon_rate_test_default_cost(struct kunit *test)
{
	static const u32 cpus[] = { 1, 8, 64, BIG }, usable[] = { 100, 33, 0 };

	for (int i = 0; i < ARRAY_SIZE(cpus) * ARRAY_SIZE(usable); i++) {
		u32 nr_cpus = cpus[i / ARRAY_SIZE(usable)];
		struct rate_sim *sim = rate_sim_new(test, nr_cpus, AUTO, false);
		struct rate_sim_result r;

		sim->usable_percent = usable[i % ARRAY_SIZE(usable)];
		load_unevenly(sim, BUSY);
		rate_sim_run(sim, 2000);
		r = rate_sim_run(sim, 2000);
		kunit_info(test, "%u CPUs, %u%% usable: %llu/s of %llu, %llu bp, kdamond %llu bp\n",
			   nr_cpus, sim->usable_percent, r.usable, r.interrupts,
			   div_u64(r.cost_ns, 100000), div_u64(r.kdamond_ns, 100000));
		KUNIT_EXPECT_LE(test, r.cost_ns, max(30, nr_cpus) * NSEC_PER_MSEC);
		KUNIT_EXPECT_GE(test, r.usable, sim->usable_percent ? 2000 : 0);
		if (sim->usable_percent)
			EXPECT_NEAR(test, sim->goal.rates.goal, r.usable, 15);
	}
}

/* The same work on 8 CPUs, alone and beside 504 that are idle. */
static void check_idle_cpus(struct kunit *test, bool clock)
{
	struct rate_sim_result r[2];

	for (int big = 0; big < 2; big++) {
		struct rate_sim *sim = rate_sim_new(test, big ? BIG : 8, 5000, clock);

		for (int cpu = 0; cpu < 8; cpu++)
			sim->cpus[cpu].load = clock ? NSEC_PER_MSEC : BUSY;
		rate_sim_run(sim, 2000);
		r[big] = rate_sim_run(sim, 2000);
		EXPECT_NEAR(test, r[big].usable, 5000, 10);
		KUNIT_EXPECT_LE(test, r[big].restarts, 5);
		for (int cpu = 8; cpu < sim->terms.nr_cpus; cpu++)
			KUNIT_ASSERT_LE(test, sim->cpus[cpu].nr_interrupts, clock ? 10 : 0);
	}
	kunit_info(test, "8 CPUs cost %llu bp, kdamond %llu; with 504 idle, %llu and %llu\n",
		   div_u64(r[0].cost_ns, 100000), div_u64(r[0].kdamond_ns, 100000),
		   div_u64(r[1].cost_ns, 100000), div_u64(r[1].kdamond_ns, 100000));
}

static void damon_rate_test_idle_cpus(struct kunit *test)
{
	check_idle_cpus(test, false);
}

static void damon_rate_test_idle_clocks(struct kunit *test)
{
	check_idle_cpus(test, true);
}

static void damon_rate_test_quiet_clock_counts(struct kunit *test)
{
	struct rate_sim *sim = rate_sim_new(test, 64, 5000, true);
	u64 events[2] = {}, weight[2] = {};

	for (struct rate_sim_cpu *c = sim->cpus; c < rate_sim_end(sim); c++)
		c->load = c == sim->cpus ? NSEC_PER_MSEC : NSEC_PER_MSEC / 100;
	rate_sim_run(sim, 2000);
	rate_sim_run(sim, 10000);
	for (struct rate_sim_cpu *c = sim->cpus; c < rate_sim_end(sim); c++) {
		events[c != sim->cpus] += c->events;
		weight[c != sim->cpus] += c->weight;
	}
	EXPECT_NEAR(test, weight[0], events[0], 5);
	EXPECT_NEAR(test, weight[1], events[1], 15);
}

/* The first 64 CPUs burst for @ms in each 2 * @ms.  The rest sample once in several bursts. */
static void check_neighbour(struct kunit *test, unsigned int ms, bool late)
{
	struct rate_sim *sim = rate_sim_new(test, BIG, 5000, false);
	u64 events[2] = {}, weight[2] = {}, usable = 0;
	u32 least = U32_MAX, most = 0, nr = 0;

	sim->reloads_late = late;
	for (int i = 0; i * ms < 26000; i++) {
		struct rate_sim_result r;

		for (struct rate_sim_cpu *c = sim->cpus; c < rate_sim_end(sim); c++)
			c->load = c - sim->cpus >= 64 ? BUSY / 700 : i % 2 ? 0 : BUSY;
		r = rate_sim_run(sim, ms);
		if (i * ms < 2000)
			continue;
		for (struct rate_sim_cpu *c = sim->cpus; c < rate_sim_end(sim); c++) {
			events[c - sim->cpus >= 64] += c->events;
			weight[c - sim->cpus >= 64] += c->weight;
		}
		least = min(least, r.least_period);
		most = max(most, r.most_period);
		usable += r.usable;
		nr++;
	}
	kunit_info(test, "%u ms: quiet CPUs weigh %llu%%, the period swings by %u%%\n", ms,
		   div64_u64(weight[1] * 100, events[1]), (most - least) / (least / 100));
	EXPECT_NEAR(test, weight[0], events[0], 5);
	EXPECT_NEAR(test, weight[1], events[1], 12);
	if (ms > 500)
		return;
	KUNIT_EXPECT_LE(test, most, 2 * least);
	EXPECT_NEAR(test, div_u64(usable, nr), 5000, 25);
}

static void damon_rate_test_bursty_neighbour(struct kunit *test)
{
	check_neighbour(test, 150, false);
	check_neighbour(test, 2000, false);
	check_neighbour(test, 2000, true);
}

static void damon_rate_test_any_limit(struct kunit *test)
{
	for (u32 limit = HZ; limit <= 10000; limit *= 4) {
		struct rate_sim *sim = rate_sim_new(test, 2, 20000, false);
		struct rate_sim_result r;

		sim->terms.perf_limit = limit;
		sim->cpus[0].load = BUSY;
		rate_sim_run(sim, 3000);
		r = rate_sim_run(sim, 20000);
		kunit_info(test, "limit %u: %llu/s, %llu throttled, weights %llu%%\n", limit,
			   r.usable, r.throttles,
			   div64_u64(sim->cpus[0].weight * 100, sim->cpus[0].events));
		KUNIT_EXPECT_GE(test, r.usable, limit / 4);
		KUNIT_EXPECT_LE(test, sim->goal.rates.goal, limit);
		EXPECT_NEAR(test, sim->cpus[0].weight, sim->cpus[0].events, 15);
	}
}

/* An exact period that asks for 50,000 samples a second. */
static void damon_rate_test_throttling_is_made_up(struct kunit *test)
{
	for (u32 limit = HZ; limit <= 100000; limit *= 2) {
		struct rate_sim *sim = rate_sim_new(test, 1, 0, false);

		sim->exact_period = BUSY / 50;
		sim->terms.perf_limit = limit;
		sim->cpus[0].load = BUSY;
		rate_sim_run(sim, 1000);
		KUNIT_EXPECT_EQ(test, rate_sim_run(sim, 2000).throttles > 0, limit <= 50000);
		EXPECT_NEAR(test, sim->cpus[0].weight, sim->cpus[0].events, 3);

		/* Nothing is left over for a load that comes later. */
		sim->cpus[0].load = 0;
		rate_sim_run(sim, 100);
		sim->cpus[0].load = BUSY / 5000;
		rate_sim_run(sim, 10000);
		EXPECT_NEAR(test, sim->cpus[0].weight, sim->cpus[0].events, 2);
	}
}

static void damon_rate_test_no_step_with_a_loop(struct kunit *test)
{
	struct damon_pace any = { .least = 2, .align = 1 }, ibs = { .least = 144, .align = 16 };
	unsigned int hits[16] = {};
	struct rnd_state rnd;
	u64 sum = 0, short_sum = 0, ibs_sum = 0;

	prandom_seed_state(&rnd, 1);
	for (int i = 0; i < 64000; i++) {
		u32 random = i < 2 ? -i : prandom_u32_state(&rnd);
		u32 period = damon_pace_draw(&ibs, 1024, random);

		KUNIT_ASSERT_TRUE(test, period >= 144 && period % 16 == 0);
		ibs_sum += period;
		sum += damon_pace_draw(&any, 1024, random);
		hits[sum % 16]++;
		short_sum += damon_pace_draw(&any, 4, random);
	}
	EXPECT_NEAR(test, sum, 64000 * 1024, 2);
	EXPECT_NEAR(test, short_sum, 64000 * 4, 2);
	EXPECT_NEAR(test, ibs_sum, 64000 * 1024, 2);
	for (int i = 0; i < 16; i++)
		EXPECT_NEAR(test, hits[i], 4000, 10);
	KUNIT_EXPECT_GE(test, damon_pace_draw(&any, DAMON_GOAL_MAX_PERIOD, 0),
			DAMON_GOAL_MAX_PERIOD);
}

static struct kunit_case damon_rate_test_cases[] = {
	KUNIT_CASE(damon_rate_test_hundredfold),
	KUNIT_CASE(damon_rate_test_schemes_need_less),
	KUNIT_CASE(damon_rate_test_default_cost),
	KUNIT_CASE(damon_rate_test_idle_cpus),
	KUNIT_CASE(damon_rate_test_idle_clocks),
	KUNIT_CASE(damon_rate_test_quiet_clock_counts),
	KUNIT_CASE(damon_rate_test_bursty_neighbour),
	KUNIT_CASE(damon_rate_test_any_limit),
	KUNIT_CASE(damon_rate_test_throttling_is_made_up),
	KUNIT_CASE(damon_rate_test_no_step_with_a_loop),
	{}
};

static struct kunit_suite damon_rate_test_suite = {
	.name = "damon-rate-goal",
	.test_cases = damon_rate_test_cases,
	.attr.speed = KUNIT_SPEED_VERY_SLOW,
};

kunit_test_suite(damon_rate_test_suite);
