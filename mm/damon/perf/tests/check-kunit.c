// SPDX-License-Identifier: GPL-2.0
/*
 * DAMON Perf Samples: Unit Tests of the Event Rules
 */

#include <kunit/test.h>
#include <linux/cred.h>

#include "../perf-rules.h"

/* A PMU that got its type from perf. */
#define DYNAMIC		(PERF_TYPE_MAX + 5)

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
	KUNIT_EXPECT_EQ_MSG(test, damon_perf_check_event(test->priv, event) ?:
			    damon_perf_check_limit(event), err, "%s", mend);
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

#define GIVES(...)	damon_perf_gives_address(ATTR(__VA_ARGS__))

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

static void damon_perf_test_paddr_asks_for_both_addresses(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, sample_type(ATTR(), true), PERF_SAMPLE_ADDR | PERF_SAMPLE_PHYS_ADDR);
}

static void damon_perf_test_access_rules(struct kunit *test)
{
	struct damon_perf_event_attr attr = {
		.type = DYNAMIC, .sample_period = 1, .access = DAMON_ACCESS_STORE,
	};

	expect_verdict(test, &attr, 0, "");
	KUNIT_EXPECT_EQ(test, sample_type(&attr, false), PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC);
	/* This filter would let nothing through. */
	attr.type = PERF_TYPE_SOFTWARE;
	expect_verdict(test, &attr, -EINVAL, "access");
	expect_verdict(test, ATTR(.access = NR_DAMON_ACCESS_KINDS, .sample_period = 1),
		       -EINVAL, "access");
}

static void damon_perf_test_code_rules(struct kunit *test)
{
	const enum damon_perf_address code = DAMON_PERF_ADDRESS_CODE;

	expect_verdict(test, ATTR(.address = NR_DAMON_PERF_ADDRESSES, .sample_period = 1),
		       -EINVAL, "address");
	expect_verdict(test, ATTR(.address = code, .access = DAMON_ACCESS_LOAD,
				  .sample_period = 1), -EINVAL, "access");
	KUNIT_EXPECT_TRUE(test, GIVES(.type = PERF_TYPE_SOFTWARE, .address = code,
				      .config = PERF_COUNT_SW_CPU_CLOCK));
	KUNIT_EXPECT_FALSE(test, GIVES(.type = PERF_TYPE_SOFTWARE, .address = code,
				       .config = PERF_COUNT_SW_DUMMY));
	KUNIT_EXPECT_TRUE(test, GIVES(.type = PERF_TYPE_HARDWARE, .address = code));
	KUNIT_EXPECT_EQ(test, sample_type(ATTR(.address = code), true), PERF_SAMPLE_IP);
}

static void damon_perf_test_branch_rules(struct kunit *test)
{
	struct perf_event_attr out;

	damon_perf_build_attr(ATTR(.address = DAMON_PERF_ADDRESS_BRANCH), false, &out);
	KUNIT_EXPECT_EQ(test, out.sample_type, PERF_SAMPLE_IP | PERF_SAMPLE_BRANCH_STACK);
	KUNIT_EXPECT_TRUE(test, out.branch_sample_type & PERF_SAMPLE_BRANCH_ANY);
	/* perf_sample_save_brstack() cuts the stack to this. */
	KUNIT_EXPECT_GE(test, out.sample_max_stack, 32);
}

static void damon_perf_test_page_size_rules(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, sample_type(ATTR(.page_size = true), false),
			PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_PAGE_SIZE);
}

static struct kunit_case damon_perf_rules_test_cases[] = {
	KUNIT_CASE(damon_perf_test_rates),
	KUNIT_CASE(damon_perf_test_attributes),
	KUNIT_CASE(damon_perf_test_probe_weight),
	KUNIT_CASE(damon_perf_test_callers_credentials),
	KUNIT_CASE(damon_perf_test_gives_address),
	KUNIT_CASE(damon_perf_test_steady_events),
	KUNIT_CASE(damon_perf_test_build_attr),
	KUNIT_CASE(damon_perf_test_paddr_asks_for_both_addresses),
	KUNIT_CASE(damon_perf_test_access_rules),
	KUNIT_CASE(damon_perf_test_code_rules),
	KUNIT_CASE(damon_perf_test_branch_rules),
	KUNIT_CASE(damon_perf_test_page_size_rules),
	{}
};

static struct kunit_suite damon_perf_rules_test_suite = {
	.name = "damon-perf-rules",
	.init = damon_perf_rules_test_init,
	.test_cases = damon_perf_rules_test_cases,
};

kunit_test_suite(damon_perf_rules_test_suite);
