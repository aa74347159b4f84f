// SPDX-License-Identifier: GPL-2.0
/* The heat's memory, counted as the allocator rounds it. */

#include <kunit/static_stub.h>
#include <linux/slab.h>

#include "internal.h"

/* The cap refuses only @detail, which the heat can do without. */
void *heat_alloc(struct damon_heat_target *ht, size_t bytes, bool detail)
{
	void *p = NULL;

	KUNIT_STATIC_STUB_REDIRECT(heat_alloc, ht, bytes, detail);
	bytes = kmalloc_size_roundup(bytes);
	if (!detail || ht->heat->bytes + bytes <= ht->heat->max_bytes)
		p = kvmalloc(bytes, GFP_KERNEL | __GFP_NOWARN);
	if (p) {
		ht->bytes += bytes;
		ht->heat->bytes += bytes;
	}
	return p;
}

void heat_free(struct damon_heat_target *ht, void *p, size_t bytes)
{
	if (!p)
		return;
	bytes = kmalloc_size_roundup(bytes);
	ht->bytes -= bytes;
	ht->heat->bytes -= bytes;
	kvfree(p);
}

/* Returns a copy of the full @array with about twice its @size, or NULL if that stays. */
void *heat_grow(struct damon_heat_target *ht, void *array, unsigned int *size, size_t elem)
{
	size_t bytes = roundup_pow_of_two(max(2 * *size, 8) * elem / 4 * 3);
	void *new = heat_alloc(ht, bytes, false);

	if (!new)
		return NULL;
	if (array)
		memcpy(new, array, *size * elem);
	heat_free(ht, array, *size * elem);
	*size = bytes / elem;
	return new;
}
