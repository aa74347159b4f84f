// SPDX-License-Identifier: GPL-2.0
/*
 * The grain of the heat within blocks, and the walk over the whole estimate.
 * These are formulas (2) and (3) of tree.c, where u is a half.
 */

#include <linux/sched.h>
#include <linux/slab.h>

#include "internal.h"

/* The fixed point of r and f. */
#define HEAT_R_ONE		4096

/*
 * Busy memory need not be split as quiet memory is, so r is kept for three classes
 * of n.  The next sample makes n one more, and that is the class to ask.
 */
#define HEAT_CLASSES		3

/* The weight of evidence for an r that is carried on from the blocks before. */
#define HEAT_CARRY		256

/* A split with a z above this speaks for itself. */
#define HEAT_OUTLIER		16

/**
 * struct heat_size - What the halvings of one size show.
 * @sum:	The sum of their estimates of r, each times its weight.
 * @weight:	The sum of those weights.
 * @noise:	The variance that chance gives @sum, in units of HEAT_R_ONE.
 * @r:		The result.
 * @uneven:	There is an outlier.
 */
struct heat_size {
	int sum[HEAT_CLASSES], weight[HEAT_CLASSES], noise[HEAT_CLASSES];
	u16 r[HEAT_CLASSES];
	bool uneven;
};

/* A range of a block that waits its turn, and its cells. */
struct heat_todo {
	u64 share;
	u32 at;
	u16 first, last;
	u8 order;
};

/**
 * struct heat_walk - A walk under way.
 * @ht:		Its target.
 * @fn:		Gets the ranges.
 * @data:	For @fn.
 * @err:	What @fn last returned.
 * @start:	The first page of the range that may yet grow.
 * @end:	The page after its last.
 * @share:	Its share.
 * @count:	Its samples.
 * @log:	log2 of the density of its first part.
 * @sizes:	By the order of the range that is halved, in pages.
 * @todo:	A stack.
 * @before:	The samples before each cell of the block.
 */
struct heat_walk {
	struct damon_heat_target *ht;
	int (*fn)(const struct damon_heat_range *range, void *data);
	void *data;
	int err;
	u64 start, end, share, count;
	int log;
	struct heat_size sizes[HEAT_MAX_ORDER + 1];
	struct heat_todo todo[HEAT_MAX_ORDER + 1];
	u16 before[HEAT_MAX_CELLS + 1];
};

static unsigned int heat_class(u32 n)
{
	return (n > 3) + (n > 15);
}

static void heat_note(struct heat_size *size, u32 left, u32 right)
{
	int n = left + right, diff = left - right, class = heat_class(n);
	int pairs = n * (n - 1) / 2, weight = min(n - 1, 8);

	if (n < 2)
		return;
	size->sum[class] += div_s64((s64)(diff * diff - n) * weight * (HEAT_R_ONE / 2), pairs);
	size->weight[class] += weight;
	size->noise[class] += weight * weight * HEAT_R_ONE / pairs;
	size->uneven |= diff * diff > HEAT_OUTLIER * n;
}

/* Notes each halving in the sorted @b, in one pass.  @sizes[1] is that of two offsets. */
static void heat_measure(const struct heat_block *b, struct heat_size *sizes)
{
	/* Left halves that wait for their right ones, and the order of the two together. */
	u16 counts[HEAT_MAX_ORDER + 1];
	u8 orders[HEAT_MAX_ORDER + 1];
	unsigned int top = 0;

	for (const struct heat_cell *c = b->cells; c < b->cells + b->nr; c++) {
		unsigned int next = c + 1 < b->cells + b->nr ? fls(c[0].at ^ c[1].at) : b->order + 1;
		unsigned int n = c->count;

		for (unsigned int order = 1; order < next; order++) {
			bool waits;

			if (n < 2 && (!top || orders[top - 1] > next))
				break;
			if (n < 2)
				order = orders[top - 1];
			waits = top && orders[top - 1] == order;
			heat_note(&sizes[order], waits ? counts[--top] : 0, n);
			n += waits ? counts[top] : 0;
		}
		counts[top] = n;
		orders[top++] = next;
	}
}

/* Is r at this size more than @sigmas times what chance would give? */
static bool heat_shows(const struct heat_size *size, unsigned int class, unsigned int sigmas)
{
	s64 sum = size->sum[class];

	return sum > 0 && sum * sum > (s64)sigmas * sigmas * size->noise[class] * HEAT_R_ONE;
}

/* How many of the finest sizes of the sorted @b are shown to be even, and worth dropping? */
unsigned int heat_even_orders(const struct heat_block *b)
{
	struct heat_size *sizes = kzalloc_objs(*sizes, b->order + 1, GFP_KERNEL | __GFP_NOWARN);
	unsigned int order, nr = 0;

	if (!sizes)
		return 0;
	heat_measure(b, sizes);
	for (order = 0; order < b->order; order++) {
		struct heat_size *size = &sizes[order + 1];

		if (size->uneven || heat_shows(size, 0, 3) || heat_shows(size, 1, 3) ||
		    heat_shows(size, 2, 3))
			break;
	}
	kfree(sizes);
	for (unsigned int i = 1; i < b->nr; i++)
		nr += !((b->cells[i].at ^ b->cells[i - 1].at) >> order);
	return nr >= max(b->nr / 3, 32) ? order : 0;
}

/* Settles r for this block, and fades the evidence for the next. */
static bool heat_settle(struct heat_size *size)
{
	bool uneven = size->uneven;

	for (int i = 0; i < HEAT_CLASSES; i++) {
		int weight = size->weight[i];

		size->r[i] = heat_shows(size, i, 2) ? size->sum[i] / (weight + 1) : 0;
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

static void heat_flush(struct heat_walk *w)
{
	const struct heat_clock *clock = &w->ht->clock;
	struct damon_heat_range range = {
		.start = w->start << w->ht->shift,
		.end = w->end << w->ht->shift,
		/* A target that has just paused keeps its ranking. */
		.rate = mul_u64_u64_shr(clock->rate ?: clock->mean_rate, w->share, HEAT_SHARE_SHIFT),
		.nr_samples = w->count,
	};

	if (w->start < w->end && !w->err)
		w->err = w->fn(&range, w->data);
}

/* Joins neighbours that are alike.  The difference between two with no samples is a guess. */
static void heat_emit(struct heat_walk *w, u64 start, u64 end, u64 share, u32 count)
{
	int log = heat_log(share) - heat_log(end - start);

	if (start != w->end || w->start == w->end ||
	    abs(log - w->log) > (count || w->count ? HEAT_LOG_ONE / 16 : HEAT_LOG_ONE)) {
		heat_flush(w);
		w->start = start;
		w->share = 0;
		w->count = 0;
		w->log = log;
	}
	w->end = end;
	w->share += share;
	w->count += count;
}

/* The share of the left half, by (2). */
static u64 heat_left_share(const struct heat_size *size, u64 share, int left, int right)
{
	int n = left + right, diff = left - right, r = size->r[heat_class(n + 1)];
	u32 f = div_u64((u64)n * r * HEAT_R_ONE, HEAT_R_ONE + (n - 1) * r);

	if (diff * diff > HEAT_OUTLIER * n)
		f = umax(f, HEAT_R_ONE - n * HEAT_R_ONE / (diff * diff));
	return div_u64(share / HEAT_R_ONE * (n * HEAT_R_ONE + (int)min(f, HEAT_R_ONE - 1) * diff),
		       2 * n);
}

static void heat_walk_block(struct heat_walk *w, struct heat_node *n)
{
	struct heat_block *b = n->block;
	struct heat_size *sizes = w->sizes + b->grain;
	struct heat_todo *top = w->todo;
	unsigned int even = b->order;

	heat_block_sort(w->ht, b);
	heat_measure(b, sizes);
	for (unsigned int order = b->order; order; order--)
		even = heat_settle(&sizes[order]) ? order - 1 : even;
	for (unsigned int i = 0; i < b->nr; i++)
		w->before[i + 1] = w->before[i] + b->cells[i].count;

	*top = (struct heat_todo){ n->share, 0, 0, b->nr, b->order };
	while (top >= w->todo) {
		u32 count = w->before[top->last] - w->before[top->first], mid = top->first;
		struct heat_todo *left = top + 1;

		if (!count || top->order <= even) {
			heat_emit(w, heat_page(n, top->at), heat_page(n, top->at + BIT(top->order)),
				  top->share, count);
			top--;
			continue;
		}
		*left = *top;
		top->at += BIT(--top->order);
		while (mid < top->last && b->cells[mid].at < top->at)
			mid++;
		left->share = heat_left_share(&sizes[left->order--], top->share,
					      w->before[mid] - w->before[top->first],
					      w->before[top->last] - w->before[mid]);
		left->last = mid;
		top->first = mid;
		top->share -= left->share;
		top++;
	}
}

static void heat_walk_leaf(struct heat_walk *w, struct heat_node *n)
{
	const struct heat_ranges *live = &w->ht->live;
	const struct heat_range *r = heat_range_from(live, n->start);

	for (; r < live->range + live->nr && r->start < heat_end(n); r++) {
		u64 start = max(r->start, n->start), end = min(r->end, heat_end(n));

		heat_emit(w, start, end, mul_u64_u64_div_u64(n->share, end - start, n->pages),
			  mul_u64_u64_div_u64(n->count / HEAT_ONE, end - start, n->pages));
	}
}

int heat_walk(struct damon_heat_target *ht,
	      int (*fn)(const struct damon_heat_range *range, void *data), void *data)
{
	struct heat_walk *w __free(kfree) = kzalloc_obj(*w, GFP_KERNEL | __GFP_NOWARN);
	struct heat_node *n = &ht->root;

	if (!w)
		return -ENOMEM;
	w->ht = ht;
	w->fn = fn;
	w->data = data;
	for (n->share = HEAT_ALL; n && !w->err; n = heat_next(n, true)) {
		if (n->halves)
			heat_tree_share(n);
		else if (n->block)
			heat_walk_block(w, n);
		else if (n->pages)
			heat_walk_leaf(w, n);
		cond_resched();
	}
	heat_flush(w);
	return w->err;
}
