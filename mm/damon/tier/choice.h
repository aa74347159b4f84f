/* SPDX-License-Identifier: GPL-2.0 */
/* Choosing what moves, and when to look again.  Numbers only, so that it is tested under UML. */

#ifndef _DAMON_TIER_CHOICE_H
#define _DAMON_TIER_CHOICE_H

#include <linux/bitops.h>
#include <linux/math.h>
#include <linux/types.h>

/* The heat of pages is their events a second, in this fixed point. */
#define TIER_HEAT_SHIFT	20

/* Pages are ranked by level, of which there are four to each doubling of a page's heat. */
#define TIER_LEVELS	256

/* Splitting loses TLB reach, so it must add 1 / this to what the fast side serves. */
#define TIER_SPLIT_GAIN	8

/* The least wait after a round, in its cost. */
#define TIER_MIN_COSTS	3

enum tier_side { TIER_FAST, TIER_SLOW, NR_TIER_SIDES };

struct tier_bin {
	long pages;
	u64 heat;
};

/**
 * struct tier_census - Where a workload's pages are, and how hot.
 * @all:	Those on each side.
 * @movable:	Those of them that are not known to be stuck, by the level of their folio.
 * @whole:	Those of both sides, by the level of their folio.
 * @split:	The same, by their own level.
 */
struct tier_census {
	struct tier_bin all[NR_TIER_SIDES];
	struct tier_bin movable[NR_TIER_SIDES][TIER_LEVELS];
	struct tier_bin whole[TIER_LEVELS], split[TIER_LEVELS];
};

/**
 * struct tier_cut - The pages that are to leave one side: its coldest, or its hottest.
 * @pages:	Their number.
 * @heat:	Their heat.
 * @level:	The last level that they reach into.
 * @at_level:	How many of them are of that level.
 */
struct tier_cut {
	long pages;
	u64 heat;
	int level;
	long at_level;
};

/**
 * struct tier_choice - What is to move.
 * @leave:	From each side.
 * @forced:	The heat of the pages that must leave the fast side in any case.
 */
struct tier_choice {
	struct tier_cut leave[NR_TIER_SIDES];
	u64 forced;
};

/* Samples for an exchange count up, and those against it down, each by at most TIER_VOTE. */
#define TIER_VOTE	256

struct tier_votes {
	s64 sum;
	u64 squares;
};

static inline void tier_vote(struct tier_votes *votes, int vote)
{
	votes->sum += vote;
	votes->squares += vote * vote;
}

/* A vote on whether samples @hit some pages more often than @part of @all times. */
static inline void tier_vote_hit(struct tier_votes *votes, bool hit, long part, long all)
{
	tier_vote(votes, hit * TIER_VOTE - DIV_ROUND_UP(part * TIER_VOTE, all));
}

/* Under even access, half of all trials show a gain.  This asks for three sigmas. */
static inline bool tier_beyond_chance(const struct tier_votes *votes)
{
	return votes->sum > 0 && votes->sum * votes->sum > 9 * votes->squares;
}

/**
 * struct tier_trial - What later samples say of a choice.
 * @nr:		Their number.
 * @events:	Their events.
 * @gained:	How many more of those were in the pages to promote than in those to demote.
 * @votes:	For telling that from chance.
 */
struct tier_trial {
	u64 nr, events;
	s64 gained;
	struct tier_votes votes;
};

/**
 * struct tier_pace - When the next round is due.  Times are in milliseconds.
 * @ended:	The end of the last round.
 * @wait:	The time from then to the next.
 * @hold:	The time from then in which an alarm starts none.
 * @alarmed:	An alarm waits for that time to pass.
 * @falls:	The judgements in a row that have found the share fallen.
 * @usual:	The latest samples on the fast side, and in all.
 * @lately:	The same for those that are too few to judge yet.
 */
struct tier_pace {
	u64 ended, wait, hold;
	bool alarmed;
	unsigned int falls;
	struct tier_tally {
		u32 fast, nr;
	} usual, lately;
};

/**
 * struct tier_rest - Whether more samples are worth their cost.
 * @first:	The samples in all when learning began.  Those below count from there.
 * @began:	The milliseconds at that time.
 * @gained_at:	The samples at the end of the last round that gained.
 * @judge_at:	Those at which a round is to judge again, or zero.
 * @resting:	It has ended.
 */
struct tier_rest {
	u64 first, began, gained_at, judge_at;
	bool resting;
};

static inline int tier_level(u64 heat_per_page)
{
	int bits = fls64(heat_per_page | 4) - 3;

	return 4 * bits + (heat_per_page >> bits);
}

static inline void tier_bin_add(struct tier_bin *bin, long pages, u64 heat_per_page)
{
	bin->pages += pages;
	bin->heat += pages * heat_per_page;
}

/* choice.c */
u64 tier_floor(const struct tier_census *census, bool strict);
void tier_choose(struct tier_choice *choice, const struct tier_census *census, long room,
		 long excess, long max_up, u64 floor);
s64 tier_gain(const struct tier_choice *choice);
u64 tier_gain_by(const struct tier_choice *choice, const struct tier_census *census);
bool tier_worth_it(const struct tier_choice *choice, const struct tier_census *census);
bool tier_confirmed(const struct tier_choice *choice, const struct tier_census *census,
		    const struct tier_trial *trial);
int tier_split_level(const struct tier_census *census, long limit, bool again);

/* pace.c */
bool tier_pace_watch(struct tier_pace *pace, u32 fast, u32 nr, unsigned int falls);
void tier_pace_forget(struct tier_pace *pace);
bool tier_pace_due(struct tier_pace *pace, u64 now);
void tier_pace_gained(struct tier_pace *pace, u64 cost, u64 by);
void tier_pace_ended(struct tier_pace *pace, u64 now, u64 cost, bool fruitful);
void tier_pace_rest(struct tier_pace *pace, u64 cost);

/* rest.c */
void tier_rest_wake(struct tier_rest *rest, u64 nr, u64 now);
bool tier_rest_due(const struct tier_rest *rest, u64 nr);
void tier_rest_judge(struct tier_rest *rest, const struct tier_census *census, bool gained,
		     u64 nr, u64 now);
u32 tier_rest_period(const struct tier_rest *rest, u32 fast_share_bp);

#endif /* _DAMON_TIER_CHOICE_H */
