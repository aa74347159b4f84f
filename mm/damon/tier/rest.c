// SPDX-License-Identifier: GPL-2.0
/*
 * When to stop learning.  All that tiering can gain is the time that the slow side's accesses
 * lose, and a program with few of them would lose more to its samples.
 *
 * A sample costs as much as some tens of those accesses lose.  And each time that the samples
 * double, the slow side is left with about a tenth fewer.  So samples pay for themselves until
 * there has been one for each TIER_WORTH slow accesses, over the life of the placement.
 */

#include <linux/math64.h>
#include <linux/minmax.h>
#include <linux/time64.h>

#include "choice.h"

#define TIER_WORTH	512

/* The milliseconds for which a placement is taken to last from now on. */
#define TIER_HORIZON	(3600 * MSEC_PER_SEC)

/* Below this share of the accesses, in 1/10,000, the slow side's is mostly chance. */
#define TIER_LEAST_SHARE	80

/* Fewer new samples are not worth a round. */
#define TIER_FEW_NEW	4096

/* Begins to learn, after @nr samples in all. */
void tier_rest_wake(struct tier_rest *rest, u64 nr, u64 now)
{
	*rest = (struct tier_rest){ .first = nr, .began = now };
}

/* Is it time for the round that may end the learning, or the rest? */
bool tier_rest_due(const struct tier_rest *rest, u64 nr)
{
	return rest->judge_at && nr - rest->first >= rest->judge_at;
}

/*
 * Notes the end of a round.  Learning ends if more samples would not pay, or if the latter half
 * of them has gained nothing.  That proves little while the fast side has more pages than samples.
 */
void tier_rest_judge(struct tier_rest *rest, const struct tier_census *census, bool gained,
		     u64 nr, u64 now)
{
	u64 paid = mul_u64_u64_div_u64(census->all[TIER_SLOW].heat >> TIER_HEAT_SHIFT,
				       now - rest->began + TIER_HORIZON, TIER_WORTH * MSEC_PER_SEC);
	u64 enough;

	nr -= rest->first;
	if (gained)
		rest->gained_at = nr;
	enough = min(paid, max_t(u64, 2 * rest->gained_at, census->all[TIER_FAST].pages));
	rest->resting = nr >= enough;
	rest->judge_at = max(rest->resting ? 2 * nr : enough, nr + TIER_FEW_NEW);
}

/* The events that one sample may stand for, or zero while learning. */
u32 tier_rest_period(const struct tier_rest *rest, u32 fast_share_bp)
{
	return rest->resting ?
	       TIER_WORTH * 10000 / max(10000 - fast_share_bp, TIER_LEAST_SHARE) : 0;
}
