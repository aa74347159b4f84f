/* SPDX-License-Identifier: GPL-2.0 */
/* The address spaces of a context's targets, in a table that an NMI can search. */

#ifndef _DAMON_SPACES_H
#define _DAMON_SPACES_H

#include <linux/damon.h>

/* kdamond replaces the table, and changes only @turn. */
struct damon_spaces {
	struct rcu_head rcu;
	unsigned int nr, turn;
	/* One for each target, sorted by mm.  Targets may share an mm. */
	struct damon_space {
		/* Pinned by mmgrab().  NULL for physical memory, or after an exit. */
		struct mm_struct *mm;
		struct damon_target *target;
		struct damon_target *listed;	/* The one at this index of the context's list. */
	} space[] __counted_by(nr);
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

bool damon_spaces_has(const struct damon_spaces *spaces, struct mm_struct *mm,
		      struct damon_target *t);
bool damon_spaces_current(struct damon_spaces *spaces, struct damon_ctx *ctx);
struct damon_spaces *damon_spaces_new(struct damon_ctx *ctx);
void damon_spaces_free(struct damon_spaces *spaces);

#endif /* _DAMON_SPACES_H */
