// SPDX-License-Identifier: GPL-2.0
/* Tests of what is asked of perf, and of what is refused. */

#include <kunit/test.h>
#include <linux/cred.h>

#include "../perf.h"

#define ATTR(...)	(&(struct damon_perf_event_attr){ __VA_ARGS__ })

static int check(struct damon_perf_event *event)
{
	return damon_perf_check_event(event, false, true);
}

/* A refusal must be one line that names @mend. */
static void expect_verdict(struct kunit *test, const struct damon_perf_event_attr *attr,
			   int err, const char *mend)
{
	struct damon_perf_event *event = kunit_kzalloc(test, sizeof(*event), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, event);
	event->attr = *attr;
	KUNIT_EXPECT_EQ_MSG(test, check(event), err, "%s", mend);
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
		err = check(event);
	put_cred(nobody);

	KUNIT_EXPECT_EQ(test, err, -EACCES);
	KUNIT_EXPECT_NOT_NULL(test, strstr(event->error, "CAP_PERFMON"));
}

static void damon_perf_test_build_attr(struct kunit *test)
{
	struct damon_perf_event_attr attr = {
		.type = 42, .config = 1, .config1 = 2, .config2 = 3,
		.sample_period = 4, .sample_freq = 5, .precise_ip = 2, .exclude_hv = true,
	};
	struct perf_event_attr out, want;

	/* Nothing else: IBS refuses exclude_* bits that it was not asked for. */
	memset(&want, 0, sizeof(want));
	want.size = sizeof(want);
	want.type = 42;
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

	damon_perf_build_attr(&attr, true, &out);
	KUNIT_EXPECT_EQ(test, out.sample_type, PERF_SAMPLE_ADDR | PERF_SAMPLE_PHYS_ADDR);
}

static struct kunit_case damon_perf_check_test_cases[] = {
	KUNIT_CASE(damon_perf_test_rates),
	KUNIT_CASE(damon_perf_test_attributes),
	KUNIT_CASE(damon_perf_test_callers_credentials),
	KUNIT_CASE(damon_perf_test_build_attr),
	{}
};

static struct kunit_suite damon_perf_check_test_suite = {
	.name = "damon-perf-check",
	.test_cases = damon_perf_check_test_cases,
};

kunit_test_suite(damon_perf_check_test_suite);
