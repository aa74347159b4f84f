// SPDX-License-Identifier: GPL-2.0
/* Carrying out a choice, a batch at a time.  Room is made only as promotion asks for it. */

#include "internal.h"

/* Is a folio of @level among those that are to leave @side? */
static bool tier_in_cut(const struct tier_cut *cut, enum tier_side side, int level)
{
	if (level < 0 || cut->pages <= 0)
		return false;
	if (level == cut->level)
		return cut->at_level > 0;
	return side == TIER_FAST ? level < cut->level : level > cut->level;
}

static void tier_pick(struct damos_tier *tier, const struct tier_folio *found, int level)
{
	struct tier_cut *cut = &tier->round->choice.leave[found->side];

	if (!tier_isolate(tier, found->folio))
		return;
	cut->pages -= found->nr;
	if (level == cut->level)
		cut->at_level -= found->nr;
}

/* A batch keeps within the quota, except that it holds one folio at least. */
static bool tier_batch_full(struct damos_tier *tier, unsigned long nr)
{
	u64 left = size_mul(damos_quota_left(&tier->scheme->quota), tier_unit(tier));

	return tier->round->batch_pages &&
	       tier->round->batch_pages + nr > min(PFN_DOWN(left), TIER_BATCH);
}

static bool tier_done_with(struct tier_round *round, enum tier_side side)
{
	return round->choice.leave[side].pages <= 0 ||
	       round->cursors[side].space >= round->survey.nr_spaces;
}

static bool tier_pick_hot(struct damos_tier *tier, const struct tier_folio *found)
{
	struct tier_round *round = tier->round;
	int level = tier_folio_level(tier, found);

	if (!tier_in_cut(&round->choice.leave[TIER_SLOW], TIER_SLOW, level))
		return true;
	if (round->batch_pages + (long)found->nr > round->room) {
		if (tier_done_with(round, TIER_FAST))
			return true;
		round->wanted = found->nr;
		return false;
	}
	if (tier_batch_full(tier, found->nr)) {
		round->full = true;
		return false;
	}
	tier_pick(tier, found, level);
	return true;
}

/* The room to make ahead.  The census may have promised too many pages, and leave it unused. */
static long tier_to_come(struct damos_tier *tier)
{
	if (tier_done_with(tier->round, TIER_SLOW))
		return 0;
	return min(tier->round->choice.leave[TIER_SLOW].pages, tier_fast_used(tier) / 64);
}

static bool tier_pick_cold(struct damos_tier *tier, const struct tier_folio *found)
{
	struct tier_round *round = tier->round;
	int level = tier_folio_level(tier, found);

	if (!tier_in_cut(&round->choice.leave[TIER_FAST], TIER_FAST, level))
		return true;
	if (round->room + round->batch_pages >= max(round->wanted, tier_to_come(tier)) ||
	    tier_batch_full(tier, found->nr)) {
		round->full = true;
		return false;
	}
	tier_pick(tier, found, level);
	return true;
}

/* Fills the batch from @side.  Folios are not kept isolated through a long search. */
static void tier_gather(struct damos_tier *tier, enum tier_side side)
{
	struct tier_round *round = tier->round;
	int level = round->choice.leave[side].level;

	round->full = false;
	for (int i = 0; i < 256 && !round->full && !tier_done_with(round, side); i++) {
		if (side == TIER_FAST)
			tier_walk(tier, &round->cursors[side], side, 0, level, tier_pick_cold);
		else if (!round->wanted)
			tier_walk(tier, &round->cursors[side], side, round->summed ? 0 : level,
				  TIER_LEVELS - 1, tier_pick_hot);
	}
}

/* Moves a batch.  Returns false if there is nothing more to move. */
bool tier_place(struct damos_tier *tier)
{
	struct damos_tier_stat *stat = &tier->scheme->tier_stat;
	struct tier_round *round = tier->round;
	long pages;

	if (round->room < round->wanted && !tier_done_with(round, TIER_FAST)) {
		/* A demotion must not push the slow node into reclaim. */
		if (tier_spare(tier->attrs.slow_nid) <= 0)
			round->choice.leave[TIER_FAST].pages = 0;
		tier_gather(tier, TIER_FAST);
		pages = -tier_migrate(tier, TIER_FAST);
		stat->demoted_bytes -= pages * PAGE_SIZE;
	} else if (!tier_done_with(round, TIER_SLOW)) {
		round->wanted = 0;
		tier_gather(tier, TIER_SLOW);
		pages = tier_migrate(tier, TIER_SLOW);
		stat->promoted_bytes += pages * PAGE_SIZE;
		round->done += pages;
	} else {
		return false;
	}
	round->room -= pages;
	round->fruitful |= round->urgent && pages;
	stat->fast_used_bytes = max_t(s64, stat->fast_used_bytes + pages * PAGE_SIZE, 0);
	stat->slow_used_bytes = max_t(s64, stat->slow_used_bytes - pages * PAGE_SIZE, 0);
	return true;
}
