// SPDX-License-Identifier: GPL-2.0
/*
 * The tree that shares a target's events out among its pages.
 *
 * The estimate
 * ------------
 * Halve the address space, and halve the halves.  The rate of a range is the
 * target's rate (clock.c), times the part that falls its way at each halving:
 *
 *	rate = R * p(1) * p(2) * ... * p(depth)				(1)
 *
 * Each p is learnt from the samples of its own node alone.  So a task that
 * pauses or speeds up changes R, or one p, and all else that is known stays.
 * The upper levels are nodes.  Below a leaf, a block holds sorted counts
 * (block.c), of which every lower halving can be read off.
 *
 * Say that k of a node's n samples fell in one half, which has the part u of its
 * pages.  Before the samples, p has the mean u and some variance r u (1 - u):
 * r is 0 where heat is even at this size, and 1 where one half gets it all.  For
 * a beta distribution, the mean after them is
 *
 *	p = u + f d / n,    d = k - n u,    f = n r / (1 + (n - 1) r)	(2)
 *
 * and r shows in how far the splits stray:
 *
 *	z = d^2 / (n u (1 - u)),    E(z) = 1 + (n - 1) r		(3)
 *
 * Within blocks n is small, so r is the mean of (z - 1) / (n - 1) over the
 * halvings of one size nearby (grain.c).  That finds the grain of each mapping,
 * once the halvings are lined up with its chunks (grid.c).  walk.c corrects the
 * result for heat that is unlike a beta distribution.
 * A node has samples enough to speak for itself, and (3) in (2) gives
 *
 *	f = 1 - 1 / z							(4)
 *
 * All that counts samples, whatever their periods.  Where the mean periods w and v
 * of two halves surely differ (period.c), the part of the events is instead
 *
 *	p' = p w / (p w + (1 - p) v)					(5)
 *
 * Change
 * ------
 * The evidence that counts a and b, of extents A and B, differ in density is
 * log2 of how much likelier they are with two densities than with one:
 *
 *	G = a log(a / A) + b log(b / B) - (a + b) log((a + b) / (A + B))	(6)
 *
 * Chance gives G bits about once in 2^G tries.  Each node holds its latest
 * samples on trial against the earlier ones, and drops those if G is high.  Heat
 * that keeps coming back is averaged, but regions still hear of a silence.
 *
 * Scattered heat can move with no node any the wiser.  So a block marks its
 * denser parts, which are the part u of it and should get the part q of its
 * samples (marks.c).  If half of the accesses have moved, they get q' = (q + u) / 2.
 * A sample adds log(q' / q) to the doubt if it hits a mark, and otherwise
 * log((1 - q') / (1 - q)).  Doubt is summed up the tree and never falls below
 * zero, which is Page's test.  Where it grows high, the detail is dropped.
 *
 * An even block has no denser parts, so it marks those that its latest samples
 * hit.  They should get u, and are taken to get 2 u / (1 + u) if heat has gathered
 * in places.  A sample then adds log(2 / (1 + u)), or else log(1 / (1 + u)).
 *
 * With a short period, one visit to a page gives several samples.  They would make
 * q too high, and steady heat would be dropped again and again.  So q leaves out
 * the parts that one visit can explain, and each sample is less evidence in any test.
 *
 * The summary
 * -----------
 * Regions need few edges, at any address.  Blocks are cut into runs (runs.c),
 * and these are joined into spans (spans.c), both by (6).
 */

#include "internal.h"

/* The evidence for a change in a split, and in blocks. */
#define HEAT_CHANGE		(18 * HEAT_ONE)
#define HEAT_DOUBT		(24 * HEAT_ONE)

/* A change is abrupt if it multiplies the odds by this. */
#define HEAT_ABRUPT		3

/* A split with this much on each side is sure enough, and would sooner be fresh. */
#define HEAT_PLENTY		(8192 * HEAT_ONE)
#define HEAT_MAX_COUNT		((int)BIT(28))

/* The nodes at which a batch remembers to have been. */
#define HEAT_HUBS		32

/* Formula (6).  The counts and the result are in units of HEAT_ONE. */
u64 heat_evidence(u64 a, u64 extent_a, u64 b, u64 extent_b)
{
	int mean = heat_log_ratio(a + b, extent_a + extent_b);
	s64 sum = (s64)a * (heat_log_ratio(a, extent_a) - mean) +
		  (s64)b * (heat_log_ratio(b, extent_b) - mean);

	return sum > 0 ? (u64)sum / HEAT_LOG_ONE : 0;
}

/* Goes through the tree in address order, parents first. */
struct heat_node *heat_next(struct heat_node *n, bool descend)
{
	if (descend && n->halves)
		return n->halves;
	for (; n->parent; n = n->parent) {
		if (n == n->parent->halves)
			return n + 1;
	}
	return NULL;
}

/* Gives the halves of @n their shares, by (2) and (4). */
void heat_tree_share(struct heat_node *n)
{
	struct heat_node *less = n->halves, *more = less + 1;
	u64 total = less->count + more->count, even, diff, var, count;

	if (!less->pages || !more->pages) {
		less->share = less->pages ? n->share : 0;
		more->share = n->share - less->share;
		return;
	}
	even = mul_u64_u64_div_u64(total, less->pages, n->pages);
	if (less->count > even) {
		swap(less, more);
		even = total - even;
	}
	diff = even - less->count;
	var = diff ? div64_u64(even * (total - even), total) * HEAT_ONE : 0;
	if (!less->count && even >= HEAT_SILENT) {
		less->share = 0;
	} else if (diff * diff > var) {
		count = less->count + (div64_u64(var, diff) ?: 1);
		less->share = mul_u64_u64_div_u64(n->share, count, total);
	} else {
		less->share = mul_u64_u64_div_u64(n->share, less->pages, n->pages);
	}
	more->share = n->share - less->share;
	heat_tilt(n);
}

/* Gives @n two halves with no samples.  Returns false if there is no room. */
bool heat_tree_branch(struct damon_heat_target *ht, struct heat_node *n, bool detail)
{
	n->halves = heat_alloc(ht, 2 * sizeof(*n), detail);
	if (!n->halves)
		return false;
	n->trial_at = ht->clock.now;
	for (int i = 0; i < 2; i++) {
		struct heat_node *half = &n->halves[i];

		*half = (struct heat_node){
			.parent = n, .order = n->order - 1, .aged_at = n->aged_at,
			.start = n->start + i * BIT_ULL(n->order - 1),
		};
		half->pages = heat_pages_in(&ht->live, half->start, heat_end(half));
	}
	return true;
}

/* Drops all that is known about the inside of @top. */
void heat_tree_prune(struct damon_heat_target *ht, struct heat_node *top)
{
	struct heat_node *n = top;

	while (top->halves) {
		if (n->halves[0].halves || n->halves[1].halves) {
			n = &n->halves[!n->halves[0].halves];
			continue;
		}
		heat_block_free(ht, &n->halves[0]);
		heat_block_free(ht, &n->halves[1]);
		heat_free(ht, n->halves, 2 * sizeof(*n));
		n->halves = NULL;
		n = n->parent;
	}
	heat_block_free(ht, top);
	top->doubt = 0;
	top->aged_at = ht->clock.now;
	ht->pruned = true;
}

/* z of (3) times the variance of one sample: it compares trials at less cost than (6). */
static u64 heat_stray(u64 left, u64 right, u32 part)
{
	s64 diff = left - ((left + right) * part >> 32);

	return div64_u64(diff * diff, (left + right) ?: 1);
}

/* @half got @count of @total samples.  It falls if silent, and may prove to have only paused. */
static void heat_listen(struct damon_heat_target *ht, struct heat_node *half, u32 count, u32 total)
{
	struct heat_node *halves = half->parent->halves;
	bool silent = half->missed >= HEAT_SILENT;
	u32 gap = ht->clock.now - half->fell_at;

	if (count) {
		half->missed = 0;
		if (silent && count > HEAT_STRAYS * HEAT_ONE && gap < ht->clock.nr / 3) {
			ht->patience = max(ht->patience, gap + 1);
			half->fell_at = 0;
		}
	} else if (!silent && half->count) {
		half->missed += min(div_u64((u64)(total / heat_per_visit(ht)) * half->count,
					    halves[0].count + halves[1].count), HEAT_SILENT);
		if (half->missed >= HEAT_SILENT) {
			half->fell_at = half->seen_at + 1;
			ht->changed = true;
		}
	}
}

/* Adds @left and @right samples to the halves of @n, and tests them for a change. */
static void heat_try(struct damon_heat_target *ht, struct heat_node *n, u32 left, u32 right)
{
	struct heat_node *up = n->halves, *down = up + 1;
	u64 old = up->count - up->trial + down->count - down->trial, old_up, new, stray, alone;
	u32 now = ht->clock.now, lasting = heat_lasting(&ht->clock), part;
	bool abrupt, calm;

	heat_listen(ht, up, left, left + right);
	heat_listen(ht, down, right, left + right);
	/* Halves that were made in this tick have nothing earlier to go by. */
	if (n->trial_at == now) {
		up->count += left;
		down->count += right;
		return;
	}
	part = old ? div64_u64((u64)(up->count - up->trial) * U32_MAX, old) : 0;
	stray = heat_stray(up->trial + left, down->trial + right, part);
	/* A few earlier samples are a poor measure, and must not keep a trial going for ever. */
	if (up->trial + down->trial > old / 8)
		stray = mul_u64_u64_div_u64(stray, old, old + up->trial + down->trial);
	alone = heat_stray(left, right, part);
	/* The trial goes on for as long as its earlier samples add to the case. */
	if (!old || alone >= stray) {
		old += up->trial + down->trial;
		stray = alone;
		up->trial = 0;
		down->trial = 0;
		n->trial_at = now;
	}
	up->count += left;
	up->trial += left;
	down->count += right;
	down->trial += right;

	/* G is below z / ln(2). */
	if (!old || stray * 3 / 2 <= (u64)HEAT_CHANGE * (part >> 16) * (~part >> 16) >> 32)
		return;

	new = up->trial + down->trial;
	if (up->trial * old < (up->count - up->trial) * new)
		swap(up, down);
	old_up = up->count - up->trial;
	if (heat_evidence(up->trial, new, old_up, old) +
	    heat_evidence(down->trial, new, old - old_up, old) < HEAT_CHANGE * heat_per_visit(ht))
		return;

	/* Heat that keeps going to and fro is better averaged than followed. */
	abrupt = up->trial * (old - old_up) > HEAT_ABRUPT * old_up * down->trial;
	calm = now - n->stirred_at > lasting;
	if (abrupt)
		n->stirred_at = now;
	if (!(abrupt && calm) && now - n->trial_at < lasting)
		return;
	if (abrupt && down->missed < HEAT_SILENT) {
		down->fell_at = n->trial_at;
		ht->changed = true;
	}
	up->count = up->trial;
	down->count = down->trial;
	up->trial = 0;
	down->trial = 0;
	heat_fade_periods(n, 1);
}

/* Takes the part 1 / @by off the samples of the halves of @n. */
static void heat_fade(struct heat_node *n, u32 by)
{
	for (struct heat_node *half = n->halves; half < n->halves + 2; half++) {
		half->count -= half->count / by;
		half->trial -= half->trial / by;
	}
}

static void heat_age(struct damon_heat_target *ht, struct heat_node *n)
{
	if ((u16)(ht->clock.now - n->aged_at) < HEAT_HALF_LIFE)
		return;
	n->aged_at = ht->clock.now;
	if (n->halves)
		heat_fade(n, 2);
	else if (n->block)
		heat_block_thin(ht, n->block);
}

/* Drops the detail of @n, but spares halves that have no part in the doubt. */
static void heat_give_up(struct damon_heat_target *ht, struct heat_node *n)
{
	while (n->halves && n->doubt >= HEAT_DOUBT / 4) {
		struct heat_node *worse = &n->halves[n->halves[1].doubt > n->halves[0].doubt];

		if (min(n->halves[0].doubt, n->halves[1].doubt) >= n->doubt / 8)
			break;
		n->doubt = 0;
		n = worse;
	}
	heat_tree_prune(ht, n);
	ht->changed = true;
}

static void heat_count_new(struct heat_node *n, u32 nr)
{
	n->nr_new = min(n->nr_new + nr, HEAT_MAX_COUNT / 4);
}

static void heat_clear_new(struct heat_node *n)
{
	n->nr_new = 0;
	n->new_periods = 0;
	n->new_squares = 0;
}

/* Takes in the samples of @n, whose halves have taken in theirs. */
static void heat_update(struct damon_heat_target *ht, struct heat_node *n)
{
	struct heat_node *l = n->halves, *r = l + 1;

	n->doubt = clamp(n->doubt + n->news, 0, HEAT_MAX_COUNT);
	heat_age(ht, n);
	if (l) {
		if (l->count + r->count > HEAT_MAX_COUNT)
			heat_fade(n, 2);
		else if (min(l->count, r->count) > HEAT_PLENTY)
			heat_fade(n, max(ht->clock.nr, 2));
		if (l->pages && r->pages)
			heat_try(ht, n, l->nr_new, r->nr_new);
		heat_note_periods(n);
		heat_clear_new(l);
		heat_clear_new(r);
		n->doubt = min(n->doubt, l->doubt + r->doubt);
	}
	if (n->doubt >= HEAT_DOUBT)
		heat_give_up(ht, n);
	if (n->parent) {
		heat_count_new(n->parent, n->nr_new);
		n->parent->new_periods += n->new_periods;
		n->parent->new_squares += n->new_squares;
		n->parent->news += n->news;
	} else {
		heat_clear_new(n);
	}
	n->news = 0;
	n->touched = false;
}

/* Finds each sample's leaf.  Most paths from the root are long and alike, so hubs cut them. */
static void heat_find_leaves(struct damon_heat_target *ht)
{
	unsigned int order = ilog2(ht->root.pages / (HEAT_HUBS / 2) | 1);
	struct heat_node *hubs[HEAT_HUBS] = {};

	for (struct heat_sample *s = ht->batch; s < ht->batch + ht->nr_batch; s++) {
		struct heat_node **hub = &hubs[(s->page >> order) % HEAT_HUBS], *n = *hub;

		if (!n || (s->page ^ n->start) >> n->order) {
			for (n = &ht->root; n->halves && n->order > order;)
				n = heat_half(n, s->page);
			*hub = n;
		}
		for (u64 bit = BIT_ULL(n->order) / 2; n->halves; bit /= 2)
			n = s->page & bit ? n->halves + 1 : n->halves;
		s->leaf = n;
	}
}

static void heat_touch(struct damon_heat_target *ht, struct heat_sample *s, u32 unit)
{
	struct heat_node *n = s->leaf;
	struct heat_block *b = n->block;

	s->worth = heat_worth(s, unit);
	heat_count_new(n, s->worth);
	n->new_periods += s->period;
	n->new_squares += heat_square(s->period);
	if (!heat_counts(ht, s, unit))
		s->worth = 0;
	if (b && b->doubt[0] && s->worth) {
		u32 mark = (s->page - n->start) >> b->grain >> b->mark_shift;

		n->news += b->doubt[test_bit(mark, b->marks)] / heat_per_visit(ht);
	}
	for (; n && !n->touched; n = n->parent) {
		n->touched = true;
		n->seen_at = ht->clock.now;
	}
}

/* Moves the batch into the tree.  Nodes wait for the @last of a tick, as order in one is noise. */
void heat_tree_add(struct damon_heat_target *ht, bool last)
{
	struct heat_sample *s, *end = ht->batch + ht->nr_batch;
	struct heat_node *n = &ht->root;
	u32 unit = ht->nr_batch ? heat_weigh(ht) : 0;

	heat_note_visits(ht);
	heat_find_leaves(ht);
	for (s = ht->batch; s < end; s++)
		heat_touch(ht, s, unit);

	ht->pruned = false;
	while (last && n && n->touched) {
		if (n->halves && (n->halves[0].touched || n->halves[1].touched)) {
			n = &n->halves[!n->halves[0].touched];
		} else {
			heat_update(ht, n);
			n = n->parent;
		}
	}

	/* Only now, so that these samples outlive the detail that they disproved. */
	if (ht->pruned)
		heat_find_leaves(ht);
	for (s = ht->batch; s < end; s++) {
		/* Any halves here are newer than the update. */
		for (n = s->leaf; n->halves || heat_block_add(ht, n, s->page, s->worth);) {
			n = heat_half(n, s->page);
			n->count += s->worth;
			n->seen_at = ht->clock.now;
		}
	}
	ht->credit += ht->nr_batch * HEAT_SAMPLE_PAYS;
	ht->nr_batch = 0;
}
