/* SPDX-License-Identifier: GPL-2.0 */
/*
 * DAMON Access Report Drain
 */

#ifndef _DAMON_DRAIN_H
#define _DAMON_DRAIN_H

#include "report.h"

/**
 * struct damon_space - The address space of a target.
 * @mm:		Pinned by mmgrab(), so that no other process gets the pointer.
 *		NULL for physical memory, and for a target that has exited.
 * @target:	For kdamond only.
 */
struct damon_space {
	struct mm_struct *mm;
	struct damon_target *target;
};

/**
 * struct damon_spaces - The address spaces that a context monitors.
 * @rcu:	Producers filter by this table, which is replaced, never changed.
 * @nr:		Number of targets.
 * @space:	Sorted by &damon_space->mm.  Targets may share one.
 */
struct damon_spaces {
	struct rcu_head rcu;
	unsigned int nr;
	struct damon_space space[] __counted_by(nr);
};

/* Returns the index of the first space of @mm, or @spaces->nr if none. */
static inline unsigned int damon_spaces_find(const struct damon_spaces *spaces,
					     const struct mm_struct *mm)
{
	unsigned int lo = 0, hi = spaces->nr;

	while (lo < hi) {
		unsigned int mid = (lo + hi) / 2;

		if (spaces->space[mid].mm < mm)
			lo = mid + 1;
		else
			hi = mid;
	}
	return lo < spaces->nr && spaces->space[lo].mm == mm ? lo : spaces->nr;
}

bool damon_spaces_current(const struct damon_spaces *spaces,
			  struct damon_ctx *ctx);
struct damon_spaces *damon_spaces_new(struct damon_ctx *ctx,
				      const struct damon_spaces *old);
void damon_spaces_free(struct damon_spaces *spaces);

void damon_drain_ring(struct damon_ctx *ctx, const struct damon_spaces *spaces,
		      struct damon_report_ring *ring, unsigned long head,
		      struct damon_report_stats *stats);

#endif /* _DAMON_DRAIN_H */
