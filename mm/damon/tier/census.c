// SPDX-License-Identifier: GPL-2.0
/*
 * Counting the workload's pages by side and by level.
 *
 * A census is a sample (probe.c), unless the size on the fast node is in doubt.  That must be
 * exact, and the kernel counts it for the machine and for a cgroup, but not for a process.  So
 * a process is counted in full at first, and again when it has grown or shrunk.
 */

#include "internal.h"

/* Something else may move pages too, so counting in full gets 1 / this of the time. */
#define TIER_RECOUNT	512

/* A folio with several mappings has the heat of them all, and is counted once. */
static bool tier_maybe_shared(struct damos_tier *tier, struct folio *folio)
{
	return !tier->physical && (folio_test_large(folio) || folio_mapcount(folio) > 1 ||
				   tier->round->survey.aliased);
}

/* Is the folio at @pfn stuck, or has this round moved it already? */
static bool tier_stays(struct damos_tier *tier, unsigned long pfn)
{
	return tier_set_has(&tier->stuck, pfn) || tier_set_has(&tier->round->moved, pfn);
}

static bool tier_movable(struct damos_tier *tier, struct folio *folio)
{
	return folio_test_lru(folio) && !tier_stays(tier, folio_pfn(folio));
}

/* Adds @pages that are like those of @found, if it has @heat.  They may be negative. */
void tier_tally(struct damos_tier *tier, const struct tier_folio *found, u64 heat, long pages)
{
	struct tier_census *census = &tier->round->census;
	u64 each = heat >> folio_order(found->folio);
	int level = tier_level(each);

	tier_bin_add(&census->all[found->side], pages, each);
	tier_bin_add(&census->whole[level], pages, each);
	if (tier_movable(tier, found->folio))
		tier_bin_add(&census->movable[found->side][level], pages, each);
	if (found->nr == 1)
		tier_bin_add(&census->split[level], pages, each);
}

/* Notes that @piece leads to @found, and adds @pages like those that they have in common. */
void tier_tally_piece(struct damos_tier *tier, const struct tier_folio *found,
		      const struct tier_piece *piece, long pages)
{
	int level = tier_level(piece->heat);

	if (tier_movable(tier, found->folio))
		__set_bit(level, tier->round->named[found->side]);
	if (found->nr > 1)
		tier_bin_add(&tier->round->census.split[level], pages, piece->heat);
}

static bool tier_count(struct damos_tier *tier, const struct tier_folio *found)
{
	struct tier_round *round = tier->round;
	unsigned long pfn = folio_pfn(found->folio);
	u64 heat = found->heat;
	void *old = NULL;

	if (tier_maybe_shared(tier, found->folio)) {
		old = xa_load(&round->shared, pfn);
		if (old) {
			tier_tally(tier, found, xa_to_value(old), -found->nr);
			round->met_again += found->nr;
		}
		round->summed |= heat && xa_to_value(old);
		heat += xa_to_value(old);
		xa_store(&round->shared, pfn, xa_mk_value(heat & LONG_MAX), GFP_NOWAIT);
	}
	tier_tally(tier, found, heat, found->nr);
	for (const struct tier_piece *p = found->pieces; p < found->end; p++)
		tier_tally_piece(tier, found, p, old ? 0 : tier_overlap(found, p));
	return true;
}

static void tier_set_sizes(struct damos_tier *tier, long fast, long slow)
{
	tier->scheme->tier_stat.fast_used_bytes = fast * PAGE_SIZE;
	tier->scheme->tier_stat.slow_used_bytes = slow * PAGE_SIZE;
	tier->counted = true;
}

/* What comes from now on may be missed by a count that begins now. */
static void tier_forget_growth(struct damos_tier *tier)
{
	tier->grown = 0;
	tier->churn = 0;
}

/* Only a walk over all the mappings of a folio can sum their heat. */
static bool tier_must_count(struct damos_tier *tier)
{
	return !tier->counted || tier->shares || tier->churn > tier_size(tier) / TIER_SLIGHT ||
	       (!tier->pace.alarmed && time_is_before_jiffies(tier->recount_at));
}

static void tier_census_restart(struct damos_tier *tier)
{
	struct tier_round *round = tier->round;

	memset(&round->census, 0, sizeof(round->census));
	memset(round->cursors, 0, sizeof(round->cursors));
	if (!round->probes.span) {
		tier->counted = false;
		tier_forget_growth(tier);
	}
}

void tier_census_begin(struct damos_tier *tier)
{
	if (tier_has_counters(tier)) {
		tier_set_sizes(tier, tier_counter(tier, TIER_FAST), tier_counter(tier, TIER_SLOW));
		tier_forget_growth(tier);
	}
	if (tier_has_counters(tier) || !tier_must_count(tier))
		tier_probes_begin(tier->round, false);
	tier_census_restart(tier);
}

/* Does a short piece of the census.  Returns false once it is done. */
bool tier_census(struct damos_tier *tier)
{
	struct tier_round *round = tier->round;
	const struct tier_bin *all = round->census.all;

	if (round->probes.span) {
		if (tier_probe(tier))
			return true;
		if (tier_probes_suffice(tier))
			return false;
		tier_probes_begin(round, true);
		tier_census_restart(tier);
		return true;
	}
	if (tier_walk(tier, &round->cursors[0], TIER_BOTH, 0, TIER_LEVELS - 1, tier_count))
		return true;
	tier_set_sizes(tier, all[TIER_FAST].pages, all[TIER_SLOW].pages);
	tier->shares = round->met_again > (all[TIER_FAST].pages + all[TIER_SLOW].pages) / 32;
	tier->recount_at = jiffies + nsecs_to_jiffies(TIER_RECOUNT * round->cost);
	return false;
}

/* The level that the census gave @found, or -1 if it is not to move in this round. */
int tier_folio_level(struct damos_tier *tier, const struct tier_folio *found)
{
	unsigned long pfn = folio_pfn(found->folio);
	u64 heat = found->heat;

	if (tier_stays(tier, pfn))
		return -1;
	if (tier_maybe_shared(tier, found->folio))
		heat = max_t(u64, heat, xa_to_value(xa_load(&tier->round->shared, pfn)));
	return tier_level(heat >> folio_order(found->folio));
}
