// SPDX-License-Identifier: GPL-2.0
/* Translating a sampled address, in the overflow handler. */

#include <linux/io.h>
#include <linux/mm.h>

#include "perf.h"
#include "walk.h"

/*
 * Walks as fast GUP does, with interrupts off to keep the tables, but takes no
 * reference: that is most of GUP's cost, on a cache line that all CPUs share.
 * If @readable, the page counts only if the task could load from it, and if it is
 * no device's, where a load can have an effect.
 */
bool damon_perf_walk(struct mm_struct *mm, unsigned long addr, bool readable, unsigned long *pfn)
{
#ifdef CONFIG_HAVE_GUP_FAST
	pgd_t *pgdp = pgd_offset(mm, addr), pgd;
	p4d_t *p4dp, p4d;
	pud_t *pudp, pud;
	pte_t *ptep, pte;
	pmd_t pmd;

	guard(irqsave)();

	pgd = pgdp_get(pgdp);
	if (pgd_none(pgd) || pgd_leaf(pgd))
		return false;

	p4dp = p4d_offset_lockless(pgdp, pgd, addr);
	p4d = p4dp_get(p4dp);
	if (!p4d_present(p4d) || p4d_leaf(p4d))
		return false;

	pudp = pud_offset_lockless(p4dp, p4d, addr);
	pud = pudp_get(pudp);
	if (!pud_present(pud))
		return false;
	if (pud_leaf(pud)) {
		*pfn = pud_pfn(pud) + PFN_DOWN(addr & ~PUD_MASK);
		return !readable || (pud_access_permitted(pud, false) && !pud_special(pud));
	}

	pmd = pmdp_get_lockless(pmd_offset_lockless(pudp, pud, addr));
	if (!pmd_present(pmd))
		return false;
	if (pmd_leaf(pmd)) {
		*pfn = pmd_pfn(pmd) + PFN_DOWN(addr & ~PMD_MASK);
		return !readable || (pmd_access_permitted(pmd, false) && !pmd_special(pmd));
	}

	ptep = pte_offset_map(&pmd, addr);
	if (!ptep)
		return false;
	pte = ptep_get_lockless(ptep);
	pte_unmap(ptep);
	*pfn = pte_pfn(pte);
	return readable ? pte_access_permitted(pte, false) && !pte_special(pte) : pte_present(pte);
#else
	return false;
#endif
}

/* Returns -EFAULT for an unmapped user address, and -ERANGE outside the linear map. */
int damon_perf_translate(unsigned long virt, u64 *phys)
{
	unsigned long pfn;

	if (virt >= TASK_SIZE_MAX) {
		if (is_vmalloc_addr((void *)virt) || !virt_addr_valid((void *)virt))
			return -ERANGE;
		*phys = virt_to_phys((void *)virt);
		return 0;
	}
	if (!current->mm || !damon_perf_walk(current->mm, virt, false, &pfn))
		return -EFAULT;
	*phys = PFN_PHYS(pfn) + offset_in_page(virt);
	return 0;
}
