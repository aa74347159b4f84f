// SPDX-License-Identifier: GPL-2.0
/* The detail that goes when the heat's memory nears its cap. */

#include <linux/sched.h>

#include "internal.h"

/* Ticks until a block whose finest detail was real is looked at again. */
#define HEAT_RETRY		256

/* What goes, in this order. */
enum heat_loss {
	HEAT_LOSE_NOTHING,	/* Memory that has cooled, and sizes at which heat is even. */
	HEAT_LOSE_SINGLES,	/* Half of the samples, where many cells have just one. */
	HEAT_LOSE_FINEST,	/* The finest size. */
	HEAT_LOSE_LEAVES,
	NR_HEAT_LOSSES,
};

static void heat_shed_block(struct damon_heat_target *ht, struct heat_node *n,
			    enum heat_loss loss)
{
	struct heat_block *b = n->block;
	unsigned int nr = 0;

	if (loss == HEAT_LOSE_NOTHING && ht->clock.now - b->tried < HEAT_RETRY)
		return;
	heat_block_sort(ht, b);
	if (loss == HEAT_LOSE_NOTHING) {
		b->tried = ht->clock.now;
		nr = heat_even_orders(n);
		if (nr)
			heat_block_coarsen(ht, b, nr);
	} else if (loss == HEAT_LOSE_SINGLES) {
		for (unsigned int i = 0; i < b->nr; i++)
			nr += b->cells[i].count <= 1;
		if (nr > b->nr / 3 && b->size > HEAT_MAX_CELLS / 8)
			heat_block_thin(ht, b);
	} else if (b->order && b->size > HEAT_MAX_CELLS / 32) {
		heat_block_coarsen(ht, b, 1);
	}
}

/* Goes round the leaves once, from where it last stopped, or until @ht is within @goal. */
static void heat_shed(struct damon_heat_target *ht, enum heat_loss loss, u64 goal)
{
	u64 size = heat_end(&ht->root), from = ht->hand, at = from;

	while (at - from < size && ht->bytes > goal) {
		struct heat_node *n = &ht->root;
		bool drop = false;

		for (; n->halves && !drop; n = drop ? n : heat_half(n, at)) {
			if (loss == HEAT_LOSE_LEAVES)
				drop = !n->halves[0].halves && !n->halves[1].halves;
			drop |= n->fell_at && ht->clock.now - n->seen_at > 2 * HEAT_WINDOW;
		}
		if (drop || (loss == HEAT_LOSE_LEAVES && !n->parent)) {
			heat_tree_prune(ht, n);
			/* The spans are of a tree that is no more. */
			if (loss == HEAT_LOSE_LEAVES)
				ht->summed_at = ht->clock.now - HEAT_WINDOW;
		} else if (n->block) {
			heat_shed_block(ht, n, loss);
		}
		at = (at | (BIT_ULL(n->order) - 1)) + 1;
		cond_resched();
	}
	if (loss != HEAT_LOSE_NOTHING)
		ht->hand = at & (size - 1);
}

/* Leaves room below the cap for the next samples.  The largest targets give way. */
void heat_keep_to_cap(struct damon_heat *heat)
{
	u64 goal = heat->max_bytes - div_u64(heat->max_bytes, 12);
	struct damon_heat_target *ht;

	if (heat->bytes <= heat->max_bytes - heat->max_bytes / 16)
		return;
	for (int loss = 0; heat->bytes > goal && loss < NR_HEAT_LOSSES; loss++) {
		u64 before = heat->bytes;

		heat_for_each_target(ht, heat) {
			u64 over = heat->bytes - min(goal, heat->bytes);

			heat_shed(ht, loss, max(ht->bytes - min(over, ht->bytes),
						div_u64(goal, 2 * heat->nr_targets)));
		}
		/* What has worked well may work again. */
		if (before - heat->bytes > before / 16)
			loss--;
	}
}
