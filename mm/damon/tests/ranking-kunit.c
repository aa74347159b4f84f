// SPDX-License-Identifier: GPL-2.0
/* Tests of the heat in real units: a region's rate, the filter on it, and the ranking. */

#include <kunit/test.h>
#include <linux/pid_namespace.h>
#include <linux/prandom.h>
#include <linux/sizes.h>

#include "../heat/heat.h"
#include "../plan.h"
#include "../ranking.h"
#include "../sampling.h"

/* In bytes.  Three quarters of the events are in HOT, and the rest anywhere. */
#define BASE		SZ_1G
#define SIZE		SZ_64M
#define HOT		(BASE + SZ_16M)
#define HOT_SIZE	SZ_4M

#define PERIOD		1000
#define SAMPLES_PER_SEC	4000
#define TOTAL_RATE	(PERIOD * SAMPLES_PER_SEC)
#define HOT_RATE	(TOTAL_RATE / 4 * 3 + TOTAL_RATE / 4 / (SIZE / HOT_SIZE))

static void ranking_expect_near(struct kunit *test, u64 got, unsigned long want)
{
	KUNIT_EXPECT_GE(test, got, want / 100 * 85);
	KUNIT_EXPECT_LE(test, got, want / 100 * 115);
}

static void ranking_free_ctx(void *data)
{
	struct damon_ctx *ctx = data;

	damon_heat_free(ctx->heat);
	ctx->heat = NULL;
	ctx->sampling = NULL;
	damon_destroy_ctx(ctx);
}

static struct damon_ctx *ranking_ctx(struct kunit *test, unsigned long addr_unit)
{
	struct damon_ctx *ctx = damon_new_ctx();

	KUNIT_ASSERT_NOT_NULL(test, ctx);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, ranking_free_ctx, ctx), 0);
	ctx->ops.id = DAMON_OPS_PADDR;
	ctx->addr_unit = addr_unit;
	ctx->min_region_sz = SZ_4K / addr_unit;
	return ctx;
}

static struct damon_target *ranking_target(struct kunit *test, struct damon_ctx *ctx)
{
	struct damon_addr_range range = { BASE / ctx->addr_unit, (BASE + SIZE) / ctx->addr_unit };
	struct damon_target *t = damon_new_target();

	KUNIT_ASSERT_NOT_NULL(test, t);
	damon_add_target(ctx, t);
	KUNIT_ASSERT_EQ(test, damon_set_regions(t, &range, 1, ctx->min_region_sz), 0);
	return t;
}

/* Samples @t for three seconds. */
static void ranking_run(struct kunit *test, struct damon_ctx *ctx, struct damon_target *t)
{
	struct rnd_state rnd;

	ctx->heat = damon_heat_new();
	KUNIT_ASSERT_NOT_NULL(test, ctx->heat);
	damon_heat_regions_changed(ctx);
	prandom_seed_state(&rnd, 1);
	for (int i = 1; i <= 3 * SAMPLES_PER_SEC; i++) {
		u32 random = prandom_u32_state(&rnd);
		unsigned long addr = i % 4 ? HOT + random % HOT_SIZE : BASE + random % SIZE;

		KUNIT_ASSERT_EQ(test, damon_heat_add(ctx, t, addr / ctx->addr_unit, PERIOD), 0);
		if (!(i % (SAMPLES_PER_SEC / 10)))
			__damon_heat_aggregate(ctx, SIZE / ctx->addr_unit, false,
					       USEC_PER_SEC / 10);
	}
}

/* Returns the region that holds @addr. */
static struct damon_region *ranking_region(struct kunit *test, struct damon_ctx *ctx,
					   struct damon_target *t, unsigned long addr)
{
	struct damon_region *r;

	damon_for_each_region(r, t) {
		if (addr / ctx->addr_unit < r->ar.end)
			return r;
	}
	KUNIT_FAIL_AND_ABORT(test, "no region at %lx", addr);
	return NULL;
}

static const unsigned long ranking_units[] = { 1, 64, SZ_4K };

static void ranking_unit_desc(const unsigned long *unit, char *desc)
{
	snprintf(desc, KUNIT_PARAM_DESC_SIZE, "addr_unit %lu", *unit);
}

KUNIT_ARRAY_PARAM(ranking_unit, ranking_units, ranking_unit_desc);

static void regions_have_their_rates(struct kunit *test)
{
	struct damon_ctx *ctx = ranking_ctx(test, *(const unsigned long *)test->param_value);
	struct damon_target *t = ranking_target(test, ctx);
	u64 total = 0, hot = 0;
	struct damon_region *r;

	KUNIT_EXPECT_EQ(test, damon_events_per_sec(ctx, t, damon_first_region(t)), 0);
	ranking_run(test, ctx, t);
	damon_for_each_region(r, t) {
		total += damon_events_per_sec(ctx, t, r);
		if ((r->ar.start + r->ar.end) / 2 * ctx->addr_unit - HOT < HOT_SIZE)
			hot += damon_events_per_sec(ctx, t, r);
	}
	ranking_expect_near(test, total, TOTAL_RATE);
	ranking_expect_near(test, hot, HOT_RATE);
}

static void filter_is_per_mib(struct kunit *test)
{
	struct damon_ctx *ctx = ranking_ctx(test, *(const unsigned long *)test->param_value);
	struct damon_target *t = ranking_target(test, ctx);
	unsigned long per_mib = HOT_RATE / (HOT_SIZE / SZ_1M);
	struct damos_filter filter = {
		.matching = true,
		.sz_range = { per_mib / 4 * 3, per_mib / 4 * 5 },
	};
	struct damon_region *hot, *cold;

	ranking_run(test, ctx, t);
	hot = ranking_region(test, ctx, t, HOT + HOT_SIZE / 2);
	cold = ranking_region(test, ctx, t, BASE);
	KUNIT_EXPECT_TRUE(test, damos_rate_filter_match(ctx, t, hot, &filter));
	KUNIT_EXPECT_FALSE(test, damos_rate_filter_match(ctx, t, cold, &filter));

	/* As a quota or an address filter does, between two aggregations. */
	KUNIT_ASSERT_EQ(test, damon_split_region_at(t, hot, ALIGN_DOWN(damon_sz_region(hot) / 3,
								       ctx->min_region_sz)), 0);
	KUNIT_EXPECT_TRUE(test, damos_rate_filter_match(ctx, t, hot, &filter));
	KUNIT_EXPECT_TRUE(test, damos_rate_filter_match(ctx, t, damon_next_region(hot), &filter));

	filter.matching = false;
	KUNIT_EXPECT_FALSE(test, damos_rate_filter_match(ctx, t, hot, &filter));
	KUNIT_EXPECT_TRUE(test, damos_rate_filter_match(ctx, t, cold, &filter));
}

static void ranking_expect_none_pass(struct kunit *test, struct damon_ctx *ctx,
				     struct damon_target *t)
{
	for (int i = 0; i < 4; i++) {
		struct damos_filter filter = {
			.matching = i & 1,
			.allow = i & 2,
			.sz_range = { 0, ULONG_MAX },
		};

		KUNIT_EXPECT_EQ(test, !filter.allow,
				damos_rate_filter_match(ctx, t, damon_first_region(t), &filter));
	}
}

static void unknown_rate_passes_no_filter(struct kunit *test)
{
	struct damon_sampling *sampling = kunit_kzalloc(test, sizeof(*sampling), GFP_KERNEL);
	struct damon_ctx *ctx = ranking_ctx(test, 1);
	struct damon_target *t = ranking_target(test, ctx);

	KUNIT_ASSERT_NOT_NULL(test, sampling);
	ranking_expect_none_pass(test, ctx, t);
	ranking_run(test, ctx, t);
	sampling->mode = DAMON_MODE_BLIND;
	ctx->sampling = sampling;
	ranking_expect_none_pass(test, ctx, t);
}

/* Until the next aggregation, hot memory would read as cold. */
static void rate_without_a_summary_passes_no_filter(struct kunit *test)
{
	struct damon_ctx *ctx = ranking_ctx(test, 1);
	struct damon_target *t = ranking_target(test, ctx);

	ranking_run(test, ctx, t);
	ranking_expect_none_pass(test, ctx, ranking_target(test, ctx));

	/* As after an exec, before and after the first sample. */
	damon_heat_free_target(t);
	ranking_expect_none_pass(test, ctx, t);
	KUNIT_ASSERT_EQ(test, damon_heat_add(ctx, t, HOT, PERIOD), 0);
	ranking_expect_none_pass(test, ctx, t);
}

KUNIT_DEFINE_ACTION_WRAPPER(ranking_free, damon_ranking_free, struct damon_ranking *);

static struct damon_ranking *ranking_new(struct kunit *test)
{
	struct damon_ranking *ranking = kunit_kzalloc(test, sizeof(*ranking), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, ranking);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, ranking_free, ranking), 0);
	return ranking;
}

static void ranking_is_in_bytes_and_in_order(struct kunit *test)
{
	struct damon_ctx *ctx = ranking_ctx(test, *(const unsigned long *)test->param_value);
	struct damon_ranking *ranking = ranking_new(test);
	u64 end = BASE, total = 0, hot = 0, nr_samples = 0;
	union damon_ranking_row *rows;

	ranking_run(test, ctx, ranking_target(test, ctx));
	KUNIT_ASSERT_EQ(test, damon_ranking_take(ranking, ctx, &init_pid_ns), 0);
	rows = ranking->rows;
	KUNIT_EXPECT_EQ(test, rows[0].header.version, 1);
	KUNIT_EXPECT_EQ(test, rows[0].header.nr_targets, 1);
	KUNIT_EXPECT_EQ(test, rows[1].target.pid, 0);
	KUNIT_EXPECT_EQ(test, rows[1].target.bytes, SIZE);
	KUNIT_EXPECT_EQ(test, rows[1].target.nr_ranges, ranking->nr - 2);
	for (size_t i = 2; i < ranking->nr; i++) {
		KUNIT_ASSERT_GE(test, rows[i].range.start, end);
		end = rows[i].range.end;
		KUNIT_ASSERT_GT(test, end, rows[i].range.start);
		total += rows[i].range.rate;
		nr_samples += rows[i].range.nr_samples;
		if ((rows[i].range.start + end) / 2 - HOT < HOT_SIZE)
			hot += rows[i].range.rate;
	}
	KUNIT_EXPECT_LE(test, end, BASE + SIZE);
	ranking_expect_near(test, total >> rows[0].header.rate_shift, TOTAL_RATE);
	ranking_expect_near(test, hot >> rows[0].header.rate_shift, HOT_RATE);
	KUNIT_EXPECT_GE(test, nr_samples, SAMPLES_PER_SEC);
	KUNIT_EXPECT_LE(test, nr_samples, 3 * SAMPLES_PER_SEC);
}

/* More of them than the first allocation holds, and only the last has samples. */
static void ranking_has_every_target(struct kunit *test)
{
	const unsigned int nr = PAGE_SIZE / sizeof(union damon_ranking_row) + 1;
	struct damon_ranking *ranking = ranking_new(test);
	struct damon_ctx *ctx = ranking_ctx(test, 1);
	struct damon_target *t;
	size_t pos = 1;

	ctx->ops.id = DAMON_OPS_VADDR;
	ctx->attrs.max_nr_regions = 10 * nr;
	for (unsigned int i = 0; i < nr; i++) {
		t = ranking_target(test, ctx);
		t->pid = task_pid(current);
	}
	ranking_run(test, ctx, t);
	KUNIT_ASSERT_EQ(test, damon_ranking_take(ranking, ctx, &init_pid_ns), 0);
	KUNIT_EXPECT_EQ(test, ranking->rows[0].header.nr_targets, nr);
	for (unsigned int i = 0; i < nr; i++) {
		u64 nr_samples = 0, nr_ranges;

		KUNIT_ASSERT_LT(test, pos, ranking->nr);
		KUNIT_EXPECT_EQ(test, ranking->rows[pos].target.pid, current->pid);
		nr_ranges = ranking->rows[pos++].target.nr_ranges;
		KUNIT_ASSERT_LE(test, pos + nr_ranges, ranking->nr);
		while (nr_ranges--)
			nr_samples += ranking->rows[pos++].range.nr_samples;
		KUNIT_EXPECT_EQ(test, nr_samples > 0, i == nr - 1);
	}
	KUNIT_EXPECT_EQ(test, pos, ranking->nr);
}

static void no_ranking_without_events(struct kunit *test)
{
	struct damon_ranking *ranking = ranking_new(test);

	KUNIT_EXPECT_EQ(test, damon_ranking_take(ranking, ranking_ctx(test, 1), &init_pid_ns),
			-ENODATA);
	KUNIT_EXPECT_NULL(test, ranking->rows);
}

static struct kunit_case damon_ranking_cases[] = {
	KUNIT_CASE_PARAM(regions_have_their_rates, ranking_unit_gen_params),
	KUNIT_CASE_PARAM(filter_is_per_mib, ranking_unit_gen_params),
	KUNIT_CASE(unknown_rate_passes_no_filter),
	KUNIT_CASE(rate_without_a_summary_passes_no_filter),
	KUNIT_CASE_PARAM(ranking_is_in_bytes_and_in_order, ranking_unit_gen_params),
	KUNIT_CASE(ranking_has_every_target),
	KUNIT_CASE(no_ranking_without_events),
	{}
};

static struct kunit_suite damon_ranking_suite = {
	.name = "damon-ranking",
	.test_cases = damon_ranking_cases,
};

kunit_test_suite(damon_ranking_suite);
