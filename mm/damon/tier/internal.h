/* SPDX-License-Identifier: GPL-2.0 */
/* The parts of the tier action.  tier.c explains them.  Addresses are in pages. */

#ifndef _DAMON_TIER_INTERNAL_H
#define _DAMON_TIER_INTERNAL_H

#include <linux/mm.h>
#include <linux/xarray.h>

#include "../heat/move.h"
#include "choice.h"
#include "tier.h"

/* The pages that are isolated at a time. */
#define TIER_BATCH	512

/* Pages of even @heat each.  @allowed: a core filter has overruled the ops filters. */
struct tier_piece {
	unsigned long start, end;
	u64 heat:63, allowed:1;
};

/* An address space: that of @pid, or the physical one.  Its pieces end before index @end. */
struct tier_space {
	struct pid *pid;
	size_t end;
};

/* A copy of the heat, which stays as it is.  @aliased: two of the @spaces are one. */
struct tier_survey {
	struct tier_space *spaces;
	struct tier_piece *pieces;
	size_t nr_spaces, nr_pieces, capacity;
	bool aliased;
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
 * struct tier_round - A round under way.
 * @phase:	What it does next.
 * @began:	The jiffies at which @phase began.
 * @cost:	The nanoseconds that @survey and @census took.
 * @survey:	The heat.
 * @census:	The pages.
 * @choice:	What is yet to move.
 * @cursors:	How far each side has been searched for it.
 * @shared:	By pfn, the heat of the folios that a walk may meet more than once.
 * @summed:	One of those is hotter than any piece that it is in.
 * @moved:	The folios that have moved, of which @survey knows nothing.
 * @room:	The pages that the fast side still takes.
 * @wanted:	The room that the next promotion needs.
 * @split_level: See tier_split_level().
 * @urgent:	It has much to gain, or much that must leave.
 * @fruitful:	It has done some of that, or has learnt what is stuck.
 * @trial:	The later samples: their number, their events, and see tier_confirmed().
 * @batch:	The folios that are isolated.
 * @batch_pages: Their pages.
 * @full:	They are all that is to move at a time.
 * @moves:	Where they are going.
 * @nr_moves:	The number of @moves.
 */
struct tier_round {
	enum { TIER_COUNT, TIER_TRY, TIER_MOVE, TIER_SPLIT, TIER_DONE } phase;
	unsigned long began;
	u64 cost;
	struct tier_survey survey;
	struct tier_census census;
	struct tier_choice choice;
	struct tier_cursor cursors[NR_TIER_SIDES];
	struct xarray shared, moved;
	bool summed;
	long room, wanted;
	int split_level;
	bool urgent, fruitful;
	struct {
		u64 nr, events;
		s64 gained;
	} trial;
	struct list_head batch;
	long batch_pages;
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
 * @pace:	When the next is due.
 * @looked:	The jiffies of the last look at the samples.
 * @seen:	The samples that the heat had been given by then.
 * @served:	The events of late on each side.
 * @resident:	The workload's pages, as far as counters tell.
 * @grown:	How many may have come to the fast side since the census began.
 * @splittable:	The last round found that splitting would pay.
 * @split_at:	The jiffies before which none is tried, after a try in vain.
 * @stuck:	The folios that could not be moved.
 * @retry_at:	The jiffies after which they are forgotten.
 * @retry_wait:	The time before that.
 */
struct damos_tier {
	struct damon_ctx *ctx;
	struct damos *scheme;
	struct damos_tier_attrs attrs;
	bool physical;
	struct tier_round *round;
	struct tier_pace pace;
	unsigned long looked;
	u64 seen, served[NR_TIER_SIDES];
	long resident, grown;
	bool splittable;
	struct xarray stuck;
	unsigned long split_at, retry_at, retry_wait;
};

/* Must not sleep.  Returns false to end a walk, which then goes on at the same folio. */
typedef bool (*tier_fn)(struct damos_tier *tier, const struct tier_folio *found);

static inline int tier_nid(const struct damos_tier *tier, enum tier_side side)
{
	return side == TIER_FAST ? tier->attrs.fast_nid : tier->attrs.slow_nid;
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
bool tier_count(struct damos_tier *tier, const struct tier_folio *found);
int tier_folio_level(struct damos_tier *tier, const struct tier_folio *found);

/* migrate.c */
bool tier_isolate(struct damos_tier *tier, struct folio *folio);
long tier_migrate(struct damos_tier *tier, enum tier_side from);
long tier_split_batch(struct damos_tier *tier);

/* node.c */
long tier_spare(int nid);
long tier_size(const struct damos_tier *tier);
long tier_resident(const struct damos_tier *tier);

/* place.c */
bool tier_place(struct damos_tier *tier);
bool tier_split(struct damos_tier *tier);

/* policy.c */
bool tier_may_move(struct folio *folio, int to);

/* survey.c */
int tier_survey(struct tier_survey *survey, struct damon_ctx *ctx, struct damos *s);
void tier_survey_free(struct tier_survey *survey);
bool tier_survey_find(const struct tier_survey *survey, struct pid *pid, unsigned long page,
		      struct tier_cursor *cursor);

/* walk.c */
struct mm_struct *tier_get_mm(struct pid *pid);
bool tier_walk(struct damos_tier *tier, struct tier_cursor *cursor, int min_level, int max_level,
	       tier_fn fn);
void tier_walk_page(struct damos_tier *tier, struct pid *pid, unsigned long page,
		    void (*fn)(struct damos_tier *tier, const struct tier_folio *found, void *data),
		    void *data);

/* watch.c */
void tier_watch(struct damos_tier *tier);

#endif /* _DAMON_TIER_INTERNAL_H */
