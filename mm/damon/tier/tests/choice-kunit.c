// SPDX-License-Identifier: GPL-2.0
/* What the tier action chooses to move, and when. */

#include <kunit/test.h>
#include <linux/prandom.h>

#include "../choice.h"

static struct tier_census *census_new(struct kunit *test)
{
	struct tier_census *census = kunit_kzalloc(test, sizeof(*census), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, census);
	return census;
}

static void census_add(struct tier_census *census, enum tier_side side, long pages, u64 each)
{
	tier_bin_add(&census->all[side], pages, each);
	tier_bin_add(&census->movable[side][tier_level(each)], pages, each);
}

static void expect_moves(struct kunit *test, struct tier_census *census, long room, long excess,
			 long max_up, long up, long down)
{
	struct tier_choice choice;

	tier_choose(&choice, census, room, excess, max_up, tier_floor(census, false));
	KUNIT_EXPECT_EQ(test, choice.leave[TIER_SLOW].pages, up);
	KUNIT_EXPECT_EQ(test, choice.leave[TIER_FAST].pages, down);
}

static void levels_follow_the_heat(struct kunit *test)
{
	for (u64 heat = 1; heat < BIT_ULL(62); heat += heat / 3 + 1) {
		KUNIT_ASSERT_GT(test, tier_level(heat + heat / 3 + 1), tier_level(heat));
		KUNIT_ASSERT_LE(test, tier_level(heat + heat / 8), tier_level(heat) + 1);
	}
	KUNIT_EXPECT_EQ(test, tier_level(0), 0);
	KUNIT_EXPECT_LT(test, tier_level(U64_MAX), TIER_LEVELS);
}

static void free_room_goes_first_and_not_to_the_cold(struct kunit *test)
{
	struct tier_census *census = census_new(test);

	census_add(census, TIER_FAST, 1000, 10);
	census_add(census, TIER_SLOW, 300, 100000);
	census_add(census, TIER_SLOW, 5000, 10);
	expect_moves(test, census, 4000, 0, LONG_MAX, 300, 0);
	expect_moves(test, census, 100, 0, LONG_MAX, 300, 200);
	expect_moves(test, census, 0, 0, 50, 50, 50);
}

static void pages_without_samples_wait_for_the_strict_floor(struct kunit *test)
{
	struct tier_census *census = census_new(test);
	struct tier_choice choice;

	census_add(census, TIER_SLOW, 100, 3000);
	census_add(census, TIER_SLOW, 3900, 900);
	tier_choose(&choice, census, 1000, 0, LONG_MAX, tier_floor(census, true));
	KUNIT_EXPECT_EQ(test, choice.leave[TIER_SLOW].pages, 100);
	expect_moves(test, census, 1000, 0, LONG_MAX, 1000, 0);
}

static void like_pages_stay(struct kunit *test)
{
	struct tier_census *census = census_new(test);

	census_add(census, TIER_FAST, 1000, 1000);
	census_add(census, TIER_SLOW, 3000, 1400);
	expect_moves(test, census, 0, 0, LONG_MAX, 0, 0);
}

static void a_lack_of_room_is_paid_only_for_a_promotion(struct kunit *test)
{
	struct tier_census *census = census_new(test);

	census_add(census, TIER_FAST, 50, 10);
	census_add(census, TIER_FAST, 1000, 5000);
	census_add(census, TIER_SLOW, 1000, 5000);
	expect_moves(test, census, -80, 0, LONG_MAX, 0, 0);
	expect_moves(test, census, -30, 0, LONG_MAX, 20, 50);
	expect_moves(test, census, -80, 80, LONG_MAX, 0, 80);
}

/* The heat of the hottest @pages of both sides, the slow way. */
static u64 best_heat(const struct tier_census *census, long pages)
{
	u64 heat = 0;

	for (int level = TIER_LEVELS - 1; level >= 0; level--) {
		for (int side = 0; side < NR_TIER_SIDES; side++) {
			const struct tier_bin *bin = &census->movable[side][level];
			long taken = min(pages, bin->pages);

			heat += taken ? div64_ul(bin->heat, bin->pages) * taken : 0;
			pages -= taken;
		}
	}
	return heat;
}

/* With heats a factor of two apart and none cold, the margins cost nothing. */
static void any_choice_is_the_best_that_fits(struct kunit *test)
{
	struct tier_census *census = census_new(test);
	struct tier_choice choice;
	struct rnd_state rnd;

	prandom_seed_state(&rnd, 1);
	for (int i = 0; i < 2000; i++) {
		long limit = prandom_u32_state(&rnd) % 3000, room;

		memset(census, 0, sizeof(*census));
		for (int j = 0; j < 8; j++)
			census_add(census, prandom_u32_state(&rnd) % 2,
				   prandom_u32_state(&rnd) % 500,
				   1024 << prandom_u32_state(&rnd) % 5);
		room = limit - census->all[TIER_FAST].pages;
		tier_choose(&choice, census, room, -room, LONG_MAX, tier_floor(census, false));
		KUNIT_ASSERT_LE(test, choice.leave[TIER_SLOW].pages,
				room + choice.leave[TIER_FAST].pages);
		KUNIT_ASSERT_EQ(test, census->all[TIER_FAST].heat + choice.leave[TIER_SLOW].heat -
				choice.leave[TIER_FAST].heat, best_heat(census, limit));
	}
}

/* A trial of which @up samples were in the pages to promote, and @down in those to demote. */
static bool confirms(const struct tier_choice *choice, const struct tier_census *census, int up,
		     int down, int nr)
{
	struct tier_trial trial = { .nr = nr, .events = nr, .gained = up - down };

	for (int i = 0; i < up + down; i++)
		tier_vote(&trial.votes, i < up ? TIER_VOTE : -TIER_VOTE);
	return tier_confirmed(choice, census, &trial);
}

static void a_gain_must_be_large_and_borne_out(struct kunit *test)
{
	struct tier_census *census = census_new(test);
	struct tier_choice choice;

	census_add(census, TIER_FAST, 1000, 1000);
	census_add(census, TIER_SLOW, 1, 5000);
	tier_choose(&choice, census, 0, 0, LONG_MAX, tier_floor(census, false));
	KUNIT_EXPECT_FALSE(test, tier_worth_it(&choice, census));

	/* The exchange is to gain 40% of all events. */
	census_add(census, TIER_SLOW, 199, 5000);
	tier_choose(&choice, census, 0, 0, LONG_MAX, tier_floor(census, false));
	KUNIT_EXPECT_TRUE(test, tier_worth_it(&choice, census));
	KUNIT_EXPECT_TRUE(test, confirms(&choice, census, 500, 100, 1000));
	KUNIT_EXPECT_TRUE(test, confirms(&choice, census, 200, 100, 1000));
	KUNIT_EXPECT_FALSE(test, confirms(&choice, census, 20, 10, 100));
	KUNIT_EXPECT_FALSE(test, confirms(&choice, census, 20, 0, 10000));
	KUNIT_EXPECT_FALSE(test, confirms(&choice, census, 100, 350, 1000));
	KUNIT_EXPECT_FALSE(test, confirms(&choice, census, 0, 0, 0));

	/* Pages with 40% of the events must leave, and their samples hide the gain. */
	tier_choose(&choice, census, -800, 800, LONG_MAX, tier_floor(census, false));
	KUNIT_EXPECT_TRUE(test, confirms(&choice, census, 50, 50, 100));
	KUNIT_EXPECT_FALSE(test, confirms(&choice, census, 20, 50, 100));
}

/* Of the trials in which @up and @down in 100 samples vote, how many in 100 seem sure at a look? */
static int sure_trials(unsigned int up, unsigned int down)
{
	struct rnd_state rnd;
	int nr = 0;

	prandom_seed_state(&rnd, 1);
	for (int trial = 0; trial < 100; trial++) {
		struct tier_votes votes = {};
		bool sure = false;

		for (int i = 1; i <= 3200 && !sure; i++) {
			u32 dice = prandom_u32_state(&rnd) % 100;

			if (dice < up + down)
				tier_vote(&votes, dice < up ? TIER_VOTE : -TIER_VOTE);
			sure = !(i % 256) && tier_beyond_chance(&votes);
		}
		nr += sure;
	}
	return nr;
}

static void even_access_confirms_no_exchange(struct kunit *test)
{
	KUNIT_EXPECT_LE(test, sure_trials(6, 6), 3);
	KUNIT_EXPECT_GE(test, sure_trials(4, 2), 90);
}

/* Of 1,000 samples in a folio of 512 pages, @hits are in 64 that seemed four times as hot. */
static bool confirms_split(int hits)
{
	struct tier_votes votes = {};

	for (int i = 0; i < 1000; i++)
		tier_vote_hit(&votes, i < hits, 2 * 64, 512);
	return tier_beyond_chance(&votes);
}

static void even_access_confirms_no_split(struct kunit *test)
{
	KUNIT_EXPECT_FALSE(test, confirms_split(125));
	KUNIT_EXPECT_FALSE(test, confirms_split(250));
	KUNIT_EXPECT_TRUE(test, confirms_split(350));
}

static void splitting_needs_a_fast_node_too_small(struct kunit *test)
{
	struct tier_census *census = census_new(test);

	tier_bin_add(&census->whole[tier_level(1000)], 5120, 1000);
	tier_bin_add(&census->split[tier_level(64000)], 80, 64000);
	tier_bin_add(&census->split[0], 5040, 0);
	KUNIT_EXPECT_EQ(test, tier_split_level(census, 40, false), tier_level(64000));
	KUNIT_EXPECT_EQ(test, tier_split_level(census, 5000, false), -1);
	KUNIT_EXPECT_GE(test, tier_split_level(census, 5000, true), 0);
	KUNIT_EXPECT_EQ(test, tier_split_level(census, 5100, true), -1);
}

/* Looks twice a second at samples of which @percent are fast.  Returns the rounds. */
static int pace_run(struct tier_pace *pace, struct rnd_state *rnd, u64 *now, int seconds,
		    u64 cost, u32 percent)
{
	int rounds = 0;

	for (u64 end = *now + 1000 * seconds; *now < end; *now += 500) {
		u32 fast = 0;

		for (int i = 0; i < 256; i++)
			fast += prandom_u32_state(rnd) % 100 < percent;
		tier_pace_watch(pace, fast, 256, 1);
		if (tier_pace_due(pace, *now)) {
			tier_pace_ended(pace, *now, cost, false);
			rounds++;
		}
	}
	return rounds;
}

static void rounds_grow_rare_until_the_share_falls(struct kunit *test)
{
	struct rnd_state rnd;

	prandom_seed_state(&rnd, 1);
	for (u64 cost = 1; cost <= 1000; cost *= 10) {
		struct tier_pace pace = {};
		u64 now = 0;

		pace_run(&pace, &rnd, &now, 600, cost, 75);
		KUNIT_EXPECT_LE(test, pace_run(&pace, &rnd, &now, 1000, cost, 75) * cost, 5000);
		KUNIT_EXPECT_GT(test, pace_run(&pace, &rnd, &now, 1 + cost / 250, cost, 40), 0);
	}
}

static void a_small_gain_is_not_hurried_for(struct kunit *test)
{
	struct tier_pace pace = {};

	tier_pace_ended(&pace, 0, 100, true);
	tier_pace_gained(&pace, 100, 2);
	KUNIT_EXPECT_TRUE(test, tier_pace_due(&pace, 300));
	tier_pace_gained(&pace, 100, 50);
	KUNIT_EXPECT_FALSE(test, tier_pace_due(&pace, 4900));
	KUNIT_EXPECT_TRUE(test, tier_pace_due(&pace, 5000));
	pace.alarmed = true;
	KUNIT_EXPECT_TRUE(test, tier_pace_due(&pace, 300));
}

static void a_fall_may_have_to_last(struct kunit *test)
{
	struct tier_pace pace = {};

	for (int i = 0; i < 8; i++) {
		KUNIT_EXPECT_FALSE(test, tier_pace_watch(&pace, 230, 256, 2));
		KUNIT_EXPECT_FALSE(test, tier_pace_watch(&pace, 60, 256, 2));
	}
	KUNIT_EXPECT_FALSE(test, pace.alarmed);
	KUNIT_EXPECT_TRUE(test, tier_pace_watch(&pace, 60, 256, 2));
	KUNIT_EXPECT_TRUE(test, pace.alarmed);
}

static void a_round_hides_no_fall(struct kunit *test)
{
	struct tier_pace pace = {};

	KUNIT_EXPECT_FALSE(test, tier_pace_watch(&pace, 230, 256, 1));
	tier_pace_ended(&pace, 0, 100, true);
	KUNIT_EXPECT_TRUE(test, tier_pace_watch(&pace, 60, 256, 1));
	tier_pace_forget(&pace);
	KUNIT_EXPECT_FALSE(test, tier_pace_watch(&pace, 60, 256, 1));
}

static void false_alarms_grow_rare(struct kunit *test)
{
	struct tier_pace pace = {};
	struct rnd_state rnd;
	int rounds = 0;
	u64 now = 0;

	prandom_seed_state(&rnd, 1);
	for (int i = 0; i < 1000; i++)
		rounds += pace_run(&pace, &rnd, &now, 1, 100, i % 2 ? 20 : 90);
	KUNIT_EXPECT_LE(test, rounds, 50);
}

/* The samples at which learning ends.  Rounds gain up to @gains_until of them. */
static u64 learn(struct kunit *test, u64 slow_rate, long fast_pages, u64 gains_until)
{
	struct tier_census *census = census_new(test);
	struct tier_rest rest;
	u64 nr = 1000;

	census_add(census, TIER_FAST, fast_pages, 1);
	census_add(census, TIER_SLOW, 1, slow_rate << TIER_HEAT_SHIFT);
	/* Earlier samples do not count.  Then 5,000 come in a second. */
	tier_rest_wake(&rest, U32_MAX, 0);
	KUNIT_EXPECT_FALSE(test, tier_rest_due(&rest, U32_MAX + nr));
	for (;;) {
		KUNIT_EXPECT_EQ(test, tier_rest_period(&rest, 9000), 0);
		tier_rest_judge(&rest, census, nr <= gains_until, U32_MAX + nr, nr / 5);
		if (rest.resting || nr > 10000000)
			break;
		KUNIT_ASSERT_FALSE(test, tier_rest_due(&rest, U32_MAX + nr + 1000));
		while (!tier_rest_due(&rest, U32_MAX + nr))
			nr += 500;
	}
	return nr;
}

static void learning_ends_when_samples_gain_nothing(struct kunit *test)
{
	u64 nr = learn(test, 10000000, 1000, 100000);

	KUNIT_EXPECT_GT(test, nr, 100000);
	KUNIT_EXPECT_LE(test, nr, 200000);
	/* Heat in single pages shows late. */
	KUNIT_EXPECT_EQ(test, learn(test, 10000000, 300000, 0), 300000);
}

static void learning_ends_when_samples_do_not_pay(struct kunit *test)
{
	u64 nr = learn(test, 10000, 1000, U64_MAX);

	/* An hour's slow accesses are worth 70,000 samples. */
	KUNIT_EXPECT_GE(test, nr, 70000);
	KUNIT_EXPECT_LE(test, nr, 76000);
	KUNIT_EXPECT_GT(test, learn(test, 10000000, 1000, U64_MAX), 10000000);
}

static void a_rest_follows_what_is_at_stake(struct kunit *test)
{
	struct tier_census *census = census_new(test);
	struct tier_rest rest;

	tier_rest_wake(&rest, 0, 0);
	tier_rest_judge(&rest, census, false, 0, 5000);
	KUNIT_EXPECT_EQ(test, tier_rest_period(&rest, 5000), 1024);
	KUNIT_EXPECT_EQ(test, tier_rest_period(&rest, 9000), 5120);
	KUNIT_EXPECT_EQ(test, tier_rest_period(&rest, 10000), 64000);

	/* An idle workload has no share that could fall, so its samples must call a round. */
	KUNIT_EXPECT_TRUE(test, tier_rest_due(&rest, 5000));
	census_add(census, TIER_SLOW, 1, 1000000ULL << TIER_HEAT_SHIFT);
	tier_rest_judge(&rest, census, true, 5000, 9000);
	KUNIT_EXPECT_EQ(test, tier_rest_period(&rest, 9000), 0);
}

static struct kunit_case damon_tier_cases[] = {
	KUNIT_CASE(levels_follow_the_heat),
	KUNIT_CASE(free_room_goes_first_and_not_to_the_cold),
	KUNIT_CASE(pages_without_samples_wait_for_the_strict_floor),
	KUNIT_CASE(like_pages_stay),
	KUNIT_CASE(a_lack_of_room_is_paid_only_for_a_promotion),
	KUNIT_CASE(any_choice_is_the_best_that_fits),
	KUNIT_CASE(a_gain_must_be_large_and_borne_out),
	KUNIT_CASE(even_access_confirms_no_exchange),
	KUNIT_CASE(even_access_confirms_no_split),
	KUNIT_CASE(splitting_needs_a_fast_node_too_small),
	KUNIT_CASE(rounds_grow_rare_until_the_share_falls),
	KUNIT_CASE(a_small_gain_is_not_hurried_for),
	KUNIT_CASE(a_fall_may_have_to_last),
	KUNIT_CASE(a_round_hides_no_fall),
	KUNIT_CASE(false_alarms_grow_rare),
	KUNIT_CASE(learning_ends_when_samples_gain_nothing),
	KUNIT_CASE(learning_ends_when_samples_do_not_pay),
	KUNIT_CASE(a_rest_follows_what_is_at_stake),
	{}
};

static struct kunit_suite damon_tier_suite = {
	.name = "damon-tier",
	.test_cases = damon_tier_cases,
};

kunit_test_suite(damon_tier_suite);
