// SPDX-License-Identifier: GPL-2.0
/*
 * Holding a context to its rate goal and its overhead budget.
 *
 * Measures the load and the cost, and runs the events as goal.c then says.
 * Reports carry their period, so the heat does not change with it.
 */

#include <linux/sched/cputime.h>
#include <linux/timekeeping.h>

#include "budget.h"

static u64 damon_perf_nr_usable(struct damon_perf_ring *own)
{
	return local64_read(&own->ring.nr_samples) -
	       local64_read(&own->ring.nr_dropped[DAMON_REPORT_UNUSABLE]);
}

/* Counts an interrupt, which began at @start if it is timed. */
void damon_perf_budget_exit(const struct damon_perf_sample *sample, u64 start)
{
	struct damon_perf_ring *own = this_cpu_ptr(damon_perf_rings(sample->pf));
	u64 load = damon_perf_sample_load(sample), nr_usable = damon_perf_nr_usable(own);
	struct damon_perf_tally *tally = &own->tally;

	local64_inc(&own->nr_interrupts);
	local64_add(load, &tally->events);
	/* One interrupt may give several addresses. */
	local64_add(load * (nr_usable - local64_read(&tally->nr_usable)), &tally->usable_events);
	local64_set(&tally->nr_usable, nr_usable);
	if (start)
		local64_add(local_clock() - start, &own->handler_ns);
}

/* Returns the period or frequency of @attr, slowed down. */
u64 damon_perf_slow_rate(const struct damon_perf_event_attr *attr, u32 slowdown)
{
	u64 rate = damon_perf_rate(attr);

	if (slowdown == DAMON_PERF_FULL_SPEED)
		return rate;
	if (attr->freq)
		return max(div_u64(rate * DAMON_PERF_FULL_SPEED, slowdown), 1);
	if (rate > U32_MAX)
		return rate;
	/* Where periods cannot vary, an odd one keeps step with fewer loops. */
	return (rate * slowdown / DAMON_PERF_FULL_SPEED) | 1;
}

static bool damon_perf_follows(const struct damon_perf_event *event)
{
	return event->attr.follows_goal && !event->attr.freq;
}

u64 damon_perf_budget_rate(struct damon_ctx *ctx, const struct damon_perf_event *event)
{
	struct damon_perf_budget *budget = damon_source_state(ctx);
	struct damon_perf_set *set = damon_perf_feed_of(event)->set;
	u64 rate;

	if (damon_perf_follows(event) && budget->goal.period)
		return damon_perf_fit_period(set, budget->goal.period);
	/* The default budget of a goal leaves the user's own rates alone. */
	if (!ctx->perf_attrs.budget_bp || budget->slowdown <= DAMON_PERF_FULL_SPEED)
		return damon_perf_rate(&event->attr);
	rate = damon_perf_slow_rate(&event->attr, budget->slowdown);
	return event->attr.freq ? rate : round_up(rate, damon_perf_align(set));
}

/* Runs @event at the rate that it is to have now. */
void damon_perf_budget_run(struct damon_ctx *ctx, struct damon_perf_event *event)
{
	struct damon_perf_budget *budget = damon_source_state(ctx);
	struct damon_perf_wish wish = { DAMON_PERF_STEERED, budget->goal.interrupts };
	u64 rate = damon_perf_budget_rate(ctx, event);

	if (!damon_perf_follows(event))
		wish.kind = rate == damon_perf_rate(&event->attr) ? DAMON_PERF_EXACT :
								    DAMON_PERF_SLOWED;
	damon_perf_pace_feed(damon_perf_feed_of(event), rate, wish);
}

/* Without schemes, the samples are for whoever reads the results. */
static u32 damon_perf_enough_period(struct damon_ctx *ctx)
{
	u32 period = list_empty(&ctx->schemes) ? 0 : U32_MAX;
	struct damos *s;

	damon_for_each_scheme(s, ctx)
		period = min(period, s->enough_period);
	return period;
}

static struct damon_goal_terms damon_perf_terms(struct damon_ctx *ctx)
{
	struct damon_perf_budget *budget = damon_source_state(ctx);

	return (struct damon_goal_terms) {
		.attrs = &ctx->perf_attrs,
		.nr_cpus = num_online_cpus(),
		.perf_limit = damon_perf_limit(),
		.slowdown = budget->slowdown,
		.enough_period = damon_perf_enough_period(ctx),
	};
}

/* Returns the events whose samples the driver has dropped in this step, and counts those. */
static u64 damon_perf_dropped(struct damon_perf_feed *pf, int cpu, struct damon_perf_usage *usage)
{
	struct damon_perf_tally *tally = &per_cpu_ptr(damon_perf_rings(pf), cpu)->tally;
	struct perf_event *counter;
	s64 events;

	guard(damon_perf_set)(pf->set);

	counter = per_cpu_ptr(pf->set->counters, cpu)->event;
	if (!counter)
		return 0;
	/* The count moves at each interrupt, so it needs no IPI.  A new counter's steps back. */
	events = local64_read(&counter->count) - local64_read(&tally->events) - tally->dropped_seen;
	tally->dropped_seen += events;
	events = max(events, 0);
	/* Any recent period will do. */
	usage->nr_unseen += div64_u64(events, data_race(counter->hw.last_period) ?: 1);
	return events;
}

/* Adds what one counter of an event that follows the goal did in this step. */
static void damon_perf_add_load(struct damon_perf_feed *pf, int cpu, u64 dropped,
				struct damon_perf_usage *usage, struct damon_goal_load *load)
{
	struct damon_perf_tally *tally = &per_cpu_ptr(damon_perf_rings(pf), cpu)->tally;
	struct damon_pace_cpu *pace = &per_cpu_ptr(pf->set->counters, cpu)->pacer.pace;
	u64 total = local64_read(&tally->events), events = total - tally->events_seen + dropped;

	tally->events_seen = total;
	usage->usable_events += local64_read(&tally->usable_events);
	/* A clock fires whether or not it is let into the handler. */
	if (damon_perf_is_clock(pf->set) && pf->set->pace.period && cpu_online(cpu)) {
		events = damon_pace_clock_load(pace, load->ns);
		if (pf->set->attr.exclude_kernel)
			usage->nr_unseen += div_u64(load->ns * (DAMON_PACE_BUSY - pace->busy) /
						    DAMON_PACE_BUSY,
						    READ_ONCE(pace->mean) ?: U32_MAX);
	}
	load->events += events;
	load->busiest = max(load->busiest, events);
}

/* Ends a step: brings @budget->step up to date, and returns what happened since. */
static struct damon_goal_load damon_perf_measure(struct damon_ctx *ctx,
						 struct damon_perf_budget *budget)
{
	struct damon_perf_usage before = budget->step, *usage = &budget->step;
	struct damon_goal_load load = {};
	struct damon_perf_event *event;
	int cpu;

	*usage = (struct damon_perf_usage) {
		.now_ns = ktime_get_ns(),
		.kdamond_ns = task_sched_runtime(current),
		.own_ns = ctx->sampling_ns,
		.nr_unseen = before.nr_unseen,
	};
	if (ctx->sampling_since)
		usage->own_ns += usage->kdamond_ns - ctx->sampling_since;
	load.ns = usage->now_ns - before.now_ns;

	damon_for_each_perf_event(event, ctx) {
		struct damon_perf_feed *pf = damon_perf_feed_of(event);
		bool drops = damon_perf_drops(pf->set);

		usage->nr_credited += pf->feed.drained.nr_credited;
		for_each_cpu(cpu, &pf->feed.attr.cpus) {
			struct damon_perf_ring *own = per_cpu_ptr(damon_perf_rings(pf), cpu);
			u64 dropped = drops ? damon_perf_dropped(pf, cpu, usage) : 0;

			usage->handler_ns += local64_read(&own->handler_ns);
			usage->nr_interrupts += local64_read(&own->nr_interrupts);
			usage->nr_usable += local64_read(&own->tally.nr_usable);
			if (damon_perf_follows(event))
				damon_perf_add_load(pf, cpu, dropped, usage, &load);
		}
	}
	load.nr_usable = usage->nr_usable - before.nr_usable;
	load.usable_events = usage->usable_events - before.usable_events;
	return load;
}

/* Returns the period to begin with, or zero if the goal's events all run already. */
static u64 damon_perf_first_period(struct damon_ctx *ctx, const struct damon_goal_terms *terms)
{
	struct damon_perf_event *event;
	u64 period = 0;

	damon_for_each_perf_event(event, ctx) {
		struct damon_perf_feed *pf = damon_perf_feed_of(event);

		if (!damon_perf_follows(event) || (pf->rate && pf->wish.kind == DAMON_PERF_STEERED))
			continue;
		period = max(period, event->attr.sample_period);
		if (damon_perf_is_clock(pf->set))
			period = max(period, div_u64((u64)terms->nr_cpus * NSEC_PER_SEC,
						     damon_goal_rate(terms)));
	}
	return period;
}

/* Begins a step and a window, since the totals of another plan do not compare. */
void damon_perf_budget_start(struct damon_ctx *ctx)
{
	struct damon_perf_budget *budget = damon_source_state(ctx);
	struct damon_goal_terms terms = damon_perf_terms(ctx);
	u64 period = damon_perf_first_period(ctx, &terms);
	struct damon_perf_event *event;
	bool limited;

	budget->has_goal = false;
	damon_for_each_perf_event(event, ctx)
		budget->has_goal |= damon_perf_follows(event);
	limited = budget->has_goal ? damon_goal_budget(&terms) : ctx->perf_attrs.budget_bp;
	if (!limited || !budget->slowdown) {
		budget->slowdown = DAMON_PERF_FULL_SPEED;
		budget->starved = false;
	}
	terms.slowdown = budget->slowdown;
	if (period)
		damon_goal_start(&budget->goal, &terms, period);
	if (!budget->has_goal)
		budget->goal.rates.goal = 0;
	else if (!budget->goal.rates.goal)
		budget->goal.rates.goal = budget->goal.interrupts;
	ctx->perf_rates = budget->goal.rates;

	damon_for_each_perf_event(event, ctx)
		WRITE_ONCE(damon_perf_feed_of(event)->timed, limited);
	damon_perf_measure(ctx, budget);
	budget->last = budget->step;
}

/* Returns false if other contexts keep all our counters faster than we ask. */
static bool damon_perf_sets_the_pace(struct damon_ctx *ctx)
{
	struct damon_perf_event *event;

	damon_for_each_perf_event(event, ctx) {
		struct damon_perf_feed *pf = damon_perf_feed_of(event);

		if (pf->set->attr.sample_period == pf->rate)
			return true;
	}
	return false;
}

/* Ends a window: sets the overhead, and from that the slowdown. */
static void damon_perf_judge_cost(struct damon_ctx *ctx, struct damon_perf_budget *budget)
{
	struct damon_perf_usage *last = &budget->last, *now = &budget->step;
	struct damon_goal_terms terms = damon_perf_terms(ctx);
	u64 window_ns = now->now_ns - last->now_ns;
	u64 nr = now->nr_interrupts - last->nr_interrupts + now->nr_unseen - last->nr_unseen;
	u64 ns = now->handler_ns - last->handler_ns + nr * ctx->perf_attrs.interrupt_ns;
	u64 kdamond_ns = now->kdamond_ns - last->kdamond_ns, cost_bp, per_sec;
	u32 slowdown;

	ctx->perf_overhead_bp = mul_u64_u64_div_u64(ns + kdamond_ns, 10000, window_ns);
	/* The default budget is for sampling alone: a slow scheme is to cost no samples. */
	if (!ctx->perf_attrs.budget_bp)
		ns += now->own_ns - last->own_ns;
	/* Or the cost of the page table check would keep us starved for good. */
	else if (!budget->starved)
		ns += kdamond_ns;
	cost_bp = mul_u64_u64_div_u64(ns, 10000, window_ns);
	per_sec = div64_u64(nr * NSEC_PER_SEC, window_ns);

	budget->starved = budget->slowdown > DAMON_PERF_FULL_SPEED &&
			  div64_u64((now->nr_credited - last->nr_credited) * NSEC_PER_SEC,
				    window_ns) < DAMON_PERF_MIN_RATE / 4;

	if (budget->has_goal)
		slowdown = damon_goal_slowdown(&terms, cost_bp, per_sec);
	else
		slowdown = damon_perf_budget_next(budget->slowdown, cost_bp,
						  ctx->perf_attrs.budget_bp, per_sec);
	/* Braking to no effect would leave us nearly stopped when the others go. */
	if (slowdown < budget->slowdown || damon_perf_sets_the_pace(ctx))
		budget->slowdown = slowdown;
	*last = *now;
}

/* Sets the rates for the next step, if it is time.  Returns true if @ctx is starved. */
bool damon_perf_budget_check(struct damon_ctx *ctx)
{
	struct damon_perf_budget *budget = damon_source_state(ctx);
	struct damon_perf_event *event;
	struct damon_goal_terms terms;
	struct damon_goal_load load;

	if (ktime_get_ns() - budget->step.now_ns < DAMON_GOAL_STEP_NS)
		return budget->starved;
	load = damon_perf_measure(ctx, budget);
	damon_goal_add(&budget->goal, &load);
	if (budget->step.now_ns - budget->last.now_ns >= DAMON_GOAL_BUDGET_NS)
		damon_perf_judge_cost(ctx, budget);

	terms = damon_perf_terms(ctx);
	if (budget->has_goal)
		damon_goal_steer(&budget->goal, &terms);
	ctx->perf_rates = budget->goal.rates;
	damon_for_each_perf_event(event, ctx)
		damon_perf_budget_run(ctx, event);
	return budget->starved;
}
