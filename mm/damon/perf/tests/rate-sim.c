// SPDX-License-Identifier: GPL-2.0
/* A simulated machine.  It stands in for perf, budget.c and period.c, and models the costs. */

#include <linux/jiffies.h>
#include <linux/slab.h>

#include "rate-sim.h"

#define STEP_MS		100

/* The costs, in nanoseconds.  An interrupt's own is DAMON_PERF_INTERRUPT_NS. */
#define HANDLER_NS	400
#define ACCOUNT_NS	2500	/* kdamond's, for a usable sample. */
#define WAKE_NS		3000	/* Its own for each millisecond, whatever the samples. */
#define LOOK_NS		400	/* For each CPU in each step: four cache misses. */
#define RESTART_NS	4000	/* It waits for an IPI. */

KUNIT_DEFINE_ACTION_WRAPPER(rate_sim_free, kvfree, const void *);

static u32 rate_sim_draw(struct rate_sim *sim, u32 mean)
{
	return damon_pace_draw(&sim->pace, mean, prandom_u32_state(&sim->rnd));
}

static void rate_sim_reload(struct rate_sim *sim, struct rate_sim_cpu *c)
{
	c->running = sim->exact_period ?: c->next;
	c->left = c->running;
}

static void rate_sim_set_pace(struct rate_sim *sim)
{
	damon_pace_set(&sim->pace, max(sim->goal.period, 2 * sim->pace.least),
		       DAMON_GOAL_MAX_PERIOD, sim->goal.interrupts, sim->terms.perf_limit);
}

struct rate_sim *rate_sim_new(struct kunit *test, unsigned int nr_cpus, u32 goal, bool clock)
{
	struct rate_sim *sim = kvzalloc(struct_size(sim, cpus, nr_cpus), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, sim);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, rate_sim_free, sim), 0);
	sim->attrs.rate_goal = goal;
	sim->attrs.interrupt_ns = DAMON_PERF_INTERRUPT_NS;
	sim->terms.attrs = &sim->attrs;
	sim->terms.nr_cpus = nr_cpus;
	sim->terms.perf_limit = 100000;
	sim->terms.slowdown = DAMON_PERF_FULL_SPEED;
	sim->usable_percent = 100;
	sim->pace.clock = clock;
	sim->pace.repeats = clock;
	sim->pace.least = clock ? 10000 : 2;
	sim->pace.align = 1;
	sim->reloads_late = clock;
	prandom_seed_state(&sim->rnd, 1);

	damon_goal_start(&sim->goal, &sim->terms, !clock ? 16384 :
			 div_u64((u64)nr_cpus * NSEC_PER_SEC, damon_goal_rate(&sim->terms)));
	rate_sim_set_pace(sim);
	for (struct rate_sim_cpu *c = sim->cpus; c < rate_sim_end(sim); c++) {
		prandom_seed_state(&c->pace.rnd, prandom_u32_state(&sim->rnd));
		damon_pace_restart(&c->pace, sim->goal.period);
		c->next = sim->goal.period;
		rate_sim_reload(sim, c);
	}
	return sim;
}

static void rate_sim_spend(struct rate_sim *sim, u64 ns, bool in_kdamond)
{
	sim->window_ns += ns;
	sim->total.cost_ns += ns;
	sim->total.kdamond_ns += in_kdamond ? ns : 0;
}

static bool rate_sim_chance(struct rate_sim *sim, u64 part, u32 whole)
{
	return reciprocal_scale(prandom_u32_state(&sim->rnd), whole) < part;
}

static void rate_sim_handler(struct rate_sim *sim, struct rate_sim_cpu *c, u32 weight, u64 now)
{
	u32 phase, load;

	div_u64_rem(now, TICK_NSEC, &phase);
	c->throttled = ++c->nr_in_tick >= DIV_ROUND_UP(sim->terms.perf_limit, HZ);
	sim->total.throttles += c->throttled;
	if (!sim->exact_period) {
		weight = damon_pace_sample(&sim->pace, &c->pace, weight, now);
		c->next = c->pace.drawn;
	}
	weight = damon_pace_make_up(&c->pace, weight, now, c->throttled ? TICK_NSEC - phase : 0);
	load = sim->pace.clock ? damon_pace_braked(&sim->pace, &c->pace, now) : weight;

	rate_sim_spend(sim, HANDLER_NS, false);
	c->weight += weight;
	c->step_events += load;
	if (rate_sim_chance(sim, sim->usable_percent, 100)) {
		rate_sim_spend(sim, ACCOUNT_NS, true);
		sim->step.usable_events += load;
		sim->step.nr_usable++;
		sim->total.usable++;
	}
}

/* Runs one CPU for a millisecond. */
static void rate_sim_cpu(struct rate_sim *sim, struct rate_sim_cpu *c)
{
	u64 events = sim->pace.clock ? NSEC_PER_MSEC : c->load, done = 0;

	c->events += c->load;
	while (!c->throttled && events - done >= c->left) {
		u32 period = c->running;

		done += c->left;
		c->nr_interrupts++;
		sim->total.interrupts++;
		sim->window_interrupts++;
		rate_sim_spend(sim, DAMON_PERF_INTERRUPT_NS, false);
		rate_sim_reload(sim, c);
		/* A clock's samples of the kernel are excluded. */
		if (!sim->pace.clock || rate_sim_chance(sim, c->load, NSEC_PER_MSEC))
			rate_sim_handler(sim, c, period,
					 sim->now + div64_u64(done * (NSEC_PER_MSEC - 1), events));
		if (sim->reloads_late)
			rate_sim_reload(sim, c);
	}
	if (!c->throttled)
		c->left -= events - done;
}

static void rate_sim_steer(struct rate_sim *sim)
{
	sim->step.ns = STEP_MS * NSEC_PER_MSEC;
	for (struct rate_sim_cpu *c = sim->cpus; c < rate_sim_end(sim); c++) {
		if (sim->pace.clock) {
			damon_pace_note_work(&c->pace, c->load, NSEC_PER_MSEC);
			c->step_events = damon_pace_clock_load(&c->pace, sim->step.ns);
		}
		sim->step.events += c->step_events;
		sim->step.busiest = max(sim->step.busiest, c->step_events);
		c->step_events = 0;
		rate_sim_spend(sim, LOOK_NS, true);
	}
	damon_goal_add(&sim->goal, &sim->step);
	sim->step = (struct damon_goal_load){};

	if (div_u64(sim->now, DAMON_GOAL_BUDGET_NS) * DAMON_GOAL_BUDGET_NS == sim->now) {
		u64 bp = div_u64(sim->window_ns * 10000, DAMON_GOAL_BUDGET_NS);
		u64 per_sec = div_u64(sim->window_interrupts * NSEC_PER_SEC, DAMON_GOAL_BUDGET_NS);

		sim->terms.slowdown = damon_goal_slowdown(&sim->terms, bp, per_sec);
		sim->window_ns = 0;
		sim->window_interrupts = 0;
	}
	damon_goal_steer(&sim->goal, &sim->terms);
	rate_sim_set_pace(sim);

	for (struct rate_sim_cpu *c = sim->cpus; c < rate_sim_end(sim); c++) {
		u32 mean = damon_pace_stale(&sim->pace, &c->pace, !c->load, sim->now);

		if (!mean)
			continue;
		c->next = rate_sim_draw(sim, mean);
		rate_sim_reload(sim, c);
		damon_pace_restart(&c->pace, mean);
		if (!sim->pace.clock)
			c->next = rate_sim_draw(sim, mean);
		sim->total.restarts++;
		rate_sim_spend(sim, RESTART_NS, true);
	}
}

struct rate_sim_result rate_sim_run(struct rate_sim *sim, unsigned int ms)
{
	struct rate_sim_result *t = &sim->total;
	u64 *sums[] = { &t->usable, &t->interrupts, &t->restarts, &t->throttles, &t->cost_ns,
			&t->kdamond_ns };

	*t = (struct rate_sim_result){ .least_period = U32_MAX };
	for (struct rate_sim_cpu *c = sim->cpus; c < rate_sim_end(sim); c++) {
		c->events = 0;
		c->weight = 0;
		c->nr_interrupts = 0;
	}
	for (unsigned int i = 0; i < ms; i++) {
		u32 phase;

		div_u64_rem(sim->now, TICK_NSEC, &phase);
		for (struct rate_sim_cpu *c = sim->cpus; c < rate_sim_end(sim); c++) {
			if (phase < NSEC_PER_MSEC) {
				c->nr_in_tick = 0;
				c->throttled = false;
			}
			rate_sim_cpu(sim, c);
		}
		rate_sim_spend(sim, WAKE_NS, true);
		sim->now += NSEC_PER_MSEC;
		div_u64_rem(sim->now, STEP_MS * NSEC_PER_MSEC, &phase);
		if (!phase && !sim->exact_period)
			rate_sim_steer(sim);
		t->least_period = min(t->least_period, sim->goal.period);
		t->most_period = max(t->most_period, sim->goal.period);
		cond_resched();
	}
	for (int i = 0; i < ARRAY_SIZE(sums); i++)
		*sums[i] = div_u64(*sums[i] * MSEC_PER_SEC, ms);
	return *t;
}
