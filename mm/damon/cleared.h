/* SPDX-License-Identifier: GPL-2.0 */
/* When the Accessed bits of each range were cleared.  Any later time is safe to hold. */

#ifndef _DAMON_CLEARED_H
#define _DAMON_CLEARED_H

#include <linux/jiffies.h>
#include <linux/maple_tree.h>
#include <linux/xarray.h>

/* The most ranges that a region keeps apart. */
#define DAMON_CLEARED_PIECES	8

static inline void *damon_cleared_entry(unsigned long when)
{
	return xa_mk_value(when & LONG_MAX);
}

/* In jiffies. */
static inline unsigned long damon_cleared_age(void *entry)
{
	return (jiffies - xa_to_value(entry)) & LONG_MAX;
}

/* Gives many pieces the time of their latest, or each edge that a region ever had would stay. */
static inline void damon_cleared_join(struct maple_tree *times, unsigned long first,
				      unsigned long last)
{
	MA_STATE(mas, times, first, first);
	unsigned long next = first, nr = 0;
	void *entry, *latest = NULL;

	scoped_guard(rcu) {
		mas_for_each(&mas, entry, last) {
			/* The bits of a gap have not been cleared yet. */
			if (mas.index > next)
				return;
			if (!nr++ || damon_cleared_age(entry) < damon_cleared_age(latest))
				latest = entry;
			next = mas.last + 1;
		}
	}
	if (nr > DAMON_CLEARED_PIECES && next > last)
		mtree_store_range(times, first, last, latest, GFP_KERNEL);
}

#endif /* _DAMON_CLEARED_H */
