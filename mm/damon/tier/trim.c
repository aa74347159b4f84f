// SPDX-License-Identifier: GPL-2.0
/*
 * Demoting what a workload has allocated beyond its limit, by the last round's survey.
 *
 * A machine allocates all the time, and the survey is most of a round's cost.  An old one takes
 * all new pages for cold, so it serves only until it has cost a small part of the time.
 * It has no new mappings at all, so this is for physical addresses.
 */

#include "internal.h"

/* A survey is kept for this many times what it and its census cost. */
#define TIER_KEEP_COSTS	64

/* Takes the round that is done.  After a trim that was in vain, the next round is a whole one. */
void tier_trim_keep(struct damos_tier *tier)
{
	struct tier_round *round = tier->round;

	/* After many moves, the survey no longer describes the fast side. */
	if (round->survey.partial || !round->survey.all.pages || round->confirmed ||
	    (round->trim && !round->fruitful))
		return;
	if (!round->trim)
		tier->kept_until = jiffies + nsecs_to_jiffies(TIER_KEEP_COSTS * round->cost);
	tier->trim_at = jiffies + nsecs_to_jiffies(TIER_MIN_COSTS * round->cost);
	tier->kept = round;
	tier->round = NULL;
}

void tier_trim_forget(struct damos_tier *tier)
{
	tier_round_free(tier->kept);
	tier->kept = NULL;
}

/* Begins a trim, unless it is too soon.  Returns false if a whole round must do the work. */
bool tier_trim(struct damos_tier *tier)
{
	struct tier_round *round = tier->kept;

	if (!round)
		return false;
	if (time_is_after_jiffies(tier->trim_at))
		return true;
	tier->kept = NULL;
	tier->round = round;
	round->trim = true;
	round->fruitful = false;
	round->cost = 0;
	round->wanted = 0;
	round->probes.span = 0;
	tier_round_count(tier);
	return true;
}
