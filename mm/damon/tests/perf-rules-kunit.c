// SPDX-License-Identifier: GPL-2.0
/*
 * DAMON Perf Samples: Unit Tests of the Event Rules and the Budget
 */

#include <kunit/test.h>
#include <linux/cred.h>
#include <linux/prandom.h>

#include "../perf-rules.h"
#include "../perf-sampler.h"

/* A PMU that got its type from perf. */
#define DYNAMIC		(PERF_TYPE_MAX + 5)
#define ONE		DAMON_PERF_FULL_SPEED

#define ATTR(...)	(&(struct damon_perf_event_attr){ __VA_ARGS__ })

KUNIT_DEFINE_ACTION_WRAPPER(destroy_ctx, damon_destroy_ctx, struct damon_ctx *);

static int damon_perf_rules_test_init(struct kunit *test)
{
	struct damon_ctx *ctx = damon_new_ctx();

	if (!ctx)
		return -ENOMEM;
	ctx->ops.id = DAMON_OPS_VADDR;
	test->priv = ctx;
	return kunit_add_action_or_reset(test, destroy_ctx, ctx);
}

/* A refusal must be one line that names @mend. */
static void expect_verdict(struct kunit *test, const struct damon_perf_event_attr *attr,
			   int err, const char *mend)
{
	struct damon_perf_event *event = kunit_kzalloc(test, sizeof(*event), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, event);
	event->attr = *attr;
	KUNIT_EXPECT_EQ_MSG(test, damon_perf_check_event(test->priv, event), err, "%s", mend);
	KUNIT_EXPECT_EQ(test, !*event->error, !err);
	KUNIT_EXPECT_NOT_NULL_MSG(test, strstr(event->error, mend), "%s", event->error);
	KUNIT_EXPECT_NULL(test, strchr(event->error, '\n'));
}

static void damon_perf_test_rates(struct kunit *test)
{
	u64 limit = sysctl_perf_event_sample_rate;

	expect_verdict(test, ATTR(.sample_period = 1), 0, "");
	expect_verdict(test, ATTR(.sample_period = S64_MAX), 0, "");
	expect_verdict(test, ATTR(.sample_period = BIT_ULL(63)), -EINVAL, "sample_period");
	expect_verdict(test, ATTR(.freq = true, .sample_freq = limit), 0, "");
	expect_verdict(test, ATTR(.freq = true, .sample_freq = limit + 1), -EINVAL,
		       "perf_event_max_sample_rate");
	expect_verdict(test, ATTR(.freq = true, .sample_freq = BIT_ULL(32) + 1), -EINVAL,
		       "perf_event_max_sample_rate");

	/* The rate that freq does not choose is ignored. */
	expect_verdict(test, ATTR(.sample_freq = 1), -EINVAL, "sample_period");
	expect_verdict(test, ATTR(.freq = true, .sample_period = 1), -EINVAL, "sample_freq");
	expect_verdict(test, ATTR(.sample_period = 1, .sample_freq = U64_MAX), 0, "");
}

static void damon_perf_test_attributes(struct kunit *test)
{
	expect_verdict(test, ATTR(.type = PERF_TYPE_TRACEPOINT, .sample_period = 1),
		       -EOPNOTSUPP, "tracepoint");
	expect_verdict(test, ATTR(.type = PERF_TYPE_BREAKPOINT, .sample_period = 1),
		       -EOPNOTSUPP, "watchpoint");
	expect_verdict(test, ATTR(.precise_ip = 3, .sample_period = 1), 0, "");
	/* Perf's two-bit field would take it for 0. */
	expect_verdict(test, ATTR(.precise_ip = 4, .sample_period = 1), -EINVAL, "precise_ip");
	expect_verdict(test, ATTR(.address = NR_DAMON_PERF_ADDRESSES, .sample_period = 1),
		       -EINVAL, "address");
	expect_verdict(test, ATTR(.access = NR_DAMON_ACCESS_KINDS, .sample_period = 1),
		       -EINVAL, "access");
}

/* A filter that would let nothing through is refused. */
static void damon_perf_test_access_needs_a_kind(struct kunit *test)
{
	struct damon_perf_event_attr attr = {
		.type = DYNAMIC, .sample_period = 1, .access = DAMON_ACCESS_STORE,
	};

	expect_verdict(test, &attr, 0, "");
	attr.type = PERF_TYPE_SOFTWARE;
	expect_verdict(test, &attr, -EINVAL, "access");
	attr.type = DYNAMIC;
	attr.address = DAMON_PERF_ADDRESS_CODE;
	expect_verdict(test, &attr, -EINVAL, "access");
}

static void damon_perf_test_probe_weight(struct kunit *test)
{
	struct damon_probe *probe = damon_new_probe();

	KUNIT_ASSERT_NOT_NULL(test, probe);
	damon_add_probe(test->priv, probe);
	expect_verdict(test, ATTR(.sample_period = 1), 0, "");
	probe->weight = 1;
	expect_verdict(test, ATTR(.sample_period = 1), -EINVAL, "weight");
}

static void damon_perf_test_callers_credentials(struct kunit *test)
{
	struct damon_perf_event *event = kunit_kzalloc(test, sizeof(*event), GFP_KERNEL);
	struct cred *nobody;
	int err;

	if (!IS_ENABLED(CONFIG_MULTIUSER) || sysctl_perf_event_paranoid < 1)
		kunit_skip(test, "anyone may use perf");
	KUNIT_ASSERT_NOT_NULL(test, event);
	event->attr.sample_period = 1;
	event->attr.exclude_kernel = true;

	nobody = prepare_creds();
	KUNIT_ASSERT_NOT_NULL(test, nobody);
	cap_clear(nobody->cap_effective);
	scoped_with_creds(nobody)
		err = damon_perf_check_event(test->priv, event);
	put_cred(nobody);

	KUNIT_EXPECT_EQ(test, err, -EACCES);
	KUNIT_EXPECT_NOT_NULL(test, strstr(event->error, "CAP_PERFMON"));
}

static bool software_gives(u64 config, enum damon_perf_address address)
{
	return damon_perf_gives_address(ATTR(.type = PERF_TYPE_SOFTWARE, .config = config,
					     .address = address));
}

static void damon_perf_test_gives_address(struct kunit *test)
{
	const enum damon_perf_address data = DAMON_PERF_ADDRESS_DATA;
	const enum damon_perf_address code = DAMON_PERF_ADDRESS_CODE;

	KUNIT_EXPECT_TRUE(test, software_gives(PERF_COUNT_SW_PAGE_FAULTS_MIN, data));
	KUNIT_EXPECT_FALSE(test, software_gives(PERF_COUNT_SW_CPU_CLOCK, data));
	KUNIT_EXPECT_TRUE(test, software_gives(PERF_COUNT_SW_CPU_CLOCK, code));
	KUNIT_EXPECT_FALSE(test, software_gives(PERF_COUNT_SW_DUMMY, code));

	KUNIT_EXPECT_FALSE(test, damon_perf_gives_address(ATTR(.type = PERF_TYPE_HARDWARE)));
	KUNIT_EXPECT_TRUE(test, damon_perf_gives_address(ATTR(.type = PERF_TYPE_HARDWARE,
							      .address = code)));
	KUNIT_EXPECT_TRUE(test, damon_perf_gives_address(ATTR(.type = PERF_TYPE_RAW,
							      .precise_ip = 1)));
	KUNIT_EXPECT_EQ(test, damon_perf_gives_address(ATTR(.type = PERF_TYPE_RAW)),
			IS_ENABLED(CONFIG_PPC));
	KUNIT_EXPECT_TRUE(test, damon_perf_gives_address(ATTR(.type = DYNAMIC)));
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
}

static void damon_perf_test_build_attr(struct kunit *test)
{
	struct damon_perf_event_attr attr = {
		.type = DYNAMIC, .config = 1, .config1 = 2, .config2 = 3,
		.sample_period = 4, .sample_freq = 5, .precise_ip = 2, .exclude_hv = true,
	};
	struct perf_event_attr out, want;

	/* Nothing else: IBS refuses exclude_* bits that it was not asked for. */
	memset(&want, 0, sizeof(want));
	want.size = sizeof(want);
	want.type = DYNAMIC;
	want.config = 1;
	want.config1 = 2;
	want.config2 = 3;
	want.sample_period = 4;
	want.precise_ip = 2;
	want.exclude_hv = 1;
	want.sample_type = PERF_SAMPLE_ADDR;
	want.pinned = 1;
	want.disabled = 1;
	/* Or large PEBS bypasses the handler. */
	want.wakeup_events = 1;

	memset(&out, 0xff, sizeof(out));
	damon_perf_build_attr(&attr, false, &out);
	KUNIT_EXPECT_MEMEQ(test, &out, &want, sizeof(want));

	attr.freq = true;
	attr.exclude_kernel = true;
	want.freq = 1;
	want.exclude_kernel = 1;
	want.sample_freq = 5;
	damon_perf_build_attr(&attr, false, &out);
	KUNIT_EXPECT_MEMEQ(test, &out, &want, sizeof(want));
}

static u64 sample_type(const struct damon_perf_event_attr *attr, bool physical)
{
	struct perf_event_attr out;

	damon_perf_build_attr(attr, physical, &out);
	return out.sample_type;
}

static void damon_perf_test_asks_only_for_what_is_used(struct kunit *test)
{
	struct perf_event_attr out;

	KUNIT_EXPECT_EQ(test, sample_type(ATTR(), true), PERF_SAMPLE_ADDR | PERF_SAMPLE_PHYS_ADDR);
	KUNIT_EXPECT_EQ(test, sample_type(ATTR(.access = DAMON_ACCESS_LOAD), false),
			PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC);
	KUNIT_EXPECT_EQ(test, sample_type(ATTR(.page_size = true), false),
			PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_PAGE_SIZE);
	KUNIT_EXPECT_EQ(test, sample_type(ATTR(.address = DAMON_PERF_ADDRESS_CODE), true),
			PERF_SAMPLE_IP);

	damon_perf_build_attr(ATTR(.address = DAMON_PERF_ADDRESS_BRANCH), false, &out);
	KUNIT_EXPECT_EQ(test, out.sample_type, PERF_SAMPLE_IP | PERF_SAMPLE_BRANCH_STACK);
	KUNIT_EXPECT_TRUE(test, out.branch_sample_type & PERF_SAMPLE_BRANCH_ANY);
	/* perf_sample_save_brstack() cuts the stack to this. */
	KUNIT_EXPECT_GE(test, out.sample_max_stack, 32);
}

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
	KUNIT_EXPECT_GT(test, damon_perf_budget_rate(ATTR(.sample_period = U32_MAX), slowdown),
			U32_MAX);
	KUNIT_EXPECT_EQ(test, damon_perf_budget_rate(ATTR(.sample_period = S64_MAX), slowdown),
			S64_MAX);
	KUNIT_EXPECT_EQ(test, damon_perf_budget_rate(ATTR(.freq = true, .sample_freq = 1000),
						     slowdown), 1);
}

static void damon_perf_test_budget_rate(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, damon_perf_budget_rate(ATTR(.sample_period = 1001), ONE), 1001);
	KUNIT_EXPECT_EQ(test, damon_perf_budget_rate(ATTR(.sample_period = 1), 3 * ONE), 3);
	/* IBS changes its period only to a multiple of 16. */
	KUNIT_EXPECT_EQ(test, damon_perf_budget_rate(ATTR(.sample_period = 1000), 3 * ONE), 3008);
	KUNIT_EXPECT_EQ(test, damon_perf_budget_rate(ATTR(.freq = true, .sample_freq = 5000),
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

		/* Up tenfold and down again, with two seconds of windows each. */
		for (int phase = 0; phase < 3; phase++) {
			u64 overhead = 0;

			for (int window = 0; window < 10; window++) {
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

static struct kunit_case damon_perf_rules_test_cases[] = {
	KUNIT_CASE(damon_perf_test_rates),
	KUNIT_CASE(damon_perf_test_attributes),
	KUNIT_CASE(damon_perf_test_access_needs_a_kind),
	KUNIT_CASE(damon_perf_test_probe_weight),
	KUNIT_CASE(damon_perf_test_callers_credentials),
	KUNIT_CASE(damon_perf_test_gives_address),
	KUNIT_CASE(damon_perf_test_steady_events),
	KUNIT_CASE(damon_perf_test_build_attr),
	KUNIT_CASE(damon_perf_test_asks_only_for_what_is_used),
	KUNIT_CASE(damon_perf_test_budget_step),
	KUNIT_CASE(damon_perf_test_budget_does_not_overflow),
	KUNIT_CASE(damon_perf_test_budget_rate),
	KUNIT_CASE(damon_perf_test_budget_follows_load),
	{}
};

static struct kunit_suite damon_perf_rules_test_suite = {
	.name = "damon-perf-rules",
	.init = damon_perf_rules_test_init,
	.test_cases = damon_perf_rules_test_cases,
};

kunit_test_suite(damon_perf_rules_test_suite);
