/* SPDX-License-Identifier: GPL-2.0 */
/* Reading the detail of blocks: their grid, the grain on it, and the pieces that result. */

#ifndef _DAMON_HEAT_WALK_H
#define _DAMON_HEAT_WALK_H

#include "internal.h"

/**
 * struct heat_grid - Maps pages to places, in which chunks are aligned powers of two.
 * @odd:	The odd factor of the chunks' size.
 * @shift:	@odd pages take up 2^@shift places.
 * @turn:	The place of page zero.
 */
struct heat_grid {
	u32 odd, shift, turn;
};

#define HEAT_ALIGNED	((struct heat_grid){ .odd = 1 })

static inline u64 heat_grid_place(const struct heat_grid *grid, u64 page)
{
	return div_u64(page << grid->shift, grid->odd) + grid->turn;
}

#define HEAT_PHASE_ORDERS	20
#define HEAT_PHASE_BITS		6

/**
 * struct heat_phases - The scratch space of the search for a grid.
 * @parted:	By the chunks' order and phase: the weight of the pairs that their edges part.
 * @square:	The same for the squares of the weights, summed over the phases.
 * @nr_grids:	The grids so far in this mapping.
 */
struct heat_phases {
	int parted[HEAT_PHASE_ORDERS][BIT(HEAT_PHASE_BITS)];
	u32 square[HEAT_PHASE_ORDERS], nr_grids;
};

/**
 * struct heat_piece - A part of a block.
 * @share:	Its share of the target's events.
 * @without:	What @share would be without one of its samples, if that is asked for.
 * @start:	Its first offset.
 * @end:	The offset after its last.
 * @first:	Its first cell.
 * @last:	The cell after its last.
 */
struct heat_piece {
	u64 share, without;
	u32 start, end;
	u16 first, last;
};

/*
 * Busy memory need not be split as quiet memory is, so r is kept for three classes
 * of n.  The next sample makes n one more, and that is the class to ask.
 */
#define HEAT_CLASSES		3

/**
 * struct heat_size - What the halvings of one size show.
 * @sum:	The sum of their estimates of r, each times its weight.
 * @weight:	The sum of those weights.
 * @noise:	The variance that chance gives @sum.
 * @r:		The result.
 * @uneven:	There is an outlier.
 */
struct heat_size {
	int sum[HEAT_CLASSES], weight[HEAT_CLASSES], noise[HEAT_CLASSES];
	u16 r[HEAT_CLASSES];
	bool uneven;
};

/**
 * struct heat_grain - The reading of one block after another.
 * @n:		The leaf that is being read.
 * @grid:	That of its pages.
 * @even:	Pieces of up to this order are not worth halving.
 * @sizes:	By the order of the piece that is halved, in places.
 * @top:	The next piece in @stack.
 * @stack:	The pieces that wait their turn.
 * @before:	The samples before each cell.
 */
struct heat_grain {
	const struct heat_node *n;
	struct heat_grid grid;
	unsigned int even;
	struct heat_size sizes[HEAT_MAX_ORDER + 2];
	struct heat_piece *top, stack[HEAT_MAX_ORDER + 4];
	u16 before[HEAT_MAX_CELLS + 1];
};

static inline u32 heat_samples(const struct heat_grain *g, const struct heat_piece *p)
{
	return g->before[p->last] - g->before[p->first];
}

/* grain.c */
void heat_grain_start(struct heat_grain *g, const struct heat_node *n, bool without);
const struct heat_piece *heat_grain_next(struct heat_grain *g);

/* grid.c */
u64 heat_find_grid(struct damon_heat_target *ht, struct heat_node *n, struct heat_phases *phases,
		   struct heat_grid *grid);

#endif	/* _DAMON_HEAT_WALK_H */
