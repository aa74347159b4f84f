// SPDX-License-Identifier: GPL-2.0
/*
 * A census by sampling, whose cost does not follow the size of memory.
 *
 * A probe looks up a few neighbouring pages.  Half of the probes go where the heat is, and half
 * where the pages are.  So a page of heat h is probed with a chance of 1 / w, where
 *
 *	w = (pages / (span * TIER_PROBES)) * mean / (h + mean)
 *
 * and then counts as w pages.  The hottest pages have w = 1, and none of them is missed.
 *
 * If the probes find too little of the workload, as with a small cgroup or a sparse mapping,
 * they are made wider, and in the end all pages are counted.
 */

#include <linux/random.h>

#include "internal.h"

#define TIER_PROBES	1024
#define TIER_MIN_SPAN	4
#define TIER_WIDEN	8

/* The probes that must find pages of the workload. */
#define TIER_MIN_HITS	128

/* Leaves the span zero if probes would save little. */
void tier_probes_begin(struct tier_round *round, bool wider)
{
	unsigned long span = wider ? round->probes.span * TIER_WIDEN : TIER_MIN_SPAN;

	memset(&round->probes, 0, sizeof(round->probes));
	if (round->survey.all.pages / TIER_PROBES > 4 * span)
		round->probes.span = span;
}

static u64 tier_survey_mean(const struct tier_round *round)
{
	return round->survey.all.heat / round->survey.all.pages ?: 1;
}

/* Takes the pages of one level as a row, and probes one span by chance in each w spans of it. */
static struct tier_lane *tier_lane(struct tier_round *round, const struct tier_piece *piece)
{
	struct tier_lane *lane = &round->probes.lanes[tier_level(piece->heat)];
	unsigned long span = round->probes.span, before;

	if (lane->take)
		return lane;
	if (!lane->weight) {
		u64 mean = tier_survey_mean(round);
		u64 even = round->survey.all.pages / span / TIER_PROBES;

		lane->weight = clamp(mul_u64_u64_div_u64(even, mean, piece->heat + mean),
				     1, U32_MAX);
	}
	before = get_random_u32_below(lane->weight);
	lane->skip = lane->rest + before * span;
	lane->take = span;
	lane->rest = (lane->weight - 1 - before) * span;
	return lane;
}

static bool tier_count_probed(struct damos_tier *tier, const struct tier_folio *found)
{
	struct tier_probes *probes = &tier->round->probes;
	const struct tier_piece *piece = probes->piece;
	long hits = tier_overlap(found, &(struct tier_piece){ probes->start, probes->end });
	long pages = hits * probes->lanes[tier_level(piece->heat)].weight;

	probes->hits += hits;
	tier_tally_piece(tier, found, piece, pages);
	/* Each page stands for as much of its folio as it is likely to be probed. */
	if (found->nr > 1) {
		u64 mean = tier_survey_mean(tier->round);

		pages = mul_u64_u64_div_u64(pages, piece->heat + mean,
					    found->heat / found->nr + mean);
	}
	tier_tally(tier, found, found->heat, pages);
	return true;
}

/* Makes some probes.  Returns false after the last. */
bool tier_probe(struct damos_tier *tier)
{
	struct tier_round *round = tier->round;
	struct tier_probes *probes = &round->probes;
	struct tier_cursor *cursor = &round->cursors[0];

	for (int i = 0; i < TIER_BATCH; i++) {
		const struct tier_piece *piece = tier_survey_next(&round->survey, cursor);
		unsigned long start, skipped;
		struct tier_lane *lane;

		if (!piece)
			return false;
		start = max(piece->start, cursor->at);
		/* A wide probe takes several walks. */
		if (piece != probes->piece || start >= probes->end) {
			lane = tier_lane(round, piece);
			skipped = min(lane->skip, piece->end - start);
			lane->skip -= skipped;
			start += skipped;
			cursor->at = start;
			if (start == piece->end)
				continue;
			probes->piece = piece;
			probes->start = start;
			probes->end = min(start + lane->take, piece->end);
			lane->take -= probes->end - start;
			cursor->last = NULL;
		}
		tier_walk_range(tier, cursor, TIER_BOTH, start, probes->end, tier_count_probed);
		if (probes->span > TIER_MIN_SPAN)
			break;
	}
	return true;
}

/* Did they find enough, and about as much on the fast side as is known to be there? */
bool tier_probes_suffice(const struct damos_tier *tier)
{
	const struct tier_round *round = tier->round;
	long used = tier_fast_used(tier);

	return round->probes.hits >= TIER_MIN_HITS * round->probes.span &&
	       abs(round->census.all[TIER_FAST].pages - used) <= max(used, tier_size(tier)) / 3;
}
