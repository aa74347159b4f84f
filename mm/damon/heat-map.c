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
#define DAMON_KEEP_BITS		8
#define DAMON_CHANGE_BITS	12
/* Stop moving an edge further when it has lost this much. */
#define DAMON_GIVE_UP_BITS	16

/* Bounds a fit's passes over one sample.  The next fit carries on. */
#define DAMON_MAX_DEPTH		10

/* Numbers of samples are in fixed point. */
#define DAMON_COUNT_SHIFT	8
/* log2(e), which turns a number of expected samples into bits. */
#define DAMON_LOG2_E		24204406

/* log2(@x) * DAMON_LOG_ONE.  Zero is taken for one. */
int damon_log2(u64 x)
{
	int shift = max(fls64(x) - 32, 0);

	return intlog2((x >> shift) ?: 1) + shift * DAMON_LOG_ONE;
}

static s64 damon_count(u64 weight, u32 unit)
{
	return div_u64(weight << DAMON_COUNT_SHIFT, unit);
}

static s64 damon_log_density(u64 weight, u64 extent)
{
	return damon_log2(weight) - damon_log2(extent);
}

/*
 * The evidence that @wa in an extent @a and @wb in @b differ in density, or
 * zero if log2 of their ratio is below @min_ratio.  Weights count in samples
 * of weight @unit.
 */
static unsigned int damon_evidence(u64 wa, u64 a, u64 wb, u64 b, u32 unit,
				   int min_ratio)
{
	s64 da, db, both, bits;

	if (!wa && !wb)
		return 0;
	da = damon_log_density(wa, a);
	db = damon_log_density(wb, b);
	if (!wa || (wb && da < db)) {
		swap(wa, wb);
		swap(a, b);
		swap(da, db);
	}
	/* An edge is drawn around a sample, so that one proves nothing. */
	if (wa <= unit)
		return 0;
	wa -= unit;
	da = damon_log_density(wa, a);
	if (wb && da - db < min_ratio)
		return 0;

	both = damon_log_density(wa + wb, a + b);
	bits = damon_count(wa, unit) * (da - both) +
	       damon_count(wb, unit) * (db - both);
	return max(bits, 0) >> (DAMON_LOG_SHIFT + DAMON_COUNT_SHIFT);
}

static bool damon_sample_in(const struct damon_sample *s, unsigned int part)
{
	return part == DAMON_WHOLE || s->age < DAMON_WINDOW_RECENT;
}

/* Trust only recent samples if the density has clearly halved or doubled. */
static void damon_span_choose_part(struct damon_span *s,
				   const struct damon_window *w)
{
	u64 recent = s->weight[DAMON_RECENT], us = w->part_us[DAMON_RECENT];
	u64 old_us = w->part_us[DAMON_WHOLE] - us;

	s->part = DAMON_WHOLE;
	if (old_us && damon_evidence(recent, us, s->weight[DAMON_WHOLE] - recent,
				     old_us, s->unit, DAMON_LOG_ONE) >=
		      DAMON_CHANGE_BITS)
		s->part = DAMON_RECENT;
}

/* Sum up the samples of @s, which begin at index @first. */
static void damon_span_count(struct damon_span *s, const struct damon_window *w,
			     unsigned int first)
{
	const struct damon_sample *p = w->samples + first;
	const struct damon_sample *end = w->samples + w->nr;
	u64 whole = 0, recent = 0;
	u32 unit = 1;

	for (; p < end && p->page < s->end; p++) {
		whole += p->weight;
		if (damon_sample_in(p, DAMON_RECENT))
			recent += p->weight;
		unit = max(unit, p->weight);
	}
	s->first = first;
	s->nr = p - w->samples - first;
	s->weight[DAMON_WHOLE] = whole;
	s->weight[DAMON_RECENT] = recent;
	s->unit = unit;
	damon_span_choose_part(s, w);
}

/* Bring the spans' sums up to date, after the window or the spans changed. */
void damon_map_count(struct damon_map *map)
{
	const struct damon_window *w = &map->window;
	unsigned int i, next = 0;

	for (i = 0; i < map->nr; i++) {
		struct damon_span *s = &map->spans[i];

		/* Memory that is no longer monitored may have left samples. */
		while (next < w->nr && w->samples[next].page < s->start)
			next++;
		damon_span_count(s, w, next);
		s->depth = 0;
		next += s->nr;
	}
}

bool damon_map_covers(const struct damon_map *map, unsigned long page)
{
	const struct damon_span *s = map->spans;
	unsigned int nr = map->nr;

	if (!nr)
		return false;
	for (; nr > 1; nr -= nr / 2) {
		if (s[nr / 2].start <= page)
			s += nr / 2;
	}
	return s->start <= page && page < s->end;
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
 * sample counts its weight << @shift, and each page counts @slope against it.
 */
static struct damon_run damon_densest_run(const struct damon_span *s,
					  const struct damon_sample *p,
					  unsigned int shift, u64 slope)
{
	const struct damon_sample *end = p + s->nr;
	unsigned long start = s->start, prev = start;
	struct damon_run run = {};
	s64 sum = 0, best = 0;

	for (; p < end; p++) {
		if (!damon_sample_in(p, s->part))
			continue;
		sum -= (p->page - prev) * slope;
		prev = p->page;
		if (sum < 0) {
			sum = 0;
			start = prev;
		}
		sum += (u64)p->weight << shift;
		if (sum > best) {
			best = sum;
			run = (struct damon_run){ start, prev + 1 };
		}
	}
	return run;
}

static struct damon_run damon_thinnest_run(const struct damon_span *s,
					   const struct damon_sample *p,
					   unsigned int shift, u64 slope)
{
	const struct damon_sample *end = p + s->nr;
	unsigned long start = s->start, prev = start;
	struct damon_run run = {};
	s64 sum = 0, best = 0;

	for (; p < end; p++) {
		if (!damon_sample_in(p, s->part))
			continue;
		sum += (p->page - prev) * slope;
		prev = p->page;
		if (sum > best) {
			best = sum;
			run = (struct damon_run){ start, prev };
		}
		sum -= (u64)p->weight << shift;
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
static const s8 damon_searches[] = { 1, -1, 4 };

static struct damon_run damon_search(const struct damon_span *s,
				     const struct damon_window *w, int order)
{
	/* The most precision that leaves room for the steepest slope. */
	unsigned int shift = max(56 - fls64(s->weight[s->part]), 0);
	u64 slope = div64_ul(s->weight[s->part] << shift, damon_span_pages(s));
	const struct damon_sample *p = w->samples + s->first;

	if (order > 0)
		return damon_densest_run(s, p, shift, slope << order);
	return damon_thinnest_run(s, p, shift, slope >> -order);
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
	unsigned long pages = run.end - run.start;
	unsigned int i = damon_span_find(s, w, run.start);
	u64 weight = 0;

	if (run.start >= run.end || pages == damon_span_pages(s))
		return 0;
	for (; i < w->nr && w->samples[i].page < run.end; i++) {
		if (damon_sample_in(&w->samples[i], s->part))
			weight += w->samples[i].weight;
	}
	return damon_evidence(weight, pages, s->weight[s->part] - weight,
			      damon_span_pages(s) - pages, s->unit,
			      DAMON_LOG_ONE / 2);
}

/* Find a run in @s whose evidence is worth @price, and more than chance. */
static bool damon_find_run(const struct damon_map *map,
			   const struct damon_span *s, unsigned int price,
			   struct damon_run *run)
{
	unsigned int i, nr = ARRAY_SIZE(damon_searches);

	if (s->nr < 2 || damon_span_pages(s) < 2 || !s->weight[s->part])
		return false;
	/* The more samples, the more places for chance to make a run. */
	price = umax(price, DAMON_CUT_BITS + ilog2(s->nr));

	for (i = 0; i < nr; i++) {
		/* A settled span gets one search in each fit. */
		if (!s->depth && s->part == DAMON_WHOLE && i != map->nr_fits % nr)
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
void damon_map_split(struct damon_map *map, unsigned int room,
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
	map->nr_fits++;
}

static unsigned int damon_edge_evidence(const struct damon_span *l,
					const struct damon_span *r,
					unsigned int part)
{
	return damon_evidence(l->weight[part], damon_span_pages(l),
			      r->weight[part], damon_span_pages(r),
			      max(l->unit, r->unit), DAMON_LOG_ONE / 4);
}

static void damon_weigh_edge(const struct damon_map *map,
			     const struct damon_span *l, struct damon_span *r)
{
	if (l->end != r->start || r->end - l->start > map->max_pages) {
		r->evidence = DAMON_EDGE_FIXED;
		return;
	}
	r->evidence = damon_edge_evidence(l, r, DAMON_WHOLE);
	if (l->part == DAMON_RECENT || r->part == DAMON_RECENT)
		r->evidence = max(r->evidence,
				  damon_edge_evidence(l, r, DAMON_RECENT));
}

/* Drop each edge that is below @price, and no stronger than the next one. */
static bool damon_map_merge_once(struct damon_map *map, unsigned int price)
{
	struct damon_span *l = map->spans, *r, *end = l + map->nr;

	for (r = l + 1; r < end; r++) {
		if (r->evidence >= price ||
		    (r + 1 < end && r[1].evidence < r->evidence)) {
			*++l = *r;
			continue;
		}
		l->end = r->end;
		l->weight[DAMON_WHOLE] += r->weight[DAMON_WHOLE];
		l->weight[DAMON_RECENT] += r->weight[DAMON_RECENT];
		l->nr += r->nr;
		l->unit = max(l->unit, r->unit);
		damon_span_choose_part(l, &map->window);
		if (l > map->spans)
			damon_weigh_edge(map, l - 1, l);
		if (r + 1 < end)
			damon_weigh_edge(map, l, r + 1);
	}
	map->nr = l + 1 - map->spans;
	return l + 1 < end;
}

/* Drop the edges whose evidence is weak, or below @price. */
void damon_map_merge(struct damon_map *map, unsigned int price)
{
	unsigned int i;

	if (!map->nr)
		return;
	for (i = 1; i < map->nr; i++)
		damon_weigh_edge(map, &map->spans[i - 1], &map->spans[i]);
	while (damon_map_merge_once(map, max(price, DAMON_KEEP_BITS)))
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

#define DAMON_SCORE_ONE	BIT_ULL(DAMON_LOG_SHIFT + DAMON_COUNT_SHIFT)

/* The samples that @pages more pages of @s should hold. */
static s64 damon_expected(const struct damon_span *s, const struct damon_edge *e,
			  unsigned long pages)
{
	return mul_u64_u64_div_u64(damon_count(s->weight[e->part], e->unit),
				   pages, damon_span_pages(s));
}

/* Try ever rounder places, at which @to would have taken pages of @from. */
static void damon_try_edges(const struct damon_map *map, struct damon_edge *e,
			    const struct damon_span *to,
			    const struct damon_span *from, s64 log_ratio)
{
	const struct damon_sample *p = map->window.samples + from->first;
	bool up = to < from;
	unsigned long edge = up ? to->end : to->start, at = edge, step = e->step;
	unsigned int nr = 0;
	u64 taken = 0;

	for (;;) {
		unsigned long pages;
		s64 score;

		at = up ? round_up(at + 1, step) : round_down(at - 1, step);
		pages = abs_diff(at, edge);
		if (at <= from->start || at >= from->end ||
		    pages > 4 * damon_span_pages(to) ||
		    damon_span_pages(to) + pages > map->max_pages)
			return;
		for (; nr < from->nr; nr++) {
			const struct damon_sample *s = &p[up ? nr : from->nr - 1 - nr];

			if ((s->page < at) != up)
				break;
			if (damon_sample_in(s, e->part))
				taken += s->weight;
		}
		score = damon_count(taken, e->unit) * log_ratio -
			(damon_expected(to, e, pages) -
			 damon_expected(from, e, pages)) * DAMON_LOG2_E;
		if (score < -DAMON_GIVE_UP_BITS * (s64)DAMON_SCORE_ONE)
			return;
		score += __ffs(at) * DAMON_SCORE_ONE;
		if (score > e->score) {
			e->score = score;
			e->best = at;
		}
		step = BIT(__ffs(at));
	}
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
		.score = __ffs(r->start) * DAMON_SCORE_ONE,
	};
	u64 floor = e.unit / 2;
	const struct damon_span *dense;
	s64 log_ratio;

	if (damon_edge_evidence(l, r, e.part) < DAMON_KEEP_BITS)
		return;
	log_ratio = damon_log_density(l->weight[e.part] ?: floor, damon_span_pages(l)) -
		    damon_log_density(r->weight[e.part] ?: floor, damon_span_pages(r));
	dense = log_ratio > 0 ? l : r;
	e.step = rounddown_pow_of_two(damon_span_pages(dense) / (2 * dense->nr + 1) + 1);

	damon_try_edges(map, &e, l, r, log_ratio);
	damon_try_edges(map, &e, r, l, -log_ratio);
	if (e.best == r->start)
		return;
	l->end = e.best;
	r->start = e.best;
	damon_span_count(l, &map->window, l->first);
	damon_span_count(r, &map->window, l->first + l->nr);
}

void damon_map_move_edges(struct damon_map *map)
{
	unsigned int i;

	for (i = 1; i < map->nr; i++) {
		if (map->spans[i - 1].end == map->spans[i].start)
			damon_move_edge(map, &map->spans[i - 1], &map->spans[i]);
	}
}
