// SPDX-License-Identifier: GPL-2.0
/*
 * Keeping actions that reclaim off the pages in use.
 *
 * A page with no samples may only be less hot than others, or be accessed in a
 * way that the event does not see.  So the first time that such an action meets
 * a range, it only clears the Accessed bits.  When the scheme's minimum age has
 * passed, it takes the pages whose bits are still clear, and clears the others
 * again.  The target's cleared_at holds that time for each range.
 */

#include <linux/page_idle.h>
#include <linux/pagewalk.h>
#include <linux/sched/mm.h>
#include <linux/swap.h>
#include <asm/tlbflush.h>

#include "../internal.h"
#include "cgroup.h"
#include "cleared.h"
#include "in-use.h"
#include "ops-common.h"
#include "plan.h"
#include "sampling.h"

struct damos_sweep {
	struct damon_ctx *ctx;
	struct damon_target *t;
	struct damos *s;
	struct maple_tree *times;
	struct mm_struct *mm;		/* NULL for physical addresses. */
	unsigned long unit;		/* The bytes in one of the regions' addresses. */
	u64 addr;			/* How far it has come, in bytes. */
	unsigned long pfn;		/* The page at @addr. */
	unsigned long nr_mapped;	/* The pages of its folio that are known to follow. */
	unsigned long applied;
	unsigned long *sz_filter_passed;
};

/* Was @folio accessed since the last call? */
static bool damon_folio_test_clear_used(struct folio *folio)
{
	bool used = !folio_test_idle(folio);

	folio_clear_idle(folio);
	damon_folio_mkold(folio);
	/* The page table check clears Accessed bits too, but leaves them in this flag. */
	if (folio_test_clear_young(folio)) {
		used = true;
		/* Reclaim would have seen the flag.  This also makes the folio not idle. */
		folio_mark_accessed(folio);
		folio_set_idle(folio);
	}
	/* It is not idle if its mappings could not be walked. */
	return used || !folio_test_idle(folio);
}

static int damos_sweep_pmd_entry(pmd_t *pmd, unsigned long addr, unsigned long end,
				 struct mm_walk *walk)
{
	struct damos_sweep *sweep = walk->private;
	struct folio *folio = NULL;
	pte_t *first, *pte;
	spinlock_t *ptl;	/* Of the page table. */

	ptl = pmd_trans_huge_lock(pmd, walk->vma);
	if (ptl) {
		pmd_t entry = pmdp_get(pmd);

		spin_unlock(ptl);
		if (!pmd_present(entry))
			return 0;
		sweep->addr = addr;
		sweep->pfn = pmd_pfn(entry) + PHYS_PFN(addr & ~PMD_MASK);
		sweep->nr_mapped = PHYS_PFN(end - addr);
		return 1;
	}
	first = pte_offset_map_lock(walk->mm, pmd, addr, &ptl);
	if (!first)
		return 0;
	for (pte = first; addr < end; pte++, addr += PAGE_SIZE) {
		pte_t entry = ptep_get(pte);

		folio = pte_present(entry) ? vm_normal_folio(walk->vma, addr, entry) : NULL;
		if (!folio)
			continue;
		sweep->addr = addr;
		sweep->pfn = pte_pfn(entry);
		sweep->nr_mapped = folio_test_large(folio) ?
				   folio_pte_batch(folio, pte, entry, PHYS_PFN(end - addr)) : 1;
		break;
	}
	pte_unmap_unlock(first, ptl);
	cond_resched();
	return !!folio;
}

/* Moves on to the next page that is in memory.  Returns false if none is below @end. */
static bool damos_sweep_find(struct damos_sweep *sweep, u64 end)
{
	static const struct mm_walk_ops ops = {
		.pmd_entry = damos_sweep_pmd_entry,
		.walk_lock = PGWALK_RDLOCK,
	};

	if (sweep->addr >= end)
		return false;
	if (!sweep->mm) {
		sweep->pfn = PHYS_PFN(sweep->addr);
		sweep->nr_mapped = 1;
		return true;
	}
	guard(mmap_read_lock)(sweep->mm);
	return walk_page_range(sweep->mm, sweep->addr, end, &ops, sweep) > 0;
}

/* Steps over the folio that was found, and says whether the action may have it. */
static bool damos_sweep_step(struct damos_sweep *sweep)
{
	struct folio *folio = damon_get_folio(sweep->pfn);
	unsigned long nr = sweep->nr_mapped;
	bool unused = false;

	if (folio) {
		/*
		 * A second look would always find the bits clear.  So a folio belongs to the
		 * range of its first page, and to no process if several map it.  madvise()
		 * passes over those anyway.
		 */
		unused = folio_pfn(folio) == sweep->pfn &&
			 damon_cgroup_has_folio(sweep->ctx, folio) &&
			 !(sweep->mm && folio_maybe_mapped_shared(folio)) &&
			 !damon_folio_test_clear_used(folio);
		if (!sweep->mm)
			nr = folio_pfn(folio) + folio_nr_pages(folio) - sweep->pfn;
		folio_put(folio);
	}
	sweep->addr += PFN_PHYS(nr);
	return unused;
}

static void damos_sweep_apply(struct damos_sweep *sweep, u64 start, u64 end)
{
	struct damon_region part = {
		.ar.start = div64_ul(start + sweep->unit - 1, sweep->unit),
		.ar.end = div64_ul(end, sweep->unit),
	};

	if (part.ar.start < part.ar.end)
		sweep->applied += sweep->ctx->ops.apply_scheme(sweep->ctx, sweep->t, &part,
							       sweep->s, sweep->sz_filter_passed);
}

static int damos_sweep_stamp(struct damos_sweep *sweep, unsigned long first, unsigned long last)
{
	return mtree_store_range(sweep->times, first, last, damon_cleared_entry(jiffies),
				 GFP_KERNEL);
}

/* Clears the Accessed bits of a range.  With @take, applies the action where none was set. */
static void damos_sweep_range(struct damos_sweep *sweep, unsigned long first, unsigned long last,
			      bool take)
{
	u64 end = PAGE_ALIGN_DOWN(((u64)last + 1) * sweep->unit), run = 0, run_end = 0;

	/* Bits that were cleared with no record would seem to have been clear for longer. */
	if (damos_sweep_stamp(sweep, first, last))
		return;
	sweep->addr = PAGE_ALIGN((u64)first * sweep->unit);
	while (damos_sweep_find(sweep, end)) {
		u64 start = sweep->addr;

		if (damos_sweep_step(sweep) && take) {
			/* Short runs, so that a page has little time to come into use. */
			if (start != run_end || start - run >= PMD_SIZE) {
				damos_sweep_apply(sweep, run, run_end);
				run = start;
			}
			run_end = min(sweep->addr, end);
		}
		cond_resched();
	}
	damos_sweep_apply(sweep, run, run_end);
	/* A page that stays in the TLB would not set its bit again. */
	if (sweep->mm)
		flush_tlb_mm(sweep->mm);
	damos_sweep_stamp(sweep, first, last);
}

/* Targets that share an address space share its bits, so the first holds the times for all. */
static struct maple_tree *damos_sweep_times(struct damon_ctx *ctx, struct mm_struct *mm)
{
	const struct damon_spaces *spaces = rcu_dereference_protected(ctx->sampling->spaces, true);
	unsigned int first;

	/* Just after a pause, the table may name targets that a commit has freed. */
	if (!spaces || !damon_sampling_armed(ctx))
		return NULL;
	first = damon_spaces_find(spaces, mm);
	if (first == spaces->nr)
		return NULL;
	/* Times from before they shared would be too early if the first one goes. */
	for (unsigned int i = first + 1; i < spaces->nr && spaces->space[i].mm == mm; i++)
		mtree_destroy(&spaces->space[i].target->cleared_at);
	return &spaces->space[first].target->cleared_at;
}

static void damos_sweep_region(struct damos_sweep *sweep, struct damon_region *r)
{
	u64 age_us = (u64)max(sweep->s->pattern.min_age_region, 1U) *
		     sweep->ctx->attrs.aggr_interval;
	u64 age = div_u64(age_us, jiffies_to_usecs(1));
	unsigned long first, last;

	damon_cleared_join(sweep->times, r->ar.start, r->ar.end - 1);
	for (first = r->ar.start; first < r->ar.end; first = last + 1) {
		MA_STATE(mas, sweep->times, first, first);
		void *then;

		scoped_guard(rcu)
			then = mas_walk(&mas);
		last = min(mas.last, r->ar.end - 1);
		if (!then || damon_cleared_age(then) >= age)
			damos_sweep_range(sweep, first, last, then);
	}
}

static bool damos_spares_used(struct damon_ctx *ctx, struct damos *s)
{
	struct damos_filter *filter;

	if (!damon_sampling_used(ctx) ||
	    (s->action != DAMOS_PAGEOUT && s->action != DAMOS_COLD &&
	     s->action != DAMOS_LRU_DEPRIO))
		return false;
	damos_for_each_ops_filter(filter, s) {
		/* The user has asked for young pages by name. */
		if (filter->type == DAMOS_FILTER_TYPE_YOUNG && filter->matching == filter->allow)
			return false;
	}
	return true;
}

/* As the operations' apply_scheme(). */
unsigned long damos_apply_unless_in_use(struct damon_ctx *ctx, struct damon_target *t,
					struct damon_region *r, struct damos *s,
					unsigned long *sz_filter_passed)
{
	struct damos_sweep sweep = {
		.ctx = ctx,
		.t = t,
		.s = s,
		.unit = damon_target_has_pid(ctx) ? 1 : ctx->addr_unit,
		.sz_filter_passed = sz_filter_passed,
	};

	if (!damos_spares_used(ctx, s))
		return ctx->ops.apply_scheme(ctx, t, r, s, sz_filter_passed);
	if (damon_target_has_pid(ctx)) {
		sweep.mm = damon_get_mm(t);
		if (!sweep.mm)
			return 0;
	}
	sweep.times = damos_sweep_times(ctx, sweep.mm);
	if (sweep.times)
		damos_sweep_region(&sweep, r);
	if (sweep.mm)
		mmput(sweep.mm);
	return sweep.applied;
}
