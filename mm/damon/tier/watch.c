// SPDX-License-Identifier: GPL-2.0
/* Watching the latest samples: which side serves them, and whether they bear a choice out. */

#include "internal.h"

/* The samples of one look: the @page and @period of one, and their number on each side. */
struct tier_look {
	unsigned long page;
	u64 period;
	u32 nr[NR_TIER_SIDES];
};

static void tier_try(struct damos_tier *tier, const struct tier_folio *found, s64 period)
{
	struct tier_round *round = tier->round;
	const struct tier_cut *cut = &round->choice.leave[found->side];
	const struct tier_bin *bins = round->census.movable[found->side];
	int level = tier_folio_level(tier, found), sign = found->side == TIER_FAST ? -1 : 1;
	int vote = TIER_VOTE;

	round->trial.nr++;
	round->trial.events += period;
	if (level < 0 || sign * level < sign * cut->level)
		return;
	if (level == cut->level) {
		period = mul_u64_u64_div_u64(period, cut->at_level, max(bins[level].pages, 1));
		vote = DIV_ROUND_UP(vote * cut->at_level, max(bins[level].pages, 1));
	}
	round->trial.gained += sign * period;
	tier_vote(&round->trial.votes, sign * vote);
}

static void tier_look_at(struct damos_tier *tier, const struct tier_folio *found, void *data)
{
	struct tier_look *look = data;

	look->nr[found->side]++;
	tier->served[found->side] += look->period;
	if (tier->round && tier->round->phase == TIER_TRY)
		tier_try(tier, found, look->period);
	else if (tier_on_trial(tier->round))
		tier_try_split(tier->round, found, look->page);
}

/* Returns true if the heat has moved away from the fast side. */
bool tier_watch(struct damos_tier *tier)
{
	u64 *served = tier->served, unit = tier_unit(tier), nr;
	const struct damon_heat_sample *latest = damon_heat_latest(tier->ctx, &nr);
	struct tier_look look = {};

	served[TIER_FAST] -= served[TIER_FAST] / 4;
	served[TIER_SLOW] -= served[TIER_SLOW] / 4;
	for (u64 i = nr - min(nr - min(tier->seen, nr), DAMON_HEAT_LATEST); i < nr; i++) {
		const struct damon_heat_sample *sample = &latest[i % DAMON_HEAT_LATEST];

		look.page = PHYS_PFN(sample->addr * unit);
		look.period = sample->period;
		if (sample->target)
			tier_walk_page(tier, sample->target, look.page, tier_look_at, &look);
	}
	tier->seen = nr;
	tier->scheme->tier_stat.fast_share_bp =
		mul_u64_u64_div_u64(served[TIER_FAST], 10000,
				    (served[TIER_FAST] + served[TIER_SLOW]) ?: 1);
	/* By physical address a fall costs the heat, so it must last. */
	return !tier->round && tier_pace_watch(&tier->pace, look.nr[TIER_FAST],
					       look.nr[TIER_FAST] + look.nr[TIER_SLOW],
					       tier->physical ? 2 : 1);
}
