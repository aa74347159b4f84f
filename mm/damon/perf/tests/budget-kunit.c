// SPDX-License-Identifier: GPL-2.0
/* Tests of the overhead budget. */

#include <kunit/test.h>
#include <linux/prandom.h>

#include "../budget.h"

#define ONE		DAMON_PERF_FULL_SPEED
#define ATTR(...)	(&(struct damon_perf_event_attr){ __VA_ARGS__ })

static void damon_perf_test_budget_step(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, damon_perf_budget_next(8 * ONE, 500, 0, 50000), ONE);
	KUNIT_EXPECT_EQ(test, damon_perf_budget_next(ONE, 1000, 100, 50000), 10 * ONE);
	/* Never faster than configured, and at most twice as fast as before. */
	KUNIT_EXPECT_EQ(test, damon_perf_budget_next(ONE, 1, 100, 50000), ONE);
	KUNIT_EXPECT_EQ(test, damon_perf_budget_next(8 * ONE, 0, 100, 0), 4 * ONE);
	/* Near enough. */
	KUNIT_EXPECT_EQ(test, damon_perf_budget_next(8 * ONE, 102, 100, 50000), 8 * ONE);
	/* A budget that cannot be met leaves 100 samples a second. */
	KUNIT_EXPECT_EQ(test, damon_perf_budget_next(ONE, 1000, 1, 400), 4 * ONE);
	KUNIT_EXPECT_EQ(test, damon_perf_budget_next(8 * ONE, 1000, 1, 50), 4 * ONE);
}

static void damon_perf_test_budget_does_not_overflow(struct kunit *test)
{
	u32 slowdown = ONE, next;

	for (int i = 0; i < 10; i++, slowdown = next) {
		next = damon_perf_budget_next(slowdown, U32_MAX, 1, U32_MAX);
		KUNIT_ASSERT_GE(test, next, slowdown);
	}
	KUNIT_EXPECT_GT(test, damon_perf_slow_rate(ATTR(.sample_period = U32_MAX), slowdown),
			U32_MAX);
	KUNIT_EXPECT_EQ(test, damon_perf_slow_rate(ATTR(.sample_period = S64_MAX), slowdown),
			S64_MAX);
	KUNIT_EXPECT_EQ(test, damon_perf_slow_rate(ATTR(.freq = true, .sample_freq = 1000),
						   slowdown), 1);
}

static void damon_perf_test_budget_rate(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, damon_perf_slow_rate(ATTR(.sample_period = 1001), ONE), 1001);
	KUNIT_EXPECT_EQ(test, damon_perf_slow_rate(ATTR(.sample_period = 1), 3 * ONE), 3);
	/* An even period would keep step with most loops. */
	KUNIT_EXPECT_EQ(test, damon_perf_slow_rate(ATTR(.sample_period = 1000), 3 * ONE), 3001);
	KUNIT_EXPECT_EQ(test, damon_perf_slow_rate(ATTR(.freq = true, .sample_freq = 5000),
						   4 * ONE), 1250);
}

/* The cost is a fixed part, under half of the budget, and a part per sample. */
static void damon_perf_test_budget_follows_load(struct kunit *test)
{
	struct rnd_state rnd;

	prandom_seed_state(&rnd, 1);
	for (int run = 0; run < 1000; run++) {
		u32 budget = 50 + prandom_u32_state(&rnd) % 450;
		u32 fixed = prandom_u32_state(&rnd) % (budget / 2);
		u32 samples_per_bp = 10 + prandom_u32_state(&rnd) % 90;
		u64 base = (u64)budget * samples_per_bp * (1 + prandom_u32_state(&rnd) % 10);
		u32 slowdown = ONE;

		/* Up tenfold, with two seconds of windows to brake in, and down again. */
		for (int phase = 0; phase < 3; phase++) {
			u64 overhead = 0;

			for (int window = 0; window < (phase == 1 ? 5 : 10); window++) {
				u64 per_sec = div_u64(base * (phase == 1 ? 10 : 1) * ONE, slowdown);

				overhead = fixed + div_u64(per_sec, samples_per_bp);
				slowdown = damon_perf_budget_next(slowdown, overhead, budget,
								  per_sec);
			}
			KUNIT_ASSERT_LE_MSG(test, abs_diff(overhead, (u64)budget), budget / 5,
					    "run %d, phase %d", run, phase);
		}
	}
}

static struct kunit_case damon_perf_budget_test_cases[] = {
	KUNIT_CASE(damon_perf_test_budget_step),
	KUNIT_CASE(damon_perf_test_budget_does_not_overflow),
	KUNIT_CASE(damon_perf_test_budget_rate),
	KUNIT_CASE(damon_perf_test_budget_follows_load),
	{}
};

static struct kunit_suite damon_perf_budget_test_suite = {
	.name = "damon-perf-budget",
	.test_cases = damon_perf_budget_test_cases,
};

kunit_test_suite(damon_perf_budget_test_suite);
