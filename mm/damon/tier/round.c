// SPDX-License-Identifier: GPL-2.0
/*
 * A round, which goes on over as many applications of the scheme as it needs:
 *
 *	1. Copy the heat (survey.c).
 *	2. Find how much of each level of heat is on each node, from a sample (census.c).
 *	3. Choose the best exchange (choice.c).  If it gains little, make just its best few moves.
 *	4. Otherwise try it on later samples first (watch.c).
 *	5. Move the pages, looking only where the heat names them (place.c).
 *
 * It may split huge pages instead (split.c), or only demote (trim.c).
 */

#include <linux/kthread.h>
#include <linux/sched/cputime.h>
#include <linux/slab.h>
#include <linux/swap.h>

#include "../sampling.h"
#include "internal.h"

/* The most that one application works for. */
#define TIER_SLICE		(HZ / 2)

/* The most samples of a trial, and its time. */
#define TIER_TRIAL_MOST		3200
#define TIER_TRIAL_TIME		(5 * HZ)

/* The least and the most time before a folio that was stuck is tried again. */
#define TIER_MIN_RETRY		(4 * HZ)
#define TIER_MAX_RETRY		(64 * HZ)

/*
 * The pages that must leave the fast node in any case, if @more have come.  A process does not
 * make way for its neighbours, or one that kept allocating would drive it out.
 */
long tier_excess(const struct damos_tier *tier, long more)
{
	long size = tier_size(tier);
	long excess = tier_fast_used(tier) + more - size;
	long lack = tier->physical ? -tier_spare(tier->attrs.fast_nid) : 0;

	return lack > size / TIER_SLIGHT ? max(excess, lack) : excess;
}

static void tier_enter(struct tier_round *round, int phase)
{
	round->phase = phase;
	round->began = jiffies;
	memset(round->cursors, 0, sizeof(round->cursors));
}

static void tier_choose_most(struct damos_tier *tier, long max_up)
{
	struct tier_round *round = tier->round;

	tier_choose(&round->choice, &round->census, round->room, tier_excess(tier, 0), max_up,
		    round->floor);
}

static bool tier_choose_above(struct damos_tier *tier, bool strict)
{
	struct tier_round *round = tier->round;

	round->floor = tier_floor(&round->census, strict);
	tier_choose_most(tier, LONG_MAX);
	return tier_worth_it(&round->choice, &round->census);
}

/*
 * Pages move in address order, so a round that cannot move all takes only the best.  That is so
 * under a quota, and just after a change, when the heat improves faster than pages can move.
 */
static void tier_choose_best(struct damos_tier *tier, long limit)
{
	struct damos_quota *quota = &tier->scheme->quota;
	long most = max(limit >> tier->caution, 4 * TIER_BATCH);

	if (damos_quota_left(quota) != ULONG_MAX)
		most = umin(most,
			    size_mul(quota->esz, tier_unit(tier)) / PAGE_SIZE * 2 + TIER_BATCH);
	tier_choose_most(tier, most);
	if (tier->caution && tier->round->choice.leave[TIER_SLOW].pages == most)
		tier->caution--;
}

static void tier_choose_slight(struct damos_tier *tier, long limit)
{
	const struct tier_choice *choice = &tier->round->choice;

	tier_choose_most(tier, limit / TIER_SLIGHT);
	/* A lack of room may be a neighbour's doing, and is no reason to move much. */
	if (tier_gain(choice) <= 0 ||
	    choice->leave[TIER_FAST].pages > max(tier_excess(tier, 0), 0) + 2 * limit / TIER_SLIGHT)
		tier_choose_most(tier, 0);
}

static void tier_begin_trial(struct damos_tier *tier, int phase)
{
	tier->round->trial = (struct tier_trial){};
	tier->seen = tier_nr_samples(tier);
	tier_enter(tier->round, phase);
}

static void tier_decide_moves(struct damos_tier *tier)
{
	long limit = PFN_DOWN(tier->scheme->tier_stat.limit_bytes);
	struct tier_round *round = tier->round;
	bool worth_it = !round->trim &&
			(tier_choose_above(tier, true) || tier_choose_above(tier, false));

	if (!worth_it)
		tier_choose_slight(tier, round->trim ? 0 : limit);
	round->gain_by = tier_gain_by(&round->choice, &round->census);
	if (worth_it) {
		tier_choose_best(tier, limit);
		tier_begin_trial(tier, TIER_TRY);
	} else {
		round->urgent = tier_excess(tier, 0) > limit / TIER_SLIGHT;
		tier_enter(round, TIER_MOVE);
	}
}

static void tier_decide(struct damos_tier *tier)
{
	struct damos_tier_stat *stat = &tier->scheme->tier_stat;
	struct tier_round *round = tier->round;
	long used = tier_fast_used(tier) + max(tier->grown, 0);
	long limit = clamp(used + tier_spare(tier->attrs.fast_nid), 0, tier_size(tier));

	stat->nr_rounds++;
	stat->limit_bytes = limit * PAGE_SIZE;
	round->room = limit - used;
	round->split_level = -1;
	if (!round->trim && time_is_before_eq_jiffies(tier->split_at) && tier_excess(tier, 0) <= 0)
		round->split_level = tier_split_level(&round->census, limit, stat->split_bytes);
	if (round->split_level >= 0)
		tier_begin_trial(tier, TIER_TRY_SPLIT);
	else
		tier_decide_moves(tier);
}

/* The samples of pages that must leave vote against an exchange, so more would not help. */
static bool tier_trial_is_over(const struct tier_round *round)
{
	bool sure = round->choice.forced || tier_beyond_chance(&round->trial.votes);

	return round->trial.nr >= (sure ? TIER_TRIAL_SAMPLES : TIER_TRIAL_MOST) ||
	       time_is_before_eq_jiffies(round->began + TIER_TRIAL_TIME);
}

/* Does a short piece of the round.  Returns false if it must wait for the next application. */
static bool tier_step(struct damos_tier *tier)
{
	struct tier_round *round = tier->round;
	u64 start = ktime_get_ns();

	switch (round->phase) {
	case TIER_COUNT:
		if (!tier_census(tier))
			tier_decide(tier);
		return true;
	case TIER_TRY_SPLIT:
		if (!tier_trial_is_over(round))
			return false;
		round->confirmed = tier_beyond_chance(&round->trial.votes);
		if (round->confirmed) {
			tier_enter(round, TIER_SPLIT);
		} else {
			tier->split_at = jiffies + TIER_MIN_RETRY;
			tier_decide_moves(tier);
		}
		return true;
	case TIER_TRY:
		if (!tier_trial_is_over(round))
			return false;
		round->confirmed = tier_confirmed(&round->choice, &round->census, &round->trial);
		if (!round->confirmed)
			tier_choose_most(tier, 0);
		round->urgent = true;
		tier_enter(round, TIER_MOVE);
		return true;
	case TIER_MOVE:
		if (time_is_after_jiffies(round->began + TIER_STALE)) {
			if (!damos_quota_left(&tier->scheme->quota))
				return false;
			if (tier_place(tier)) {
				tier->scheme->quota.total_charged_ns += ktime_get_ns() - start;
				return true;
			}
		}
		break;
	case TIER_SPLIT:
		if (tier_split(tier))
			return true;
		if (!round->fruitful)
			tier->split_at = jiffies + TIER_MAX_RETRY;
		break;
	case TIER_DONE:
		break;
	}
	round->phase = TIER_DONE;
	return false;
}

/* Begins the census of the round under way, which has a survey. */
void tier_round_count(struct damos_tier *tier)
{
	/* New pages wait in per-CPU batches, where they can be neither found nor moved. */
	lru_add_drain_all();
	tier_enter(tier->round, TIER_COUNT);
	tier_census_begin(tier);
}

void tier_round_begin(struct damos_tier *tier)
{
	struct tier_round *round = kvzalloc_obj(*round, GFP_KERNEL | __GFP_NOWARN);
	u64 start = task_sched_runtime(current);

	tier_trim_forget(tier);
	if (!round)
		return;
	if (time_is_before_eq_jiffies(tier->retry_at)) {
		tier->retry_wait = xa_empty(&tier->stuck) ? TIER_MIN_RETRY :
				   min(2 * tier->retry_wait, TIER_MAX_RETRY);
		xa_destroy(&tier->stuck);
	}
	xa_init(&round->shared);
	xa_init(&round->moved);
	INIT_LIST_HEAD(&round->batch);
	tier->round = round;
	if (tier_survey(&round->survey, tier)) {
		round->survey.all.pages = 0;
		tier_enter(round, TIER_DONE);
	} else {
		tier_round_count(tier);
	}
	round->cost = task_sched_runtime(current) - start;
}

/* Works on the round until it must wait, or its time is up. */
void tier_round_work(struct damos_tier *tier)
{
	unsigned long until = jiffies + TIER_SLICE, drained = jiffies;
	struct tier_round *round = tier->round;
	u64 then = task_sched_runtime(current), now;
	bool more = true;

	while (more && time_is_after_jiffies(until) && !kthread_should_stop()) {
		u64 *cost = round->phase == TIER_COUNT ? &round->cost : &round->move_cost;

		more = tier_step(tier);
		now = task_sched_runtime(current);
		*cost += now - then;
		then = now;
		if (time_is_before_jiffies(drained + HZ / 100)) {
			damon_sampling_drain(tier->ctx, false);
			drained = jiffies;
		}
		cond_resched();
	}
}

void tier_round_free(struct tier_round *round)
{
	if (!round)
		return;
	tier_survey_free(&round->survey);
	xa_destroy(&round->shared);
	xa_destroy(&round->moved);
	kvfree(round);
}
