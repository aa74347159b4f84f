// SPDX-License-Identifier: GPL-2.0
/*
 * The summary: the tree's leaves and runs, joined into as few spans as there may
 * be regions.  An edge's worth is its evidence for each sample of the target, in
 * units of 1 / (HEAT_ALL * HEAT_ONE), and the edges of least worth go first.
 */

#include <linux/sched.h>

#include "internal.h"

/* The evidence that any edge needs. */
#define HEAT_KEEP_BITS		8

/* A leaf with this many samples and this share gets nodes, which notice change sooner. */
#define HEAT_BUSY_SAMPLES	64
#define HEAT_BUSY_SHARE		(HEAT_ALL / 64)

/* Ticks for which memory that has cooled keeps its detail, in case it warms again. */
#define HEAT_GRACE		512

/* The span that holds @page, or else the next or the last.  There must be one. */
struct heat_span *heat_span_from(struct damon_heat_target *ht, u64 page)
{
	struct heat_span *s = ht->spans;

	for (unsigned int nr = ht->nr_spans; nr > 1; nr -= nr / 2) {
		if (s[nr / 2 - 1].end <= page)
			s += nr / 2;
	}
	return s;
}

/* Did chance leave @cold without a recent sample, if it is like @warm? */
static bool heat_stays_cold(const struct heat_span *cold, const struct heat_span *warm)
{
	u64 pages = warm->end - warm->start;

	return !cold->recent && warm->recent > HEAT_STRAYS &&
	       (s64)warm->recent * heat_log_ratio(pages + cold->end - cold->start, pages) >
	       2 * HEAT_KEEP_BITS * HEAT_LOG_ONE;
}

static void heat_weigh_edge(const struct heat_span *l, struct heat_span *r, u64 max_pages)
{
	s64 sum;
	int mean;

	if (r->worth == U64_MAX || l->end != r->start || r->end - l->start > max_pages) {
		r->worth = U64_MAX;
		return;
	}
	r->worth = heat_stays_cold(l, r) || heat_stays_cold(r, l);
	if (abs(l->log - r->log) < HEAT_LOG_ONE / 5)
		return;
	mean = heat_log_ratio(l->share + r->share, r->end - l->start);
	sum = (s64)(l->share >> 8) * (l->log - mean) + (s64)(r->share >> 8) * (r->log - mean);
	if (sum > 0 && mul_u64_u64_shr(sum, min(l->basis, r->basis), HEAT_SHARE_SHIFT) >=
		       HEAT_KEEP_BITS * HEAT_ONE)
		r->worth = sum;
}

static void heat_join(struct heat_span *l, const struct heat_span *r)
{
	l->basis = l->share > r->share ? l->basis : r->basis;
	l->end = r->end;
	l->share += r->share;
	l->recent += r->recent;
	l->log = heat_log_ratio(l->share, l->end - l->start);
	l->nr_accesses = UINT_MAX;
	l->density = U16_MAX;
}

/* Drops edges worth @price or less, down to @limit spans.  Of two in a row, the weaker goes. */
static void heat_merge(struct damon_heat_target *ht, u64 price, unsigned int limit)
{
	struct heat_span *top = ht->spans, *end = top + ht->nr_spans;

	if (!ht->nr_spans)
		return;
	for (struct heat_span *next = top + 1; next <= end; next++) {
		while (top > ht->spans && top->worth <= price && ht->nr_spans > limit &&
		       (next == end || top->worth <= next->worth)) {
			top--;
			heat_join(top, top + 1);
			ht->nr_spans--;
			if (top > ht->spans)
				heat_weigh_edge(top - 1, top, ht->max_pages);
			if (next < end)
				heat_weigh_edge(top, next, ht->max_pages);
		}
		if (next < end && ++top != next)
			*top = *next;
	}
	cond_resched();
}

/* Raises the price of an edge until there are @limit spans, or no edge can go. */
static void heat_trim(struct damon_heat_target *ht, unsigned int limit)
{
	heat_merge(ht, 0, 1);
	while (ht->nr_spans > limit) {
		u64 least = U64_MAX;

		for (unsigned int i = 1; i < ht->nr_spans; i++)
			least = min(least, ht->spans[i].worth);
		if (least == U64_MAX)
			return;
		ht->price = max(ht->price, least);
		ht->price += min(ht->price / 4, S64_MAX - ht->price);
		heat_merge(ht, ht->price, limit);
	}
}

/**
 * struct heat_sum - A summary in the making.
 * @ht:		Its target.
 * @range:	The monitored range that it has got to.
 * @at:		The page that it has got to.
 * @line:	The next edge that keeps new spans within their size, and their range.
 * @leaf:	The node whose runs it is at, or NULL.
 * @limit:	The spans that it may end with.
 * @nr:		Those that it has made.
 * @err:	It is incomplete.
 * @samples:	Those of the target in the last so many ticks.
 */
struct heat_sum {
	struct damon_heat_target *ht;
	const struct heat_range *range;
	u64 at, line;
	struct heat_node *leaf;
	unsigned int limit, nr;
	int err;
	u32 samples[HEAT_WINDOW + 1];
};

/* Should memory of this @share have had many samples since its last, at tick @seen? */
static bool heat_is_silent(const struct heat_sum *sum, u64 share, u16 seen)
{
	const struct damon_heat_target *ht = sum->ht;
	s16 gap = ht->clock.now - 1 - seen;

	return gap > (int)ht->patience && gap <= HEAT_WINDOW && ht->period > 1 &&
	       mul_u64_u32_shr(share, sum->samples[gap], HEAT_SHARE_SHIFT) >=
	       HEAT_SILENT / HEAT_ONE;
}

static bool heat_is_recent(struct damon_heat_target *ht, const struct heat_node *n, u16 seen)
{
	return (s16)(ht->clock.now - 1 - seen) < n->window;
}

/* The recent samples of @s, which is a part of one of the runs of @n. */
static u32 heat_count_recent(struct damon_heat_target *ht, struct heat_node *n,
			     const struct heat_span *s)
{
	struct heat_block *b = n->block;
	const struct heat_cell *c;
	u32 nr = 0;

	heat_block_sort(ht, b);
	c = b->cells + heat_block_find(b, (s->start - n->start) >> b->grain);
	for (; c < b->cells + b->nr && heat_page(n, c->at) < s->end && nr <= HEAT_STRAYS; c++)
		nr += heat_is_recent(ht, n, c->seen) ? heat_repeats(c) : 0;
	return min(nr, HEAT_STRAYS + 1);
}

/* Appends spans like @like up to @end, which have its share between them. */
static void heat_push(struct heat_sum *sum, u64 end, struct heat_span like)
{
	struct damon_heat_target *ht = sum->ht;
	bool cut = false;

	while (sum->at < end && !sum->err) {
		struct heat_span *s = ht->spans;
		bool on_line = sum->at == sum->line;

		if (sum->at == sum->range->end)
			sum->at = (++sum->range)->start;
		if (sum->at >= end) {
			sum->line = sum->at;
			return;
		}
		if (ht->nr_spans == ht->spans_size) {
			if (ht->nr_spans / 3 * 2 > sum->limit)
				heat_trim(ht, sum->limit);
			if (ht->nr_spans >= ht->spans_size / 4 * 3)
				s = heat_grow(ht, s, &ht->spans_size, sizeof(*s));
		}
		if (!s) {
			sum->err = -ENOMEM;
			return;
		}
		if (on_line)
			sum->line = sum->at + min(ht->max_pages, sum->range->end - sum->at);
		ht->spans = s;
		s += ht->nr_spans++;
		*s = like;
		s->start = sum->at;
		s->end = min(end, sum->line);
		if (s->end < end) {
			s->share = mul_u64_u64_div_u64(like.share, s->end - s->start,
						       end - s->start);
			cut = true;
		}
		if (cut && like.recent && sum->leaf)
			s->recent = heat_count_recent(ht, sum->leaf, s);
		like.share -= s->share;
		s->log = heat_log_ratio(s->share, s->end - s->start);
		s->nr_accesses = UINT_MAX;
		s->density = U16_MAX;
		s->worth = s == ht->spans || (on_line && ht->tight) ? U64_MAX : 0;
		heat_weigh_edge(s - 1, s, ht->max_pages);
		sum->at = s->end;
		sum->nr++;
	}
}

/* Memory that is monitored but not mapped is sure to have no heat. */
static void heat_push_hole(struct heat_sum *sum, u64 end)
{
	if (sum->at < end)
		heat_push(sum, end, (struct heat_span){ .basis = U32_MAX });
}

static void heat_push_node(struct heat_sum *sum, struct heat_node *n, struct heat_span like)
{
	const struct heat_ranges *live = &sum->ht->live;
	const struct heat_range *r = heat_range_from(live, n->start);

	for (; r < live->range + live->nr && r->start < heat_end(n); r++) {
		u64 start = max(r->start, n->start), end = min(r->end, heat_end(n));

		like.share = mul_u64_u64_div_u64(n->share, end - start, n->pages);
		heat_push_hole(sum, start);
		heat_push(sum, end, like);
	}
}

static void heat_push_runs(struct heat_sum *sum, struct heat_node *n, struct heat_span like)
{
	struct heat_block *b = n->block;
	u64 each = div_u64(n->share, b->total + 1);
	u32 start = 0;

	heat_push_hole(sum, n->start);
	sum->leaf = n;
	for (struct heat_run *run = b->runs; run < b->runs + b->nr_runs; start = run++->end) {
		like.share = each * run->count + mul_u64_u32_shr(each, run->end - start, b->order);
		like.recent = 0;
		for (int i = 0; i <= HEAT_STRAYS; i++)
			like.recent += heat_is_recent(sum->ht, n, run->seen[i]);
		if (like.recent && heat_is_silent(sum, like.share, run->seen[0])) {
			like.recent = 0;
			like.share = 0;
		}
		heat_push(sum, heat_page(n, run->end), like);
	}
	sum->leaf = NULL;
}

/* Samples from before a fall are not recent.  With a period of 1 they are facts, and stay. */
static u32 heat_window_of(struct damon_heat_target *ht, const struct heat_node *n)
{
	u32 window = n->parent ? n->parent->window : ht->clock.nr;

	if (!n->fell_at || ht->period <= 1)
		return window;
	return min(window, max(ht->clock.now - n->fell_at, ht->patience));
}

/* Forgets the fall of @n in time, and with it the detail unless @n is in use again. */
static void heat_tidy(struct damon_heat_target *ht, struct heat_node *n)
{
	u32 now = ht->clock.now;

	if (n->fell_at && now - n->fell_at > HEAT_GRACE) {
		n->fell_at = 0;
		if (n->count < HEAT_BUSY_SAMPLES * HEAT_ONE)
			heat_tree_prune(ht, n);
	} else if (now - n->seen_at > HEAT_HALF_LIFE && (n->halves || n->block)) {
		heat_tree_prune(ht, n);
	}
}

/* How many samples of the target would tell the share of @n as well as it is known? */
static u32 heat_basis(const struct heat_node *n)
{
	const struct heat_node *parent = n->parent ?: n;
	u64 count = parent->halves ? (parent->halves[0].count + parent->halves[1].count) : 0;
	u64 basis = div64_u64(count << 32, (parent->share >> 8) + 1);

	if (n->block)
		basis = max(basis, div64_u64((u64)n->block->total << 40, (n->share >> 8) + 1));
	return min(basis, U32_MAX);
}

static int heat_push_tree(struct damon_heat_target *ht, unsigned int limit)
{
	struct heat_sum sum = { .ht = ht, .range = ht->monitored.range, .limit = limit };
	u32 last = ht->clock.now - 1;
	struct heat_node *n = &ht->root;
	bool descend;

	sum.at = sum.range->start;
	sum.line = sum.at;
	for (int i = 1; i <= HEAT_WINDOW; i++)
		sum.samples[i] = sum.samples[i - 1] + ht->clock.ticks[i].nr;
	for (n->share = HEAT_ALL; n; n = heat_next(n, descend)) {
		struct heat_span like = {};
		bool recent;

		heat_tidy(ht, n);
		n->window = heat_window_of(ht, n);
		recent = n->seen_at && (s32)(last - n->seen_at) < (int)n->window;
		if (recent && heat_is_silent(&sum, n->share, n->seen_at)) {
			recent = false;
			n->share = 0;
		}
		if (recent && n->block && n->block->total >= HEAT_BUSY_SAMPLES &&
		    n->share > HEAT_BUSY_SHARE)
			heat_block_split(ht, n);
		descend = recent && n->halves;
		if (descend) {
			heat_tree_share(n);
			continue;
		}
		if (!n->pages)
			continue;
		if (recent && n->block)
			heat_fit(ht, n);
		/* The tree may be slower to believe it. */
		if (!recent && (n->fell_at || n->window < ht->clock.nr))
			n->share = 0;
		like.basis = ht->clock.mean_rate ? heat_basis(n) : 0;
		like.recent = recent ? HEAT_STRAYS + 1 : 0;
		if (recent && n->block && n->block->runs)
			heat_push_runs(&sum, n, like);
		else
			heat_push_node(&sum, n, like);
		cond_resched();
	}
	heat_push_hole(&sum, ht->monitored.range[ht->monitored.nr - 1].end);
	ht->credit -= (s64)sum.nr * HEAT_SPAN_COSTS;
	return sum.err;
}

/* The work that time has paid for since the last summary.  Many targets share it. */
static u64 heat_allowance(struct damon_heat_target *ht)
{
	return (u64)(ht->clock.now - ht->summed_at) *
	       (HEAT_TICK_PAYS / DIV_ROUND_UP(ht->heat->nr_targets, HEAT_MANY_TARGETS));
}

/* A summary costs more than a tick's samples pay for, so it is made when it can tell news. */
static bool heat_sum_due(struct damon_heat_target *ht)
{
	u32 age = ht->clock.now - ht->summed_at, calm = ht->summed_at - ht->changed_at;
	s64 credit;

	if (ht->asleep && ht->nr_spans)
		return age > HEAT_GRACE;
	credit = ht->credit + heat_allowance(ht);
	if (!ht->nr_spans || age >= ht->clock.nr)
		return !ht->nr_spans || age;
	if (age >= heat_lasting(&ht->clock) && (ht->changed || credit > 0))
		return true;
	/* Twice the time since a change is twice the samples. */
	if (ht->stale && !ht->price && age > max(calm, 2))
		return true;
	/* A change, and the next few looks at it, may borrow. */
	if (credit < (ht->changed || calm < HEAT_WINDOW / 4 ? -HEAT_MAX_CREDIT / 4 * 3 : 0))
		return false;
	return ht->changed || (ht->stale && age > calm / 2 + 1);
}

static void heat_sum_up(struct damon_heat_target *ht, unsigned int limit)
{
	ht->credit += heat_allowance(ht);
	ht->summed_at = ht->clock.now;
	ht->stale = false;
	ht->price -= div_u64(ht->price, ht->nr_spans < limit / 2 ? 1 : 5);
	ht->nr_spans = 0;
	if (ht->monitored.nr && heat_push_tree(ht, limit))
		ht->nr_spans = 0;
	heat_trim(ht, limit);
	ht->credit = clamp(ht->credit, -2 * HEAT_MAX_CREDIT, HEAT_MAX_CREDIT);
	if (ht->changed)
		ht->changed_at = ht->clock.now;
	ht->changed = false;
	ht->asleep = ht->clock.nr >= 2 && !ht->clock.nr_samples && !ht->clock.ticks[0].nr;
}

/**
 * struct heat_demand - What the targets of a context ask of its regions.
 * @nr_ranges:	Their monitored ranges, which take a span each.
 * @nr_busy:	The targets with recent samples.
 * @nr_samples:	Those samples.
 */
struct heat_demand {
	u64 nr_ranges, nr_busy, nr_samples;
};

/* Half of the spans to spare are shared equally by the busy, and half by their samples. */
static unsigned int heat_fair(struct damon_heat_target *ht, const struct heat_demand *all,
			      unsigned int limit)
{
	u64 spare = limit - min(all->nr_ranges, limit);

	if (!ht->clock.nr_samples)
		return ht->monitored.nr;
	return ht->monitored.nr + (div64_u64(spare, all->nr_busy) +
				   div64_u64(spare * ht->clock.nr_samples, all->nr_samples)) / 2;
}

/* A target always gets its fair share of @limit spans, and may borrow what others leave. */
void heat_summarize(struct damon_ctx *ctx, unsigned long sz_limit, unsigned int limit)
{
	struct damon_heat *heat = ctx->heat;
	u64 nr = 0, pages = 0, max_pages;
	struct damon_heat_target *ht;
	struct heat_demand all = {};
	bool tight;

	heat_for_each_target(ht, heat) {
		nr += ht->nr_spans;
		pages += heat_pages(&ht->monitored);
		all.nr_ranges += ht->monitored.nr;
		all.nr_busy += !!ht->clock.nr_samples;
		all.nr_samples += ht->clock.nr_samples;
	}
	/* The ranges of a few hundred processes would leave no edge for the heat. */
	if (heat->nr_targets > HEAT_MANY_TARGETS)
		limit = clamp(all.nr_ranges + limit / 2, limit, INT_MAX);
	/* The regions may have grown since @sz_limit was set. */
	max_pages = umax(sz_limit / ctx->min_region_sz, div64_ul(pages, ctx->attrs.min_nr_regions));
	max_pages = max_pages ?: 1;
	/* Joining by worth can leave every two spans at just over that size. */
	tight = all.nr_ranges + 2 * div64_u64(pages, max_pages + 1) > limit;

	heat_for_each_target(ht, heat) {
		nr -= ht->nr_spans;
		/* Any target that grows or shrinks moves the limit, which few spans come near. */
		if ((ht->max_pages != max_pages &&
		     heat_pages(&ht->monitored) > min(ht->max_pages, max_pages)) ||
		    ht->tight != tight || !ht->synced)
			ht->nr_spans = 0;
		ht->max_pages = max_pages;
		ht->tight = tight;
		if (ht->synced && heat_sum_due(ht))
			heat_sum_up(ht, max(heat_fair(ht, &all, limit), limit - min(nr, limit)));
		nr += ht->nr_spans;
	}
	/* In the end, even those within their share must give way. */
	for (int last = 0; last < 2 && nr > limit; last++) {
		heat_for_each_target(ht, heat) {
			unsigned int fair = last ? 0 : heat_fair(ht, &all, limit);

			if (ht->nr_spans <= fair || nr <= limit)
				continue;
			nr -= ht->nr_spans;
			heat_trim(ht, max(fair, limit - min(nr, limit)));
			nr += ht->nr_spans;
		}
	}
}
