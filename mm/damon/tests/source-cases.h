/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The life of a running context, as a suite that each source must pass.
 *
 * The file that includes this defines SOURCE_NAME, the configs EVENT, OTHER_EVENT
 * and NO_EVENT, add_event(), and fire_at(), which raises an event at a kernel
 * address.  The machine may add samples, but none in the monitored page.
 */

#include <linux/io.h>

#include "context.h"

static int source_test_init(struct kunit *test)
{
	if (damon_nr_running_ctxs())
		kunit_skip(test, "DAMON is in use");
	test->priv = zalloc(test, PAGE_SIZE);
	return 0;
}

static void fire(struct kunit *test, int nr)
{
	guard(migrate)();
	fire_at(EVENT, test->priv, nr);
}

/* Monitors the test's page, with an event unless @period is zero. */
static struct damon_ctx *page_ctx(struct kunit *test, u64 config, u64 period)
{
	struct damon_ctx *ctx = new_ctx(test, DAMON_OPS_PADDR);

	new_target(test, ctx, virt_to_phys(test->priv), virt_to_phys(test->priv) + PAGE_SIZE);
	if (period)
		add_event(test, ctx, config, period);
	return ctx;
}

static void damon_source_test_counts_every_sample(struct kunit *test)
{
	struct damon_ctx *ctx = start(test, page_ctx(test, EVENT, 1));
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
static int flood(void *test)
{
	fire(test, DAMON_REPORT_RING_SIZE + 10);
	return 0;
}

static void damon_source_test_full_ring_is_counted(struct kunit *test)
{
	struct damon_ctx *ctx = start(test, page_ctx(test, EVENT, 1));

	disable_delayed_work_sync(&event_of(ctx)->feed->backlog.work);
	call(test, ctx, flood, test);
	KUNIT_EXPECT_GE(test, stats(test, ctx)->reports.nr_lost, 10);
	KUNIT_EXPECT_GT(test, credited(test, ctx), DAMON_REPORT_RING_SIZE / 2);
}

static void damon_source_test_stop_keeps_stats_only(struct kunit *test)
{
	struct damon_ctx *ctx = start(test, page_ctx(test, EVENT, 1));

	fire(test, 10);
	damon_stop(&ctx, 1);
	fire(test, 10);
	KUNIT_EXPECT_EQ(test, credited(test, ctx), 10);
	KUNIT_EXPECT_EQ(test, stats(test, ctx)->nr_cpus, 0);
	KUNIT_EXPECT_FALSE(test, event_of(ctx)->feed || ctx->sampling || ctx->heat);
}

static void damon_source_test_failed_start_is_undone(struct kunit *test)
{
	struct damon_ctx *ctx = page_ctx(test, EVENT, 1);
	struct damon_perf_event *bad = add_event(test, ctx, NO_EVENT, 1);

	KUNIT_ASSERT_EQ(test, damon_start(&ctx, 1, false), -ENOENT);
	KUNIT_EXPECT_STRNEQ(test, bad->error, "");
	KUNIT_EXPECT_STREQ(test, event_of(ctx)->error, "");
	KUNIT_EXPECT_FALSE(test, event_of(ctx)->feed || damon_is_running(ctx));

	bad->attr.config = OTHER_EVENT;
	start(test, ctx);
	KUNIT_EXPECT_STREQ(test, bad->error, "");
}

static void damon_source_test_too_many_events(struct kunit *test)
{
	struct damon_ctx *ctx = page_ctx(test, 0, 0), *more = page_ctx(test, EVENT, 1);
	struct damon_perf_event *last;

	for (int i = 0; i < DAMON_MAX_PERF_EVENTS; i++) {
		add_event(test, ctx, EVENT, 1);
		last = add_event(test, more, EVENT, 1);
	}
	KUNIT_EXPECT_EQ(test, commit(test, start(test, ctx), more), -E2BIG);
	KUNIT_EXPECT_STRNEQ(test, last->error, "");
}

static void damon_source_test_probe_weight(struct kunit *test)
{
	struct damon_ctx *ctx = page_ctx(test, EVENT, 1);
	struct damon_probe *probe = damon_new_probe();

	KUNIT_ASSERT_NOT_NULL(test, probe);
	damon_add_probe(ctx, probe);
	probe->weight = 1;
	KUNIT_EXPECT_EQ(test, damon_prepare_perf_events(ctx, NULL), -EINVAL);
	KUNIT_EXPECT_NOT_NULL(test, strstr(event_of(ctx)->error, "weight"));
	probe->weight = 0;
	KUNIT_EXPECT_EQ(test, damon_prepare_perf_events(ctx, NULL), 0);
}

static void damon_source_test_commit_keeps_counts(struct kunit *test)
{
	struct damon_ctx *ctx = start(test, page_ctx(test, EVENT, 1));
	struct damon_ctx *same = page_ctx(test, EVENT, 1);

	fire(test, 10);
	KUNIT_ASSERT_EQ(test, commit(test, ctx, same), 0);
	/* Again, and this time checked in the writer, as sysfs does. */
	KUNIT_ASSERT_EQ(test, damon_prepare_perf_events(same, ctx), 0);
	KUNIT_ASSERT_EQ(test, commit(test, ctx, same), 0);
	fire(test, 10);
	KUNIT_EXPECT_EQ(test, credited(test, ctx), 20);
	KUNIT_EXPECT_NULL(test, event_of(same)->feed);

	/* A new rate is set in place.  Each CPU may be part way into a period. */
	KUNIT_ASSERT_EQ(test, commit(test, ctx, page_ctx(test, EVENT, 10)), 0);
	KUNIT_EXPECT_EQ(test, stats(test, ctx)->rate, 10);
	fire(test, 1000);
	KUNIT_EXPECT_LE(test, abs_diff(credited(test, ctx), 120ULL), 2);
}

static void damon_source_test_commit_adds_changes_removes(struct kunit *test)
{
	struct damon_ctx *ctx = start(test, page_ctx(test, 0, 0));

	KUNIT_ASSERT_EQ(test, commit(test, ctx, page_ctx(test, EVENT, 1)), 0);
	fire(test, 10);
	KUNIT_EXPECT_EQ(test, credited(test, ctx), 10);

	KUNIT_ASSERT_EQ(test, commit(test, ctx, page_ctx(test, OTHER_EVENT, 1)), 0);
	fire(test, 10);
	fire_at(OTHER_EVENT, test->priv, 3);
	KUNIT_EXPECT_EQ(test, credited(test, ctx), 3);

	KUNIT_ASSERT_EQ(test, commit(test, ctx, page_ctx(test, 0, 0)), 0);
	KUNIT_EXPECT_TRUE(test, list_empty(&ctx->perf_events) && !ctx->sampling && !ctx->heat);
}

static void damon_source_test_refused_commit_changes_nothing(struct kunit *test)
{
	struct damon_ctx *ctx = start(test, page_ctx(test, EVENT, 1));
	struct damon_ctx *src = page_ctx(test, EVENT, 5), *unused = page_ctx(test, EVENT, 7);
	struct damon_perf_event *bad = add_event(test, src, NO_EVENT, 1);

	src->attrs.max_nr_regions = ctx->attrs.max_nr_regions + 1;
	fire(test, 10);
	KUNIT_EXPECT_EQ(test, commit(test, ctx, src), -ENOENT);
	/* Nor does a good plan that is thrown away. */
	KUNIT_EXPECT_EQ(test, damon_prepare_perf_events(unused, ctx), 0);
	kunit_release_action(test, destroy_ctx, unused);
	fire(test, 10);

	KUNIT_EXPECT_STRNEQ(test, bad->error, "");
	KUNIT_EXPECT_NE(test, ctx->attrs.max_nr_regions, src->attrs.max_nr_regions);
	KUNIT_EXPECT_EQ(test, credited(test, ctx), 20);
	KUNIT_EXPECT_EQ(test, stats(test, ctx)->rate, 1);
}

/* DAMON's modules commit their parameters before they start. */
static void damon_source_test_commit_before_start(struct kunit *test)
{
	struct damon_ctx *ctx = page_ctx(test, 0, 0);

	KUNIT_ASSERT_EQ(test, damon_commit_ctx(ctx, page_ctx(test, EVENT, 1)), 0);
	KUNIT_EXPECT_NULL(test, event_of(ctx)->feed);
	start(test, ctx);
	fire(test, 10);
	KUNIT_EXPECT_EQ(test, credited(test, ctx), 10);
}

static void damon_source_test_pause_stops_the_feeds(struct kunit *test)
{
	struct damon_ctx *ctx = start(test, page_ctx(test, EVENT, 1));
	struct damon_ctx *src = page_ctx(test, EVENT, 1);
	u64 nr_samples;

	fire(test, 5);
	src->pause = true;
	KUNIT_ASSERT_EQ(test, commit(test, ctx, src), 0);
	nr_samples = stats(test, ctx)->reports.nr_samples;
	fire(test, 10);
	KUNIT_EXPECT_EQ(test, stats(test, ctx)->reports.nr_samples, nr_samples);
	KUNIT_EXPECT_EQ(test, stats(test, ctx)->nr_cpus, 0);

	src->pause = false;
	KUNIT_ASSERT_EQ(test, commit(test, ctx, src), 0);
	fire(test, 3);
	KUNIT_EXPECT_EQ(test, credited(test, ctx), 8);
}

static struct kunit_case damon_source_test_cases[] = {
	KUNIT_CASE(damon_source_test_counts_every_sample),
	KUNIT_CASE(damon_source_test_full_ring_is_counted),
	KUNIT_CASE(damon_source_test_stop_keeps_stats_only),
	KUNIT_CASE(damon_source_test_failed_start_is_undone),
	KUNIT_CASE(damon_source_test_too_many_events),
	KUNIT_CASE(damon_source_test_probe_weight),
	KUNIT_CASE(damon_source_test_commit_keeps_counts),
	KUNIT_CASE(damon_source_test_commit_adds_changes_removes),
	KUNIT_CASE(damon_source_test_refused_commit_changes_nothing),
	KUNIT_CASE(damon_source_test_commit_before_start),
	KUNIT_CASE(damon_source_test_pause_stops_the_feeds),
	{}
};

static struct kunit_suite damon_source_test_suite = {
	.name = "damon-source-" SOURCE_NAME,
	.init = source_test_init,
	.test_cases = damon_source_test_cases,
	.attr.speed = KUNIT_SPEED_SLOW,
};
