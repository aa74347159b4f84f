/* SPDX-License-Identifier: GPL-2.0 */
/* Contexts with events, for tests: building them, and running their kdamonds. */

#ifndef _DAMON_TESTS_CONTEXT_H
#define _DAMON_TESTS_CONTEXT_H

#include <kunit/test.h>

#include "../plan.h"

static inline void *zalloc(struct kunit *test, size_t size)
{
	void *p = kunit_kzalloc(test, size, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, p);
	return p;
}

static inline void destroy_ctx(void *data)
{
	struct damon_ctx *ctx = data;

	damon_stop(&ctx, 1);
	damon_destroy_ctx(ctx);
}

/* Its operations have an @id, and do nothing. */
static inline struct damon_ctx *new_ctx(struct kunit *test, enum damon_ops_id id)
{
	struct damon_ctx *ctx = damon_new_ctx();

	KUNIT_ASSERT_NOT_NULL(test, ctx);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, destroy_ctx, ctx), 0);
	ctx->ops.id = id;
	return ctx;
}

static inline struct damon_target *new_target(struct kunit *test, struct damon_ctx *ctx,
					      unsigned long start, unsigned long end)
{
	struct damon_addr_range range = { start, end };
	struct damon_target *t = damon_new_target();

	KUNIT_ASSERT_NOT_NULL(test, t);
	damon_add_target(ctx, t);
	KUNIT_ASSERT_EQ(test, damon_set_regions(t, &range, 1, ctx->min_region_sz), 0);
	return t;
}

static inline struct damon_perf_event *new_event(struct kunit *test, u64 config, u64 period)
{
	struct damon_perf_event *event = damon_new_perf_event();

	KUNIT_ASSERT_NOT_NULL(test, event);
	event->attr.config = config;
	event->attr.sample_period = period;
	return event;
}

/* Not to be kept over a commit. */
static inline struct damon_perf_event *event_of(struct damon_ctx *ctx)
{
	return list_first_entry(&ctx->perf_events, struct damon_perf_event, list);
}

/* When this returns, kdamond has also acted on all that it was told before. */
static inline int call(struct kunit *test, struct damon_ctx *ctx, int (*fn)(void *), void *data)
{
	struct damon_call_control control = { .fn = fn, .data = data };

	KUNIT_ASSERT_EQ(test, damon_call(ctx, &control), 0);
	return control.return_code;
}

static inline int update_stats(void *ctx)
{
	damon_update_perf_events_stats(ctx);
	return 0;
}

/* The first event's, which must add up. */
static inline struct damon_perf_event_stats *stats(struct kunit *test, struct damon_ctx *ctx)
{
	struct damon_report_stats *reports = &event_of(ctx)->stats.reports;

	if (damon_is_running(ctx))
		call(test, ctx, update_stats, ctx);
	KUNIT_EXPECT_EQ(test, reports->nr_samples, reports->nr_credited + reports->nr_lost +
			reports->nr_unusable + reports->nr_unmatched);
	return &event_of(ctx)->stats;
}

static inline u64 credited(struct kunit *test, struct damon_ctx *ctx)
{
	return stats(test, ctx)->reports.nr_credited;
}

static inline struct damon_ctx *start(struct kunit *test, struct damon_ctx *ctx)
{
	int err = damon_start(&ctx, 1, false);

	if (err == -EBUSY && damon_nr_running_ctxs())
		kunit_skip(test, "DAMON is in use");
	KUNIT_ASSERT_EQ(test, err, 0);
	call(test, ctx, update_stats, ctx);
	return ctx;
}

static inline int commit_fn(void *data)
{
	struct damon_ctx **ctxs = data;

	return damon_commit_ctx(ctxs[0], ctxs[1]);
}

static inline int commit(struct kunit *test, struct damon_ctx *dst, struct damon_ctx *src)
{
	struct damon_ctx *ctxs[] = { dst, src };
	int err = call(test, dst, commit_fn, ctxs);

	call(test, dst, update_stats, dst);
	return err;
}

#endif /* _DAMON_TESTS_CONTEXT_H */
