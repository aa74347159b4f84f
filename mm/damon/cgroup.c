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

/* Without a reference to @folio, the answer may be out of date at once. */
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

/* Takes no reference, as page_cgroup_ino() takes none. */
bool damon_cgroup_has_pfn(const struct damon_ctx *ctx, unsigned long pfn)
{
	struct page *page;

	if (!ctx->cgroup_id)
		return true;
	page = pfn_to_online_page(pfn);
	return page && damon_cgroup_has_folio(ctx, page_folio(page));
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
