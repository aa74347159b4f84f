// SPDX-License-Identifier: GPL-2.0
/* Counting the workload's pages by side and by level. */

#include "internal.h"

/* A folio with several mappings has the heat of them all, and is counted once. */
static bool tier_maybe_shared(struct damos_tier *tier, struct folio *folio)
{
	return !tier->physical && (folio_test_large(folio) || folio_mapcount(folio) > 1 ||
				   tier->round->survey.aliased);
}

static void tier_bin_add(struct tier_bin *bin, long pages, u64 heat)
{
	bin->pages += pages;
	bin->heat += heat;
}

/* Adds @found with @heat if @sign is 1, and takes it off again if it is -1. */
static void tier_tally(struct damos_tier *tier, const struct tier_folio *found, u64 heat, long sign)
{
	struct tier_census *census = &tier->round->census;
	int level = tier_level(heat >> folio_order(found->folio));
	long pages = sign * found->nr;

	heat *= sign;
	tier_bin_add(&census->all[found->side], pages, heat);
	tier_bin_add(&census->whole[level], pages, heat);
	if (folio_test_lru(found->folio) && !tier_set_has(&tier->stuck, folio_pfn(found->folio)))
		tier_bin_add(&census->movable[found->side][level], pages, heat);
	if (found->nr == 1)
		tier_bin_add(&census->split[level], pages, heat);
}

bool tier_count(struct damos_tier *tier, const struct tier_folio *found)
{
	struct tier_round *round = tier->round;
	unsigned long pfn = folio_pfn(found->folio);
	u64 heat = found->heat;
	void *old = NULL;

	if (tier_maybe_shared(tier, found->folio)) {
		old = xa_load(&round->shared, pfn);
		if (old)
			tier_tally(tier, found, xa_to_value(old), -1);
		round->summed |= heat && xa_to_value(old);
		heat += xa_to_value(old);
		xa_store(&round->shared, pfn, xa_mk_value(heat & LONG_MAX), GFP_NOWAIT);
	}
	tier_tally(tier, found, heat, 1);
	if (found->nr == 1 || old)
		return true;
	for (const struct tier_piece *p = found->pieces; p < found->end; p++)
		tier_bin_add(&round->census.split[tier_level(p->heat)], tier_overlap(found, p),
			     p->heat * tier_overlap(found, p));
	return true;
}

/* The level that the census gave @found, or -1 if it is not to move in this round. */
int tier_folio_level(struct damos_tier *tier, const struct tier_folio *found)
{
	unsigned long pfn = folio_pfn(found->folio);
	u64 heat = found->heat;

	if (tier_set_has(&tier->stuck, pfn) || tier_set_has(&tier->round->moved, pfn))
		return -1;
	if (tier_maybe_shared(tier, found->folio))
		heat = max_t(u64, heat, xa_to_value(xa_load(&tier->round->shared, pfn)));
	return tier_level(heat >> folio_order(found->folio));
}
