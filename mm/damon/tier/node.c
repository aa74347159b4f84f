// SPDX-License-Identifier: GPL-2.0
/* What the kernel's counters tell of the nodes and of the workload, without a census. */

#include <linux/sched/mm.h>
#include <linux/sizes.h>

#include "internal.h"

/* The pages that @nid keeps free, so that new allocations do not wake kswapd. */
static long tier_headroom(int nid, long *managed)
{
	long kept = 0;

	*managed = 0;
	for (int i = 0; i < MAX_NR_ZONES; i++) {
		struct zone *zone = &NODE_DATA(nid)->node_zones[i];
		long pages = zone_managed_pages(zone);

		*managed += pages;
		kept += min_t(long, pages,
			      high_wmark_pages(zone) + zone->lowmem_reserve[ZONE_MOVABLE]);
	}
	return kept + min_t(long, *managed / 64, SZ_1G / PAGE_SIZE);
}

/* The free pages of @nid beyond its headroom.  Negative if it is short of that. */
long tier_spare(int nid)
{
	long managed;

	return sum_zone_node_page_state(nid, NR_FREE_PAGES) - tier_headroom(nid, &managed);
}

/* The most pages that the workload may have on the fast node. */
long tier_size(const struct damos_tier *tier)
{
	long managed, kept = tier_headroom(tier->attrs.fast_nid, &managed);

	return min_t(s64, PFN_DOWN(tier->attrs.fast_bytes ?: U64_MAX), max(managed - kept, 0));
}

/* Rises with the workload's pages on the fast node.  A process has no count for each node. */
long tier_resident(const struct damos_tier *tier)
{
	struct pglist_data *pgdat = NODE_DATA(tier->attrs.fast_nid);
	struct damon_target *t;
	enum lru_list lru;
	long pages = 0;

	if (tier->physical) {
		for_each_lru(lru)
			pages += node_page_state(pgdat, NR_LRU_BASE + lru);
		return pages;
	}
	damon_for_each_target(t, tier->ctx) {
		struct mm_struct *mm = tier_get_mm(t->pid);

		if (mm) {
			pages += get_mm_rss(mm);
			mmput(mm);
		}
	}
	return pages;
}
