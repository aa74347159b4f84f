// SPDX-License-Identifier: GPL-2.0
/*
 * The tier action: keep the hottest pages of a workload on a fast node of a given size.
 *
 * It works in rounds (round.c).  Between them it looks at a few samples, and pace.c says when
 * the next is due.  Once more samples would not pay, it asks for fewer (rest.c).
 * See Documentation/admin-guide/mm/damon/perf_tiering.rst.
 */

#include <linux/slab.h>

#include "../perf/goal.h"
#include "../plan.h"
#include "../sampling.h"
#include "internal.h"

/* The time between looks at the samples. */
#define TIER_LOOK		(HZ / 2)

/* See &damos_tier->caution, ->eager_until and ->calm_until. */
#define TIER_CAUTION		2
#define TIER_EAGER		(4 * HZ)
#define TIER_CALM		(16 * HZ)

/* See &damos_tier->patient_until. */
#define TIER_PATIENCE		HZ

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

static void tier_end(struct damos_tier *tier)
{
	tier_round_free(tier->round);
	tier->round = NULL;
}

static void tier_drop(struct damos_tier *tier)
{
	tier_end(tier);
	tier_trim_forget(tier);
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
	else if (tier_excess(tier, tier->grown) > tier_size(tier) / TIER_SLIGHT &&
		 !tier_trim(tier))
		tier->pace.alarmed = true;
}

static u64 tier_now(void)
{
	return ktime_to_ms(ktime_get());
}

static void tier_wake(struct damos_tier *tier)
{
	tier_rest_wake(&tier->rest, tier_nr_samples(tier), tier_now());
	tier->scheme->enough_period = 0;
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
	tier_drop(tier);
	tier_wake(tier);
	if (time_is_after_jiffies(tier->calm_until))
		return;
	if (tier->physical)
		damon_heat_forget(tier->ctx);
	tier->eager_until = jiffies + TIER_EAGER;
	tier->calm_until = jiffies + TIER_CALM;
	tier_pace_forget(&tier->pace);
	tier_pace_ended(&tier->pace, tier_now(), 0, true);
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
	tier_wake(tier);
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
	return tier_nr_samples(tier) < TIER_TRIAL_SAMPLES &&
	       time_is_after_jiffies(tier->patient_until);
}

static bool tier_may_rest(const struct damon_ctx *ctx)
{
	return ctx->perf_rates.goal && damon_goal_is_default(&ctx->perf_attrs);
}

static void tier_plan_next(struct damos_tier *tier)
{
	const struct tier_round *round = tier->round;
	u64 cost = div_u64(round->cost + (round->fruitful ? 0 : round->move_cost), NSEC_PER_MSEC);
	bool eager = time_is_after_jiffies(tier->eager_until), alarmed = tier->pace.alarmed;
	/* Hot pages that cannot move pass the trial again and again. */
	bool gained = round->confirmed && round->done > 0;

	if (eager || round->choice.forced > round->census.all[TIER_FAST].heat / 16)
		tier_pace_forget(&tier->pace);
	tier_pace_ended(&tier->pace, tier_now(), cost, round->fruitful || eager);
	if (round->fruitful && !eager)
		tier_pace_gained(&tier->pace, cost, round->gain_by);
	/* A rate that the user has set stays, and a round that failed has seen nothing. */
	if (!tier_may_rest(tier->ctx) || !round->survey.all.pages) {
		tier_wake(tier);
		return;
	}
	if (eager)
		return;
	tier_rest_judge(&tier->rest, &round->census, gained, tier_nr_samples(tier), tier_now());
	if (tier->rest.resting && !gained && !alarmed)
		tier_pace_rest(&tier->pace, cost);
}

static void tier_look(struct damos_tier *tier)
{
	struct damos *s = tier->scheme;

	tier->looked = jiffies;
	if (tier_watch(tier))
		tier_note_change(tier);
	/* A trial has only seconds to gather its samples. */
	s->enough_period = tier_on_trial(tier->round) ? 0 :
			   tier_rest_period(&tier->rest, s->tier_stat.fast_share_bp);
}

static bool tier_due(struct damos_tier *tier)
{
	return !tier->round && (tier_pace_due(&tier->pace, tier_now()) ||
				tier_rest_due(&tier->rest, tier_nr_samples(tier)));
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

	if (s->max_nr_snapshots && s->max_nr_snapshots <= s->stat.nr_snapshots) {
		damos_tier_stop(s);
		return;
	}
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
		tier_drop(tier);
	if (!damon_heat_kept_since(ctx, tier->rest.first))
		tier_note_change(tier);
	if (time_is_before_eq_jiffies(tier->looked + TIER_LOOK) || tier_on_trial(tier->round))
		tier_look(tier);
	else if (!tier->round && !tier_due(tier))
		return;
	if (time_is_before_jiffies(tier->kept_until) || tier_due(tier))
		tier_trim_forget(tier);
	tier_note_growth(tier);
	if (tier_due(tier))
		tier_round_begin(tier);
	round = tier->round;
	if (!round)
		return;

	tier_round_work(tier);
	/* The node's own count has changed by what was moved. */
	if (tier->physical)
		tier->resident = tier_resident(tier);
	if (round->phase != TIER_DONE)
		return;
	if (!round->trim)
		tier_plan_next(tier);
	tier_trim_keep(tier);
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
		tier_drop(s->tier);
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
	tier_drop(s->tier);
	xa_destroy(&s->tier->stuck);
	kfree(s->tier);
	s->tier = NULL;
	s->enough_period = 0;
}
