// SPDX-License-Identifier: GPL-2.0
/*
 * Pacing perf's counters, as pace.c explains.
 *
 * The handler sets the next period as perf's frequency mode does, by writing
 * hw.sample_period, which the driver reads when it reloads the counter.  Unlike
 * that mode, it needs no tick.
 */

#include <linux/hash.h>
#include <linux/kernel_stat.h>
#include <linux/random.h>
#include <linux/sched/clock.h>
#include <linux/tick.h>

#include "goal.h"
#include "health.h"

bool damon_perf_is_clock(const struct damon_perf_set *set)
{
	return set->attr.type == PERF_TYPE_SOFTWARE && set->attr.config <= PERF_COUNT_SW_TASK_CLOCK;
}

/* The other software events take no interrupt, and are never throttled. */
static bool damon_perf_interrupts(const struct damon_perf_set *set)
{
	return set->attr.type != PERF_TYPE_SOFTWARE || damon_perf_is_clock(set);
}

/* Returns the interrupts a second that perf allows a counter: at least one a tick. */
u32 damon_perf_limit(void)
{
	return max(READ_ONCE(sysctl_perf_event_sample_rate), HZ);
}

/* IBS takes only multiples of 16, from 144. */
u32 damon_perf_align(const struct damon_perf_set *set)
{
	return strstarts(set->pmu_name, "ibs_") ? 16 : 1;
}

/* Perf's timers take no less than 10 us, and x86's counters no less than 2. */
static u32 damon_perf_least(const struct damon_perf_set *set)
{
	if (damon_perf_is_clock(set))
		return 10 * NSEC_PER_USEC;
	/* Some of Intel's cores refuse a new counter with less, as after hotplug. */
	if (IS_ENABLED(CONFIG_X86) && strstarts(set->pmu_name, "cpu"))
		return set->attr.precise_ip == 3 ? 128 : 32;
	return damon_perf_align(set) > 1 ? 144 : 2;
}

/* Returns the nearest mean period that the counters of @set can have. */
u64 damon_perf_fit_period(const struct damon_perf_set *set, u32 period)
{
	/* These periods do not vary, and an odd one keeps step with fewer loops. */
	if (!damon_perf_interrupts(set))
		return period | 1;
	return round_up(max(period, 2 * damon_perf_least(set)), damon_perf_align(set));
}

static bool damon_perf_has_rate(const struct damon_perf_feed *pf)
{
	/* The feed may start or stop at any time. */
	return data_race(pf->rate);
}

/* Is @pf running, on counters that interrupt? */
static bool damon_perf_is_paced(const struct damon_perf_feed *pf)
{
	return damon_perf_has_rate(pf) && damon_perf_interrupts(pf->set);
}

/* The feeds of a set get each sample in turn. */
static bool damon_perf_comes_first(const struct damon_perf_feed *pf, int cpu)
{
	struct damon_perf_feed *other;

	list_for_each_entry_rcu(other, &pf->set->feeds, node) {
		if (damon_perf_has_rate(other) && cpumask_test_cpu(cpu, &other->feed.attr.cpus))
			return other == pf;
	}
	return false;
}

static bool damon_perf_knows(struct damon_perf_pacer *p, struct perf_event *counter)
{
	/* A period that is being changed is seen at the next sample. */
	u32 period = data_race(counter->attr.sample_period);

	return READ_ONCE(p->id) == (u32)counter->id && READ_ONCE(p->period) == period;
}

static void damon_perf_adopt(struct damon_perf_pacer *p, struct perf_event *counter, u32 period,
			     u32 mean)
{
	WRITE_ONCE(p->id, counter->id);
	WRITE_ONCE(p->period, period);
	damon_pace_restart(&p->pace, mean);
}

/* Returns the time for which perf has just stopped @counter, if it has. */
static u32 damon_perf_stopped(struct damon_perf_pacer *p, struct perf_event *counter)
{
	unsigned long tick = jiffies;
	u32 phase;

	if (unlikely(counter->hw.interrupts == U64_MAX)) {
		div_u64_rem(ktime_get_mono_fast_ns(), TICK_NSEC, &phase);
		return TICK_NSEC - phase;
	}
	/*
	 * Perf counts interrupts from one tick to the next.  With no tick it would reach
	 * its limit at any rate, and start the tick in order to end the throttling.
	 */
	if (p->tick != tick && tick_nohz_tick_stopped())
		counter->hw.interrupts = 0;
	p->tick = tick;
	return 0;
}

static void damon_perf_pace_counter(struct damon_pace *pace, struct damon_perf_pacer *p,
				    struct perf_event *counter, u32 weight)
{
	u64 now = local_clock();

	p->load = 0;
	/* Pairs with the release in damon_pace_set(). */
	if (smp_load_acquire(&pace->period)) {
		/* It is new, or has been given a period by another hand. */
		if (!damon_perf_knows(p, counter))
			damon_perf_adopt(p, counter, counter->attr.sample_period,
					 counter->attr.sample_period);
		if (!p->pace.drawn)
			prandom_seed_state(&p->pace.rnd, hash_64(counter->id ^ now, 32));
		weight = damon_pace_sample(pace, &p->pace, weight, now);
		WRITE_ONCE(counter->hw.sample_period, p->pace.drawn);
		/* A slowed clock gives as few samples as would a smaller load. */
		if (pace->clock)
			p->load = damon_pace_braked(pace, &p->pace, now);
	}
	p->weight = damon_pace_make_up(&p->pace, weight, now, damon_perf_stopped(p, counter));
}

/* Sets the counter's next period, and turns that of @sample into its weight. */
void damon_perf_pace_sample(struct damon_perf_sample *sample)
{
	struct damon_perf_set *set = sample->pf->set;
	struct damon_perf_pacer *p;

	if (!damon_perf_is_paced(sample->pf))
		return;
	p = &this_cpu_ptr(set->counters)->pacer;
	if (damon_perf_comes_first(sample->pf, smp_processor_id()))
		damon_perf_pace_counter(&set->pace, p, sample->counter, sample->report.period);
	sample->report.period = p->weight ?: sample->report.period;
}

/* Returns the events that @sample adds to the controller's load. */
u32 damon_perf_sample_load(const struct damon_perf_sample *sample)
{
	const struct damon_perf_set *set = sample->pf->set;

	if (!damon_perf_is_paced(sample->pf) || !damon_perf_is_clock(set))
		return sample->report.period;
	if (is_idle_task(current))
		return 0;
	return this_cpu_ptr(set->counters)->pacer.load ?: sample->report.period;
}

static void damon_perf_note_work(struct damon_perf_set *set, struct damon_perf_pacer *p, int cpu,
				 u64 now)
{
	u64 work_ns;

	if (p->work_at && now - p->work_at < DAMON_GOAL_STEP_NS)
		return;
	work_ns = kcpustat_field(CPUTIME_USER, cpu) + kcpustat_field(CPUTIME_NICE, cpu);
	if (!set->attr.exclude_kernel)
		work_ns += kcpustat_field(CPUTIME_SYSTEM, cpu);
	if (p->work_at)
		damon_pace_note_work(&p->pace, work_ns - min(p->work_ns, work_ns),
				     now - p->work_at);
	else
		damon_pace_note_work(&p->pace, !idle_cpu(cpu), 1);
	p->work_ns = work_ns;
	p->work_at = now;
}

/* Restarts the counters that would be long in taking up the mean by themselves. */
static void damon_perf_hasten(struct damon_perf_set *set)
{
	u64 now = local_clock(), mono = ktime_get_ns();
	struct damon_pace *pace = &set->pace;
	int cpu;

	for_each_cpu(cpu, &set->cpus) {
		struct damon_perf_counter *c = per_cpu_ptr(set->counters, cpu);
		struct damon_perf_pacer *p = &c->pacer;
		struct perf_event *counter = c->event;
		u32 mean, first;

		if (!counter)
			continue;
		if (!damon_perf_knows(p, counter))
			damon_perf_adopt(p, counter, counter->attr.sample_period,
					 counter->attr.sample_period);
		if (pace->clock)
			damon_perf_note_work(set, p, cpu, mono);
		mean = damon_pace_stale(pace, &p->pace, idle_cpu(cpu), now);
		if (!mean)
			continue;

		first = damon_pace_draw(pace, mean, get_random_u32());
		/* Some events take only certain periods.  The next look draws another. */
		if (perf_event_period(counter, first))
			continue;
		damon_perf_adopt(p, counter, first, mean);
		/* The same period twice would favour a short one. */
		if (!pace->repeats)
			WRITE_ONCE(counter->hw.sample_period,
				   damon_pace_draw(pace, mean, get_random_u32()));
	}
}

/* Gives the counters back the period of their set.  The IPI waits out a handler that draws. */
static void damon_perf_settle(struct damon_perf_set *set)
{
	int cpu;

	WRITE_ONCE(set->pace.period, 0);
	for_each_cpu(cpu, &set->cpus) {
		struct damon_perf_counter *c = per_cpu_ptr(set->counters, cpu);

		WRITE_ONCE(c->pacer.id, 0);
		if (c->event && perf_event_period(c->event, set->attr.sample_period))
			c->stale = true;
	}
	damon_perf_set_sync(set);
}

/* May the periods of @pf vary around its rate? */
static bool damon_perf_may_vary(const struct damon_perf_feed *pf)
{
	const struct damon_perf_set *set = pf->set;

	if (pf->wish.kind == DAMON_PERF_EXACT || set->attr.freq || !damon_perf_interrupts(set))
		return false;
	if (pf->wish.kind == DAMON_PERF_STEERED)
		return true;
	return !damon_perf_is_clock(set) && pf->rate >= 2 * damon_perf_least(set) &&
	       pf->rate <= DAMON_GOAL_MAX_PERIOD;
}

/* The fastest feed sets the pace, and no brake slows one that has a rate of its own. */
static void damon_perf_pace_set(struct damon_perf_set *set)
{
	struct damon_perf_feed *pf, *fastest = NULL;
	struct damon_pace *pace = &set->pace;
	u64 ceiling = DAMON_GOAL_MAX_PERIOD;
	u32 interrupts = 0;

	list_for_each_entry(pf, &set->feeds, node) {
		if (!fastest || pf->rate < fastest->rate)
			fastest = pf;
		if (pf->wish.kind == DAMON_PERF_STEERED)
			interrupts = max(interrupts, pf->wish.interrupts);
		else
			ceiling = min(ceiling, pf->rate);
	}
	if (!pace->period && !damon_perf_may_vary(fastest))
		return;

	guard(damon_perf_set)(set);

	set->attr.sample_period = fastest->rate;
	if (!damon_perf_may_vary(fastest)) {
		damon_perf_settle(set);
		return;
	}
	if (!pace->least) {
		pace->least = damon_perf_least(set);
		pace->align = damon_perf_align(set);
		pace->clock = damon_perf_is_clock(set);
		pace->repeats = pace->clock || damon_perf_drops(set);
	}
	damon_pace_set(pace, fastest->rate, ceiling, interrupts, damon_perf_limit());
	damon_perf_hasten(set);
}

/* With a new period, perf samples the next fault at once, and that would weigh a whole period. */
static void damon_perf_rewind(struct damon_perf_set *set)
{
	u32 period = min(set->attr.sample_period, U32_MAX);
	int cpu;

	guard(damon_perf_set)(set);

	for_each_cpu(cpu, &set->cpus) {
		struct perf_event *counter = per_cpu_ptr(set->counters, cpu)->event;

		if (counter)
			local64_set(&counter->hw.period_left, -1LL - get_random_u32_below(period));
	}
}

/* damon_perf_feed_run(), for a @rate that is not zero and may change often. */
void damon_perf_pace_feed(struct damon_perf_feed *pf, u64 rate, struct damon_perf_wish wish)
{
	struct damon_perf_set *set = pf->set;
	u64 old = set->attr.sample_period;

	lockdep_assert_held(&damon_perf_lock);

	pf->wish = wish;
	if (pf->rate && set->pace.period)
		WRITE_ONCE(pf->rate, rate);
	else
		damon_perf_feed_run(pf, rate);
	damon_perf_pace_set(set);
	if (!damon_perf_interrupts(set) && !set->attr.freq && set->attr.sample_period != old)
		damon_perf_rewind(set);
}
