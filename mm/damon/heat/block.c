// SPDX-License-Identifier: GPL-2.0
/*
 * Blocks: the counts below a leaf of the tree.
 *
 * A sample is appended, and the cells are sorted when they are full or are read.
 */

#include <linux/prandom.h>

#include "internal.h"

#define HEAT_MIN_CELLS	16
#define HEAT_MAX_TOTAL	(U16_MAX / 2)
#define HEAT_RADIX_BITS	5
#define HEAT_RADIX	BIT(HEAT_RADIX_BITS)

void heat_block_free(struct damon_heat_target *ht, struct heat_node *n)
{
	struct heat_block *b = n->block;

	if (!b)
		return;
	heat_free(ht, b->cells, b->size * sizeof(*b->cells));
	heat_free(ht, b->runs, b->nr_runs * sizeof(*b->runs));
	heat_free(ht, b, sizeof(*b));
	n->block = NULL;
}

/* Makes the capacity of @b suit @nr cells.  Returns false if it stays as it was. */
static bool heat_block_resize(struct damon_heat_target *ht, struct heat_block *b, unsigned int nr)
{
	unsigned int size = roundup_pow_of_two(clamp(nr + nr / 4, HEAT_MIN_CELLS, HEAT_MAX_CELLS));
	struct heat_cell *cells;

	cells = size == b->size ? NULL : heat_alloc(ht, size * sizeof(*cells), size > b->size);
	if (!cells)
		return false;
	if (b->nr)
		memcpy(cells, b->cells, b->nr * sizeof(*cells));
	heat_free(ht, b->cells, b->size * sizeof(*cells));
	b->cells = cells;
	b->size = size;
	return true;
}

static bool heat_block_new(struct damon_heat_target *ht, struct heat_node *n, unsigned int grain,
			   unsigned int nr)
{
	n->block = heat_alloc(ht, sizeof(*n->block), true);
	if (!n->block)
		return false;
	*n->block = (struct heat_block){ .grain = grain, .order = n->order - grain };
	if (!heat_block_resize(ht, n->block, nr))
		heat_block_free(ht, n);
	return n->block;
}

/* A stable radix sort, as sort() would cost more than all the rest.  Ends in @scratch. */
static void heat_sort(struct heat_cell *from, struct heat_cell *scratch, unsigned int nr,
		      unsigned int order)
{
	struct heat_cell *to = scratch;

	for (unsigned int shift = 0; shift < order && nr > 1; shift += HEAT_RADIX_BITS) {
		u16 slot[HEAT_RADIX + 1] = {};

		for (unsigned int i = 0; i < nr; i++)
			slot[(from[i].at >> shift) % HEAT_RADIX + 1]++;
		for (unsigned int i = 1; i < HEAT_RADIX; i++)
			slot[i] += slot[i - 1];
		for (unsigned int i = 0; i < nr; i++)
			to[slot[(from[i].at >> shift) % HEAT_RADIX]++] = from[i];
		swap(from, to);
	}
	if (from != scratch)
		memcpy(scratch, from, nr * sizeof(*from));
}

/* Sorts the new cells in.  The merge's output never overtakes them in the scratch space. */
void heat_block_sort(struct damon_heat_target *ht, struct heat_block *b)
{
	struct heat_cell *first = ht->heat->cells, *to = first, *end = first + b->nr;
	struct heat_cell *old = b->cells, *old_end = old + b->nr_sorted;
	struct heat_cell *new = first + b->nr_sorted;

	if (new == end)
		return;
	heat_sort(old_end, new, end - new, b->order);
	for (; new < end; new++) {
		while (old < old_end && old->at <= new->at)
			*to++ = *old++;
		if (to > first && to[-1].at == new->at) {
			to[-1].count += new->count;
			to[-1].seen = new->seen;
		} else {
			*to++ = *new;
		}
	}
	b->nr = to - first + (old_end - old);
	b->nr_sorted = b->nr;
	memmove(b->cells + (to - first), old, (old_end - old) * sizeof(*old));
	memcpy(b->cells, first, (to - first) * sizeof(*first));
}

/* The index of the first sorted cell at or above @at. */
unsigned int heat_block_find(const struct heat_block *b, u32 at)
{
	unsigned int lo = 0, hi = b->nr_sorted;

	while (lo < hi) {
		unsigned int mid = (lo + hi) / 2;

		if (b->cells[mid].at < at)
			lo = mid + 1;
		else
			hi = mid;
	}
	return lo;
}

/* After the sorted cells were edited: drops the empty, joins equals, and asks for a fit. */
static void heat_block_pack(struct damon_heat_target *ht, struct heat_block *b)
{
	struct heat_cell *to = b->cells;

	b->total = 0;
	for (struct heat_cell *c = b->cells; c < b->cells + b->nr; c++) {
		b->total += c->count;
		if (to > b->cells && to[-1].at == c->at) {
			to[-1].count += c->count;
			if ((s16)(c->seen - to[-1].seen) > 0)
				to[-1].seen = c->seen;
		} else if (c->count) {
			*to++ = *c;
		}
	}
	b->nr = to - b->cells;
	b->nr_sorted = b->nr;
	heat_block_resize(ht, b, b->nr);
	heat_free(ht, b->runs, b->nr_runs * sizeof(*b->runs));
	b->runs = NULL;
	b->nr_runs = 0;
	b->refit_at = 0;
	b->doubt[0] = 0;
	ht->stale = true;
}

/* Drops half of the samples.  Tossing coins leaves them as random as they were. */
void heat_block_thin(struct damon_heat_target *ht, struct heat_block *b)
{
	heat_block_sort(ht, b);
	for (struct heat_cell *c = b->cells; c < b->cells + b->nr; c++) {
		u32 coins = prandom_u32_state(&ht->heat->rnd), tossed = min(c->count, 31);

		c->count = hweight32(coins & (BIT(tossed) - 1)) + (c->count - tossed) / 2;
	}
	heat_block_pack(ht, b);
}

void heat_block_coarsen(struct damon_heat_target *ht, struct heat_block *b, unsigned int by)
{
	heat_block_sort(ht, b);
	for (unsigned int i = 0; i < b->nr; i++)
		b->cells[i].at >>= by;
	b->grain += by;
	b->order -= by;
	heat_block_pack(ht, b);
}

/* Gives the leaf @n two halves, which take its cells.  Returns false if it cannot. */
bool heat_block_split(struct damon_heat_target *ht, struct heat_node *n)
{
	struct heat_block *b = n->block;
	unsigned int cut[3] = {};

	if ((b && !b->order) || !heat_tree_branch(ht, n, true))
		return false;
	if (!b)
		return true;
	heat_block_sort(ht, b);
	cut[1] = heat_block_find(b, BIT(b->order - 1));
	cut[2] = b->nr;
	for (int i = 0; i < 2; i++) {
		struct heat_node *half = &n->halves[i];
		unsigned int nr = cut[i + 1] - cut[i];

		if (nr && heat_block_new(ht, half, b->grain, nr))
			half->block->feathers = b->feathers;
		for (struct heat_cell *c = b->cells + cut[i]; nr--; c++) {
			half->count += c->count * (b->feathers ? 1 : HEAT_ONE);
			half->seen_at = n->seen_at;
			c->at &= BIT(b->order - 1) - 1;
			if (!half->block)
				continue;
			half->block->total += c->count;
			half->block->cells[half->block->nr_sorted++] = *c;
			half->block->nr++;
		}
	}
	heat_block_free(ht, n);
	ht->stale = true;
	return true;
}

/* Keeps the run that holds @at up to date until the next fit. */
static void heat_block_note(struct heat_block *b, u32 at, bool counts, u16 now)
{
	struct heat_run *run = b->runs;

	for (unsigned int nr = b->nr_runs; nr > 1; nr -= nr / 2) {
		if (run[nr / 2 - 1].end <= at)
			run += nr / 2;
	}
	for (int i = HEAT_STRAYS; i; i--)
		run->seen[i] = run->seen[i - 1];
	run->seen[0] = now;
	run->count += counts;
	if (run->count >= run->limit)
		b->refit_at = 0;
}

/*
 * Adds a sample to the leaf @n, or returns true after splitting @n to make room.
 * With no memory for a block, the nodes above have counted the sample all the same.
 * Its cell counts it as a whole one, unless @worth is zero.
 */
bool heat_block_add(struct damon_heat_target *ht, struct heat_node *n, u64 page, u32 worth)
{
	struct heat_block *b = n->block;
	bool counts = worth;
	u32 at;

	/* Feathers would take the share that a whole sample brings to the leaf. */
	if (b && unlikely(b->feathers) && worth == HEAT_ONE) {
		heat_block_free(ht, n);
		b = NULL;
	}
	if (unlikely(!b)) {
		/* A block is all monitored and mapped. */
		if (n->order > HEAT_MAX_ORDER || n->pages < BIT_ULL(n->order))
			return n->pages && heat_block_split(ht, n);
		if (!heat_block_new(ht, n, 0, 1))
			return false;
		b = n->block;
	}
	if (unlikely(!b->total))
		b->feathers = worth < HEAT_ONE;
	if (unlikely(b->nr == b->size)) {
		heat_block_sort(ht, b);
		if (b->nr + b->nr / 4 > b->size && !heat_block_resize(ht, b, b->nr)) {
			if (b->size == HEAT_MAX_CELLS && heat_block_split(ht, n))
				return true;
			heat_block_thin(ht, b);
		}
		if (b->nr == b->size)
			return false;
	}
	if (unlikely(b->total == HEAT_MAX_TOTAL))
		heat_block_thin(ht, b);

	at = (page - n->start) >> b->grain;
	b->cells[b->nr++] = (struct heat_cell){ at, counts, ht->clock.now };
	b->total += counts;
	if (b->runs)
		heat_block_note(b, at, counts, ht->clock.now);
	if (b->even && b->doubt[0] && counts)
		heat_mark_fresh(b, at);
	if (b->total >= b->refit_at)
		ht->stale = true;
	return false;
}
