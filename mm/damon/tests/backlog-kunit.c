// SPDX-License-Identifier: GPL-2.0
/* Tests of what becomes of reports while kdamond is away. */

#include <linux/delay.h>
#include <linux/sizes.h>

#include "context.h"
#include "synthetic.h"

#define RING	DAMON_REPORT_RING_SIZE

/* A feed that no kdamond drains, and the events that reach each of two addresses. */
struct fixture {
	struct damon_ctx *ctx;
	struct damon_feed *feed;
	u64 events[2], nr;
};

static struct damon_ctx *synthetic_ctx(struct kunit *test)
{
	struct damon_ctx *ctx = new_ctx(test, DAMON_OPS_PADDR);

	new_target(test, ctx, 0, SZ_1M);
	damon_add_event(ctx, new_event(test, 0, 1), &damon_synthetic_source);
	return ctx;
}

static struct fixture *new_fixture(struct kunit *test)
{
	struct fixture *f = zalloc(test, sizeof(*f));

	f->ctx = synthetic_ctx(test);
	KUNIT_ASSERT_EQ(test, damon_plan_build(f->ctx, NULL), 0);
	f->feed = event_of(f->ctx)->feed;
	test->priv = f;
	return f;
}

static void queue(struct fixture *f, int nr, u64 addr, u32 period)
{
	struct damon_access_report report = { .addr = addr, .period = period };

	guard(preempt)();
	while (nr--)
		damon_report_access(this_cpu_ptr(f->feed->rings), &report);
}

static void count(struct damon_feed *feed, struct damon_ctx *ctx, const struct damon_spaces *spaces,
		  struct damon_report_ring *ring, unsigned long head)
{
	struct fixture *f = current->kunit_test->priv;

	for (unsigned long pos = ring->tail; pos != head; pos++, f->nr++) {
		struct damon_access_report *report = damon_report_ring_slot(ring, pos);

		f->events[report->addr] += report->period;
	}
}

static void fill(struct fixture *f)
{
	guard(mutex)(&f->feed->backlog.lock);
	damon_backlog_fill(f->feed);
}

static void drain(struct fixture *f)
{
	guard(mutex)(&f->feed->backlog.lock);
	damon_backlog_drain(f->feed, f->ctx, NULL, count);
}

static void damon_backlog_test_full_ring_keeps_its_events(struct kunit *test)
{
	struct fixture *f = new_fixture(test);

	queue(f, RING * 5 / 2, 0, 1);
	fill(f);
	/* The loss is made up for once. */
	queue(f, RING, 1, 1);
	fill(f);
	drain(f);
	KUNIT_EXPECT_EQ(test, f->nr, 2 * RING);
	KUNIT_EXPECT_EQ(test, f->events[0], RING * 5 / 2);
	KUNIT_EXPECT_EQ(test, f->events[1], RING);
}

static void damon_backlog_test_full_backlog_keeps_its_events(struct kunit *test)
{
	const u64 rounds = 3 * DAMON_BACKLOG_MAX / 1000;
	struct fixture *f = new_fixture(test);

	for (int i = 0; i < rounds; i++) {
		for (int j = 0; j < 1000; j++)
			queue(f, 1, j % 2, j % 2 ? 30 : 10);
		fill(f);
	}
	KUNIT_EXPECT_EQ(test, f->feed->backlog.size, DAMON_BACKLOG_MAX);
	drain(f);
	KUNIT_EXPECT_EQ(test, f->nr + f->feed->drained.nr_lost, rounds * 1000);
	KUNIT_EXPECT_GE(test, f->nr, DAMON_BACKLOG_MAX / 2);
	KUNIT_EXPECT_EQ(test, f->events[0] + f->events[1], rounds * 20000);
	/* Chance makes it stray by 0.4%. */
	KUNIT_EXPECT_LE(test, abs_diff(f->events[0], rounds * 5000), rounds * 250);
}

static void damon_backlog_test_idle_rings_are_left_alone(struct kunit *test)
{
	struct fixture *f = new_fixture(test);

	queue(f, 1, 0, 1);
	drain(f);
	KUNIT_EXPECT_EQ(test, cpumask_weight(&f->feed->backlog.rung), 1);
	drain(f);
	KUNIT_EXPECT_TRUE(test, cpumask_empty(&f->feed->backlog.rung));
}

/* In kdamond, as a slow scheme.  Each ringful waits until another has taken the last. */
static int stay_away(void *ctx)
{
	struct damon_feed *feed = event_of(ctx)->feed;
	unsigned long end = jiffies + 10 * HZ;

	for (int i = 1; i <= 3; i++) {
		damon_synthetic_access(0, PAGE_SIZE, RING);
		while (time_before(jiffies, end)) {
			msleep(20);
			guard(mutex)(&feed->backlog.lock);
			if (feed->backlog.nr == i * RING)
				break;
		}
	}
	return 0;
}

static void damon_backlog_test_slow_scheme_costs_no_sample(struct kunit *test)
{
	struct damon_ctx *ctx = start(test, synthetic_ctx(test));

	call(test, ctx, stay_away, ctx);
	KUNIT_EXPECT_EQ(test, credited(test, ctx), 3 * RING);
}

static struct kunit_case damon_backlog_test_cases[] = {
	KUNIT_CASE(damon_backlog_test_full_ring_keeps_its_events),
	KUNIT_CASE_ATTR(damon_backlog_test_full_backlog_keeps_its_events,
			{ .speed = KUNIT_SPEED_VERY_SLOW }),
	KUNIT_CASE(damon_backlog_test_idle_rings_are_left_alone),
	KUNIT_CASE_SLOW(damon_backlog_test_slow_scheme_costs_no_sample),
	{}
};

static struct kunit_suite damon_backlog_test_suite = {
	.name = "damon-backlog",
	.test_cases = damon_backlog_test_cases,
};

kunit_test_suite(damon_backlog_test_suite);
