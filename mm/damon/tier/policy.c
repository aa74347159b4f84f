// SPDX-License-Identifier: GPL-2.0
/* Whether a folio may go to a node: migration itself heeds no mempolicy and no cpuset. */

#include <linux/cpuset.h>
#include <linux/memcontrol.h>
#include <linux/mempolicy.h>
#include <linux/pagemap.h>
#include <linux/rmap.h>

#include "../../internal.h"
#include "internal.h"

struct tier_move {
	int to;
	bool allowed;
};

/* A preferred node is only where memory starts.  An interleave is a placement in itself. */
static bool tier_policy_allows(const struct mempolicy *pol, int nid)
{
	if (!pol)
		return true;
	if (pol->mode == MPOL_BIND)
		return node_isset(nid, pol->nodes);
	return pol->mode != MPOL_INTERLEAVE && pol->mode != MPOL_WEIGHTED_INTERLEAVE;
}

static struct task_struct *tier_owner(struct mm_struct *mm)
{
#ifdef CONFIG_MEMCG
	return rcu_dereference(mm->owner);
#else
	return NULL;
#endif
}

static bool tier_vma_allows(struct folio *folio, struct vm_area_struct *vma, unsigned long addr,
			    void *data)
{
	struct tier_move *move = data;
	struct task_struct *owner;
	struct mempolicy *pol, *task_pol;
	pgoff_t ilx;

	/* Mempolicies are freed after a grace period. */
	guard(rcu)();
	owner = tier_owner(vma->vm_mm);
	pol = __get_vma_policy(vma, addr, &ilx);
	task_pol = owner ? READ_ONCE(owner->mempolicy) : NULL;
	move->allowed = vma_migratable(vma) && tier_policy_allows(pol ?: task_pol, move->to);
	mpol_cond_put(pol);
#ifdef CONFIG_CPUSETS
	if (owner && !node_isset(move->to, owner->mems_allowed))
		move->allowed = false;
#endif
	/* As NUMA balancing does, leave a library to all those who share it. */
	if (vma->vm_flags & VM_EXEC && !folio_test_anon(folio) && folio_maybe_mapped_shared(folio))
		move->allowed = false;
	return move->allowed;
}

/* Every mapping of the isolated @folio has a say, whoever's it is. */
bool tier_may_move(struct folio *folio, int to)
{
	struct tier_move move = { to, true };
	struct rmap_walk_control rwc = {
		.arg = &move,
		.rmap_one = tier_vma_allows,
		.anon_lock = folio_lock_anon_vma_read,
	};
	struct mem_cgroup *memcg;
	nodemask_t nodes;

	if (folio_maybe_dma_pinned(folio) || !folio_trylock(folio))
		return false;
	if (folio_mapped(folio) && folio_raw_mapping(folio)) {
		rmap_walk(folio, &rwc);
	} else {
		memcg = get_mem_cgroup_from_folio(folio);
		init_nodemask_of_node(&nodes, to);
		mem_cgroup_node_filter_allowed(memcg, &nodes);
		mem_cgroup_put(memcg);
		move.allowed = !nodes_empty(nodes);
	}
	folio_unlock(folio);
	return move.allowed;
}
