// SPDX-License-Identifier: GPL-2.0
/*
 * Where chunks begin.  The tree halves at aligned addresses, but an array of
 * buffers may begin at any page, and their size need not be a power of two.
 *
 * Two close samples are more often in one chunk than in two, so the chunks' edges
 * are where the fewest pairs of neighbours are parted.
 */

#include "walk.h"

/* The cells that share a grid, those that pick its odd factor, and the fewest that can. */
#define HEAT_GRID_CELLS		8192
#define HEAT_ODD_CELLS		2048
#define HEAT_FEW_CELLS		256

/* The largest odd factor.  Trying them all is costly, so it is done for one grid in a few. */
#define HEAT_MAX_ODD		31
#define HEAT_ODD_EVERY		8

/* Up to this many samples of a cell count. */
#define HEAT_PAIR_WEIGHT	8

/* The squared deviations by which a dip must be below the mean, and below the aligned edge. */
#define HEAT_DIP		20
#define HEAT_DIP_GAIN		9

static struct heat_grid heat_make_grid(u32 odd, u32 turn)
{
	return (struct heat_grid){ odd, fls(odd - 1), turn };
}

/* The phases of chunks of 2^@order places are 2^this places apart. */
static unsigned int heat_step(int order)
{
	return max(order - HEAT_PHASE_BITS, 0);
}

/*
 * Notes the edges that would part two pages, as differences from the phase before.
 * The closer the two are for the chunks' size, the more they weigh.
 */
static void heat_part(struct heat_phases *phases, const struct heat_grid *grid, u64 low, u64 high,
		      int count)
{
	int order = grid->shift + fls(div_u64(2 * (high - low) - 1, grid->odd));

	low = heat_grid_place(grid, low);
	high = heat_grid_place(grid, high);
	for (int weight = count; order < HEAT_PHASE_ORDERS; order++, weight += count) {
		u32 step = heat_step(order), mask = BIT(order - step) - 1;
		u32 from = ((low >> step) + 1) & mask, to = ((high >> step) + 1) & mask;
		int *parted = phases->parted[order];

		if (from == to)
			break;
		parted[from] += weight;
		parted[to] -= weight;
		if (to < from)
			parted[0] += weight;
		phases->square[order] += weight * weight * ((to - from) & mask);
	}
}

/* Turns @grid to the clearest dip, and returns its depth.  Edges are aligned unless it says no. */
static u64 heat_find_dip(struct heat_phases *phases, struct heat_grid *grid)
{
	u64 best = 0;

	for (int order = 1; order < HEAT_PHASE_ORDERS; order++) {
		int *parted = phases->parted[order], bits = order - heat_step(order), least = 0;
		u64 mean = parted[0], variance = (phases->square[order] >> bits) + 1, dip, gain;

		for (int i = 1; i < BIT(bits); i++) {
			parted[i] += parted[i - 1];
			mean += parted[i];
			if (parted[i] < parted[least])
				least = i;
		}
		dip = (mean >> bits) - parted[least];
		dip = div_u64(dip * dip, variance);
		if (dip <= best)
			continue;
		best = dip;
		gain = parted[0] - parted[least];
		if (gain * gain > HEAT_DIP_GAIN * variance)
			grid->turn = BIT(order) - (least << heat_step(order));
		else
			grid->turn = 0;
	}
	return best;
}

/* Tries chunks of @odd times a power of two on the blocks from @n up to page @end. */
static u64 heat_try_grid(struct heat_node *n, u64 end, u32 odd, struct heat_phases *phases,
			 struct heat_grid *grid)
{
	*grid = heat_make_grid(odd, 0);
	memset(phases->parted, 0, sizeof(phases->parted));
	memset(phases->square, 0, sizeof(phases->square));
	for (; n && n->start < end; n = heat_next(n, true)) {
		const struct heat_block *b = n->block;

		for (unsigned int i = 1; b && i < b->nr; i++) {
			const struct heat_cell *c = &b->cells[i];

			heat_part(phases, grid, heat_page(n, c[-1].at), heat_page(n, c->at),
				  min3(c[-1].count, c->count, HEAT_PAIR_WEIGHT));
		}
	}
	return heat_find_dip(phases, grid);
}

/*
 * Returns the page at which the blocks from @n on have @nr cells, or their mapping ends.
 * Adds their samples to @total.
 */
static u64 heat_reach(struct damon_heat_target *ht, struct heat_node *n, int *nr, u32 *total)
{
	u64 end = heat_range_from(&ht->live, n->start)->end;

	for (; n && n->start < end; n = heat_next(n, true)) {
		if (*nr <= 0)
			return n->start;
		if (n->block) {
			heat_block_sort(ht, n->block);
			*nr -= n->block->nr;
			*total += n->block->total;
		}
	}
	return end;
}

/* Returns the likeliest odd factor, other than 1, for the blocks from @n on. */
static u32 heat_guess_odd(struct damon_heat_target *ht, struct heat_node *n,
			  struct heat_phases *phases)
{
	int nr = HEAT_ODD_CELLS;
	u32 odd = 1, total = 0;
	u64 end = heat_reach(ht, n, &nr, &total), best = 0;
	struct heat_grid grid;

	for (u32 i = 3; i <= HEAT_MAX_ODD; i += 2) {
		u64 dip = heat_try_grid(n, end, i, phases, &grid);

		odd = dip > best ? i : odd;
		best = max(dip, best);
	}
	return odd;
}

/* @grid is that of the blocks before, and its odd factor is worth another try. */
static void heat_search_grid(struct damon_heat_target *ht, struct heat_node *n, u64 end,
			     struct heat_phases *phases, struct heat_grid *grid)
{
	u32 odd = phases->nr_grids % HEAT_ODD_EVERY ? grid->odd : heat_guess_odd(ht, n, phases);
	u64 best = HEAT_DIP;

	*grid = HEAT_ALIGNED;
	for (u32 i = 1; i; i = i < odd ? odd : 0) {
		struct heat_grid other;
		u64 dip = heat_try_grid(n, end, i, phases, &other);

		if (dip > best)
			*grid = other;
		best = max(dip, best);
	}
}

/*
 * Sorts the blocks from @n on, and returns the page at which they end.  @grid becomes theirs.
 * The search is costly, so its result stands until they have clearly more or fewer samples.
 */
u64 heat_find_grid(struct damon_heat_target *ht, struct heat_node *n, struct heat_phases *phases,
		   struct heat_grid *grid)
{
	struct heat_block *b = n->block;
	int nr = HEAT_GRID_CELLS;
	u32 total = 0;
	u64 end = heat_reach(ht, n, &nr, &total);
	u8 log = 2 * heat_log(total) / HEAT_LOG_ONE;

	if (HEAT_GRID_CELLS - nr < HEAT_FEW_CELLS) {
		*grid = HEAT_ALIGNED;
	} else if (b->odd && b->grid_log == log) {
		*grid = heat_make_grid(b->odd, b->turn);
	} else {
		heat_search_grid(ht, n, end, phases, grid);
		b->grid_log = log;
		b->odd = grid->odd;
		b->turn = grid->turn;
	}
	/* The next mapping is another matter. */
	phases->nr_grids = nr > 0 ? 0 : phases->nr_grids + 1;
	return end;
}
