// SPDX-License-Identifier: GPL-2.0
/* The marks by which later samples cast doubt on a block: see "Change" in tree.c. */

#include <linux/bitmap.h>

#include "internal.h"

/* To be called even, a block has this many parts, and chance puts as many pairs in one. */
#define HEAT_EVEN_ORDER		6

/* An even block starts afresh once one in this many of its parts is marked. */
#define HEAT_FRESH_PARTS	16

/* The samples of a batch that are tried, the others that each is compared with, and the memory. */
#define HEAT_VISIT_TRIED	64
#define HEAT_VISIT_OTHERS	4
#define HEAT_VISIT_SUMS		2048

/* One visit in this many is too rare to allow for, and none is taken to be longer. */
#define HEAT_VISIT_RARE		64
#define HEAT_VISIT_MOST		255

static bool heat_among(unsigned long page, const struct heat_sample *others)
{
	for (int i = 0; i < HEAT_VISIT_OTHERS; i++) {
		if (others[i].page == page)
			return true;
	}
	return false;
}

/* Learns from the batch how likely a visit is to go on, beyond what hot pages explain. */
void heat_note_visits(struct damon_heat_target *ht)
{
	struct heat_visits *v = &ht->visits;
	unsigned int half = ht->nr_batch / 2, stay, left;

	if (half <= HEAT_VISIT_OTHERS)
		return;
	for (unsigned int i = HEAT_VISIT_OTHERS; i < min(half, HEAT_VISIT_TRIED); i++) {
		const struct heat_sample *s = &ht->batch[i], *before = s - HEAT_VISIT_OTHERS;
		bool near = heat_among(s->page, before);
		bool far = heat_among(s->page, before + half + 1);

		v->nr += !far;
		v->near += near && !far;
		v->far += far && !near;
	}
	if (v->nr + v->far > HEAT_VISIT_SUMS)
		*v = (struct heat_visits){ v->nr / 2, v->near / 2, v->far / 2 };
	v->extra = 0;
	if (v->near <= v->far + 3 * int_sqrt(v->near + v->far))
		return;
	stay = v->near - v->far;
	for (left = HEAT_LOG_ONE * stay / v->nr;
	     left > HEAT_LOG_ONE / HEAT_VISIT_RARE && v->extra < HEAT_VISIT_MOST; v->extra++)
		left = left * stay / v->nr;
}

static void heat_clear_marks(struct heat_block *b, unsigned int order)
{
	bitmap_zero(b->marks, BIT(order));
	b->mark_shift = b->order - order;
	b->nr_fresh = 0;
}

/* Adds up the samples in the part of the cell @c, and moves @c to the next part. */
static unsigned int heat_count_part(const struct heat_block *b, const struct heat_cell **c)
{
	unsigned int part = (*c)->at >> b->mark_shift, count = 0;

	while (*c < b->cells + b->nr && (*c)->at >> b->mark_shift == part)
		count += (*c)++->count;
	return count;
}

/* Do pairs of samples share a part about as often as by chance?  Few samples need large parts. */
static bool heat_mark_even(struct heat_block *b)
{
	unsigned int pairs = b->total * (b->total - 1) / 2, repeats = 0;
	int order = min3(fls(pairs) - 1 - HEAT_EVEN_ORDER, b->order, HEAT_MARK_ORDER);
	const struct heat_cell *c = b->cells;

	if (order < HEAT_EVEN_ORDER)
		return false;
	heat_clear_marks(b, order);
	while (c < b->cells + b->nr) {
		unsigned int count = heat_count_part(b, &c);

		repeats += count * (count - 1) / 2;
		if (repeats > (pairs + pairs / 8) >> order)
			return false;
	}
	b->doubt[0] = -1;
	return true;
}

static void heat_mark_dense(struct heat_block *b, unsigned int extra)
{
	unsigned int order = min(b->order, HEAT_MARK_ORDER), mean = b->total >> order;
	unsigned int nr_marks = 0, hits = 0;
	const struct heat_cell *c = b->cells;
	int chance, q, moved;

	heat_clear_marks(b, order);
	while (c < b->cells + b->nr) {
		unsigned int part = c->at >> b->mark_shift, count = heat_count_part(b, &c);

		if (count > mean) {
			__set_bit(part, b->marks);
			nr_marks++;
		}
		/* A sample counts only if its mark would be there without its visit. */
		hits += count > mean + 1 + extra ? count : 0;
	}
	/* Chance must not make q too high, or a steady block would come into doubt. */
	chance = 3 * int_sqrt(b->total * (1 + extra)) / 2;
	q = ((int)hits - chance) * HEAT_LOG_ONE / max(b->total, 1);
	moved = (q + (int)(nr_marks * HEAT_LOG_ONE >> order)) / 2;
	b->doubt[0] = 0;
	if (moved >= q)
		return;
	b->doubt[0] = (heat_log(HEAT_LOG_ONE - moved) - heat_log(HEAT_LOG_ONE - q)) >> 8;
	b->doubt[1] = (heat_log(moved) - heat_log(q)) >> 8;
}

/* Sets the test of the sorted block @b.  For @extra, see &struct heat_visits. */
void heat_mark(struct heat_block *b, unsigned int extra)
{
	b->even = heat_mark_even(b);
	if (!b->even)
		heat_mark_dense(b, extra);
}

/* Marks the part of the even block @b that a sample has just hit. */
void heat_mark_fresh(struct heat_block *b, u32 at)
{
	unsigned int order = b->order - b->mark_shift;

	if (b->nr_fresh > BIT(order) / HEAT_FRESH_PARTS)
		heat_clear_marks(b, order);
	b->nr_fresh += !__test_and_set_bit(at >> b->mark_shift, b->marks);
	/* log2(1 + u) is at most 1.5 u. */
	b->doubt[0] = -1 - (b->nr_fresh * HEAT_ONE * 3 / 2 >> order);
	b->doubt[1] = b->doubt[0] + HEAT_ONE;
}
