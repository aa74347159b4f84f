// SPDX-License-Identifier: GPL-2.0
/*
 * Splitting the large folios that have few hot pages.
 *
 * A split cannot be taken back, and new heat is uneven by chance.  So later samples must first
 * show that the hot pages of these folios are hot indeed.
 */

#include "internal.h"

/* A hot page of a folio has this many times its mean, and must get half of that in a trial. */
#define TIER_SKEW	4

static bool tier_stands_out(const struct tier_round *round, const struct tier_folio *found,
			    const struct tier_piece *piece)
{
	return tier_level(piece->heat) >= round->split_level &&
	       piece->heat / TIER_SKEW >= found->heat / found->nr;
}

/* The hot pages of @found, or zero if they have too little of its heat to split it for. */
static long tier_hot_part(const struct tier_round *round, const struct tier_folio *found)
{
	struct tier_bin hot = {};

	for (const struct tier_piece *p = found->pieces; found->nr > 1 && p < found->end; p++) {
		if (tier_stands_out(round, found, p))
			tier_bin_add(&hot, tier_overlap(found, p), p->heat);
	}
	return hot.heat > found->heat / TIER_SPLIT_GAIN ? hot.pages : 0;
}

/* Lets a sample of @page, which is in @found, vote on the split. */
void tier_try_split(struct tier_round *round, const struct tier_folio *found, unsigned long page)
{
	const struct tier_piece *p = found->pieces;
	long hot = tier_hot_part(round, found);

	round->trial.nr++;
	if (!hot)
		return;
	while (p < found->end - 1 && p->end <= page)
		p++;
	tier_vote_hit(&round->trial.votes, tier_stands_out(round, found, p),
		      hot * TIER_SKEW / 2, found->nr);
}

static bool tier_pick_skewed(struct damos_tier *tier, const struct tier_folio *found)
{
	if (tier->round->batch_pages >= TIER_BATCH)
		return false;
	if (tier_hot_part(tier->round, found) && tier_folio_level(tier, found) >= 0)
		tier_isolate(tier, found->folio);
	return true;
}

/* Splits a batch.  Returns false if there is nothing more to split. */
bool tier_split(struct damos_tier *tier)
{
	struct tier_round *round = tier->round;
	bool more = tier_walk(tier, &round->cursors[0], TIER_BOTH, round->split_level,
			      TIER_LEVELS - 1, tier_pick_skewed);
	long pages = tier_split_batch(tier);

	tier->scheme->tier_stat.split_bytes += pages * PAGE_SIZE;
	round->fruitful |= pages;
	round->done += pages;
	return more;
}
