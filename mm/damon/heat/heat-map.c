// SPDX-License-Identifier: GPL-2.0
/*
 * A map of spans of even access density, fitted to a window of samples.
 *
 * Samples are taken to be Poisson.  Every decision weighs evidence: log2 of
 * how much likelier the samples are with two densities than with one.
 */

#include <linux/int_log.h>
#include <linux/math64.h>

#include "heat-map.h"

/* Evidence, in bits, to make an edge, to keep one, and to drop old samples. */
#define DAMON_CUT_BITS		8
#define DAMON_KEEP_BITS		6
#define DAMON_CHANGE_BITS	8
/* Stop moving an edge further when it has lost this much. */
#define DAMON_GIVE_UP_BITS	16

/* Bounds a fit's passes over one sample.  The next fit carries on. */
#define DAMON_MAX_DEPTH		10

/* A turn for each of damon_searches[], and one for moving edges. */
#define DAMON_EDGE_TURN		2
#define DAMON_NR_TURNS		3

/* Numbers of samples are in fixed point, as are scores, which are in bits. */
#define DAMON_COUNT_SHIFT	24
#define DAMON_COUNT_ONE		((s64)BIT_ULL(DAMON_COUNT_SHIFT))

/* log2(@x) * DAMON_LOG_ONE.  Zero is taken for one. */
int damon_log2(u64 x)
{
	int shift = fls(upper_32_bits(x));

	return intlog2((x >> shift) ?: 1) + shift * DAMON_LOG_ONE;
}

/* @weight, in samples of weight @unit. */
static u64 damon_count(u64 weight, u32 unit)
{
	return mul_u64_u64_div_u64(weight, DAMON_COUNT_ONE, unit);
}

/* The score of @count samples that are each 2^@log times as likely. */
static s64 damon_score(u64 count, int log)
{
	return (s64)(count >> 16) * log >> (DAMON_LOG_SHIFT - 16);
}

/* One side of an edge: a number of samples, and their pages or time. */
struct damon_side {
	u64 count;
	u64 extent;
};

/* What @s would hold in @extent, at its density. */
static u64 damon_expected(struct damon_side s, u64 extent)
{
	return mul_u64_u64_div_u64(s.count, extent, s.extent);
}

static s64 damon_surprise(u64 count, u64 expected)
{
	return count ? damon_score(count, damon_log2(count) - damon_log2(expected)) : 0;
}

/*
 * The evidence that @a and @b differ in density, or zero unless the thinner is
 * thinner by a share of 2^-@min_order.
 */
static unsigned int damon_evidence(struct damon_side a, struct damon_side b,
				   unsigned int min_order)
{
	struct damon_side both = { a.count + b.count, a.extent + b.extent };
	u64 expected, thin;

	if (a.count < damon_expected(both, a.extent))
		swap(a, b);
	/* An edge is drawn around a sample, so that one proves nothing. */
	if (a.count <= DAMON_COUNT_ONE)
		return 0;
	a.count -= DAMON_COUNT_ONE;
	both.count -= DAMON_COUNT_ONE;

	thin = a.count - (a.count >> min_order) + b.count;
	if (b.count > mul_u64_u64_div_u64(thin, b.extent, both.extent))
		return 0;
	expected = damon_expected(both, a.extent);
	return max(damon_surprise(a.count, expected) +
		   damon_surprise(b.count, both.count - expected), 0) >>
	       DAMON_COUNT_SHIFT;
}

static struct damon_side damon_side_of(const struct damon_span *s,
				       unsigned int part, u32 unit)
{
	return (struct damon_side){ damon_count(s->weight[part], unit),
				    damon_span_pages(s) };
}

/*
 * Samples of mixed weights vary as much as would samples that all had this one.
 * It is never below the mean, which stands in if @square has wrapped.
 */
static u32 damon_unit(u64 weight, u64 square, unsigned int nr)
{
	if (!weight)
		return 1;
	return clamp(div64_u64(square, weight), DIV_ROUND_UP_ULL(weight, nr), U32_MAX);
}

/* Trust only the recent samples if the density has clearly changed. */
static void damon_span_choose_part(struct damon_span *s,
				   const struct damon_window *w)
{
	struct damon_side recent = { damon_count(s->weight[DAMON_RECENT], s->unit),
				     w->part_us[DAMON_RECENT] };
	struct damon_side old = { damon_count(s->weight[DAMON_WHOLE], s->unit) - recent.count,
				  w->part_us[DAMON_WHOLE] - recent.extent };

	if (old.extent && damon_evidence(recent, old, 2) >= DAMON_CHANGE_BITS)
		s->part = DAMON_RECENT;
	else
		s->part = DAMON_WHOLE;
}

static void damon_span_update(struct damon_span *s, const struct damon_window *w)
{
	s->unit = max(damon_unit(s->weight[DAMON_WHOLE], s->square[DAMON_WHOLE], s->nr),
		      damon_unit(s->weight[DAMON_RECENT], s->square[DAMON_RECENT], s->nr));
	damon_span_choose_part(s, w);
}

/* Sum up the samples of @s, which begin at index @first. */
static void damon_span_count(struct damon_span *s, const struct damon_window *w,
			     unsigned int first)
{
	u64 old = 0, old_square = 0, recent = 0, recent_square = 0;
	u32 since = damon_window_since(w, DAMON_RECENT);
	const struct damon_sample *p;

	for (p = w->samples + first; p->page < s->end; p++) {
		u64 weight = p->weight;

		if (damon_sample_since(p, since)) {
			recent += weight;
			recent_square += weight * weight;
		} else {
			old += weight;
			old_square += weight * weight;
		}
	}
	s->first = first;
	s->nr = p - w->samples - first;
	s->weight[DAMON_WHOLE] = old + recent;
	s->square[DAMON_WHOLE] = old_square + recent_square;
	s->weight[DAMON_RECENT] = recent;
	s->square[DAMON_RECENT] = recent_square;
	damon_span_update(s, w);
}

static void damon_map_count(struct damon_map *map)
{
	const struct damon_window *w = &map->window;
	unsigned int i, next = 0;

	for (i = 0; i < map->nr; i++) {
		struct damon_span *s = &map->spans[i];

		/* Memory that is no longer monitored may have left samples. */
		while (w->samples[next].page < s->start)
			next++;
		damon_span_count(s, w, next);
		s->depth = 0;
		next += s->nr;
	}
}

/*
 * Is there to be work on @s, of the kind that is done in @turn?  To save time,
 * spans take turns once the window is full, unless they are new or changing.
 */
static bool damon_span_due(const struct damon_map *map,
			   const struct damon_span *s, unsigned int turn)
{
	return s->depth || s->part == DAMON_RECENT ||
	       !map->window.batch_us[DAMON_WINDOW_BATCHES - 1] ||
	       map->window.batch % DAMON_NR_TURNS == turn;
}

/**
 * struct damon_run - A part of a span that stands out.
 * @start:	The first page.
 * @end:	The page after the last.
 */
struct damon_run {
	unsigned long start;
	unsigned long end;
};

/*
 * The two searches are Kadane's, for the stretch with the largest sum.  Each
 * sample counts its weight * @scale, and each page counts @slope against it.
 */
static struct damon_run damon_densest_run(const struct damon_span *s,
					  const struct damon_window *w,
					  u64 scale, u64 slope)
{
	const struct damon_sample *p = w->samples + s->first, *end = p + s->nr;
	u32 since = damon_window_since(w, s->part);
	unsigned long start = s->start, prev = start;
	struct damon_run run = {};
	s64 sum = 0, best = 0;

	for (; p < end; p++) {
		if (!damon_sample_since(p, since))
			continue;
		sum -= (p->page - prev) * slope;
		prev = p->page;
		if (sum < 0) {
			sum = 0;
			start = prev;
		}
		sum += p->weight * scale;
		if (sum > best) {
			best = sum;
			run = (struct damon_run){ start, prev + 1 };
		}
	}
	return run;
}

static struct damon_run damon_thinnest_run(const struct damon_span *s,
					   const struct damon_window *w,
					   u64 scale, u64 slope)
{
	const struct damon_sample *p = w->samples + s->first, *end = p + s->nr;
	u32 since = damon_window_since(w, s->part);
	unsigned long start = s->start, prev = start;
	struct damon_run run = {};
	s64 sum = 0, best = 0;

	for (; p < end; p++) {
		if (!damon_sample_since(p, since))
			continue;
		sum += (p->page - prev) * slope;
		prev = p->page;
		if (sum > best) {
			best = sum;
			run = (struct damon_run){ start, prev };
		}
		sum -= p->weight * scale;
		if (sum < 0) {
			sum = -slope;
			start = prev + 1;
		}
	}
	if (sum + (s64)((s->end - prev) * slope) > best)
		run = (struct damon_run){ start, s->end };
	return run;
}

/* What to search for: log2 of a run's density over that of its span. */
static const s8 damon_searches[] = { 2, -1 };

static struct damon_run damon_search(const struct damon_span *s,
				     const struct damon_window *w, int order)
{
	/* The most precision that leaves room for the steepest slope. */
	u64 scale = BIT_ULL(max(56 - fls64(s->weight[s->part]), 0));
	u64 slope = div64_ul(s->weight[s->part] * scale, damon_span_pages(s));

	if (order > 0)
		return damon_densest_run(s, w, scale, slope << order);
	return damon_thinnest_run(s, w, scale, slope >> -order);
}

/* The index of the first sample of @s at or above @page. */
static unsigned int damon_span_find(const struct damon_span *s,
				    const struct damon_window *w,
				    unsigned long page)
{
	unsigned int lo = s->first, hi = lo + s->nr;

	while (lo < hi) {
		unsigned int mid = (lo + hi) / 2;

		if (w->samples[mid].page < page)
			lo = mid + 1;
		else
			hi = mid;
	}
	return lo;
}

static unsigned int damon_run_evidence(struct damon_run run,
				       const struct damon_span *s,
				       const struct damon_window *w)
{
	struct damon_span cut = { .start = run.start, .end = run.end };
	struct damon_side in, out;
	u32 unit;

	if (run.start >= run.end || damon_span_pages(&cut) == damon_span_pages(s))
		return 0;
	damon_span_count(&cut, w, damon_span_find(s, w, run.start));
	unit = max(cut.unit, s->unit);
	in = damon_side_of(&cut, s->part, unit);
	out = damon_side_of(s, s->part, unit);
	out.count -= in.count;
	out.extent -= in.extent;
	return damon_evidence(in, out, 2);
}

/* Find a run in @s whose evidence is worth @price, and more than chance. */
static bool damon_find_run(const struct damon_map *map,
			   const struct damon_span *s, unsigned int price,
			   struct damon_run *run)
{
	unsigned int i;

	if (s->nr < 2 || damon_span_pages(s) < 2 || !s->weight[s->part])
		return false;
	/* The more samples, the more places for chance to make a run. */
	price = umax(price, DAMON_CUT_BITS + ilog2(s->nr));

	for (i = 0; i < ARRAY_SIZE(damon_searches); i++) {
		if (!damon_span_due(map, s, i))
			continue;
		*run = damon_search(s, &map->window, damon_searches[i]);
		if (damon_run_evidence(*run, s, &map->window) >= price)
			return true;
	}
	return false;
}

/* Put the pages @start to @end of @from, if any, on the stack @top. */
static struct damon_span *damon_push_span(struct damon_span *top,
					  const struct damon_span *from,
					  const struct damon_window *w,
					  unsigned long start, unsigned long end)
{
	if (start == end)
		return top;
	top--;
	top->start = start;
	top->end = end;
	top->depth = from->depth + 1;
	damon_span_count(top, w, damon_span_find(from, w, start));
	return top;
}

/* Cut out runs that stand out by @price or more, adding at most @room spans. */
static void damon_map_split(struct damon_map *map, unsigned int room,
			    unsigned int price)
{
	struct damon_span *done, *todo, *end;
	const struct damon_window *w = &map->window;

	room = min3(room, w->nr, map->nr + 256);
	done = damon_fit_array(map->spans, &map->size, map->nr,
			       map->nr + room + 1, sizeof(*done));
	if (!done)
		return;
	map->spans = done;

	/* The spans to search are a stack at the far end of the same array. */
	todo = memmove(done + room, done, map->nr * sizeof(*done));
	end = todo + map->nr;
	while (todo < end) {
		struct damon_span s = *todo++;
		struct damon_run run;

		if (todo - done < 3 || s.depth == DAMON_MAX_DEPTH ||
		    !damon_find_run(map, &s, price, &run)) {
			*done++ = s;
			continue;
		}
		todo = damon_push_span(todo, &s, w, run.end, s.end);
		todo = damon_push_span(todo, &s, w, run.start, run.end);
		todo = damon_push_span(todo, &s, w, s.start, run.start);
	}
	map->nr = done - map->spans;
}

static unsigned int damon_edge_evidence(const struct damon_span *l,
					const struct damon_span *r,
					unsigned int part)
{
	u32 unit = max(l->unit, r->unit);

	return damon_evidence(damon_side_of(l, part, unit),
			      damon_side_of(r, part, unit), 3);
}

static void damon_weigh_edge(const struct damon_span *l, struct damon_span *r)
{
	r->evidence = damon_edge_evidence(l, r, DAMON_WHOLE);
	if (l->part == DAMON_RECENT || r->part == DAMON_RECENT)
		r->evidence = max(r->evidence,
				  damon_edge_evidence(l, r, DAMON_RECENT));
}

static bool damon_may_merge(const struct damon_map *map,
			    const struct damon_span *l,
			    const struct damon_span *r, unsigned int price)
{
	return r->evidence < price && l->end == r->start &&
	       r->end - l->start <= map->max_pages;
}

static void damon_span_merge(struct damon_span *l, const struct damon_span *r,
			     const struct damon_window *w)
{
	unsigned int part;

	l->end = r->end;
	for (part = 0; part < NR_DAMON_WINDOW_PARTS; part++) {
		l->weight[part] += r->weight[part];
		l->square[part] += r->square[part];
	}
	l->nr += r->nr;
	l->depth = max(l->depth, r->depth);
	damon_span_update(l, w);
}

/* One pass of damon_map_merge().  Of two edges in a row, the weaker goes. */
static bool damon_map_merge_once(struct damon_map *map, unsigned int price,
				 unsigned int nr)
{
	struct damon_span *l = map->spans, *r, *end = l + map->nr;

	for (r = l + 1; r < end; r++) {
		if (!damon_may_merge(map, l, r, price) || map->nr <= nr ||
		    (r + 1 < end && damon_may_merge(map, r, r + 1, r->evidence))) {
			if (++l != r)
				*l = *r;
			continue;
		}
		damon_span_merge(l, r, &map->window);
		map->nr--;
		if (l > map->spans)
			damon_weigh_edge(l - 1, l);
		if (r + 1 < end)
			damon_weigh_edge(l, r + 1);
	}
	return l + 1 < end;
}

/* Drop edges whose evidence is below @price, until @nr spans are left. */
void damon_map_merge(struct damon_map *map, unsigned int price, unsigned int nr)
{
	map->rated = false;
	map->measured = false;
	while (map->nr > nr && damon_map_merge_once(map, price, nr))
		;
}

/**
 * struct damon_edge - The search for the best place of an edge.
 * @part:	The part of the window to go by.
 * @unit:	The weight of one sample.
 * @step:	The finest alignment that the samples can tell.
 * @best:	The best place so far.
 * @score:	Its evidence over the present place, plus its alignment's bits.
 */
struct damon_edge {
	unsigned int part;
	u32 unit;
	unsigned long step;
	unsigned long best;
	s64 score;
};

/* Try ever rounder places, at which @to would have taken pages of @from. */
static void damon_try_edges(const struct damon_map *map, struct damon_edge *e,
			    const struct damon_span *to,
			    const struct damon_span *from, int log_ratio)
{
	const struct damon_sample *p = map->window.samples + from->first;
	struct damon_side side_to = damon_side_of(to, e->part, e->unit);
	struct damon_side side_from = damon_side_of(from, e->part, e->unit);
	u32 since = damon_window_since(&map->window, e->part);
	bool up = to < from;
	unsigned long edge = up ? to->end : to->start, at = edge, step = e->step;
	unsigned int nr = 0;
	u64 taken = 0;

	for (;; step = BIT(__ffs(at))) {
		unsigned long pages;
		s64 score, missing;

		at = up ? round_up(at + 1, step) : round_down(at - 1, step);
		pages = abs_diff(at, edge);
		if (at <= from->start || at >= from->end ||
		    pages / 4 > side_to.extent ||
		    side_to.extent + pages > map->max_pages)
			return;
		for (; nr < from->nr; nr++) {
			const struct damon_sample *s = &p[up ? nr : from->nr - 1 - nr];

			if (up ? s->page >= at : s->page < at)
				break;
			if (damon_sample_since(s, since))
				taken += s->weight;
		}
		/* Each sample that is expected costs log2(e) bits. */
		missing = damon_expected(side_to, pages) -
			  damon_expected(side_from, pages);
		score = damon_score(damon_count(taken, e->unit), log_ratio) -
			(missing * 369 >> 8);
		if (score < -DAMON_GIVE_UP_BITS * DAMON_COUNT_ONE)
			return;
		score += __ffs(at) * DAMON_COUNT_ONE;
		if (score > e->score) {
			e->score = score;
			e->best = at;
		}
	}
}

/* A span is taken to have at least half a sample. */
static int damon_log_density(const struct damon_span *s,
			     const struct damon_edge *e)
{
	return damon_log2(max_t(u64, 2 * s->weight[e->part], e->unit)) -
	       damon_log2(damon_span_pages(s));
}

/*
 * Samples place an edge only to within the gaps between them.  Real edges tend
 * to be aligned, to huge pages above all, so a place that is twice as round
 * counts as twice as likely.
 */
static void damon_move_edge(struct damon_map *map, struct damon_span *l,
			    struct damon_span *r)
{
	struct damon_edge e = {
		.part = max(l->part, r->part),
		.unit = max(l->unit, r->unit),
		.best = r->start,
		.score = __ffs(r->start) * DAMON_COUNT_ONE,
	};
	const struct damon_span *dense;
	int log_ratio;

	if ((e.part == DAMON_WHOLE ? r->evidence :
	     damon_edge_evidence(l, r, e.part)) < DAMON_KEEP_BITS)
		return;
	log_ratio = damon_log_density(l, &e) - damon_log_density(r, &e);
	dense = log_ratio > 0 ? l : r;
	e.step = damon_span_pages(dense) / (2 * dense->nr + 1);
	e.step = rounddown_pow_of_two(e.step + 1);

	damon_try_edges(map, &e, l, r, log_ratio);
	damon_try_edges(map, &e, r, l, -log_ratio);
	if (e.best == r->start)
		return;
	l->end = e.best;
	r->start = e.best;
	damon_span_count(l, &map->window, l->first);
	damon_span_count(r, &map->window, l->first + l->nr);
}

/*
 * Fit the spans to the window, which has slid.  Add at most @room spans, and
 * only for evidence of @price or more.
 */
void damon_map_fit(struct damon_map *map, unsigned int room, unsigned int price)
{
	struct damon_span *s;

	damon_map_count(map);
	damon_map_split(map, room, price);
	for (s = map->spans + 1; s < map->spans + map->nr; s++)
		damon_weigh_edge(s - 1, s);
	damon_map_merge(map, DAMON_KEEP_BITS, 1);

	for (s = map->spans + 1; s < map->spans + map->nr; s++) {
		if (s[-1].end == s->start &&
		    (damon_span_due(map, s - 1, DAMON_EDGE_TURN) ||
		     damon_span_due(map, s, DAMON_EDGE_TURN)))
			damon_move_edge(map, s - 1, s);
	}
}
