// SPDX-License-Identifier: GPL-2.0
/*
 * DAMON Perf Samples: Tests of the Kernel API, with Running kdamonds
 *
 * The event is a software event that the tests raise themselves, with an
 * address in a page of their own.  Real faults may add samples, but none that
 * is credited.
 */

#include <kunit/test.h>
#include <linux/io.h>

#include "../perf-source.h"

#define EVENT		PERF_COUNT_SW_PAGE_FAULTS_MAJ
#define OTHER_EVENT	PERF_COUNT_SW_PAGE_FAULTS_MIN

static int damon_perf_test_init(struct kunit *test)
{
	if (damon_nr_running_ctxs())
		kunit_skip(test, "DAMON is in use");
	test->priv = kunit_kzalloc(test, PAGE_SIZE, GFP_KERNEL);
	return test->priv ? 0 : -ENOMEM;
}

static void fire_at(u32 config, void *addr, int nr)
{
	struct pt_regs regs = {};

	perf_fetch_caller_regs(&regs);
	while (nr--)
		__perf_sw_event(config, 1, &regs, (unsigned long)addr);
}

static void fire(struct kunit *test, int nr)
{
	fire_at(EVENT, test->priv, nr);
}

static void destroy_ctx(void *data)
{
	struct damon_ctx *ctx = data;

	if (damon_is_running(ctx))
		damon_stop(&ctx, 1);
	damon_destroy_ctx(ctx);
}

/* Monitors the test's page, with no event yet. */
static struct damon_ctx *new_ctx(struct kunit *test)
{
	struct damon_addr_range page = { virt_to_phys(test->priv) };
	struct damon_ctx *ctx = damon_new_ctx();
	struct damon_target *t;

	KUNIT_ASSERT_NOT_NULL(test, ctx);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, destroy_ctx, ctx), 0);
	KUNIT_ASSERT_EQ(test, damon_select_ops(ctx, DAMON_OPS_PADDR), 0);
	t = damon_new_target();
	KUNIT_ASSERT_NOT_NULL(test, t);
	damon_add_target(ctx, t);
	page.end = page.start + PAGE_SIZE;
	KUNIT_ASSERT_EQ(test, damon_set_regions(t, &page, 1, ctx->min_region_sz), 0);
	return ctx;
}

static struct damon_perf_event *add_event(struct kunit *test, struct damon_ctx *ctx,
					  u64 config, u64 period)
{
	struct damon_perf_event *event = damon_new_perf_event();

	KUNIT_ASSERT_NOT_NULL(test, event);
	event->attr.type = PERF_TYPE_SOFTWARE;
	event->attr.config = config;
	event->attr.sample_period = period;
	damon_add_perf_event(ctx, event);
	return event;
}

static struct damon_ctx *new_sampling_ctx(struct kunit *test, u64 config, u64 period)
{
	struct damon_ctx *ctx = new_ctx(test);

	add_event(test, ctx, config, period);
	return ctx;
}

/* Not to be kept over a commit. */
static struct damon_perf_event *event_of(struct damon_ctx *ctx)
{
	return list_first_entry(&ctx->perf_events, struct damon_perf_event, list);
}

static int call(struct kunit *test, struct damon_ctx *ctx, int (*fn)(void *), void *data)
{
	struct damon_call_control control = { .fn = fn, .data = data };

	KUNIT_ASSERT_EQ(test, damon_call(ctx, &control), 0);
	return control.return_code;
}

static int update_stats(void *ctx)
{
	damon_update_perf_events_stats(ctx);
	return 0;
}

/* The first event's, which must add up. */
static struct damon_perf_event_stats *stats(struct kunit *test, struct damon_ctx *ctx)
{
	struct damon_report_stats *reports = &event_of(ctx)->stats.reports;

	if (damon_is_running(ctx))
		call(test, ctx, update_stats, ctx);
	KUNIT_EXPECT_EQ(test, reports->nr_samples, reports->nr_credited + reports->nr_lost +
			reports->nr_unusable + reports->nr_unmatched);
	return &event_of(ctx)->stats;
}

static u64 credited(struct kunit *test, struct damon_ctx *ctx)
{
	return stats(test, ctx)->reports.nr_credited;
}

/* Waits until kdamond has acted on what it was told, which takes a whole loop. */
static void settle(struct kunit *test, struct damon_ctx *ctx)
{
	for (int i = 0; i < 1000 && !ctx->pause; i++) {
		call(test, ctx, update_stats, ctx);
		if (!ctx->sampler || event_of(ctx)->stats.nr_cpus)
			return;
	}
	for (int i = 0; i < 1000 && ctx->pause; i++) {
		if (!stats(test, ctx)->nr_cpus)
			return;
	}
	KUNIT_FAIL(test, "the counters do not follow the context");
}

static struct damon_ctx *start(struct kunit *test, struct damon_ctx *ctx)
{
	KUNIT_ASSERT_EQ(test, damon_start(&ctx, 1, false), 0);
	settle(test, ctx);
	return ctx;
}

static int commit_fn(void *data)
{
	struct damon_ctx **ctxs = data;

	return damon_commit_ctx(ctxs[0], ctxs[1]);
}

static int commit(struct kunit *test, struct damon_ctx *dst, struct damon_ctx *src)
{
	struct damon_ctx *ctxs[] = { dst, src };
	int err = call(test, dst, commit_fn, ctxs);

	settle(test, dst);
	return err;
}

static void damon_perf_test_counts_every_sample(struct kunit *test)
{
	struct damon_ctx *ctx = start(test, new_sampling_ctx(test, EVENT, 1));
	struct damon_perf_event_stats *s;

	fire(test, 100);
	fire_at(EVENT, NULL, 20);
	fire_at(EVENT, ctx, 3);

	s = stats(test, ctx);
	KUNIT_EXPECT_EQ(test, s->reports.nr_credited, 100);
	KUNIT_EXPECT_GE(test, s->reports.nr_unusable, 20);
	KUNIT_EXPECT_GE(test, s->reports.nr_unmatched, 3);
	KUNIT_EXPECT_EQ(test, s->nr_cpus, num_online_cpus());
	KUNIT_EXPECT_EQ(test, s->rate, 1);
	KUNIT_EXPECT_STREQ(test, event_of(ctx)->error, "");
}

/* In kdamond, which cannot drain meanwhile. */
static int flood(void *addr)
{
	guard(migrate)();
	fire_at(EVENT, addr, DAMON_REPORT_RING_SIZE + 10);
	return 0;
}

static void damon_perf_test_full_ring_is_counted(struct kunit *test)
{
	struct damon_ctx *ctx = start(test, new_sampling_ctx(test, EVENT, 1));

	call(test, ctx, flood, test->priv);
	KUNIT_EXPECT_GE(test, stats(test, ctx)->reports.nr_lost, 10);
	KUNIT_EXPECT_GT(test, credited(test, ctx), DAMON_REPORT_RING_SIZE / 2);
}

static void damon_perf_test_stop_keeps_stats_only(struct kunit *test)
{
	struct damon_ctx *ctx = start(test, new_sampling_ctx(test, EVENT, 1));

	fire(test, 10);
	damon_stop(&ctx, 1);
	fire(test, 10);
	KUNIT_EXPECT_EQ(test, credited(test, ctx), 10);
	KUNIT_EXPECT_EQ(test, stats(test, ctx)->nr_cpus, 0);
	KUNIT_EXPECT_NULL(test, event_of(ctx)->listener);
	KUNIT_EXPECT_NULL(test, ctx->heat);
}

static void damon_perf_test_failed_start_is_undone(struct kunit *test)
{
	struct damon_ctx *ctx = new_sampling_ctx(test, EVENT, 1);
	struct damon_perf_event *bad = add_event(test, ctx, 0, 1);

	bad->attr.type = INT_MAX;
	KUNIT_ASSERT_EQ(test, damon_start(&ctx, 1, false), -ENOENT);
	KUNIT_EXPECT_STRNEQ(test, bad->error, "");
	KUNIT_EXPECT_STREQ(test, event_of(ctx)->error, "");
	KUNIT_EXPECT_NULL(test, event_of(ctx)->listener);
	KUNIT_EXPECT_FALSE(test, damon_is_running(ctx));

	/* A clock has no data address. */
	bad->attr.type = PERF_TYPE_SOFTWARE;
	bad->attr.config = PERF_COUNT_SW_CPU_CLOCK;
	bad->attr.sample_period = NSEC_PER_SEC;
	KUNIT_ASSERT_EQ(test, damon_start(&ctx, 1, false), -EOPNOTSUPP);
	bad->attr.config = OTHER_EVENT;
	start(test, ctx);
	KUNIT_EXPECT_STREQ(test, bad->error, "");
}

static void damon_perf_test_too_many_events(struct kunit *test)
{
	struct damon_ctx *ctx = new_ctx(test), *more = new_ctx(test);
	struct damon_perf_event *last;

	for (int i = 0; i < DAMON_MAX_PERF_EVENTS; i++) {
		add_event(test, ctx, EVENT, 1);
		add_event(test, more, EVENT, 1);
	}
	last = add_event(test, more, EVENT, 1);

	KUNIT_EXPECT_EQ(test, commit(test, start(test, ctx), more), -E2BIG);
	KUNIT_EXPECT_STRNEQ(test, last->error, "");
}

static void damon_perf_test_commit_keeps_counts(struct kunit *test)
{
	struct damon_ctx *ctx = start(test, new_sampling_ctx(test, EVENT, 1));
	struct damon_ctx *same = new_sampling_ctx(test, EVENT, 1);

	fire(test, 10);
	KUNIT_ASSERT_EQ(test, commit(test, ctx, same), 0);
	KUNIT_ASSERT_EQ(test, commit(test, ctx, same), 0);
	fire(test, 10);
	KUNIT_EXPECT_EQ(test, credited(test, ctx), 20);
	KUNIT_EXPECT_NULL(test, event_of(same)->listener);

	/* A new rate is set in place.  Each CPU may be part way into a period. */
	KUNIT_ASSERT_EQ(test, commit(test, ctx, new_sampling_ctx(test, EVENT, 10)), 0);
	KUNIT_EXPECT_EQ(test, stats(test, ctx)->rate, 10);
	scoped_guard(migrate)
		fire(test, 1000);
	KUNIT_EXPECT_LE(test, abs_diff(credited(test, ctx), 120ULL), 2);
}

static void damon_perf_test_commit_adds_changes_removes(struct kunit *test)
{
	struct damon_ctx *ctx = start(test, new_ctx(test));

	KUNIT_ASSERT_EQ(test, commit(test, ctx, new_sampling_ctx(test, EVENT, 1)), 0);
	fire(test, 10);
	KUNIT_EXPECT_EQ(test, credited(test, ctx), 10);

	KUNIT_ASSERT_EQ(test, commit(test, ctx, new_sampling_ctx(test, OTHER_EVENT, 1)), 0);
	fire(test, 10);
	fire_at(OTHER_EVENT, test->priv, 3);
	KUNIT_EXPECT_EQ(test, credited(test, ctx), 3);

	KUNIT_ASSERT_EQ(test, commit(test, ctx, new_ctx(test)), 0);
	KUNIT_EXPECT_TRUE(test, list_empty(&ctx->perf_events));
	KUNIT_EXPECT_NULL(test, ctx->heat);
}

static void damon_perf_test_refused_commit_changes_nothing(struct kunit *test)
{
	struct damon_ctx *ctx = start(test, new_sampling_ctx(test, EVENT, 1));
	struct damon_ctx *src = new_sampling_ctx(test, EVENT, 5);
	struct damon_perf_event *bad = add_event(test, src, PERF_COUNT_SW_MAX, 1);

	src->attrs.max_nr_regions = ctx->attrs.max_nr_regions + 1;
	fire(test, 10);
	KUNIT_EXPECT_EQ(test, commit(test, ctx, src), -ENOENT);
	fire(test, 10);

	KUNIT_EXPECT_STRNEQ(test, bad->error, "");
	KUNIT_EXPECT_NE(test, ctx->attrs.max_nr_regions, src->attrs.max_nr_regions);
	KUNIT_EXPECT_EQ(test, credited(test, ctx), 20);
	KUNIT_EXPECT_EQ(test, stats(test, ctx)->rate, 1);
}

/* DAMON's modules commit their parameters before they start. */
static void damon_perf_test_commit_before_start(struct kunit *test)
{
	struct damon_ctx *ctx = new_ctx(test);

	KUNIT_ASSERT_EQ(test, damon_commit_ctx(ctx, new_sampling_ctx(test, EVENT, 1)), 0);
	KUNIT_EXPECT_NULL(test, event_of(ctx)->listener);
	start(test, ctx);
	fire(test, 10);
	KUNIT_EXPECT_EQ(test, credited(test, ctx), 10);
}

static void damon_perf_test_pause_stops_the_counters(struct kunit *test)
{
	struct damon_ctx *ctx = start(test, new_sampling_ctx(test, EVENT, 1));
	struct damon_ctx *src = new_sampling_ctx(test, EVENT, 1);
	u64 nr_samples;

	src->pause = true;
	KUNIT_ASSERT_EQ(test, commit(test, ctx, src), 0);
	nr_samples = stats(test, ctx)->reports.nr_samples;
	fire(test, 10);
	KUNIT_EXPECT_EQ(test, stats(test, ctx)->reports.nr_samples, nr_samples);

	src->pause = false;
	KUNIT_ASSERT_EQ(test, commit(test, ctx, src), 0);
	fire(test, 3);
	KUNIT_EXPECT_EQ(test, credited(test, ctx), 3);
}

static void damon_perf_test_sharing(struct kunit *test)
{
	struct damon_ctx *slow = start(test, new_sampling_ctx(test, EVENT, 100));
	struct damon_ctx *fast = start(test, new_sampling_ctx(test, EVENT, 1));
	struct damon_ctx *other = start(test, new_sampling_ctx(test, OTHER_EVENT, 1));
	struct damon_perf_source *source = event_of(slow)->listener->source;

	KUNIT_EXPECT_PTR_EQ(test, event_of(fast)->listener->source, source);
	KUNIT_EXPECT_PTR_NE(test, event_of(other)->listener->source, source);
	fire(test, 10);
	KUNIT_EXPECT_EQ(test, credited(test, slow), 10);
	KUNIT_EXPECT_EQ(test, credited(test, fast), 10);
	KUNIT_EXPECT_EQ(test, credited(test, other), 0);

	/* The one that is left runs on, at its own rate. */
	damon_stop(&fast, 1);
	KUNIT_EXPECT_EQ(test, stats(test, slow)->rate, 100);
	scoped_guard(migrate)
		fire(test, 1000);
	KUNIT_EXPECT_LE(test, abs_diff(credited(test, slow), 20ULL), 2);
}

static long fire_once(void *test)
{
	fire(test, 1);
	return 0;
}

static void damon_perf_test_cpus_are_per_context(struct kunit *test)
{
	struct damon_ctx *one = new_sampling_ctx(test, EVENT, 1);
	struct damon_ctx *all = start(test, new_sampling_ctx(test, EVENT, 1));
	int cpu;

	cpumask_set_cpu(cpumask_first(cpu_online_mask), &event_of(one)->attr.cpus);
	start(test, one);
	for_each_online_cpu(cpu)
		work_on_cpu(cpu, fire_once, test);

	KUNIT_EXPECT_EQ(test, credited(test, all), num_online_cpus());
	KUNIT_EXPECT_EQ(test, credited(test, one), 1);
	KUNIT_EXPECT_EQ(test, stats(test, one)->nr_cpus, 1);
}

static struct kunit_case damon_perf_test_cases[] = {
	KUNIT_CASE(damon_perf_test_counts_every_sample),
	KUNIT_CASE(damon_perf_test_full_ring_is_counted),
	KUNIT_CASE(damon_perf_test_stop_keeps_stats_only),
	KUNIT_CASE(damon_perf_test_failed_start_is_undone),
	KUNIT_CASE(damon_perf_test_too_many_events),
	KUNIT_CASE(damon_perf_test_commit_keeps_counts),
	KUNIT_CASE(damon_perf_test_commit_adds_changes_removes),
	KUNIT_CASE(damon_perf_test_refused_commit_changes_nothing),
	KUNIT_CASE(damon_perf_test_commit_before_start),
	KUNIT_CASE(damon_perf_test_pause_stops_the_counters),
	KUNIT_CASE(damon_perf_test_sharing),
	KUNIT_CASE(damon_perf_test_cpus_are_per_context),
	{}
};

static struct kunit_suite damon_perf_test_suite = {
	.name = "damon-perf",
	.init = damon_perf_test_init,
	.test_cases = damon_perf_test_cases,
	.attr.speed = KUNIT_SPEED_SLOW,
};

kunit_test_suite(damon_perf_test_suite);
