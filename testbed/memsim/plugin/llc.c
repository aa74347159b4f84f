// SPDX-License-Identifier: GPL-2.0
/*
 * A last-level cache that all CPUs share: set-associative, by physical address,
 * evicting the least recently used line.  CPUs race for a set without a lock,
 * which at worst keeps or evicts the wrong line.
 */

#include <stdlib.h>

#include "llc.h"

/* Each line's number plus one, the most recently used first */
static uint64_t (*sets)[MEMSIM_LLC_WAYS];
static uint64_t nr_sets;

/* Runs while no CPU does.  A new size empties the cache. */
void llc_resize(uint64_t size)
{
	if (size / MEMSIM_LLC_SET_SIZE == nr_sets)
		return;
	nr_sets = size / MEMSIM_LLC_SET_SIZE;
	free(sets);
	sets = calloc(nr_sets, sizeof(*sets));
	if (nr_sets && !sets)
		abort();
}

bool llc_misses(uint64_t phys)
{
	uint64_t line = phys >> MEMSIM_LINE_SHIFT, *set = sets[line % nr_sets];
	uint64_t newer = line + 1;

	for (int way = 0; way < MEMSIM_LLC_WAYS; way++) {
		uint64_t older = set[way];

		set[way] = newer;
		if (older == line + 1)
			return false;
		newer = older;
	}
	return true;
}
