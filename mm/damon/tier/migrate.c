// SPDX-License-Identifier: GPL-2.0
/* Migrating or splitting a batch of folios, and accounting for it. */

#include <linux/compaction.h>
#include <linux/migrate.h>
#include <linux/pagemap.h>
#include <linux/sched/mm.h>

#include "../../internal.h"
#include "../sampling.h"
#include "internal.h"

/* The most base pages that are kept side by side. */
#define TIER_RUN	32

/**
 * struct tier_migration - The migration of a batch.
 * @mtc:	Where to.
 * @tier:	Its scheme.
 * @short_of:	The pfn of a folio for which the node had no room, or zero.
 * @index:	The place in &tier_round->pfns that it has come to.
 * @from:	The pfn of the next page of a run.
 * @to:		The pfn of the page that waits for it.
 * @nr:		The pages that wait, from that one on.
 */
struct tier_migration {
	struct migration_target_control mtc;
	struct damos_tier *tier;
	unsigned long short_of;
	unsigned int index;
	unsigned long from, to, nr;
};

/* Adds @folio to the batch, unless another has it off the LRU just now. */
bool tier_isolate(struct damos_tier *tier, struct folio *folio)
{
	struct tier_round *round = tier->round;

	if (!isolate_folio_to_list(folio, &round->batch))
		return false;
	list_move_tail(&folio->lru, &round->batch);
	if (!round->batch_pages)
		round->nr_pfns = 0;
	round->batch_pages += folio_nr_pages(folio);
	if (!folio_test_large(folio) && round->nr_pfns < TIER_BATCH)
		round->pfns[round->nr_pfns++] = folio_pfn(folio);
	return true;
}

static void tier_end_run(struct tier_migration *m)
{
	for (; m->nr; m->nr--)
		__free_page(pfn_to_page(m->to++));
}

/*
 * By physical address, neighbours pool their samples.  Pages that are alike would be scattered by
 * each move, and their heat take ever longer to learn.  So a run gets a free run, if there is one.
 */
static struct folio *tier_alloc_in_run(struct tier_migration *m, unsigned long pfn)
{
	const struct tier_round *round = m->tier->round;
	struct page *page;
	unsigned int nr = 0;

	if (!m->nr || pfn != m->from) {
		tier_end_run(m);
		while (m->index < round->nr_pfns && round->pfns[m->index] < pfn)
			m->index++;
		while (nr < min(round->nr_pfns - m->index, TIER_RUN) &&
		       round->pfns[m->index + nr] == pfn + nr)
			nr++;
		page = nr > 1 ? alloc_pages_node(m->mtc.nid, m->mtc.gfp_mask, ilog2(nr)) : NULL;
		if (!page)
			return NULL;
		split_page(page, ilog2(nr));
		m->to = page_to_pfn(page);
		m->nr = rounddown_pow_of_two(nr);
	}
	m->from = pfn + 1;
	m->nr--;
	return pfn_folio(m->to++);
}

static struct folio *tier_alloc(struct folio *src, unsigned long private)
{
	struct tier_migration *m = (struct tier_migration *)private;
	struct tier_round *round = m->tier->round;
	struct folio *dst = NULL;

	if (m->tier->physical && !folio_test_large(src))
		dst = tier_alloc_in_run(m, folio_pfn(src));
	dst = dst ?: alloc_migration_target(src, (unsigned long)&m->mtc);
	if (!dst) {
		m->short_of = folio_pfn(src);
		wakeup_kcompactd(NODE_DATA(m->mtc.nid), folio_order(src), ZONE_MOVABLE);
	} else if (round->nr_moves < TIER_BATCH) {
		round->moves[round->nr_moves++] = (struct damon_heat_move){
			PFN_PHYS(folio_pfn(src)), PFN_PHYS(folio_pfn(dst)), folio_size(src) };
	}
	return dst;
}

static void tier_free(struct folio *dst, unsigned long private)
{
	struct tier_round *round = ((struct tier_migration *)private)->tier->round;

	for (unsigned int i = round->nr_moves; i--;) {
		if (round->moves[i].to == PFN_PHYS(folio_pfn(dst))) {
			memmove(&round->moves[i], &round->moves[i + 1],
				(--round->nr_moves - i) * sizeof(*round->moves));
			break;
		}
	}
	folio_put(dst);
}

/* Another folio may go in the place of this one. */
static void tier_stick(struct damos_tier *tier, struct folio *folio, enum tier_side from)
{
	struct tier_round *round = tier->round;

	round->choice.leave[from].pages += folio_nr_pages(folio);
	round->choice.leave[from].at_level += folio_nr_pages(folio);
	round->fruitful |= round->urgent;
	round->done -= folio_nr_pages(folio);
	tier->retry_at = jiffies + tier->retry_wait;
	tier_set_add(&tier->stuck, folio_pfn(folio));
	tier->scheme->tier_stat.failed_bytes += folio_size(folio);
}

static void tier_account(struct damos_tier *tier, long moved)
{
	struct damos *s = tier->scheme;

	s->stat.nr_tried++;
	s->stat.sz_tried += tier->round->batch_pages * PAGE_SIZE;
	s->stat.sz_ops_filter_passed += tier->round->batch_pages * PAGE_SIZE;
	s->stat.nr_applied += !!moved;
	s->stat.sz_applied += moved * PAGE_SIZE;
	s->quota.charged_sz += moved * PAGE_SIZE / tier_unit(tier);
	tier->round->batch_pages = 0;
}

/* Moves the batch from one side to the other.  Returns the pages that arrived. */
long tier_migrate(struct damos_tier *tier, enum tier_side from)
{
	struct tier_round *round = tier->round;
	struct tier_migration m = {
		.mtc.nid = tier_nid(tier, !from),
		.mtc.gfp_mask = (GFP_HIGHUSER_MOVABLE & ~__GFP_RECLAIM) | __GFP_THISNODE |
				__GFP_NOMEMALLOC | __GFP_NOWARN,
		.tier = tier,
	};
	unsigned int moved = 0, flags;
	struct folio *folio, *next;
	LIST_HEAD(refused);

	if (list_empty(&round->batch))
		return 0;
	list_for_each_entry_safe(folio, next, &round->batch, lru) {
		if (!tier_may_move(folio, m.mtc.nid)) {
			tier_stick(tier, folio, from);
			list_move(&folio->lru, &refused);
		}
	}
	putback_movable_pages(&refused);

	round->nr_moves = 0;
	flags = memalloc_noreclaim_save();
	/* For any other reason, a huge page that finds no room is split. */
	migrate_pages(&round->batch, tier_alloc, tier_free, (unsigned long)&m, MIGRATE_ASYNC,
		      MR_NUMA_MISPLACED, &moved);
	memalloc_noreclaim_restore(flags);
	tier_end_run(&m);

	/* After a failed allocation, the rest was not even tried. */
	list_for_each_entry(folio, &round->batch, lru) {
		if (!m.short_of || m.short_of == folio_pfn(folio))
			tier_stick(tier, folio, from);
	}
	putback_movable_pages(&round->batch);

	for (unsigned int i = 0; i < round->nr_moves; i++)
		tier_set_add(&round->moved, PHYS_PFN(round->moves[i].to));
	if (tier->physical) {
		/* What is queued has the old addresses. */
		damon_sampling_drain(tier->ctx, false);
		damon_heat_move(tier->ctx, round->moves, round->nr_moves);
	}
	tier_account(tier, moved);
	return moved;
}

/* Splits the batch into base pages.  Returns how many that made. */
long tier_split_batch(struct damos_tier *tier)
{
	struct folio *folio;
	LIST_HEAD(tails);
	long pages = 0;

	list_for_each_entry(folio, &tier->round->batch, lru) {
		long nr = folio_nr_pages(folio);

		if (!folio_trylock(folio))
			continue;
		if (folio_test_large(folio) && !split_folio_to_list(folio, &tails))
			pages += nr;
		folio_unlock(folio);
	}
	putback_movable_pages(&tails);
	putback_movable_pages(&tier->round->batch);
	tier->round->batch_pages = 0;
	return pages;
}
