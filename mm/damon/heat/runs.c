// SPDX-License-Identifier: GPL-2.0
/* Fitting a block: its runs of even density. */

#include "internal.h"

/* The evidence for a cut, and the loss at which an edge is moved no further. */
#define HEAT_CUT_BITS		8
#define HEAT_GIVE_UP_BITS	16

/* Bounds a fit's passes over its cells. */
#define HEAT_MAX_PASSES		12

/* The fixed point of samples for each offset. */
#define HEAT_SLOPE_SHIFT	40

/* The offsets from @start to @end, and their cells and samples. */
struct heat_part {
	u32 start, end, count;
	const struct heat_cell *first, *last;
};

static u64 heat_slope(u64 count, u32 extent)
{
	return div_u64(count << HEAT_SLOPE_SHIFT, extent);
}

/* Kadane's search, for the part of @in whose samples most exceed @slope. */
static struct heat_part heat_densest(const struct heat_part *in, u64 slope)
{
	const struct heat_cell *c, *first = in->first, *best_first = first, *best_last = first;
	s64 sum = 0, best = 0;
	u32 prev = in->start;

	for (c = in->first; c < in->last; prev = c++->at) {
		sum -= (c->at - prev) * slope;
		if (sum <= 0) {
			sum = 0;
			first = c;
		}
		sum += (u64)c->count << HEAT_SLOPE_SHIFT;
		if (sum > best) {
			best = sum;
			best_first = first;
			best_last = c;
		}
	}
	return (struct heat_part){ best_first->at, best_last->at + 1, 0,
				   best_first, best_last + 1 };
}

/* Likewise, for the part whose samples fall furthest short. */
static struct heat_part heat_thinnest(const struct heat_part *in, u64 slope)
{
	const struct heat_cell *c, *first = in->first, *best_first = first, *best_last = first;
	s64 sum = 0, best = 0;
	u32 prev = in->start;

	for (c = in->first; c < in->last; prev = c++->at) {
		sum += (c->at - prev) * slope;
		if (sum > best) {
			best = sum;
			best_first = first;
			best_last = c;
		}
		sum -= (u64)c->count << HEAT_SLOPE_SHIFT;
		if (sum < 0) {
			sum = -slope;
			first = c + 1;
		}
	}
	if (sum + (s64)((in->end - prev) * slope) > best) {
		best_first = first;
		best_last = c;
	}
	return (struct heat_part){ best_first == in->first ? in->start : best_first[-1].at + 1,
				   best_last == c ? in->end : best_last->at, 0,
				   best_first, best_last };
}

/* Counts the samples of @cut, and returns the evidence that it differs from the rest. */
static u64 heat_judge(const struct heat_part *in, struct heat_part *cut)
{
	u64 a = 0, b, extent_a = cut->end - cut->start, extent_b = in->end - in->start - extent_a;

	for (const struct heat_cell *c = cut->first; c < cut->last; c++)
		a += c->count;
	cut->count = a;
	b = in->count - a;
	if (a * extent_b < b * extent_a) {
		swap(a, b);
		swap(extent_a, extent_b);
	}
	/* An edge is drawn around a sample, so that one proves nothing. */
	if (!extent_a || !extent_b || a-- < 2 || 3 * a * extent_b < 4 * b * extent_a)
		return 0;
	return heat_evidence(a * HEAT_ONE, extent_a, b * HEAT_ONE, extent_b);
}

/*
 * Samples place an edge only to within the gaps between them.  Real edges tend to
 * be aligned, to huge pages above all, so a place that is twice as round counts as
 * twice as likely.  @above is the first cell above @edge.  Each sample that moves
 * below the edge gains @log_ratio, and each offset costs @slope of those.
 */
static u32 heat_round(const struct heat_part *in, const struct heat_cell *above, u32 edge,
		      u32 low, u32 high, int log_ratio, u64 slope)
{
	u32 roundest = BIT(fls(in->end - in->start)), best_at = edge;
	s64 best = __ffs(edge | roundest) * HEAT_LOG_ONE;

	for (int dir = -1; dir <= 1 && edge > in->start && edge < in->end; dir += 2) {
		const struct heat_cell *c = above;
		s64 taken = 0, score;

		for (u32 at = edge; at;) {
			at += dir * (at & -at);
			if (at < low || at > high)
				break;
			while (dir > 0 && c < in->last && c->at < at)
				taken += c++->count;
			while (dir < 0 && c > in->first && c[-1].at >= at)
				taken += (--c)->count;
			score = taken << 8;
			score -= abs_diff(at, edge) * slope >> (HEAT_SLOPE_SHIFT - 8);
			score = dir * score * log_ratio >> 8;
			if (score < -HEAT_GIVE_UP_BITS * HEAT_LOG_ONE)
				break;
			score += __ffs(at | roundest) * HEAT_LOG_ONE;
			if (score > best) {
				best = score;
				best_at = at;
			}
		}
	}
	return best_at;
}

/* The density at which an offset is as likely inside @cut as outside: the logarithmic mean. */
static u64 heat_border(const struct heat_part *in, const struct heat_part *cut, int *log_ratio)
{
	u32 extent = cut->end - cut->start;
	u64 a = heat_slope(2 * cut->count + 1, 2 * extent);
	u64 b = heat_slope(2 * (in->count - cut->count) + 1, 2 * (in->end - in->start - extent));

	*log_ratio = heat_log_ratio(a, b) ?: 1;
	/* No more than this, or a search could overflow. */
	return min(mul_u64_u64_div_u64(abs_diff(a, b), HEAT_LOG_ONE * 1477 / 1024, abs(*log_ratio)),
		   div_u64(S64_MAX / 2, in->end - in->start));
}

/* Looks for a part of @in that stands out by @need, and by more than chance. */
static bool heat_find_cut(const struct heat_part *in, u64 need, struct heat_part *cut)
{
	u64 slope = heat_slope(in->count, in->end - in->start), evidence, other;
	struct heat_part next;
	int log_ratio;

	/* The more cells, the more places for chance to make a run. */
	need = umax(need, (HEAT_CUT_BITS + ilog2(in->last - in->first)) * HEAT_ONE);
	*cut = heat_densest(in, 2 * slope);
	evidence = heat_judge(in, cut);
	if (evidence < need) {
		next = heat_thinnest(in, slope - slope / 3);
		other = heat_judge(in, &next);
		if (other > evidence) {
			evidence = other;
			*cut = next;
		}
	}
	if (evidence < need / 4 * 3)
		return false;

	slope = heat_border(in, cut, &log_ratio);
	next = log_ratio > 0 ? heat_densest(in, slope) : heat_thinnest(in, slope);
	other = heat_judge(in, &next);
	if (other > evidence) {
		evidence = other;
		*cut = next;
		slope = heat_border(in, cut, &log_ratio);
	}
	if (evidence < need)
		return false;
	cut->start = heat_round(in, cut->first, cut->start, in->start, cut->end - 1, -log_ratio,
				slope);
	cut->end = heat_round(in, cut->last, cut->end, cut->start + 1, in->end, log_ratio, slope);
	return cut->start > in->start || cut->end < in->end;
}

static struct heat_run heat_make_run(const struct heat_part *part, u16 now)
{
	struct heat_run run = { part->end, part->count, min(2 * part->count + 3, U16_MAX) };
	u16 ago[HEAT_STRAYS + 1];

	memset16(ago, HEAT_HALF_LIFE, ARRAY_SIZE(ago));
	for (const struct heat_cell *c = part->first; c < part->last; c++) {
		u16 age = now - c->seen;

		for (int nr = 0; age < ago[HEAT_STRAYS] && nr < heat_repeats(c); nr++) {
			int i = HEAT_STRAYS;

			for (; i && age < ago[i - 1]; i--)
				ago[i] = ago[i - 1];
			ago[i] = age;
		}
	}
	for (int i = 0; i <= HEAT_STRAYS; i++)
		run.seen[i] = now - ago[i];
	return run;
}

/* Returns the number of runs in the scratch space.  The ends to come are a stack at its end. */
static unsigned int heat_cut(struct damon_heat_target *ht, const struct heat_block *b, u64 need)
{
	struct heat_run *runs = ht->heat->runs, *done = runs;
	struct heat_run *end = runs + HEAT_MAX_RUNS, *todo = end;
	struct heat_part in = { .first = b->cells }, cut;
	int work = HEAT_MAX_PASSES * b->nr;

	(--todo)->end = BIT(b->order);
	while (todo < end) {
		in.end = todo->end;
		in.count = 0;
		for (in.last = in.first; in.last < b->cells + b->nr && in.last->at < in.end;)
			in.count += in.last++->count;
		work -= in.last - in.first;
		ht->credit -= in.last - in.first + HEAT_CUT_COSTS;
		if (in.count > 1 && todo - done > 2 && work > 0 && heat_find_cut(&in, need, &cut)) {
			if (cut.end < in.end)
				(--todo)->end = cut.end;
			if (cut.start > in.start)
				(--todo)->end = cut.start;
			continue;
		}
		todo++;
		*done++ = heat_make_run(&in, ht->clock.now);
		in.start = in.end;
		in.first = in.last;
	}
	return done - runs;
}

/* Fits the block of @n, if it has grown enough or edges have become cheaper. */
void heat_fit(struct damon_heat_target *ht, struct heat_node *n)
{
	struct heat_block *b = n->block;
	unsigned int nr, more;
	u64 need;

	if (b->total < b->refit_at && b->price / 4 <= ht->price)
		return;
	/* In debt, it takes twice the samples of the last fit, and regions to spare. */
	if (b->runs && ht->credit < -HEAT_MAX_CREDIT && (ht->price || b->total < 2 * b->fitted)) {
		ht->stale = true;
		return;
	}
	heat_block_sort(ht, b);
	ht->credit -= b->nr / 2;
	need = mul_u64_u64_div_u64(ht->price / 2, b->total, max(n->share, HEAT_ALL >> 24));
	nr = heat_cut(ht, b, need);
	if (nr != b->nr_runs) {
		heat_free(ht, b->runs, b->nr_runs * sizeof(*b->runs));
		b->runs = heat_alloc(ht, nr * sizeof(*b->runs), true);
		b->nr_runs = b->runs ? nr : 0;
	}
	if (b->runs)
		memcpy(b->runs, ht->heat->runs, nr * sizeof(*b->runs));
	heat_mark(b, ht->visits.extra);

	/* Fits grow rarer as they cost more, and tell less. */
	more = b->total / (b->nr < 64 ? 4 : 2) + 1;
	b->fitted = b->total;
	b->refit_at = b->total + min(more, 4U * b->nr + 256);
	b->price = need > HEAT_CUT_BITS * HEAT_ONE ? ht->price : 0;
}
