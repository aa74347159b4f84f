// SPDX-License-Identifier: GPL-2.0
/* What the kernel's counters tell of the nodes and of the workload, without a census. */

#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/sizes.h>

#include "../ops-common.h"
#include "internal.h"

/* The pages on the LRU lists of @nid: those of @memcg, or all. */
static long tier_lru_pages(int nid, struct mem_cgroup *memcg)
{
	struct pglist_data *pgdat = NODE_DATA(nid);
	enum lru_list lru;
	long pages = 0;

	for_each_lru(lru) {
		enum node_stat_item item = NR_LRU_BASE + lru;

		pages += memcg ? lruvec_page_state(mem_cgroup_lruvec(memcg, pgdat), item) :
				 node_page_state(pgdat, item);
	}
	return pages;
}

/* The pages that @nid keeps free, so that new allocations do not wake kswapd. */
static long tier_headroom(int nid, long *managed)
{
	/* Much of a node may be set aside, as for hugetlbfs. */
	long usable = sum_zone_node_page_state(nid, NR_FREE_PAGES) + tier_lru_pages(nid, NULL);
	long kept = 0;

	*managed = 0;
	for (int i = 0; i < MAX_NR_ZONES; i++) {
		struct zone *zone = &NODE_DATA(nid)->node_zones[i];
		long pages = zone_managed_pages(zone);

		*managed += pages;
		kept += min_t(long, pages,
			      high_wmark_pages(zone) + zone->lowmem_reserve[ZONE_MOVABLE]);
	}
	return kept + min_t(long, usable / 64, SZ_1G / PAGE_SIZE);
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

/* Returns NULL for no @id, and for one that cannot be looked up, as on cgroup v1. */
static struct mem_cgroup *tier_get_memcg(u64 id)
{
	struct mem_cgroup *memcg = id ? mem_cgroup_get_from_id(id) : NULL;

	if (mem_cgroup_id(memcg) == id)
		return memcg;
	mem_cgroup_put(memcg);
	return NULL;
}

/* Does tier_counter() give the pages of just the workload of this round? */
bool tier_has_counters(const struct damos_tier *tier)
{
	struct mem_cgroup *memcg;
	bool found;
	u64 id;

	if (tier->round->survey.partial || !damos_takes_cgroup(tier->scheme, &id))
		return false;
	memcg = tier_get_memcg(id);
	found = !id || memcg;
	mem_cgroup_put(memcg);
	return found;
}

/* The pages on @side: those of the workload's cgroup, if it is one, and otherwise all. */
long tier_counter(const struct damos_tier *tier, enum tier_side side)
{
	struct mem_cgroup *memcg;
	long pages;
	u64 id;

	damos_takes_cgroup(tier->scheme, &id);
	memcg = tier_get_memcg(id);
	if (memcg)
		mem_cgroup_flush_stats(memcg);
	pages = tier_lru_pages(tier_nid(tier, side), memcg);
	mem_cgroup_put(memcg);
	return pages;
}

/* Rises with the workload's pages on the fast node.  A process has no count for each node. */
long tier_resident(const struct damos_tier *tier)
{
	struct damon_target *t;
	long pages = 0;

	if (tier->physical)
		return tier_counter(tier, TIER_FAST);
	damon_for_each_target(t, tier->ctx) {
		struct mm_struct *mm = damon_get_mm(t);

		if (mm) {
			pages += get_mm_rss(mm);
			mmput(mm);
		}
	}
	return pages;
}

/* The first pfn from @pfn on in the span of a node of @side, or ULONG_MAX.  @end: of that span. */
unsigned long tier_next_pfn(const struct damos_tier *tier, enum tier_side side, unsigned long pfn,
			    unsigned long *end)
{
	unsigned long next = ULONG_MAX;

	*end = ULONG_MAX;
	for (int i = 0; i < NR_TIER_SIDES; i++) {
		unsigned long first = max(pfn, node_start_pfn(tier_nid(tier, i)));
		unsigned long last = node_end_pfn(tier_nid(tier, i));

		if (side != !i && first < min(last, next)) {
			next = first;
			*end = last;
		}
	}
	return next;
}
