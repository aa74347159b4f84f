// SPDX-License-Identifier: GPL-2.0
/* Copying the heat of the regions that a scheme takes. */

#include <linux/slab.h>

#include "../array.h"
#include "../plan.h"
#include "internal.h"

/* A rate of 2^40 a second, so that sums of heat fit in 64 bits. */
#define TIER_MAX_RATE	BIT_ULL(40 + DAMON_HEAT_RATE_SHIFT)

/**
 * struct tier_surveyor - A survey of one target under way.
 * @survey:	The survey.
 * @first:	The index of the target's first piece.
 * @unit:	The bytes in a unit of its regions.
 * @taken:	The next of the regions that the scheme takes.
 * @end:	The end of their array.
 */
struct tier_surveyor {
	struct tier_survey *survey;
	size_t first;
	u64 unit;
	struct tier_piece *taken, *end;
};

static int tier_survey_add(struct tier_surveyor *by, struct tier_piece piece)
{
	struct tier_survey *survey = by->survey;
	struct tier_piece *pieces, *last = survey->pieces + survey->nr_pieces - 1;

	if (piece.start >= piece.end)
		return 0;
	if (survey->nr_pieces > by->first && last->end == piece.start &&
	    last->allowed == piece.allowed && tier_level(last->heat) == tier_level(piece.heat)) {
		last->end = piece.end;
		tier_bin_add(&survey->all, piece.end - piece.start, last->heat);
		return 0;
	}
	pieces = damon_array_grow(survey->pieces, survey->nr_pieces, &survey->capacity,
				  sizeof(*pieces));
	if (!pieces)
		return -ENOMEM;
	survey->pieces = pieces;
	pieces[survey->nr_pieces++] = piece;
	tier_bin_add(&survey->all, piece.end - piece.start, piece.heat);
	return 0;
}

static int tier_survey_range(const struct damon_heat_range *range, void *data)
{
	struct tier_surveyor *by = data;
	unsigned long start = PHYS_PFN(range->start * by->unit);
	unsigned long end = PHYS_PFN(range->end * by->unit);
	u64 heat = (min(range->rate, TIER_MAX_RATE) << (TIER_HEAT_SHIFT - DAMON_HEAT_RATE_SHIFT)) /
		   max(end - start, 1);
	int err = 0;

	while (by->taken < by->end && by->taken->end <= start)
		by->taken++;
	for (struct tier_piece *p = by->taken; p < by->end && p->start < end && !err; p++)
		err = tier_survey_add(by, (struct tier_piece){
			max(start, p->start), min(end, p->end), heat, p->allowed });
	return err;
}

/* Adds what the scheme takes of @r.  Of physical memory, only the two nodes matter. */
static int tier_survey_region(struct tier_surveyor *by, struct damos_tier *tier,
			      struct damon_region *r)
{
	unsigned long start = PHYS_PFN(r->ar.start * by->unit);
	unsigned long end = PHYS_PFN(r->ar.end * by->unit), span_end = end;
	int err = 0;

	for (; !err && start < end; start = span_end) {
		if (tier->physical)
			start = tier_next_pfn(tier, TIER_BOTH, start, &span_end);
		err = tier_survey_add(by, (struct tier_piece){
			start, min(end, span_end), 0, tier->scheme->core_filters_allowed });
	}
	return err;
}

/* Do the @regions hold just about all of the node @nid, with no exception to the ops filters? */
static bool tier_survey_covers(const struct tier_survey *regions, int nid)
{
	unsigned long pages = 0;

	for (size_t i = 0; i < regions->nr_pieces; i++) {
		const struct tier_piece *p = &regions->pieces[i];

		if (p->allowed)
			return false;
		pages += clamp(p->end, node_start_pfn(nid), node_end_pfn(nid)) -
			 clamp(p->start, node_start_pfn(nid), node_end_pfn(nid));
	}
	return pages >= node_present_pages(nid) - node_present_pages(nid) / TIER_SLIGHT;
}

static int tier_survey_target(struct tier_survey *survey, struct damos_tier *tier,
			      struct damon_target *t)
{
	struct tier_survey regions = {};
	struct tier_surveyor by = { &regions, 0, tier_unit(tier) };
	struct damon_region *r;
	int err = 0;

	damon_for_each_region(r, t) {
		if (!err && damos_takes_region(tier->ctx, t, r, tier->scheme))
			err = tier_survey_region(&by, tier, r);
	}
	survey->partial |= !tier->physical || !tier_survey_covers(&regions, tier->attrs.fast_nid) ||
			   !tier_survey_covers(&regions, tier->attrs.slow_nid);
	by = (struct tier_surveyor){ survey, survey->nr_pieces, by.unit, regions.pieces,
				     regions.pieces + regions.nr_pieces };
	if (!err && regions.nr_pieces)
		err = damon_heat_walk(tier->ctx, t, tier_survey_range, &by);
	tier_survey_free(&regions);
	survey->spaces[survey->nr_spaces++] = (struct tier_space){ t, survey->nr_pieces };
	return err;
}

/* Fills the empty @survey, which is to be freed even after a failure. */
int tier_survey(struct tier_survey *survey, struct damos_tier *tier)
{
	struct damon_ctx *ctx = tier->ctx;
	const struct damon_spaces *known = rcu_access_pointer(ctx->sampling->spaces);
	struct damon_target *t;
	int err = 0;

	for (unsigned int i = 1; known && i < known->nr; i++)
		survey->aliased |= known->space[i].mm &&
				   known->space[i].mm == known->space[i - 1].mm;
	survey->spaces = kvmalloc_objs(*survey->spaces, list_count_nodes(&ctx->adaptive_targets),
				       GFP_KERNEL | __GFP_NOWARN);
	if (!survey->spaces)
		return -ENOMEM;
	damon_for_each_target(t, ctx)
		err = err ?: tier_survey_target(survey, tier, t);
	return err;
}

void tier_survey_free(struct tier_survey *survey)
{
	kvfree(survey->spaces);
	kvfree(survey->pieces);
}

/* Moves @cursor on to the first piece that ends after it, and returns that, or NULL. */
const struct tier_piece *tier_survey_next(const struct tier_survey *survey,
					  struct tier_cursor *cursor)
{
	while (cursor->space < survey->nr_spaces) {
		for (; cursor->piece < survey->spaces[cursor->space].end; cursor->piece++) {
			if (survey->pieces[cursor->piece].end > cursor->at)
				return &survey->pieces[cursor->piece];
		}
		*cursor = (struct tier_cursor){ cursor->space + 1, cursor->piece };
	}
	return NULL;
}

/* Sets @cursor to the first piece of @t that ends after @page.  False if there is none. */
bool tier_survey_find(const struct tier_survey *survey, struct damon_target *t, unsigned long page,
		      struct tier_cursor *cursor)
{
	size_t space = 0, lo = 0, hi;

	while (space < survey->nr_spaces && survey->spaces[space].target != t)
		lo = survey->spaces[space++].end;
	if (space == survey->nr_spaces)
		return false;
	for (hi = survey->spaces[space].end; lo < hi;) {
		size_t mid = lo + (hi - lo) / 2;

		if (survey->pieces[mid].end <= page)
			lo = mid + 1;
		else
			hi = mid;
	}
	*cursor = (struct tier_cursor){ space, lo, page };
	return lo < survey->spaces[space].end;
}
