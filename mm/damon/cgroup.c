// SPDX-License-Identifier: GPL-2.0
/*
 * Confining a context to the memory of a cgroup.
 *
 * A page is the cgroup's if it is charged to it or to one below it.  That holds
 * once for each page, however many processes map it, and needs no list of them.
 * The context keeps only the cgroup's id, and so never pins a removed one.
 */

#include <linux/memcontrol.h>
#include <linux/memory_hotplug.h>

#include "cgroup.h"

/* The caller holds @folio, by a reference or by a page table lock. */
bool damon_cgroup_has_folio(const struct damon_ctx *ctx, struct folio *folio)
{
	struct mem_cgroup *memcg;

	if (!ctx->cgroup_id)
		return true;

	guard(rcu)();
	for (memcg = folio_memcg_check(folio); memcg; memcg = parent_mem_cgroup(memcg)) {
		if (mem_cgroup_id(memcg) == ctx->cgroup_id)
			return true;
	}
	return false;
}

bool damon_cgroup_has_pfn(const struct damon_ctx *ctx, unsigned long pfn)
{
	struct folio *folio;
	struct page *page;
	bool has;

	if (!ctx->cgroup_id)
		return true;
	page = pfn_to_online_page(pfn);
	if (!page)
		return false;
	/* A free page can become a tail at any time, whose memcg_data means something else. */
	folio = page_folio(page);
	if (!folio_try_get(folio))
		return false;
	has = page_folio(page) == folio && damon_cgroup_has_folio(ctx, folio);
	folio_put(folio);
	return has;
}

/* On cgroup v1, a cgroup cannot be found by its id. */
bool damon_cgroup_supported(void)
{
#ifdef CONFIG_MEMCG
	return cgroup_subsys_on_dfl(memory_cgrp_subsys);
#else
	return false;
#endif
}

/* Has the cgroup been removed, or lost its memory controller? */
bool damon_cgroup_gone(const struct damon_ctx *ctx)
{
	struct mem_cgroup *memcg;
	bool gone;

	if (!ctx->cgroup_id)
		return false;
	/* For a cgroup without the controller, this finds an ancestor. */
	memcg = mem_cgroup_get_from_id(ctx->cgroup_id);
	gone = mem_cgroup_id(memcg) != ctx->cgroup_id;
	mem_cgroup_put(memcg);
	return gone;
}
