// SPDX-License-Identifier: GPL-2.0
/* Tests of perf as a source, with software events and real kdamonds. */

#include "../health.h"
#include "counters.h"

#define SOURCE_NAME	"perf"
#define OTHER_EVENT	PERF_COUNT_SW_PAGE_FAULTS_MIN
#define NO_EVENT	PERF_COUNT_SW_MAX

#include "../../tests/source-cases.h"

/* A PMU that got its type from perf. */
#define DYNAMIC		(PERF_TYPE_MAX + 5)
#define GIVES(...)	gives_address(test, ATTR(__VA_ARGS__))

static void damon_perf_test_gives_address(struct kunit *test)
{
	KUNIT_EXPECT_TRUE(test, GIVES(.type = PERF_TYPE_SOFTWARE,
				      .config = PERF_COUNT_SW_PAGE_FAULTS_MIN));
	KUNIT_EXPECT_FALSE(test, GIVES(.type = PERF_TYPE_SOFTWARE,
				       .config = PERF_COUNT_SW_CPU_CLOCK));
	KUNIT_EXPECT_FALSE(test, GIVES(.type = PERF_TYPE_HARDWARE));
	KUNIT_EXPECT_NE(test, GIVES(.type = PERF_TYPE_RAW, .precise_ip = 1),
			IS_ENABLED(CONFIG_ARM_PMU));
	KUNIT_EXPECT_EQ(test, GIVES(.type = PERF_TYPE_RAW), IS_ENABLED(CONFIG_PPC));
	KUNIT_EXPECT_NE(test, GIVES(.type = DYNAMIC), IS_ENABLED(CONFIG_ARM_PMU));
}

static bool steady(const char *pmu, u32 type, u64 config)
{
	return damon_perf_is_steady(ATTR(.type = type, .config = config), pmu);
}

static void damon_perf_test_steady_events(struct kunit *test)
{
	KUNIT_EXPECT_TRUE(test, steady("unknown", DYNAMIC, 0x20d1));
	KUNIT_EXPECT_TRUE(test, steady("ibs_op", DYNAMIC, BIT(19)));
	KUNIT_EXPECT_TRUE(test, steady("cpu", PERF_TYPE_RAW, 0x81d0));
	KUNIT_EXPECT_TRUE(test, steady("cpu_atom", PERF_TYPE_HARDWARE,
				       (u64)DYNAMIC << PERF_PMU_TYPE_SHIFT));

	KUNIT_EXPECT_FALSE(test, steady("software", PERF_TYPE_SOFTWARE,
					PERF_COUNT_SW_PAGE_FAULTS_MIN));
	KUNIT_EXPECT_FALSE(test, steady("cpu", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES));
	KUNIT_EXPECT_FALSE(test, steady("ibs_op", DYNAMIC, BIT(16)));
	KUNIT_EXPECT_NE(test, steady("cpu", PERF_TYPE_RAW, 0x20d1), IS_ENABLED(CONFIG_X86));
	KUNIT_EXPECT_NE(test, damon_perf_is_steady(ATTR(.type = PERF_TYPE_RAW, .config = 0x82d0,
							.exclude_kernel = true), "cpu"),
			IS_ENABLED(CONFIG_X86));
}

static void damon_perf_test_refusals(struct kunit *test)
{
	struct damon_ctx *ctx = page_ctx(test, PERF_COUNT_SW_CPU_CLOCK, NSEC_PER_SEC);

	/* A clock has no data address. */
	KUNIT_EXPECT_EQ(test, damon_start(&ctx, 1, false), -EOPNOTSUPP);
	event_of(ctx)->attr.type = INT_MAX;
	KUNIT_EXPECT_EQ(test, damon_start(&ctx, 1, false), -ENOENT);
}

static void damon_perf_test_sharing(struct kunit *test)
{
	struct damon_ctx *slow = start(test, page_ctx(test, EVENT, 100));
	struct damon_ctx *fast = start(test, page_ctx(test, EVENT, 1));
	struct damon_ctx *other = start(test, page_ctx(test, OTHER_EVENT, 1));
	struct damon_perf_set *set = damon_perf_feed_of(event_of(slow))->set;

	KUNIT_EXPECT_PTR_EQ(test, damon_perf_feed_of(event_of(fast))->set, set);
	KUNIT_EXPECT_PTR_NE(test, damon_perf_feed_of(event_of(other))->set, set);
	fire(test, 10);
	KUNIT_EXPECT_EQ(test, credited(test, slow), 10);
	KUNIT_EXPECT_EQ(test, credited(test, fast), 10);
	KUNIT_EXPECT_EQ(test, credited(test, other), 0);

	/* The one that is left runs on, at its own rate. */
	damon_stop(&fast, 1);
	KUNIT_EXPECT_EQ(test, stats(test, slow)->rate, 100);
	fire(test, 1000);
	KUNIT_EXPECT_LE(test, abs_diff(credited(test, slow), 20ULL), 2);
}

static struct damon_ctx *freq_ctx(struct kunit *test, u64 freq)
{
	struct damon_ctx *ctx = page_ctx(test, EVENT, 1);

	event_of(ctx)->attr.freq = true;
	event_of(ctx)->attr.sample_freq = freq;
	return ctx;
}

static void set_limit(void *limit)
{
	WRITE_ONCE(sysctl_perf_event_sample_rate, (long)limit);
}

/* Perf lowers its limit by itself, and then refuses the way back to a rate above it. */
static void damon_perf_test_refusal_under_lowered_limit(struct kunit *test)
{
	struct damon_ctx *ctx = freq_ctx(test, 4000), *bad = freq_ctx(test, 400);
	long limit = sysctl_perf_event_sample_rate;

	KUNIT_ASSERT_EQ(test, kunit_add_action(test, set_limit, (void *)limit), 0);
	set_limit((void *)4000);
	start(test, ctx);
	set_limit((void *)500);

	add_event(test, bad, NO_EVENT, 1);
	KUNIT_EXPECT_EQ(test, commit(test, ctx, bad), -ENOENT);
	KUNIT_EXPECT_EQ(test, commit(test, ctx, freq_ctx(test, 4000)), 0);
	KUNIT_EXPECT_EQ(test, commit(test, ctx, freq_ctx(test, 3000)), -EINVAL);
	KUNIT_EXPECT_EQ(test, stats(test, ctx)->rate, 4000);
	KUNIT_EXPECT_EQ(test, stats(test, ctx)->nr_cpus, num_online_cpus());
}

static struct kunit_case damon_perf_test_cases[] = {
	KUNIT_CASE(damon_perf_test_gives_address),
	KUNIT_CASE(damon_perf_test_steady_events),
	KUNIT_CASE(damon_perf_test_refusals),
	KUNIT_CASE(damon_perf_test_sharing),
	KUNIT_CASE(damon_perf_test_refusal_under_lowered_limit),
	{}
};

static struct kunit_suite damon_perf_test_suite = {
	.name = "damon-perf",
	.init = source_test_init,
	.test_cases = damon_perf_test_cases,
	.attr.speed = KUNIT_SPEED_SLOW,
};

kunit_test_suites(&damon_source_test_suite, &damon_perf_test_suite);
