// SPDX-License-Identifier: GPL-2.0
/*
 * How densely the base pages of a huge page are used.
 *
 * If n pages of a huge page are used evenly, one in n pairs of its samples fall
 * on the same page.  Counting such pairs needs far fewer samples than there are
 * pages.
 */

#include "internal.h"

/* Without this many repeats, or pairs enough to expect one, nothing is known. */
#define HEAT_MIN_REPEATS	3

/* Cells enough to tell.  A span with more is measured in some of each of its blocks. */
#define HEAT_ENOUGH_CELLS	512

/**
 * struct heat_pairs - Pairs of samples, in units of 1 / HEAT_ONE^2.
 * @huge:	Those in one huge page.
 * @base:	Those in one base page.
 * @at:		The huge page that is being counted.
 * @sum:	Its samples so far.
 * @share:	The share that all the samples stand for.
 * @count:	Their number.
 * @nr_cells:	That of the cells in their blocks.
 */
struct heat_pairs {
	u64 huge, base, at, sum;
	u64 share, count, nr_cells;
};

/* Blocks have counted for different times, so a sample weighs what it stands for. */
static void heat_count_pairs(struct heat_pairs *p, struct heat_node *n, const struct heat_cell *c,
			     const struct heat_cell *end, u64 huge_pages)
{
	struct heat_block *b = n->block;
	u64 weight = div64_u64(div_u64(n->share, b->total) * HEAT_ONE,
			       div64_u64(p->share, p->count) + 1);
	const struct heat_cell *enough = c + div64_u64((end - c) * HEAT_ENOUGH_CELLS, p->nr_cells);

	for (weight = min(weight, U16_MAX); c < end; c++) {
		u64 at = round_down(heat_page(n, c->at), huge_pages), own = weight * c->count;
		u64 pairs = own * (own - weight) / 2;

		if (at != p->at && c > enough)
			return;
		if (at != p->at)
			p->sum = 0;
		/* A cell of several pages was found to be even. */
		p->base += pairs >> b->grain;
		p->huge += (pairs >> max(b->grain - ilog2(huge_pages), 0)) + p->sum * own;
		p->sum += own;
		p->at = at;
	}
}

/* The first round finds what a sample stands for, on average. */
static void heat_visit(struct damon_heat_target *ht, struct heat_pairs *p, u64 start, u64 end,
		       u64 huge_pages, bool first)
{
	struct heat_node *n = &ht->root;
	bool inside;

	for (n->share = HEAT_ALL; n && n->start < end; n = heat_next(n, inside)) {
		struct heat_block *b = n->block;
		unsigned int from, to;

		inside = heat_end(n) > start && n->seen_at;
		if (inside && n->halves && first)
			heat_tree_share(n);
		if (!inside || !b || !b->total)
			continue;
		heat_block_sort(ht, b);
		from = heat_block_find(b, (max(start, n->start) - n->start) >> b->grain);
		to = heat_block_find(b, (min(end, heat_end(n)) - n->start) >> b->grain);
		if (first) {
			p->share += n->share;
			p->count += b->total;
			p->nr_cells += to - from;
		} else if (from < to) {
			heat_count_pairs(p, n, b->cells + from, b->cells + to, huge_pages);
		}
	}
}

/* The density of @s, in bp.  A huge page is @huge_pages pages, a power of two. */
unsigned int heat_span_density(struct damon_heat_target *ht, struct heat_span *s, u64 huge_pages)
{
	u64 start = round_up(s->start, huge_pages), end = round_down(s->end, huge_pages);
	const u64 one = HEAT_ONE * HEAT_ONE;
	struct heat_pairs p = {};

	if (s->density != U16_MAX)
		return s->density;
	/* Leave out what is shared with neighbours, unless that is all. */
	if (start >= end) {
		start = round_down(s->start, huge_pages);
		end = round_up(s->end, huge_pages);
	} else if (!s->recent) {
		return 0;
	}
	heat_visit(ht, &p, start, end, huge_pages, true);
	heat_visit(ht, &p, start, end, huge_pages, false);

	s->density = 0;
	/* The one more takes the bias out of dividing by a small count. */
	if (ht->clock.mean_rate &&
	    (p.base > (HEAT_MIN_REPEATS - 1) * one || p.huge >= huge_pages * one))
		s->density = clamp(mul_u64_u64_div_u64(div64_u64(p.huge + one, huge_pages), 10000,
						       p.base + one), 1, 10000);
	return s->density;
}
