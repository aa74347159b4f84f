/* SPDX-License-Identifier: GPL-2.0 */
/* Arrays that grow, for copies of the heat. */

#ifndef _DAMON_ARRAY_H
#define _DAMON_ARRAY_H

#include <linux/slab.h>

/* Returns @array, which has @nr elements, with room for one more.  If NULL, @array is as it was. */
static inline void *damon_array_grow(void *array, size_t nr, size_t *capacity, size_t size)
{
	size_t more = max(2 * nr, PAGE_SIZE / size);

	if (nr < *capacity)
		return array;
	array = kvrealloc(array, array_size(more, size),
			  GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
	if (array)
		*capacity = more;
	return array;
}

#endif /* _DAMON_ARRAY_H */
