// SPDX-License-Identifier: GPL-2.0
/* Finding the folios of a survey's pieces, through page tables or by pfn. */

#include <linux/pagewalk.h>
#include <linux/sched/mm.h>

#include "../ops-common.h"
#include "internal.h"

/* The most entries, or pieces, that one call looks at: kdamond has rings to drain. */
#define TIER_STRIDE	8192

/**
 * struct tier_walk - A walk under way.
 * @tier:	Its scheme.
 * @cursor:	Its place.
 * @side:	The side whose folios it wants.
 * @pieces:	The pieces of the address space, or NULL to find folios with no heat.
 * @end:	The piece after the last.
 * @piece:	One near the last folio.
 * @left:	The entries that it may still look at.
 * @fn:		Gets the folios, unless @look does.
 * @look:	See tier_walk_page().
 * @data:	For @look.
 */
struct tier_walk {
	struct damos_tier *tier;
	struct tier_cursor *cursor;
	enum tier_side side;
	const struct tier_piece *pieces, *end, *piece;
	long left;
	tier_fn fn;
	void (*look)(struct damos_tier *tier, const struct tier_folio *found, void *data);
	void *data;
};

/* Sums the pieces that @found overlaps, which is how a huge page gets its own grain. */
static bool tier_weigh(struct tier_walk *w, struct tier_folio *found)
{
	const struct tier_piece *p = w->piece;

	while (p > w->pieces && p[-1].end > found->first)
		p--;
	while (p < w->end && p->end <= found->first)
		p++;
	w->piece = p;
	found->pieces = p;
	for (; p < w->end && p->start < found->first + found->nr; p++)
		found->heat += p->heat * tier_overlap(found, p);
	found->end = p;
	return p > found->pieces;
}

/* @page is at the address @at.  Returns false if the walk is to stop there. */
static bool tier_visit(struct tier_walk *w, struct folio *folio, struct page *page,
		       unsigned long at)
{
	struct tier_folio found = {
		.folio = folio,
		.side = folio_nid(folio) == w->tier->attrs.fast_nid ? TIER_FAST : TIER_SLOW,
		.first = at - umin(folio_page_idx(folio, page), at),
		.nr = folio_nr_pages(folio),
	};

	if (w->side == !found.side || folio == w->cursor->last ||
	    folio_nid(folio) != tier_nid(w->tier, found.side) || folio_is_zone_device(folio) ||
	    (w->pieces && !tier_weigh(w, &found)))
		return true;
	if (!damos_takes_folio(w->tier->scheme, folio, w->pieces && found.pieces->allowed))
		return true;
	if (w->look) {
		w->look(w->tier, &found, w->data);
	} else if (!w->fn(w->tier, &found)) {
		w->cursor->at = at;
		return false;
	}
	w->cursor->last = folio;
	return true;
}

static int tier_pmd_entry(pmd_t *pmd, unsigned long addr, unsigned long end, struct mm_walk *walk)
{
	struct tier_walk *w = walk->private;
	struct page *page = NULL;
	pte_t *first, *pte;
	bool go_on = true;
	spinlock_t *ptl;	/* of the page table */

	if (w->left-- <= 0) {
		w->cursor->at = PFN_DOWN(addr);
		return 1;
	}
#ifdef CONFIG_TRANSPARENT_HUGEPAGE
	ptl = pmd_trans_huge_lock(pmd, walk->vma);
	if (ptl) {
		if (pmd_present(pmdp_get(pmd)))
			page = vm_normal_page_pmd(walk->vma, addr, pmdp_get(pmd));
		if (page)
			go_on = tier_visit(w, page_folio(page), page + PFN_DOWN(addr & ~PMD_MASK),
					   PFN_DOWN(addr));
		spin_unlock(ptl);
		return !go_on;
	}
#endif
	first = pte_offset_map_lock(walk->mm, pmd, addr, &ptl);
	if (!first)
		return 0;
	w->left -= PFN_DOWN(end - addr);
	for (pte = first; addr < end && go_on; pte++, addr += PAGE_SIZE) {
		pte_t entry = ptep_get(pte);

		page = pte_present(entry) ? vm_normal_page(walk->vma, addr, entry) : NULL;
		if (page)
			go_on = tier_visit(w, page_folio(page), page, PFN_DOWN(addr));
	}
	pte_unmap_unlock(first, ptl);
	return !go_on;
}

static void tier_walk_virtual(struct tier_walk *w, struct damon_target *t, unsigned long start,
			      unsigned long end)
{
	static const struct mm_walk_ops ops = {
		.pmd_entry = tier_pmd_entry,
		.walk_lock = PGWALK_RDLOCK,
	};
	struct mm_struct *mm = damon_get_mm(t);

	if (!mm)
		return;
	mmap_read_lock(mm);
	walk_page_range(mm, start << PAGE_SHIFT, end << PAGE_SHIFT, &ops, w);
	mmap_read_unlock(mm);
	mmput(mm);
}

static void tier_walk_physical(struct tier_walk *w, unsigned long pfn, unsigned long end)
{
	unsigned long span_end = 0;
	bool go_on = true;

	while (go_on) {
		struct folio *folio;

		if (pfn >= span_end)
			pfn = tier_next_pfn(w->tier, w->side, pfn, &span_end);
		if (pfn >= end)
			return;
		if (w->left-- <= 0) {
			w->cursor->at = pfn;
			return;
		}
		folio = damon_get_folio(pfn);
		if (!folio) {
			pfn = ALIGN(pfn + 1, pfn_to_online_page(pfn) ? 1 : pageblock_nr_pages);
			continue;
		}
		go_on = tier_visit(w, folio, pfn_to_page(pfn), pfn);
		pfn = max(pfn + 1, folio_pfn(folio) + folio_nr_pages(folio));
		folio_put(folio);
	}
}

static void tier_walk_target(struct tier_walk *w, struct damon_target *t, unsigned long start,
			     unsigned long end)
{
	if (w->tier->round) {
		const struct tier_survey *survey = &w->tier->round->survey;
		size_t space = w->cursor->space;

		w->pieces = survey->pieces + (space ? survey->spaces[space - 1].end : 0);
		w->end = survey->pieces + survey->spaces[space].end;
		w->piece = survey->pieces + w->cursor->piece;
	}
	w->left = TIER_STRIDE;
	w->cursor->at = end;
	if (w->tier->physical)
		tier_walk_physical(w, start, end);
	else
		tier_walk_virtual(w, t, start, end);
}

/* Gives @fn the folios of a range in the space of @cursor, which is left where that stopped. */
void tier_walk_range(struct damos_tier *tier, struct tier_cursor *cursor, enum tier_side side,
		     unsigned long start, unsigned long end, tier_fn fn)
{
	struct tier_walk w = { .tier = tier, .cursor = cursor, .side = side, .fn = fn };

	tier_walk_target(&w, tier->round->survey.spaces[cursor->space].target, start, end);
}

/*
 * Gives @fn some more of the folios that overlap a piece of these levels, and maybe some
 * that lie between them.  For one @side it skips the levels at which the census found none.
 * Returns false if @cursor is past the last.
 */
bool tier_walk(struct damos_tier *tier, struct tier_cursor *cursor, enum tier_side side,
	       int min_level, int max_level, tier_fn fn)
{
	const struct tier_survey *survey = &tier->round->survey;
	const struct tier_piece *p = tier_survey_next(survey, cursor), *last;
	unsigned long start = 0, end = 0;

	if (!p)
		return false;
	last = survey->pieces + min(survey->spaces[cursor->space].end, cursor->piece + TIER_BATCH);
	/* To start a walk costs as much as to cross a gap of some pages. */
	for (; p < last && !(end && p->start > end + 8); p++) {
		int level = tier_level(p->heat);

		if (level < min_level || level > max_level ||
		    (side != TIER_BOTH && !test_bit(level, tier->round->named[side])))
			continue;
		start = end ? start : max(p->start, cursor->at);
		end = p->end;
	}
	if (end)
		tier_walk_range(tier, cursor, side, start, end, fn);
	else
		cursor->at = p[-1].end;
	return true;
}

/* Gives @fn the folio at @page, if it is the workload's.  It has heat if a round has any. */
void tier_walk_page(struct damos_tier *tier, struct damon_target *t, unsigned long page,
		    void (*fn)(struct damos_tier *tier, const struct tier_folio *found, void *data),
		    void *data)
{
	struct tier_cursor cursor = {};
	struct tier_walk w = {
		.tier = tier, .cursor = &cursor, .side = TIER_BOTH, .look = fn, .data = data,
	};

	if (!tier->round || tier_survey_find(&tier->round->survey, t, page, &cursor))
		tier_walk_target(&w, t, page, page + 1);
}
