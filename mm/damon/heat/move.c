// SPDX-License-Identifier: GPL-2.0
/*
 * Taking the samples of migrated pages along.  It took minutes to learn which scattered pages
 * are hot, and left behind they would make the next owner of the address look hot instead.
 */

#include <linux/prandom.h>

#include "internal.h"
#include "move.h"

/* Samples on their way, and the share of the target's events that they stand for. */
struct heat_cargo {
	u64 share;
	u32 count;
};

static u32 heat_dice(struct damon_heat_target *ht, u32 sides)
{
	return reciprocal_scale(prandom_u32_state(&ht->heat->rnd), sides);
}

static struct heat_node *heat_leaf(struct heat_node *n, u64 page)
{
	while (n->halves)
		n = heat_half(n, page);
	return n;
}

/* The share of @half, with no shrinking, if its parent has @share. */
static u64 heat_raw_share(const struct heat_node *half, u64 share)
{
	const struct heat_node *halves = half->parent->halves;
	u64 total = halves[0].count + halves[1].count;

	if (!total || !halves[0].pages || !halves[1].pages)
		return mul_u64_u64_div_u64(share, half->pages, half->parent->pages ?: 1);
	return mul_u64_u64_div_u64(share, half->count, total);
}

/*
 * Sets the counts above @page so that it gains @cargo, or loses it if @sign is -1.  The rest
 * keeps its shares, so later samples show no change.
 */
static void heat_shift(struct damon_heat_target *ht, u64 page, u64 share, struct heat_cargo cargo,
		       int sign)
{
	for (struct heat_node *n = &ht->root, *half; n->halves; n = half) {
		struct heat_node *other;
		s64 total = n->halves[0].count + n->halves[1].count, part, all;

		half = heat_half(n, page);
		other = n->halves + (half == n->halves);
		all = share + sign * (s64)cargo.share;
		share = heat_raw_share(half, share);
		part = clamp_t(s64, share + sign * (s64)cargo.share, 0, max(all, 0));
		if (sign > 0) {
			half->seen_at = ht->clock.now;
			half->missed = 0;
		}
		if (!other->pages)
			continue;
		total = clamp_t(s64, total + sign * (s64)cargo.count * HEAT_ONE, 0, S32_MAX / 8);
		half->count = all > 0 ? mul_u64_u64_div_u64(total, part, all) : 0;
		other->count = all > 0 ? total - half->count : 0;
		half->trial = 0;
		other->trial = 0;
	}
}

/* Takes the samples of the pages from @start to @end, which are in one leaf, off @n's block. */
static u32 heat_take_cells(struct damon_heat_target *ht, struct heat_node *n, u64 start, u64 end)
{
	struct heat_block *b = n->block;
	u32 taken = 0;

	heat_block_sort(ht, b);
	for (struct heat_cell *c = b->cells + heat_block_find(b, (start - n->start) >> b->grain);
	     c < b->cells + b->nr && heat_page(n, c->at) < end; c++) {
		u64 pages = min(end, heat_page(n, c->at + 1)) - max(start, heat_page(n, c->at));
		u32 count = (c->count * pages + heat_dice(ht, BIT(b->grain))) >> b->grain;

		c->count -= count;
		taken += count;
	}
	return taken;
}

/* The next samples call for a new fit, and must not be judged by the old one. */
static void heat_unfit(struct damon_heat_target *ht, struct heat_block *b)
{
	b->refit_at = 0;
	b->doubt[0] = 0;
	ht->stale = true;
}

static struct heat_cargo heat_take(struct damon_heat_target *ht, u64 start, u64 end)
{
	struct heat_cargo all = {}, part;
	struct heat_node *n;

	for (; start < min(end, heat_end(&ht->root)); start = heat_end(n)) {
		u64 share = HEAT_ALL - all.share;

		for (n = &ht->root; n->halves; share = heat_raw_share(n, share))
			n = heat_half(n, start);
		/* Feathers stay behind: they would arrive as whole samples. */
		if (!n->block || n->block->feathers)
			continue;
		part.count = heat_take_cells(ht, n, start, min(end, heat_end(n)));
		if (!part.count)
			continue;
		part.share = mul_u64_u64_div_u64(share, part.count, n->block->total);
		n->block->total -= part.count;
		heat_unfit(ht, n->block);
		heat_shift(ht, start, HEAT_ALL - all.share, part, -1);
		all.share += part.share;
		all.count += part.count;
	}
	return all;
}

/* Puts one sample at @page, as heat_tree_add() does. */
static void heat_put_sample(struct damon_heat_target *ht, u64 page)
{
	struct heat_node *n = heat_leaf(&ht->root, page);

	while (heat_block_add(ht, n, page, HEAT_ONE)) {
		n = heat_half(n, page);
		n->count += HEAT_ONE;
		n->seen_at = ht->clock.now;
	}
	if (n->block)
		heat_unfit(ht, n->block);
}

/* The samples of a run fall on its pages by chance, or the run would look too even. */
static void heat_put(struct damon_heat_target *ht, const struct damon_heat_move *moves,
		     unsigned int nr, unsigned int shift, struct heat_cargo cargo)
{
	u64 left = (moves[nr - 1].from + moves[nr - 1].bytes - moves[0].from) >> shift;

	for (const struct damon_heat_move *m = moves; cargo.count && m < moves + nr; m++) {
		u64 to = m->to >> shift, pages = m->bytes >> shift;
		struct heat_cargo part = {};

		for (u32 i = 0; i < cargo.count; i++)
			part.count += heat_dice(ht, left) < pages;
		part.share = mul_u64_u64_div_u64(cargo.share, part.count, cargo.count);
		if (part.count && heat_pages_in(&ht->live, to, to + pages) == pages) {
			heat_shift(ht, to, HEAT_ALL - cargo.share, part, 1);
			for (u32 i = 0; i < part.count; i++)
				heat_put_sample(ht, to + heat_dice(ht, pages));
		}
		cargo.share -= part.share;
		cargo.count -= part.count;
		left -= pages;
	}
}

/**
 * damon_heat_move() - Let the heat follow pages that have migrated.
 * @ctx:	A context of physical addresses.
 * @moves:	The pages, at best in the order of their old addresses.
 * @nr:		The number of @moves.
 *
 * The heat of a huge page is spread evenly over its new place.
 */
void damon_heat_move(struct damon_ctx *ctx, const struct damon_heat_move *moves, unsigned int nr)
{
	unsigned long page_size = heat_page_size(ctx);
	unsigned int shift = ilog2(page_size), run;
	struct damon_heat_target *ht;

	if (!ctx->heat || !is_power_of_2(page_size) || page_size > PAGE_SIZE)
		return;
	heat_for_each_target(ht, ctx->heat) {
		/* These have the old addresses. */
		heat_tree_add(ht, false);
		for (const struct damon_heat_move *m = moves; m < moves + nr; m += run) {
			u64 start = m->from >> shift, end = start + (m->bytes >> shift);
			struct heat_block *b = heat_leaf(&ht->root, start)->block;
			u64 cell_end = round_up(start + 1, BIT_ULL(b ? b->grain : 0));

			/* The pages of one cell share its samples. */
			for (run = 1; m + run < moves + nr && m[run].from >> shift == end &&
			     end < cell_end; run++)
				end += m[run].bytes >> shift;
			heat_put(ht, m, run, shift, heat_take(ht, start, end));
		}
	}
}
