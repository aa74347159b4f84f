// SPDX-License-Identifier: GPL-2.0
/* Tests of real kdamonds that the synthetic source feeds. */

#include <linux/io.h>
#include <linux/sizes.h>

#include "../sampling.h"
#include "context.h"
#include "synthetic.h"

#define SOURCE_NAME	"synthetic"
enum { EVENT, OTHER_EVENT, NO_EVENT };

static struct damon_perf_event *add_event(struct kunit *test, struct damon_ctx *ctx,
					  u64 config, u64 period)
{
	struct damon_perf_event *event = new_event(test, config, period);

	damon_add_event(ctx, event, &damon_synthetic_source);
	return event;
}

static void fire_at(u64 config, void *addr, int nr)
{
	damon_synthetic_access(config, addr ? virt_to_phys(addr) : 0, nr);
}

#include "source-cases.h"

/* Of 64 MiB, samples see the one around SAMPLED, and page tables the quarter around MARKED. */
#define SAMPLED		(SZ_8M + SZ_512K)
#define IDLE		SZ_32M
#define MARKED		(SZ_64M - SZ_8M)
#define PERIOD		100000
#define MAX_ACCESSES	10
/* In aggregations, so that a slow machine gets more time. */
#define PATIENCE	300

static struct timer_list load;
static unsigned long nr_fired;

static void load_tick(struct timer_list *timer)
{
	for (int i = 0; i < 10000 / HZ; i++, nr_fired++)
		damon_synthetic_access(EVENT, SAMPLED - SZ_512K + nr_fired * SZ_4K % SZ_1M, PERIOD);
	mod_timer(timer, jiffies + 1);
}

static void stop_load(struct kunit *test)
{
	timer_delete_sync(&load);
}

static int start_load(struct kunit *test)
{
	timer_setup(&load, load_tick, 0);
	mod_timer(&load, jiffies + 1);
	return 0;
}

static unsigned int check_accesses(struct damon_ctx *ctx)
{
	struct damon_target *t;
	struct damon_region *r;

	damon_for_each_target(t, ctx) {
		damon_for_each_region(r, t)
			r->nr_accesses += r->ar.end > MARKED - SZ_8M;
	}
	return MAX_ACCESSES;
}

static struct damon_ctx *memory_ctx(struct kunit *test, bool sampled)
{
	struct damon_ctx *ctx = new_ctx(test, DAMON_OPS_PADDR);

	ctx->ops.check_accesses = check_accesses;
	ctx->attrs.aggr_interval = MAX_ACCESSES * ctx->attrs.sample_interval;
	ctx->attrs.max_nr_regions = 100;
	new_target(test, ctx, 0, SZ_64M);
	if (sampled)
		add_event(test, ctx, EVENT, PERIOD);
	return ctx;
}

enum { BY_SAMPLES = 1, BY_PAGE_TABLES = 2, WRONGLY = 4 };

/* Returns which of the three addresses are hot. */
static int look(void *data)
{
	static const unsigned long addrs[] = { SAMPLED, MARKED, IDLE };
	struct damon_ctx *ctx = data;
	struct damon_target *t = list_first_entry(&ctx->adaptive_targets, typeof(*t), list);
	struct damon_region *r;
	int hot = 0;

	damon_for_each_region(r, t) {
		for (int i = 0; i < ARRAY_SIZE(addrs); i++) {
			if (r->ar.start <= addrs[i] && addrs[i] < r->ar.end &&
			    max(r->nr_accesses, r->last_nr_accesses) > MAX_ACCESSES / 2)
				hot |= BIT(i);
		}
	}
	return hot;
}

/* Waits until just @want is hot, for two aggregations on end.  A call takes an interval. */
static void await(struct kunit *test, struct damon_ctx *ctx, int want)
{
	int hot, streak = 0;

	for (int i = 0; i < PATIENCE * MAX_ACCESSES && streak < 2 * MAX_ACCESSES; i++) {
		hot = call(test, ctx, look, ctx);
		streak = hot == want ? streak + 1 : 0;
	}
	KUNIT_ASSERT_EQ_MSG(test, streak, 2 * MAX_ACCESSES, "hot: %d, wanted: %d", hot, want);
}

static void damon_sampling_test_page_tables_or_samples(struct kunit *test)
{
	struct damon_ctx *ctx = start(test, memory_ctx(test, false));

	await(test, ctx, BY_PAGE_TABLES);
	KUNIT_ASSERT_EQ(test, commit(test, ctx, memory_ctx(test, true)), 0);
	await(test, ctx, BY_SAMPLES);
	KUNIT_ASSERT_EQ(test, commit(test, ctx, memory_ctx(test, false)), 0);
	await(test, ctx, BY_PAGE_TABLES);
}

static void damon_sampling_test_both(struct kunit *test)
{
	struct damon_ctx *ctx = memory_ctx(test, true);

	ctx->perf_attrs.check_page_tables = true;
	await(test, start(test, ctx), BY_SAMPLES | BY_PAGE_TABLES);
	KUNIT_ASSERT_EQ(test, commit(test, ctx, memory_ctx(test, true)), 0);
	await(test, ctx, BY_SAMPLES);
	/* The source may ask for it too. */
	damon_synthetic_claim(event_of(ctx), DAMON_MODE_BOTH);
	await(test, ctx, BY_SAMPLES | BY_PAGE_TABLES);
}

/* A second kdamond, whose silence is honest, shows how long cooling takes. */
static void damon_sampling_test_blind_does_not_cool(struct kunit *test)
{
	struct damon_ctx *blind = start(test, memory_ctx(test, true));
	struct damon_ctx *sound = start(test, memory_ctx(test, true));

	await(test, blind, BY_SAMPLES);
	await(test, sound, BY_SAMPLES);
	damon_synthetic_claim(event_of(blind), DAMON_MODE_BLIND);
	await(test, blind, BY_SAMPLES | BY_PAGE_TABLES);

	stop_load(test);
	await(test, sound, 0);
	await(test, blind, BY_SAMPLES | BY_PAGE_TABLES);
	damon_synthetic_claim(event_of(blind), DAMON_MODE_SAMPLES);
	await(test, blind, 0);
}

/* We stand in for kdamond, and drain so much that the ticks land inside a drain. */
static void damon_sampling_test_adds_up_under_fire(struct kunit *test)
{
	struct damon_ctx *ctx = memory_ctx(test, true);
	unsigned long nr = 0;

	stop_load(test);
	nr_fired = 0;
	KUNIT_ASSERT_EQ(test, damon_sampling_start(ctx), 0);
	damon_sampling_arm(ctx);
	for (start_load(test); READ_ONCE(nr_fired) < 3000; nr += 500) {
		damon_synthetic_access(EVENT, SAMPLED, 500 * PERIOD);
		update_stats(ctx);
		stats(test, ctx);
	}
	stop_load(test);
	damon_sampling_stop(ctx);
	KUNIT_EXPECT_EQ(test, stats(test, ctx)->reports.nr_samples, nr + nr_fired);
}

struct moment {
	struct damon_ctx *ctx;
	unsigned long sleeps, intervals;
	ktime_t time;
};

static int note_moment(void *data)
{
	struct moment *m = data;

	m->sleeps = current->nvcsw;
	m->intervals = m->ctx->passed_sample_intervals;
	m->time = ktime_get();
	return 0;
}

/* At a bounded rate, kdamond sleeps through several intervals, and for all of their time. */
static void damon_sampling_test_few_wakeups(struct kunit *test)
{
	struct damon_ctx *ctx = memory_ctx(test, true);
	struct moment first = { ctx }, last = { ctx };

	event_of(ctx)->attr.freq = true;
	event_of(ctx)->attr.sample_freq = 1000;
	call(test, start(test, ctx), note_moment, &first);
	do {
		call(test, ctx, note_moment, &last);
	} while (last.intervals - first.intervals < 100);
	KUNIT_EXPECT_LT(test, last.sleeps - first.sleeps, 60);
	KUNIT_EXPECT_GE(test, ktime_us_delta(last.time, first.time),
			96 * ctx->attrs.sample_interval);
}

static struct kunit_case damon_sampling_test_cases[] = {
	KUNIT_CASE(damon_sampling_test_page_tables_or_samples),
	KUNIT_CASE(damon_sampling_test_both),
	KUNIT_CASE(damon_sampling_test_blind_does_not_cool),
	KUNIT_CASE(damon_sampling_test_adds_up_under_fire),
	KUNIT_CASE(damon_sampling_test_few_wakeups),
	{}
};

static struct kunit_suite damon_sampling_test_suite = {
	.name = "damon-sampling",
	.init = start_load,
	.exit = stop_load,
	.test_cases = damon_sampling_test_cases,
	.attr.speed = KUNIT_SPEED_SLOW,
};

kunit_test_suites(&damon_source_test_suite, &damon_sampling_test_suite);
