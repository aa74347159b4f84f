// SPDX-License-Identifier: GPL-2.0
/* Tests of the times at which Accessed bits were cleared. */

#include <kunit/test.h>

#include "../cleared.h"

#define PIECES	100

KUNIT_DEFINE_ACTION_WRAPPER(destroy_times, mtree_destroy, struct maple_tree *);

/* Pieces of ten addresses, of which the one at 500 is the latest. */
static struct maple_tree *new_times(struct kunit *test)
{
	struct maple_tree *times = kunit_kzalloc(test, sizeof(*times), GFP_KERNEL);
	unsigned long now = jiffies;

	KUNIT_ASSERT_NOT_NULL(test, times);
	mt_init(times);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, destroy_times, times), 0);
	for (int i = 0; i < PIECES; i++) {
		void *entry = damon_cleared_entry(now - abs(i - 50) * HZ);

		KUNIT_ASSERT_EQ(test,
				mtree_store_range(times, 10 * i, 10 * i + 9, entry, GFP_KERNEL), 0);
	}
	return times;
}

static unsigned int nr_pieces(struct maple_tree *times)
{
	unsigned long index = 0;
	unsigned int nr = 0;
	void *entry;

	mt_for_each(times, entry, index, ULONG_MAX)
		nr++;
	return nr;
}

static void damon_cleared_test_many_pieces_get_the_latest_time(struct kunit *test)
{
	struct maple_tree *times = new_times(test);
	void *latest = mtree_load(times, 500), *outside = mtree_load(times, 4);

	damon_cleared_join(times, 5, 10 * PIECES - 1);
	KUNIT_EXPECT_EQ(test, nr_pieces(times), 2);
	KUNIT_EXPECT_PTR_EQ(test, mtree_load(times, 5), latest);
	KUNIT_EXPECT_PTR_EQ(test, mtree_load(times, 4), outside);
}

static void damon_cleared_test_few_pieces_keep_their_times(struct kunit *test)
{
	struct maple_tree *times = new_times(test);

	damon_cleared_join(times, 0, 10 * DAMON_CLEARED_PIECES - 1);
	KUNIT_EXPECT_EQ(test, nr_pieces(times), PIECES);
}

static void damon_cleared_test_a_gap_gets_no_time(struct kunit *test)
{
	struct maple_tree *times = new_times(test);

	mtree_erase(times, 200);
	damon_cleared_join(times, 0, 499);
	damon_cleared_join(times, 200, 499);
	damon_cleared_join(times, 500, 10 * PIECES);
	KUNIT_EXPECT_EQ(test, nr_pieces(times), PIECES - 1);
}

static struct kunit_case damon_cleared_test_cases[] = {
	KUNIT_CASE(damon_cleared_test_many_pieces_get_the_latest_time),
	KUNIT_CASE(damon_cleared_test_few_pieces_keep_their_times),
	KUNIT_CASE(damon_cleared_test_a_gap_gets_no_time),
	{}
};

static struct kunit_suite damon_cleared_test_suite = {
	.name = "damon-cleared",
	.test_cases = damon_cleared_test_cases,
};

kunit_test_suite(damon_cleared_test_suite);
