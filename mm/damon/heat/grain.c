// SPDX-License-Identifier: GPL-2.0
/* The grain of the heat within blocks: formulas (2) and (3) of tree.c. */

#include <linux/slab.h>

#include "walk.h"

/* The fixed point of r, f and z. */
#define HEAT_R_SHIFT		12
#define HEAT_R_ONE		((int)BIT(HEAT_R_SHIFT))

/* The weight of evidence for an r that is carried on from the blocks before. */
#define HEAT_CARRY		256

/* A halving with a z above this speaks for itself. */
#define HEAT_OUTLIER		16

static unsigned int heat_class(u32 n)
{
	return (n > 3) + (n > 15);
}

/* z of (3), for @k of @n samples in @a of @a + @b offsets.  Zero if it is not to be trusted. */
static u64 heat_z(u32 k, u32 n, u32 a, u32 b)
{
	u32 u = div_u64((u64)a << HEAT_R_SHIFT, a + b), rare = min(u, HEAT_R_ONE - u);
	s64 d = (int)(k * HEAT_R_ONE - n * u);

	if (rare < HEAT_R_ONE / 4 && n * rare < HEAT_R_ONE)
		return 0;
	return div_u64(d * d, n * (u * (HEAT_R_ONE - u) >> HEAT_R_SHIFT) ?: 1);
}

static void heat_note(struct heat_size *size, u32 k, u32 n, u32 a, u32 b)
{
	int class = heat_class(n), weight = min(n - 1, 8);
	s64 z = heat_z(k, n, a, b);

	size->uneven |= z > HEAT_OUTLIER * HEAT_R_ONE;
	if (a / 3 >= b || b / 3 >= a)
		return;
	size->sum[class] += div_s64((z - HEAT_R_ONE) * weight, n - 1);
	size->weight[class] += weight;
	size->noise[class] += 2 * weight * weight * HEAT_R_ONE / (n * (n - 1));
}

/* Is r at this size more than @sigmas times what chance would give? */
static bool heat_shows(const struct heat_size *size, unsigned int class, unsigned int sigmas)
{
	s64 sum = size->sum[class];

	return sum > 0 && sum * sum > (s64)sigmas * sigmas * size->noise[class] * HEAT_R_ONE;
}

/* Settles r for this block, and fades the evidence for the next. */
static bool heat_settle(struct heat_size *size)
{
	bool uneven = size->uneven;

	for (int i = 0; i < HEAT_CLASSES; i++) {
		int weight = size->weight[i];

		size->r[i] = 0;
		if (heat_shows(size, i, 2))
			size->r[i] = min(size->sum[i] / (weight + 1), HEAT_R_ONE);
		uneven |= size->r[i];
		if (weight <= HEAT_CARRY)
			continue;
		size->sum[i] = div_s64((s64)size->sum[i] * HEAT_CARRY, weight);
		size->noise[i] = div_s64((s64)size->noise[i] * HEAT_CARRY, weight);
		size->weight[i] = HEAT_CARRY;
	}
	size->uneven = false;
	return uneven;
}

/* The part of @share that goes to the first @a offsets, by (2). */
static u64 heat_shrink(const struct heat_size *size, u64 share, u32 k, u32 n, u32 a, u32 b)
{
	u32 r = size->r[heat_class(n + 1)], f = r;
	u64 z, told;

	if (n > 1) {
		f = div_u64((u64)n * r * HEAT_R_ONE, HEAT_R_ONE + (n - 1) * r);
		z = heat_z(k, n, a, b);
		if (z > HEAT_OUTLIER * HEAT_R_ONE)
			f = umax(f, HEAT_R_ONE - div64_u64(HEAT_R_ONE * HEAT_R_ONE, z));
	}
	told = n ? share * min(f, HEAT_R_ONE - 1) >> HEAT_R_SHIFT : 0;
	return mul_u64_u64_div_u64(share - told, a, a + b) + div_u64(told * k, n ?: 1);
}

/*
 * Cuts the top piece at its roundest place, which leaves the lower half on top.
 * Returns the size that this was, or NULL if it is of the order @even or less.
 */
static __always_inline struct heat_size *heat_halve(struct heat_grain *g, unsigned int even)
{
	const struct heat_block *b = g->n->block;
	struct heat_piece *high = g->top, *low = high + 1;
	struct heat_grid grid = { g->grid.odd, g->grid.shift, g->grid.turn >> b->grain };
	u64 base = g->n->start >> b->grain, place = heat_grid_place(&grid, base + high->end - 1);
	unsigned int order = fls64(heat_grid_place(&grid, base + high->start) ^ place);
	unsigned int cell = high->first;

	if (order <= even)
		return NULL;
	place = round_down(place, BIT_ULL(order - 1)) - grid.turn;
	*low = *high;
	low->end = ((place * grid.odd - 1) >> grid.shift) + 1 - base;
	for (unsigned int nr = high->last - cell; nr; nr /= 2) {
		if (b->cells[cell + nr / 2].at < low->end)
			cell += nr-- / 2 + 1;
	}
	low->last = cell;
	high->first = cell;
	high->start = low->end;
	g->top = low;
	return &g->sizes[b->grain + min(order, b->order + 1)];
}

static void heat_rewind(struct heat_grain *g)
{
	g->top = g->stack + 1;
	*g->top = (struct heat_piece){ .end = BIT(g->n->block->order), .last = g->n->block->nr };
}

/* Notes each halving of the sorted block of @n that has samples to compare. */
static void heat_measure(struct heat_grain *g, const struct heat_node *n)
{
	g->n = n;
	for (unsigned int i = 0; i < n->block->nr; i++)
		g->before[i + 1] = g->before[i] + n->block->cells[i].count;
	for (heat_rewind(g); g->top > g->stack;) {
		struct heat_piece *high = g->top, *low = high + 1;
		u32 count = heat_samples(g, high);
		struct heat_size *size = count > 1 ? heat_halve(g, 0) : NULL;

		if (size)
			heat_note(size, heat_samples(g, low), count, low->end - low->start,
				  high->end - high->start);
		else
			g->top--;
	}
}

/* Begins to read the sorted block of @n.  @without asks for &heat_piece->without. */
void heat_grain_start(struct heat_grain *g, const struct heat_node *n, bool without)
{
	const struct heat_block *b = n->block;

	heat_measure(g, n);
	g->even = UINT_MAX;
	for (unsigned int order = b->order + 1; order; order--) {
		if (heat_settle(&g->sizes[b->grain + order]))
			g->even = order - 1;
	}
	heat_rewind(g);
	g->top->share = n->share;
	if (without)
		g->top->without = n->share - div_u64(n->share, b->total + 1);
}

/* Returns the next piece of even density, or NULL at the end of the block. */
const struct heat_piece *heat_grain_next(struct heat_grain *g)
{
	while (g->top > g->stack) {
		struct heat_piece *high = g->top, *low = high + 1;
		u32 n = heat_samples(g, high), k, a, b;
		struct heat_size *size = n ? heat_halve(g, g->even) : NULL;

		if (!size)
			return g->top--;
		k = heat_samples(g, low);
		a = low->end - low->start;
		b = high->end - high->start;
		low->share = heat_shrink(size, low->share, k, n, a, b);
		high->share -= low->share;
		if (low->without && k)
			low->without = heat_shrink(size, low->without, k - 1, n - 1, a, b);
		if (high->without && k < n)
			high->without -= heat_shrink(size, high->without, k, n - 1, a, b);
	}
	return NULL;
}

static bool heat_is_even(const struct heat_size *size)
{
	return !size->uneven && !heat_shows(size, 0, 3) && !heat_shows(size, 1, 3) &&
	       !heat_shows(size, 2, 3);
}

/* How many of the finest sizes of the sorted block of @n are even, and worth dropping? */
unsigned int heat_even_orders(const struct heat_node *n)
{
	struct heat_grain *g __free(kvfree) = kvzalloc_obj(*g, GFP_KERNEL | __GFP_NOWARN);
	const struct heat_block *b = n->block;
	unsigned int order = 0, nr = 0;

	if (!g)
		return 0;
	g->grid = HEAT_ALIGNED;
	heat_measure(g, n);
	while (order < b->order && heat_is_even(&g->sizes[b->grain + order + 1]))
		order++;
	for (unsigned int i = 1; i < b->nr; i++)
		nr += !((b->cells[i].at ^ b->cells[i - 1].at) >> order);
	return nr >= max(b->nr / 3, 32) ? order : 0;
}
