// SPDX-License-Identifier: GPL-2.0
/*
 * The tier action: keep the hottest pages of a workload on a fast node of a given size.
 *
 * It works in rounds, which go on over as many applications of the scheme as they need:
 *
 *	1. Copy the heat (survey.c).
 *	2. Find how much of each level of heat is on each node, from a sample (census.c).
 *	3. Choose the best exchange (choice.c).  If it gains little, make just its best few moves.
 *	4. Otherwise try it on later samples first (watch.c).
 *	5. Move the pages, looking only where the heat names them (place.c).
 *
 * A round may split huge pages instead (split.c).
 * Between rounds it looks at a few samples, and pace.c says when the next is due.
 * See Documentation/admin-guide/mm/damon/perf_tiering.rst.
 */

#include <linux/kthread.h>
#include <linux/sched/cputime.h>
#include <linux/slab.h>
#include <linux/swap.h>

#include "../heat/heat.h"
#include "../plan.h"
#include "../sampling.h"
#include "internal.h"

/* The time between looks at the samples, and the most that one application works for. */
#define TIER_LOOK		(HZ / 2)
#define TIER_SLICE		(HZ / 2)

/* The least and the most samples of a trial, and its time.  Then a choice grows stale. */
#define TIER_TRIAL_SAMPLES	200
#define TIER_TRIAL_MOST		3200
#define TIER_TRIAL_TIME		(5 * HZ)
#define TIER_STALE		(30 * HZ)

/* See &damos_tier->caution, ->eager_until and ->calm_until. */
#define TIER_CAUTION		2
#define TIER_EAGER		(4 * HZ)
#define TIER_CALM		(16 * HZ)

/* See &damos_tier->patient_until. */
#define TIER_PATIENCE		HZ

/* The least and the most time before a folio that was stuck is tried again. */
#define TIER_MIN_RETRY		(4 * HZ)
#define TIER_MAX_RETRY		(64 * HZ)

/**
 * damos_tier_fault() - Check a scheme that has the tier action.
 * @ctx:	Its context.
 * @s:		The scheme.
 *
 * Return: why it cannot work, or NULL.
 */
const char *damos_tier_fault(struct damon_ctx *ctx, struct damos *s)
{
	const struct damos_tier_attrs *attrs = &s->tier_attrs;
	struct damos_filter *filter;

	if (list_empty(&ctx->perf_events))
		return "tiering needs samples; add a perf event";
	if (!numa_valid_node(attrs->fast_nid) || !node_state(attrs->fast_nid, N_MEMORY))
		return "fast_nid is not a node with memory";
	if (!numa_valid_node(attrs->slow_nid) || !node_state(attrs->slow_nid, N_MEMORY))
		return "slow_nid is not a node with memory";
	if (attrs->fast_nid == attrs->slow_nid)
		return "fast_nid and slow_nid are the same node";
	if (attrs->fast_bytes && attrs->fast_bytes < PAGE_SIZE)
		return "fast_bytes is less than a page; 0 means the whole node";
	damos_for_each_ops_filter(filter, s) {
		if (filter->type == DAMOS_FILTER_TYPE_YOUNG)
			return "a young filter cannot choose a workload; remove it";
	}
	return NULL;
}

/*
 * The pages that must leave the fast node in any case, if @more have come.  A process does not
 * make way for its neighbours, or one that kept allocating would drive it out.
 */
static long tier_excess(const struct damos_tier *tier, long more)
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

static void tier_begin_trial(struct damos_tier *tier, int phase)
{
	tier->round->trial = (struct tier_trial){};
	damon_heat_latest(tier->ctx, &tier->seen);
	tier_enter(tier->round, phase);
}

static void tier_decide_moves(struct damos_tier *tier)
{
	long limit = PFN_DOWN(tier->scheme->tier_stat.limit_bytes);
	struct tier_round *round = tier->round;

	if (!tier_choose_above(tier, true) && !tier_choose_above(tier, false)) {
		tier_choose_most(tier, limit / TIER_SLIGHT);
		/* A lack of room may be a neighbour's doing, and is no reason to move much. */
		if (tier_gain(&round->choice) <= 0 || round->choice.leave[TIER_FAST].pages >
		    max(tier_excess(tier, 0), 0) + 2 * limit / TIER_SLIGHT)
			tier_choose_most(tier, 0);
		round->gain_by = tier_gain_by(&round->choice, &round->census);
		round->urgent = tier_excess(tier, 0) > limit / TIER_SLIGHT;
		tier_enter(round, TIER_MOVE);
		return;
	}
	round->gain_by = tier_gain_by(&round->choice, &round->census);
	tier_choose_best(tier, limit);
	tier_begin_trial(tier, TIER_TRY);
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
	round->split_level = tier_split_level(&round->census, limit, stat->split_bytes);
	if (round->split_level >= 0 && time_is_before_eq_jiffies(tier->split_at) &&
	    tier_excess(tier, 0) <= 0)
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
		if (tier_beyond_chance(&round->trial.votes)) {
			tier_enter(round, TIER_SPLIT);
		} else {
			tier->split_at = jiffies + TIER_MIN_RETRY;
			tier_decide_moves(tier);
		}
		return true;
	case TIER_TRY:
		if (!tier_trial_is_over(round))
			return false;
		if (!tier_confirmed(&round->choice, &round->census, &round->trial))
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

static void tier_begin(struct damos_tier *tier)
{
	struct tier_round *round = kvzalloc_obj(*round, GFP_KERNEL | __GFP_NOWARN);
	u64 start = task_sched_runtime(current);
	int err;

	if (!round)
		return;
	if (time_is_before_eq_jiffies(tier->retry_at)) {
		tier->retry_wait = xa_empty(&tier->stuck) ? TIER_MIN_RETRY :
				   min(2 * tier->retry_wait, TIER_MAX_RETRY);
		xa_destroy(&tier->stuck);
	}
	/* New pages wait in per-CPU batches, where they can be neither found nor moved. */
	lru_add_drain_all();
	xa_init(&round->shared);
	xa_init(&round->moved);
	INIT_LIST_HEAD(&round->batch);
	tier->round = round;
	err = tier_survey(&round->survey, tier);
	tier_enter(round, err ? TIER_DONE : TIER_COUNT);
	if (!err)
		tier_census_begin(tier);
	round->cost = task_sched_runtime(current) - start;
}

static void tier_end(struct damos_tier *tier)
{
	struct tier_round *round = tier->round;

	if (!round)
		return;
	tier_survey_free(&round->survey);
	xa_destroy(&round->shared);
	xa_destroy(&round->moved);
	kvfree(round);
	tier->round = NULL;
}

/*
 * What has been allocated since the last look may be on another node, or a neighbour's.  So it
 * holds promotion back and may call for a census, but only a census demotes.
 */
static void tier_note_growth(struct damos_tier *tier)
{
	long resident = tier_resident(tier), more = resident - tier->resident;

	tier->resident = resident;
	tier->churn += abs(more);
	if (more < 0 && !tier->physical)
		return;
	tier->grown += more;
	if (tier->round)
		tier->round->room -= max(more, 0);
	else if (tier_excess(tier, tier->grown) > tier_size(tier) / TIER_SLIGHT)
		tier->pace.alarmed = true;
}

/*
 * The first rounds after a change find too few new samples to act on, and must not slow the next.
 *
 * Sorting pages by heat leaves all the samples on the fast node.  By physical address they would
 * outweigh the new ones for seconds, and make the pages that are demoted look hot.
 */
static void tier_note_change(struct damos_tier *tier)
{
	tier->caution = TIER_CAUTION;
	/* The cause may be that khugepaged has joined what was split. */
	tier->split_at = jiffies;
	if (time_is_after_jiffies(tier->calm_until))
		return;
	if (tier->physical)
		damon_heat_forget(tier->ctx);
	tier->eager_until = jiffies + TIER_EAGER;
	tier->calm_until = jiffies + TIER_CALM;
	tier_pace_forget(&tier->pace);
	tier_pace_ended(&tier->pace, ktime_to_ms(ktime_get()), 0, true);
}

/* Returns the state of @s, which starts afresh if the scheme has changed, or NULL. */
static struct damos_tier *tier_of(struct damon_ctx *ctx, struct damos *s)
{
	struct damos_tier *tier = s->tier;

	if (tier && tier->physical == !damon_target_has_pid(ctx) &&
	    !memcmp(&tier->attrs, &s->tier_attrs, sizeof(tier->attrs)))
		return tier;
	damos_tier_stop(s);
	tier = kzalloc_obj(*tier, GFP_KERNEL | __GFP_NOWARN);
	if (!tier)
		return NULL;
	*tier = (struct damos_tier){
		.ctx = ctx, .scheme = s, .attrs = s->tier_attrs,
		.physical = !damon_target_has_pid(ctx),
		.looked = jiffies - TIER_LOOK, .split_at = jiffies, .retry_at = jiffies,
		.eager_until = jiffies + TIER_EAGER, .calm_until = jiffies, .caution = TIER_CAUTION,
		.patient_until = jiffies + TIER_PATIENCE,
	};
	xa_init(&tier->stuck);
	s->tier = tier;
	return tier;
}

/* Without samples all memory looks cold, so nothing moves. */
static bool tier_sees(struct damon_ctx *ctx)
{
	return damon_sampling_armed(ctx) && ctx->sampling->mode != DAMON_MODE_BLIND;
}

/* What is over the limit would be demoted at random.  But an idle workload never has samples. */
static bool tier_too_early(struct damos_tier *tier)
{
	u64 nr;

	damon_heat_latest(tier->ctx, &nr);
	return nr < TIER_TRIAL_SAMPLES && time_is_after_jiffies(tier->patient_until);
}

/* Works on the round until it must wait, or its time is up. */
static void tier_work(struct damos_tier *tier)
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

static void tier_plan_next(struct damos_tier *tier)
{
	const struct tier_round *round = tier->round;
	u64 cost = div_u64(round->cost + (round->fruitful ? 0 : round->move_cost), NSEC_PER_MSEC);
	bool eager = time_is_after_jiffies(tier->eager_until);

	if (eager || round->choice.forced > round->census.all[TIER_FAST].heat / 16)
		tier_pace_forget(&tier->pace);
	tier_pace_ended(&tier->pace, ktime_to_ms(ktime_get()), cost, round->fruitful || eager);
	if (round->fruitful && !eager)
		tier_pace_gained(&tier->pace, cost, round->gain_by);
}

/**
 * damos_tier_apply() - Apply a scheme that has the tier action.
 * @ctx:	Its context.
 * @s:		The scheme.
 *
 * Context: The kdamond of @ctx.
 */
void damos_tier_apply(struct damon_ctx *ctx, struct damos *s)
{
	unsigned int apply_us = umin(s->apply_interval_us ?: ctx->attrs.aggr_interval, UINT_MAX);
	struct tier_round *round;
	struct damos_tier *tier;

	if (s->max_nr_snapshots && s->max_nr_snapshots <= s->stat.nr_snapshots)
		return;
	s->stat.nr_snapshots++;
	/* A node can lose its memory at any time. */
	if (damos_tier_fault(ctx, s) || !tier_sees(ctx)) {
		damos_tier_stop(s);
		return;
	}
	tier = tier_of(ctx, s);
	if (!tier || tier_too_early(tier))
		return;
	/* After a pause or the watermarks, a round would go on with heat of any age. */
	if (time_is_before_jiffies(tier->looked + TIER_STALE + 2 * usecs_to_jiffies(apply_us)))
		tier_end(tier);
	if (time_is_before_eq_jiffies(tier->looked + TIER_LOOK) || tier_on_trial(tier->round)) {
		tier->looked = jiffies;
		if (tier_watch(tier))
			tier_note_change(tier);
	} else if (!tier->round && !tier_pace_due(&tier->pace, ktime_to_ms(ktime_get()))) {
		return;
	}
	tier_note_growth(tier);
	if (!tier->round && tier_pace_due(&tier->pace, ktime_to_ms(ktime_get())))
		tier_begin(tier);
	round = tier->round;
	if (!round)
		return;

	tier_work(tier);
	/* The node's own count has changed by what was moved. */
	if (tier->physical)
		tier->resident = tier_resident(tier);
	if (round->phase != TIER_DONE)
		return;
	tier_plan_next(tier);
	tier_end(tier);
}

/**
 * damos_tier_commit() - Drop the round under way, as the workload may be another now.
 * @s:	A scheme that has new parameters.
 */
void damos_tier_commit(struct damos *s)
{
	if (s->action != DAMOS_TIER) {
		damos_tier_stop(s);
	} else if (s->tier) {
		tier_end(s->tier);
		s->tier->counted = false;
	}
}

/**
 * damos_tier_stop() - Free what a scheme has gathered for the tier action, if anything.
 * @s:	The scheme.
 */
void damos_tier_stop(struct damos *s)
{
	if (!s->tier)
		return;
	tier_end(s->tier);
	xa_destroy(&s->tier->stuck);
	kfree(s->tier);
	s->tier = NULL;
}
