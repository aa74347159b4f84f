/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The parts of the heat.  tree.c explains the method.  kdamond owns all of it.
 *
 * Addresses are in pages, of &damon_ctx->min_region_sz.  Time is in ticks: a
 * tick is whole aggregation intervals, and about 100 ms unless one is longer.
 */

#ifndef _DAMON_HEAT_INTERNAL_H
#define _DAMON_HEAT_INTERNAL_H

#include <linux/int_log.h>
#include <linux/math64.h>

#include "heat.h"

/* Fixed points: a target's whole share, a sample or a bit, and a logarithm. */
#define HEAT_SHARE_SHIFT	48
#define HEAT_ALL		BIT_ULL(HEAT_SHARE_SHIFT)
#define HEAT_ONE		256
#define HEAT_LOG_ONE		65536

/* The most ticks that are recent, and the ticks in which evidence is halved. */
#define HEAT_WINDOW		32
#define HEAT_HALF_LIFE		4096

/* The limits of a block. */
#define HEAT_MAX_ORDER		30
#define HEAT_MAX_CELLS		2048
#define HEAT_MAX_RUNS		256
#define HEAT_MARK_ORDER		11

/* Work on the summary is paced by the samples.  Its unit is a fit's pass over one cell. */
#define HEAT_SAMPLE_PAYS	2
#define HEAT_TICK_PAYS		1024
#define HEAT_SPAN_COSTS		6
#define HEAT_CUT_COSTS		16
#define HEAT_MAX_CREDIT		65536

/* With more targets than this, what each of them costs begins to matter. */
#define HEAT_MANY_TARGETS	16

/* Memory is silent once it has missed this many samples in a row. */
#define HEAT_SILENT		(14 * HEAT_ONE)

/* Up to this many recent samples can be strays. */
#define HEAT_STRAYS		2

/* The samples at one offset of a block, and the tick of the last. */
struct heat_cell {
	u32 at;
	u16 count;
	u16 seen;
};

/**
 * struct heat_run - A part of a block that is of even density.
 * @end:	The offset after its last.
 * @count:	Its samples.
 * @limit:	The @count that would call the fit into question.
 * @seen:	The ticks of its latest samples, newest first.
 */
struct heat_run {
	u32 end;
	u16 count;
	u16 limit;
	u16 seen[HEAT_STRAYS + 1];
};

/**
 * struct heat_block - Where in a leaf its samples fell.
 * @cells:	@nr_sorted in order and distinct, and then the rest as they came.
 * @runs:	What the last fit made of them.
 * @price:	The price of an edge in that fit.
 * @tried:	The tick of the last try at a coarser @grain.
 * @nr:		The number of @cells.
 * @nr_sorted:	See @cells.
 * @size:	The capacity of @cells.
 * @nr_runs:	The number of @runs.
 * @total:	The samples in @cells.
 * @fitted:	The @total at the last fit.
 * @refit_at:	The @total at which another fit is due.
 * @nr_fresh:	The number of @marks, if it is @even.
 * @doubt:	What a sample adds to the doubt, outside @marks and inside.
 * @grain:	An offset is 2^@grain pages.
 * @order:	There are 2^@order offsets.
 * @mark_shift:	A part is 2^@mark_shift offsets.
 * @even:	No part stood out at the last fit.
 * @feathers:	Its samples are all far lighter than the target's usual one.
 * @grid_log:	Twice log2 of the samples from which a grid that begins here was last found.
 * @odd:	Its &heat_grid->odd, or zero if there was none.
 * @turn:	Its &heat_grid->turn.
 * @marks:	The parts that were denser than the mean or, if @even, were just hit.
 */
struct heat_block {
	struct heat_cell *cells;
	struct heat_run *runs;
	u64 price;
	u32 tried;
	u16 nr, nr_sorted, size, nr_runs;
	u16 total, fitted, refit_at, nr_fresh;
	s16 doubt[2];
	u8 grain, order, mark_shift;
	bool even, feathers;
	u8 grid_log, odd;
	u32 turn;
	DECLARE_BITMAP(marks, BIT(HEAT_MARK_ORDER));
};

/**
 * struct heat_node - An aligned range of 2^@order pages.
 * @halves:	Its two halves, or NULL for a leaf.
 * @parent:	NULL for the root.
 * @block:	The detail of a leaf, if it has any.
 * @start:	Its first page.
 * @pages:	The number of its pages that are monitored and mapped.
 * @share:	Its share of the target's events.  See heat_tree_share().
 * @periods:	The sum of the periods of its latest samples.
 * @squares:	That of their squares.
 * @new_periods: Likewise, for the samples that are being added.
 * @new_squares: Likewise.
 * @nr_periods:	The samples in @periods, in units of HEAT_ONE.
 * @nr_new:	Those that are being added.
 * @news:	What these add to @doubt.
 * @doubt:	The evidence that its blocks are out of date.
 * @count:	Its samples, in units of HEAT_ONE.
 * @trial:	Those of @count that are being tested for a change.
 * @trial_at:	The tick at which the trial of its halves began.
 * @stirred_at:	The last tick at which they seemed to have changed abruptly.
 * @seen_at:	The tick of its last sample.
 * @fell_at:	The tick at which it lost most of its share, or zero.
 * @aged_at:	The last tick at which its evidence was halved.
 * @missed:	The samples that it should have had since its last.
 * @order:	See above.
 * @window:	Its samples are recent for this many ticks, as of the last summary.
 * @touched:	It has samples that are being added.
 */
struct heat_node {
	struct heat_node *halves, *parent;
	struct heat_block *block;
	u64 start, pages, share;
	u64 periods, squares, new_periods, new_squares;
	u32 nr_periods, nr_new;
	s32 news, doubt;
	u32 count, trial;
	u32 trial_at, stirred_at, seen_at, fell_at;
	u16 aged_at, missed;
	u8 order, window;
	bool touched;
};

/**
 * struct heat_span - A part of the summary that regions follow.
 * @start:	Its first page.
 * @end:	The page after its last.
 * @share:	Its share of the target's events.
 * @worth:	That of the edge at @start, or U64_MAX if the edge must stay.
 * @basis:	The samples of the target that @share is as sure as.
 * @log:	log2 of @share for each page.
 * @nr_accesses: That of its regions, or UINT_MAX if that is yet to be worked out.
 * @density:	Its huge page density, or U16_MAX if that is yet to be measured.
 * @recent:	Its recent samples, of which each run tells up to HEAT_STRAYS + 1.
 */
struct heat_span {
	u64 start, end, share, worth;
	u32 basis;
	s32 log;
	u32 recent, nr_accesses;
	u16 density;
};

/**
 * struct heat_scale - What turns a span's density into nr_accesses.
 * @offset:	Makes its logarithm one of events per 4 KiB and sampling interval.
 * @faint:	Below this, that logarithm is not rounded up to 1.
 * @max_nr:	The highest nr_accesses.
 */
struct heat_scale {
	int offset, faint;
	unsigned int max_nr;
};

/* A set of pages, as sorted ranges.  @before is the pages in the earlier ones. */
struct heat_ranges {
	struct heat_range {
		u64 start, end, before;
	} *range;
	unsigned int nr, size;
	unsigned int hint;	/* The range that heat_has() tries first.  It may be any number. */
};

/**
 * struct heat_clock - The time of a target, and its events in that time.
 * @ticks:	The events, microseconds and samples of each tick, the open one first.
 * @now:	The open tick.  It starts far from zero, which means never.
 * @nr:		The number of closed ticks that are recent.
 * @nr_samples:	Their samples.
 * @steady:	How many of them had today's rate.
 * @stirred_at:	The last tick at which the rate seemed to have changed abruptly.
 * @changed_at:	The last at which it did.
 * @rate:	Events a second.
 * @mean_rate:	The same for all the recent ticks.
 */
struct heat_clock {
	struct heat_tick {
		u64 events, us, nr;
	} ticks[HEAT_WINDOW + 1];
	u32 now, nr, nr_samples, steady, stirred_at, changed_at;
	u64 rate, mean_rate;
};

/* A sample that waits in a batch.  @worth is heat_worth(), or zero if its block leaves it out. */
struct heat_sample {
	struct heat_node *leaf;
	unsigned long page;
	u32 period;
	u32 worth;
};

/**
 * struct heat_visits - Whether samples in a row tend to be of one visit to a page.
 * @nr:		The samples whose page is not among some that are far apart in time.
 * @near:	Those of them whose page is among the few just before.
 * @far:	The samples for which it is the other way round.
 * @extra:	The samples after the first that all but the longest visits have at most.
 */
struct heat_visits {
	u16 nr, near, far, extra;
};

/**
 * struct damon_heat_target - The heat of one target.
 * @heat:	That of its context.
 * @target:	The target.
 * @list:	The entry in &damon_heat->targets.
 * @root:	The tree.
 * @clock:	The time, and the rate that the tree shares out.
 * @monitored:	The pages of the regions.
 * @live:	Those of them that are mapped.
 * @batch:	The samples that are not in the tree yet.
 * @nr_batch:	Their number.
 * @batch_size:	The capacity of @batch.
 * @period:	Their usual period.
 * @visits:	How they come in runs.
 * @spans:	The summary.
 * @nr_spans:	The number of @spans.
 * @spans_size:	Their capacity.
 * @scale:	That of their nr_accesses.
 * @summed_at:	The tick at which they were made.
 * @changed_at:	The last at which they were made for a change.
 * @patience:	The longest silence, in ticks, that memory has lately come back from.
 * @max_pages:	The size that they kept to.
 * @price:	The worth that an edge needs while regions are scarce.
 * @credit:	The work that the samples have paid for.
 * @bytes:	The memory that all this takes.
 * @resident:	The bytes of @live that are in memory, at most.
 * @map_wait_us: The time until the mappings may be read again.
 * @hand:	The page from which detail goes next, at the cap.
 * @shift:	log2 of the size of a page, in the unit of the regions.
 * @synced:	@monitored is up to date.
 * @remap:	@live may not be.
 * @strayed:	@batch may have samples outside @live.
 * @stale:	A block is due for a fit.
 * @changed:	The tree has changed abruptly since @summed_at.
 * @pruned:	Nodes were freed while this batch was added.
 * @tight:	Regions are so few that spans must keep to a grid of @max_pages.
 * @asleep:	No sample is recent and @spans say so, which leaves nothing to do.
 */
struct damon_heat_target {
	struct damon_heat *heat;
	struct damon_target *target;
	struct list_head list;
	struct heat_node root;
	struct heat_clock clock;
	struct heat_ranges monitored, live;
	struct heat_sample *batch;
	unsigned int nr_batch, batch_size;
	u32 period;
	struct heat_visits visits;
	struct heat_span *spans;
	unsigned int nr_spans, spans_size;
	struct heat_scale scale;
	u32 summed_at, changed_at, patience;
	u64 max_pages, price;
	s64 credit;
	u64 bytes, resident;
	s64 map_wait_us;
	u64 hand;
	u8 shift;
	bool synced, remap, strayed, stale, changed, pruned, tight, asleep;
};

/**
 * struct damon_heat - The heat of one context.
 * @targets:	The list of &struct damon_heat_target.
 * @nr_targets:	Its length.
 * @bytes:	The memory that they take.
 * @max_bytes:	The cap on that.
 * @last:	The time of the last aggregation, or zero.
 * @rnd:	For thinning.
 * @lost:	A sample was lost for want of memory in this aggregation.
 * @partial:	The samples of this aggregation miss some accesses.
 * @walked:	There was a walk in this aggregation.
 * @nr_added:	The samples that there have been.
 * @freed_at:	@nr_added when the heat of a target was last freed.
 * @latest:	The last samples.
 * @cells:	Scratch space.
 * @runs:	Likewise.
 */
struct damon_heat {
	struct list_head targets;
	unsigned int nr_targets;
	u64 bytes, max_bytes;
	ktime_t last;
	struct rnd_state rnd;
	bool lost, partial, walked;
	u64 nr_added, freed_at;
	struct damon_heat_sample latest[DAMON_HEAT_LATEST];
	struct heat_cell cells[HEAT_MAX_CELLS];
	struct heat_run runs[HEAT_MAX_RUNS];
};

#define heat_for_each_target(ht, heat) list_for_each_entry(ht, &(heat)->targets, list)

/* log2(@x) * HEAT_LOG_ONE.  Zero is taken for one. */
static inline int heat_log(u64 x)
{
	int shift = fls(upper_32_bits(x));

	return (intlog2((x >> shift) ?: 1) >> 8) + shift * HEAT_LOG_ONE;
}

/* heat_log() of @x / @y, at the cost of one. */
static inline int heat_log_ratio(u64 x, u64 y)
{
	int shift = 64 - fls64(x | 1);

	return heat_log(div64_u64((x ?: 1) << shift, y ?: 1)) - shift * HEAT_LOG_ONE;
}

/* The bytes in a page.  Only physical addresses have a unit. */
static inline unsigned long heat_page_size(const struct damon_ctx *ctx)
{
	return ctx->min_region_sz * (damon_target_has_pid(ctx) ? 1 : ctx->addr_unit);
}

static inline u64 heat_end(const struct heat_node *n)
{
	return n->start + BIT_ULL(n->order);
}

static inline struct heat_node *heat_half(const struct heat_node *n, u64 page)
{
	return n->halves + (page >> (n->order - 1) & 1);
}

/* The first page of the offset @at in the block of @n. */
static inline u64 heat_page(const struct heat_node *n, u32 at)
{
	return n->start + ((u64)at << n->block->grain);
}

/* A page that is sampled again and again is no stray, so all count as recent as its last. */
static inline int heat_repeats(const struct heat_cell *c)
{
	return c->count ?: 1;
}

/* The samples that are as much evidence as one independent one. */
static inline int heat_per_visit(const struct damon_heat_target *ht)
{
	return 1 + ht->visits.extra / 2;
}

/* Sums of these must fit.  The cut only makes very long periods seem to vary less. */
static inline u64 heat_square(u32 period)
{
	return (u64)period * min(period, BIT(22));
}

/* The ticks for which a change must last, unless it is abrupt and comes alone. */
static inline u32 heat_lasting(const struct heat_clock *clock)
{
	return max(clock->nr / 4, 2);
}

/* alloc.c */
void *heat_alloc(struct damon_heat_target *ht, size_t bytes, bool detail);
void heat_free(struct damon_heat_target *ht, void *p, size_t bytes);
void *heat_grow(struct damon_heat_target *ht, void *array, unsigned int *size, size_t elem);

/* block.c */
bool heat_block_add(struct damon_heat_target *ht, struct heat_node *n, u64 page, u32 worth);
void heat_block_sort(struct damon_heat_target *ht, struct heat_block *b);
unsigned int heat_block_find(const struct heat_block *b, u32 at);
bool heat_block_split(struct damon_heat_target *ht, struct heat_node *n);
void heat_block_thin(struct damon_heat_target *ht, struct heat_block *b);
void heat_block_coarsen(struct damon_heat_target *ht, struct heat_block *b, unsigned int by);
void heat_block_free(struct damon_heat_target *ht, struct heat_node *n);

/* cap.c */
void heat_keep_to_cap(struct damon_heat *heat);

/* clock.c */
bool heat_clock_due(struct heat_clock *clock);
void heat_clock_bridge(struct heat_clock *clock);
void heat_clock_advance(struct heat_clock *clock);

/* density.c */
unsigned int heat_span_density(struct damon_heat_target *ht, struct heat_span *s, u64 huge_pages);

/* grain.c */
unsigned int heat_even_orders(const struct heat_node *n);

/* marks.c */
void heat_note_visits(struct damon_heat_target *ht);
void heat_mark(struct heat_block *b, unsigned int extra);
void heat_mark_fresh(struct heat_block *b, u32 at);

/* period.c */
void heat_tilt(struct heat_node *n);
void heat_fade_periods(struct heat_node *n, u32 by);
void heat_note_periods(struct heat_node *n);
u32 heat_weigh(struct damon_heat_target *ht);
u32 heat_worth(const struct heat_sample *s, u32 unit);
bool heat_counts(struct damon_heat_target *ht, const struct heat_sample *s, u32 unit);

/* ranges.c */
const struct heat_range *heat_range_from(const struct heat_ranges *set, u64 page);
u64 heat_pages_in(const struct heat_ranges *set, u64 start, u64 end);
int heat_read_mappings(struct damon_ctx *ctx, struct damon_heat_target *ht,
		       struct heat_ranges *live);
int heat_sync(struct damon_ctx *ctx, struct damon_heat_target *ht);
void heat_ranges_free(struct damon_heat_target *ht, struct heat_ranges *set);

static inline u64 heat_pages(const struct heat_ranges *set)
{
	const struct heat_range *last = set->nr ? &set->range[set->nr - 1] : NULL;

	return last ? last->before + last->end - last->start : 0;
}

static inline bool heat_has(struct heat_ranges *set, u64 page)
{
	const struct heat_range *range;

	if (set->hint < set->nr && set->range[set->hint].start <= page &&
	    page < set->range[set->hint].end)
		return true;
	range = heat_range_from(set, page);
	if (!range || range->start > page)
		return false;
	set->hint = range - set->range;
	return true;
}

/* regions.c */
void heat_set_regions(struct damon_ctx *ctx, bool checked);

/* runs.c */
void heat_fit(struct damon_heat_target *ht, struct heat_node *n);

/* spans.c */
void heat_summarize(struct damon_ctx *ctx, unsigned long sz_limit, unsigned int limit);
struct heat_span *heat_span_from(struct damon_heat_target *ht, u64 page);

/* tree.c */
u64 heat_evidence(u64 a, u64 extent_a, u64 b, u64 extent_b);
struct heat_node *heat_next(struct heat_node *n, bool descend);
void heat_tree_share(struct heat_node *n);
bool heat_tree_branch(struct damon_heat_target *ht, struct heat_node *n, bool detail);
void heat_tree_prune(struct damon_heat_target *ht, struct heat_node *n);
void heat_tree_add(struct damon_heat_target *ht, bool last);

/* walk.c */
int heat_walk(struct damon_heat_target *ht,
	      int (*fn)(const struct damon_heat_range *range, void *data), void *data);

#endif	/* _DAMON_HEAT_INTERNAL_H */
