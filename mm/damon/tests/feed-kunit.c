// SPDX-License-Identifier: GPL-2.0
/* Tests of draining a feed into the targets. */

#include <linux/prandom.h>
#include <linux/sizes.h>

#include "../sampling.h"
#include "context.h"
#include "synthetic.h"

#define MAX_TARGETS	8
/* Address spaces are only compared, so any pointer will do. */
#define MM(n)		((struct mm_struct *)((n) * 64UL))

struct fixture {
	struct damon_ctx *ctx;
	struct damon_spaces *spaces;
	struct damon_report_stats stats;
};

static struct fixture *new_fixture(struct kunit *test, enum damon_ops_id ops)
{
	struct fixture *f = zalloc(test, sizeof(*f));

	f->spaces = zalloc(test, struct_size(f->spaces, space, MAX_TARGETS));
	f->ctx = new_ctx(test, ops);
	damon_add_event(f->ctx, new_event(test, 0, 1), &damon_synthetic_source);
	KUNIT_ASSERT_EQ(test, damon_plan_build(f->ctx, NULL), 0);
	return f;
}

static void add_region(struct kunit *test, struct damon_target *t, unsigned long start,
		       unsigned long end)
{
	struct damon_region *r = damon_new_region(start, end);

	KUNIT_ASSERT_NOT_NULL(test, r);
	list_add_tail(&r->list, &t->regions_list);
	t->nr_regions++;
}

/* Targets are to be added in the order of their @mm. */
static struct damon_target *add_target(struct kunit *test, struct fixture *f, struct mm_struct *mm,
				       unsigned long start, unsigned long end)
{
	struct damon_target *t = new_target(test, f->ctx, start, end);
	unsigned int i = f->spaces->nr++;

	f->spaces->space[i] = (struct damon_space){ mm, t, t };
	return t;
}

static void queue(struct fixture *f, struct mm_struct *mm, u64 addr)
{
	struct damon_access_report report = { .addr = addr, .mm = mm, .period = 1000 };

	guard(preempt)();
	damon_report_access(this_cpu_ptr(event_of(f->ctx)->feed->rings), &report);
}

static void drain(struct fixture *f)
{
	damon_feed_drain(event_of(f->ctx)->feed, f->ctx, f->spaces, &f->stats);
}

/* Drains one report, which must be counted as either credited or unmatched. */
static bool credits(struct kunit *test, struct fixture *f, struct mm_struct *mm, u64 addr)
{
	u64 before = f->stats.nr_credited;

	queue(f, mm, addr);
	drain(f);
	KUNIT_EXPECT_EQ(test, f->stats.nr_credited + f->stats.nr_unmatched, f->stats.nr_samples);
	return f->stats.nr_credited > before;
}

static bool is_accessed(struct damon_target *t)
{
	struct damon_region *r;

	damon_for_each_region(r, t) {
		if (r->nr_accesses)
			return true;
	}
	return false;
}

static void damon_feed_test_region_edges(struct kunit *test)
{
	struct fixture *f = new_fixture(test, DAMON_OPS_PADDR);

	add_region(test, add_target(test, f, NULL, 0, SZ_1M), SZ_2M, SZ_4M);

	KUNIT_EXPECT_TRUE(test, credits(test, f, NULL, 0));
	KUNIT_EXPECT_TRUE(test, credits(test, f, NULL, SZ_1M - 1));
	KUNIT_EXPECT_FALSE(test, credits(test, f, NULL, SZ_1M));
	KUNIT_EXPECT_FALSE(test, credits(test, f, NULL, SZ_2M - 1));
	KUNIT_EXPECT_TRUE(test, credits(test, f, NULL, SZ_2M));
	KUNIT_EXPECT_FALSE(test, credits(test, f, NULL, SZ_4M));
	/* Its low half lies in a region. */
	KUNIT_EXPECT_FALSE(test, credits(test, f, NULL, SZ_4G));
	KUNIT_EXPECT_FALSE(test, credits(test, f, NULL, U64_MAX));
}

static void damon_feed_test_addr_unit(struct kunit *test)
{
	struct fixture *f = new_fixture(test, DAMON_OPS_PADDR);

	f->ctx->addr_unit = 16;
	f->ctx->min_region_sz = PAGE_SIZE / 16;
	add_target(test, f, NULL, SZ_1G, SZ_1G + SZ_1M);

	KUNIT_EXPECT_FALSE(test, credits(test, f, NULL, SZ_1G));
	KUNIT_EXPECT_FALSE(test, credits(test, f, NULL, SZ_16G - 1));
	KUNIT_EXPECT_TRUE(test, credits(test, f, NULL, SZ_16G));
	KUNIT_EXPECT_TRUE(test, credits(test, f, NULL, SZ_16G + SZ_16M - 1));
	KUNIT_EXPECT_FALSE(test, credits(test, f, NULL, SZ_16G + SZ_16M));
}

static void damon_feed_test_addr_unit_is_physical_only(struct kunit *test)
{
	struct fixture *f = new_fixture(test, DAMON_OPS_FVADDR);

	f->ctx->addr_unit = 16;
	add_target(test, f, MM(1), SZ_1M, SZ_2M);

	KUNIT_EXPECT_TRUE(test, credits(test, f, MM(1), SZ_1M));
	KUNIT_EXPECT_FALSE(test, credits(test, f, MM(1), SZ_16M));
}

static void damon_feed_test_heats_the_targets_of_the_mm(struct kunit *test)
{
	struct fixture *f = new_fixture(test, DAMON_OPS_VADDR);
	struct damon_target *before = add_target(test, f, MM(1), SZ_1M, SZ_2M);
	struct damon_target *thread1 = add_target(test, f, MM(2), SZ_1M, SZ_2M);
	struct damon_target *thread2 = add_target(test, f, MM(2), SZ_1M, SZ_2M);
	struct damon_target *after = add_target(test, f, MM(3), SZ_1M, SZ_2M);

	for (int i = 0; i < 1024; i++)
		queue(f, MM(2), SZ_1M + i * SZ_1K);
	drain(f);
	damon_sampling_aggregate(f->ctx, SZ_1M);

	/* Once a report, however many targets share it. */
	KUNIT_EXPECT_EQ(test, f->stats.nr_credited, 1024);
	KUNIT_EXPECT_FALSE(test, is_accessed(before));
	KUNIT_EXPECT_TRUE(test, is_accessed(thread1));
	KUNIT_EXPECT_TRUE(test, is_accessed(thread2));
	KUNIT_EXPECT_FALSE(test, is_accessed(after));
}

/* A target that has exited has no mm, like physical memory. */
static void damon_feed_test_other_kind_of_address(struct kunit *test)
{
	struct fixture *virt = new_fixture(test, DAMON_OPS_VADDR);
	struct fixture *phys = new_fixture(test, DAMON_OPS_PADDR);

	add_target(test, virt, NULL, 0, SZ_1M);
	add_target(test, phys, NULL, 0, SZ_1M);

	KUNIT_EXPECT_FALSE(test, credits(test, virt, NULL, SZ_4K));
	KUNIT_EXPECT_FALSE(test, credits(test, phys, MM(1), SZ_4K));
}

static void damon_feed_test_discards_as_lost(struct kunit *test)
{
	struct fixture *f = new_fixture(test, DAMON_OPS_PADDR);

	add_target(test, f, NULL, 0, SZ_1M);
	queue(f, NULL, 0);
	damon_feed_drain(event_of(f->ctx)->feed, f->ctx, NULL, NULL);
	drain(f);

	KUNIT_EXPECT_EQ(test, f->stats.nr_lost, 1);
	KUNIT_EXPECT_EQ(test, f->stats.nr_credited + f->stats.nr_unmatched, 0);
}

KUNIT_DEFINE_ACTION_WRAPPER(free_spaces, damon_spaces_free, struct damon_spaces *);

static struct damon_spaces *new_spaces(struct kunit *test, struct fixture *f)
{
	struct damon_spaces *spaces = damon_spaces_new(f->ctx);

	KUNIT_ASSERT_NOT_NULL(test, spaces);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, free_spaces, spaces), 0);
	return spaces;
}

static void damon_feed_test_spaces_follow_targets(struct kunit *test)
{
	struct fixture *f = new_fixture(test, DAMON_OPS_PADDR);
	struct damon_spaces *one, *two;
	struct damon_target *second;

	add_target(test, f, NULL, 0, SZ_1M);
	one = new_spaces(test, f);
	KUNIT_EXPECT_TRUE(test, damon_spaces_current(one, f->ctx));

	second = add_target(test, f, NULL, SZ_1M, SZ_2M);
	KUNIT_EXPECT_FALSE(test, damon_spaces_current(one, f->ctx));
	two = new_spaces(test, f);
	KUNIT_EXPECT_TRUE(test, damon_spaces_current(two, f->ctx));

	damon_destroy_target(second, f->ctx);
	KUNIT_EXPECT_FALSE(test, damon_spaces_current(two, f->ctx));
}

/* They are looked at in turns, and none is left out. */
static void damon_feed_test_exit_among_many_targets(struct kunit *test)
{
	struct fixture *f = new_fixture(test, DAMON_OPS_VADDR);
	struct damon_spaces *spaces;
	struct damon_space *last;

	for (int i = 0; i < 100; i++)
		new_target(test, f->ctx, 0, SZ_1M);
	spaces = new_spaces(test, f);
	for (int i = 0; i < 4; i++)
		KUNIT_EXPECT_TRUE(test, damon_spaces_current(spaces, f->ctx));

	last = &spaces->space[spaces->nr - 1];
	for (int i = 0; i < 100; i++) {
		unsigned int nr_stale = 0;

		/* As if the last in the table once had a process, at each place in the list. */
		last->mm = MM(1);
		for (int turn = 0; turn < 4; turn++)
			nr_stale += !damon_spaces_current(spaces, f->ctx);
		last->mm = NULL;
		KUNIT_EXPECT_EQ(test, nr_stale, 1);
		list_rotate_left(&f->ctx->adaptive_targets);
		for (int j = 1; j < 100; j++)
			swap(spaces->space[j - 1].listed, spaces->space[j].listed);
	}
}

static void damon_feed_test_new_mm_loses_history(struct kunit *test)
{
	struct fixture *f = new_fixture(test, DAMON_OPS_VADDR);
	struct damon_target *t = add_target(test, f, MM(1), 0, SZ_1M);

	for (int i = 0; i < 1024; i++)
		queue(f, MM(1), i * SZ_1K);
	drain(f);

	/* The target has no task, and so no longer the mm in the old table. */
	KUNIT_EXPECT_FALSE(test, damon_spaces_current(f->spaces, f->ctx));
	KUNIT_EXPECT_NULL(test, new_spaces(test, f)->space[0].mm);
	RCU_INIT_POINTER(f->ctx->sampling->spaces, f->spaces);
	damon_sampling_spaces_change(f->ctx, new_spaces(test, f));
	RCU_INIT_POINTER(f->ctx->sampling->spaces, NULL);
	damon_sampling_aggregate(f->ctx, SZ_1M);
	KUNIT_EXPECT_FALSE(test, is_accessed(t));
}

static bool model_credits(struct fixture *f, struct mm_struct *mm, u64 addr)
{
	struct damon_region *r;

	for (unsigned int i = 0; i < f->spaces->nr; i++) {
		damon_for_each_region(r, f->spaces->space[i].target) {
			if (f->spaces->space[i].mm == mm && r->ar.start <= addr && addr < r->ar.end)
				return true;
		}
	}
	return false;
}

static u32 below(struct rnd_state *rnd, u32 ceil)
{
	return prandom_u32_state(rnd) % ceil;
}

/* Returns the number of the last mm.  Some are shared, and some skipped. */
static unsigned int add_random_targets(struct kunit *test, struct fixture *f,
				       struct rnd_state *rnd)
{
	unsigned int mm = 1;

	for (int n = 1 + below(rnd, MAX_TARGETS); n; n--) {
		struct damon_target *t = NULL;
		unsigned long start, end = 0;

		mm += below(rnd, 3);
		for (int i = 1 + below(rnd, 8); i; i--) {
			start = end + below(rnd, 3) * PAGE_SIZE;
			end = start + (1 + below(rnd, 8)) * PAGE_SIZE;
			if (t)
				add_region(test, t, start, end);
			else
				t = add_target(test, f, MM(mm), start, end);
		}
	}
	return mm;
}

/* Random targets and reports, against a search of every region. */
static void damon_feed_test_matches_model(struct kunit *test)
{
	struct rnd_state rnd;

	for (int seed = 1; seed <= 50; seed++) {
		struct fixture *f = new_fixture(test, DAMON_OPS_VADDR);
		u64 nr_reports = 0, nr_credited = 0;
		unsigned int last_mm;

		prandom_seed_state(&rnd, seed);
		last_mm = add_random_targets(test, f, &rnd);
		for (int batch = 0; batch < 40; batch++) {
			for (int n = below(&rnd, 300); n; n--, nr_reports++) {
				struct mm_struct *mm = MM(below(&rnd, last_mm + 2));
				u64 addr = below(&rnd, 64 * PAGE_SIZE);

				queue(f, mm, addr);
				nr_credited += model_credits(f, mm, addr);
			}
			drain(f);
			KUNIT_ASSERT_EQ_MSG(test, f->stats.nr_credited, nr_credited,
					    "seed %d", seed);
			KUNIT_ASSERT_EQ_MSG(test, f->stats.nr_unmatched, nr_reports - nr_credited,
					    "seed %d", seed);
		}
		kunit_release_action(test, destroy_ctx, f->ctx);
	}
}

static struct kunit_case damon_feed_test_cases[] = {
	KUNIT_CASE(damon_feed_test_region_edges),
	KUNIT_CASE(damon_feed_test_addr_unit),
	KUNIT_CASE(damon_feed_test_addr_unit_is_physical_only),
	KUNIT_CASE(damon_feed_test_heats_the_targets_of_the_mm),
	KUNIT_CASE(damon_feed_test_other_kind_of_address),
	KUNIT_CASE(damon_feed_test_discards_as_lost),
	KUNIT_CASE(damon_feed_test_spaces_follow_targets),
	KUNIT_CASE(damon_feed_test_exit_among_many_targets),
	KUNIT_CASE(damon_feed_test_new_mm_loses_history),
	KUNIT_CASE_SLOW(damon_feed_test_matches_model),
	{}
};

static struct kunit_suite damon_feed_test_suite = {
	.name = "damon-feed",
	.test_cases = damon_feed_test_cases,
};

kunit_test_suite(damon_feed_test_suite);
