/* SPDX-License-Identifier: GPL-2.0 */
/* The parts of the tier action.  round.c explains them.  Addresses are in pages. */

#ifndef _DAMON_TIER_INTERNAL_H
#define _DAMON_TIER_INTERNAL_H

#include <linux/mm.h>
#include <linux/xarray.h>

#include "../heat/heat.h"
#include "../heat/move.h"
#include "choice.h"
#include "tier.h"

/* The pages that are isolated at a time. */
#define TIER_BATCH	512

/* 1 / this of the fast size is too little to hurry for. */
#define TIER_SLIGHT	256

/* The least samples of a trial, and the time after which a choice is stale. */
#define TIER_TRIAL_SAMPLES	200
#define TIER_STALE		(30 * HZ)

/* For a walk that wants the folios of either side. */
#define TIER_BOTH	NR_TIER_SIDES

/* Pages of even @heat each.  @allowed: a core filter has overruled the ops filters. */
struct tier_piece {
	unsigned long start, end;
	u64 heat:63, allowed:1;
};

/* The pieces of @target end before the index @end.  A commit ends the round, so it stays. */
struct tier_space {
	struct damon_target *target;
	size_t end;
};

/**
 * struct tier_survey - A copy of the heat, which stays as it is.
 * @spaces:	One for each target.
 * @pieces:	Theirs, in address order.
 * @nr_spaces:	The number of @spaces.
 * @nr_pieces:	The number of @pieces.
 * @capacity:	The room for them.
 * @all:	Their pages, in memory or not, and their heat.  It has none after a failure.
 * @aliased:	Two of the @spaces are one.
 * @partial:	The scheme's regions or core filters decide which pages are the workload.
 */
struct tier_survey {
	struct tier_space *spaces;
	struct tier_piece *pieces;
	size_t nr_spaces, nr_pieces, capacity;
	struct tier_bin all;
	bool aliased, partial;
};

/* A place in a survey.  @last is never dereferenced. */
struct tier_cursor {
	size_t space, piece;
	unsigned long at;
	struct folio *last;
};

/**
 * struct tier_folio - A folio of the workload, as a walk finds it.
 * @folio:	The folio.
 * @side:	The side that it is on.
 * @first:	The address of its first page.
 * @nr:		The number of its pages.
 * @pieces:	The first piece that it overlaps.
 * @end:	The piece after the last.
 * @heat:	That of those parts.
 */
struct tier_folio {
	struct folio *folio;
	enum tier_side side;
	unsigned long first, nr;
	const struct tier_piece *pieces, *end;
	u64 heat;
};

/**
 * struct tier_probes - A census that looks at only some pages.  probe.c explains it.
 * @span:	The pages in one probe, or zero in a census of all pages.
 * @lanes:	For each level: the pages that a probed one stands for, and how many are to
 *		be skipped, then probed, and then skipped again.
 * @piece:	That of the probe in hand.
 * @start:	Its first page.
 * @end:	The page after its last.
 * @hits:	The probed pages that were the workload's.
 */
struct tier_probes {
	unsigned long span;
	struct tier_lane {
		unsigned long weight, skip, take, rest;
	} lanes[TIER_LEVELS];
	const struct tier_piece *piece;
	unsigned long start, end, hits;
};

/**
 * struct tier_round - A round under way.
 * @phase:	What it does next.
 * @began:	The jiffies at which @phase began.
 * @cost:	The nanoseconds of CPU time that @survey and @census took.
 * @move_cost:	Those of the rest.
 * @survey:	The heat.
 * @census:	The pages.
 * @probes:	How they are sampled.
 * @named:	For each side, the levels of the pieces in which @census met a movable folio.
 * @floor:	The heat that a page must exceed to be promoted.
 * @choice:	What is yet to move.
 * @gain_by:	See tier_gain_by().  It is of the whole exchange, even if less may move.
 * @cursors:	How far each side has been searched for it.
 * @shared:	By pfn, the heat of the folios that a walk may meet more than once.
 * @summed:	One of those is hotter than any piece that it is in.
 * @met_again:	The pages of those that were met again.
 * @moved:	The folios that have moved, of which @survey knows nothing.
 * @room:	The pages that the fast side still takes.
 * @wanted:	The room that the next promotion needs.
 * @split_level: See tier_split_level().
 * @urgent:	It has much to gain, or much that must leave.
 * @fruitful:	It has done some of that, or has learnt what is stuck.
 * @confirmed:	Later samples have borne out an exchange or a split.
 * @trim:	It only demotes, by an earlier survey.
 * @done:	The pages that it has promoted or split, less those that were stuck.
 * @trial:	What later samples say of @choice, or of @split_level.
 * @batch:	The folios that are isolated.
 * @batch_pages: Their pages.
 * @pfns:	Their pfns, in order.
 * @nr_pfns:	The number of @pfns.
 * @full:	They are all that is to move at a time.
 * @moves:	Where they are going.
 * @nr_moves:	The number of @moves.
 */
struct tier_round {
	enum { TIER_COUNT, TIER_TRY_SPLIT, TIER_SPLIT, TIER_TRY, TIER_MOVE, TIER_DONE } phase;
	unsigned long began;
	u64 cost, move_cost;
	struct tier_survey survey;
	struct tier_census census;
	struct tier_probes probes;
	DECLARE_BITMAP(named[NR_TIER_SIDES], TIER_LEVELS);
	u64 floor;
	struct tier_choice choice;
	u64 gain_by;
	struct tier_cursor cursors[NR_TIER_SIDES];
	struct xarray shared, moved;
	bool summed;
	long met_again, room, wanted;
	int split_level;
	bool urgent, fruitful, confirmed, trim;
	long done;
	struct tier_trial trial;
	struct list_head batch;
	long batch_pages;
	unsigned long pfns[TIER_BATCH];
	unsigned int nr_pfns;
	bool full;
	struct damon_heat_move moves[TIER_BATCH];
	unsigned int nr_moves;
};

/**
 * struct damos_tier - The state of a scheme with the tier action.
 * @ctx:	Its context.
 * @scheme:	The scheme.
 * @attrs:	Its attributes when this was made.
 * @physical:	Likewise, whether its addresses are physical.
 * @round:	The round under way, or NULL.
 * @kept:	The last one, if its survey may serve again.
 * @kept_until:	The jiffies until which it may.
 * @trim_at:	Those before which it may not.
 * @pace:	When the next is due.
 * @rest:	Whether it still learns.
 * @looked:	The jiffies of the last look at the samples.
 * @seen:	The samples that the heat had been given by then.
 * @served:	The events of late on each side.
 * @resident:	The workload's pages, as far as counters tell.
 * @grown:	How many may have come to the fast side since they were counted.
 * @churn:	How many have come or gone since then.
 * @recount_at:	The jiffies at which to count them again in any case.
 * @counted:	The sizes in the scheme's statistics are this workload's.
 * @shares:	Its targets have much memory in common.
 * @patient_until: The jiffies until which the first round waits for samples.
 * @caution:	A round promotes at most 1 / 2^this of the fast size.
 * @eager_until: The jiffies before which rounds do not grow rarer.
 * @calm_until:	Those before which a further change is only an alarm.
 * @split_at:	The jiffies before which no split is tried, after a try in vain.
 * @stuck:	The folios that could not be moved.
 * @retry_at:	The jiffies after which they are forgotten.
 * @retry_wait:	The time before that.
 */
struct damos_tier {
	struct damon_ctx *ctx;
	struct damos *scheme;
	struct damos_tier_attrs attrs;
	bool physical;
	struct tier_round *round, *kept;
	unsigned long kept_until, trim_at;
	struct tier_pace pace;
	struct tier_rest rest;
	unsigned long looked;
	u64 seen, served[NR_TIER_SIDES];
	long resident, grown, churn;
	unsigned long recount_at, patient_until, eager_until, calm_until;
	unsigned int caution;
	bool counted, shares;
	struct xarray stuck;
	unsigned long split_at, retry_at, retry_wait;
};

/* Must not sleep.  Returns false to end a walk, which then goes on at the same folio. */
typedef bool (*tier_fn)(struct damos_tier *tier, const struct tier_folio *found);

static inline int tier_nid(const struct damos_tier *tier, enum tier_side side)
{
	return side == TIER_FAST ? tier->attrs.fast_nid : tier->attrs.slow_nid;
}

/* The bytes in a unit of the regions and of the quota. */
static inline unsigned long tier_unit(const struct damos_tier *tier)
{
	return tier->physical ? tier->ctx->addr_unit : 1;
}

static inline long tier_fast_used(const struct damos_tier *tier)
{
	return PFN_DOWN(tier->scheme->tier_stat.fast_used_bytes);
}

static inline u64 tier_nr_samples(const struct damos_tier *tier)
{
	u64 nr;

	damon_heat_latest(tier->ctx, &nr);
	return nr;
}

static inline bool tier_on_trial(const struct tier_round *round)
{
	return round && (round->phase == TIER_TRY || round->phase == TIER_TRY_SPLIT);
}

/* A set of pfns has a bit for each, in an xarray of values. */
static inline bool tier_set_has(struct xarray *set, unsigned long pfn)
{
	return !xa_empty(set) && xa_to_value(xa_load(set, pfn / 32)) & BIT(pfn % 32);
}

static inline void tier_set_add(struct xarray *set, unsigned long pfn)
{
	xa_store(set, pfn / 32, xa_mk_value(xa_to_value(xa_load(set, pfn / 32)) | BIT(pfn % 32)),
		 GFP_KERNEL | __GFP_NOWARN);
}

/* The pages of @found that are in @piece. */
static inline unsigned long tier_overlap(const struct tier_folio *found,
					 const struct tier_piece *piece)
{
	return min(piece->end, found->first + found->nr) - max(piece->start, found->first);
}

/* census.c */
void tier_census_begin(struct damos_tier *tier);
bool tier_census(struct damos_tier *tier);
void tier_tally(struct damos_tier *tier, const struct tier_folio *found, u64 heat, long pages);
void tier_tally_piece(struct damos_tier *tier, const struct tier_folio *found,
		      const struct tier_piece *piece, long pages);
int tier_folio_level(struct damos_tier *tier, const struct tier_folio *found);

/* migrate.c */
bool tier_isolate(struct damos_tier *tier, struct folio *folio);
long tier_migrate(struct damos_tier *tier, enum tier_side from);
long tier_split_batch(struct damos_tier *tier);

/* node.c */
long tier_spare(int nid);
long tier_size(const struct damos_tier *tier);
bool tier_has_counters(const struct damos_tier *tier);
long tier_counter(const struct damos_tier *tier, enum tier_side side);
long tier_resident(const struct damos_tier *tier);
unsigned long tier_next_pfn(const struct damos_tier *tier, enum tier_side side, unsigned long pfn,
			    unsigned long *end);

/* place.c */
bool tier_place(struct damos_tier *tier);

/* policy.c */
bool tier_may_move(struct folio *folio, int to);

/* probe.c */
void tier_probes_begin(struct tier_round *round, bool wider);
bool tier_probe(struct damos_tier *tier);
bool tier_probes_suffice(const struct damos_tier *tier);

/* round.c */
long tier_excess(const struct damos_tier *tier, long more);
void tier_round_begin(struct damos_tier *tier);
void tier_round_count(struct damos_tier *tier);
void tier_round_work(struct damos_tier *tier);
void tier_round_free(struct tier_round *round);

/* split.c */
void tier_try_split(struct tier_round *round, const struct tier_folio *found, unsigned long page);
bool tier_split(struct damos_tier *tier);

/* survey.c */
int tier_survey(struct tier_survey *survey, struct damos_tier *tier);
void tier_survey_free(struct tier_survey *survey);
const struct tier_piece *tier_survey_next(const struct tier_survey *survey,
					  struct tier_cursor *cursor);
bool tier_survey_find(const struct tier_survey *survey, struct damon_target *t, unsigned long page,
		      struct tier_cursor *cursor);

/* trim.c */
void tier_trim_keep(struct damos_tier *tier);
void tier_trim_forget(struct damos_tier *tier);
bool tier_trim(struct damos_tier *tier);

/* walk.c */
void tier_walk_range(struct damos_tier *tier, struct tier_cursor *cursor, enum tier_side side,
		     unsigned long start, unsigned long end, tier_fn fn);
bool tier_walk(struct damos_tier *tier, struct tier_cursor *cursor, enum tier_side side,
	       int min_level, int max_level, tier_fn fn);
void tier_walk_page(struct damos_tier *tier, struct damon_target *t, unsigned long page,
		    void (*fn)(struct damos_tier *tier, const struct tier_folio *found, void *data),
		    void *data);

/* watch.c */
bool tier_watch(struct damos_tier *tier);

#endif /* _DAMON_TIER_INTERNAL_H */
