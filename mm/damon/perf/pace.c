// SPDX-License-Identifier: GPL-2.0
/*
 * The period of each sample, and its weight.
 *
 * Each period is drawn from an exponential distribution, and its sample weighs
 * the mean.  Then every event has the chance 1 / mean of being sampled, whatever
 * came before.  So no loop can keep step with the samples, and a restart that
 * throws the running period away takes nothing from a CPU that samples rarely.
 *
 * The handler draws the next period, so a new mean needs no IPI, unless the
 * running period is far too long.  It also brakes a surge before kdamond looks:
 * each sample pushes a due time ahead, and for each step by which that leads
 * the clock, beyond some slack, the mean doubles.  One brake is common to all
 * CPUs and holds them to twice the goal.  Another keeps each under perf's limit.
 *
 * Clocks and IBS repeat one period for as long as their samples are excluded, so
 * then the periods only jitter.  A clock fires on idle CPUs, so there it is slowed.
 */

#include <linux/int_log.h>
#include <linux/jiffies.h>

#include "pace.h"

/* The brakes count in 128 ns, so that 32 bits do. */
#define PACE_TIME(ns)		((u32)((u64)(ns) >> 7))
#define PACE_ALL_SLACK		PACE_TIME(250 * NSEC_PER_MSEC)
#define PACE_ALL_STEP		PACE_TIME(16 * NSEC_PER_MSEC)
/* The slack and the step of a CPU's own brake, in samples. */
#define PACE_CPU_STEP		8
#define PACE_MAX_STEPS		24

/* The clock of a CPU that works less than this is slowed in proportion, up to this period. */
#define PACE_QUIET		(DAMON_PACE_BUSY / 8)
#define PACE_IDLE_NS		(250 * NSEC_PER_MSEC)
/* The sample that finds an idle CPU at work must not outweigh all others. */
#define PACE_MAX_WEIGHT		PACE_QUIET

/* An idle CPU is woken for a restart only if its period is this many times too long. */
#define PACE_IDLE_STALE		16

/* Samples that are this many gaps apart have had a pause between them. */
#define PACE_PAUSE		8

/* @interrupts a second are expected of all CPUs, or it is zero and there are no brakes. */
void damon_pace_set(struct damon_pace *pace, u32 period, u32 ceiling, u32 interrupts,
		    u32 perf_limit)
{
	/* A sample that costs more than a step would overshoot. */
	u32 all = clamp(PACE_TIME(NSEC_PER_SEC / 2) / (interrupts ?: 1), 1, PACE_ALL_STEP);
	u32 cpu = max(PACE_TIME(NSEC_PER_SEC) * 4 / 3 / perf_limit, 1);

	WRITE_ONCE(pace->all_cost, interrupts ? all : 0);
	WRITE_ONCE(pace->cpu_cost, interrupts ? cpu : 0);
	WRITE_ONCE(pace->ceiling, ceiling);
	/* Pairs with the acquire in the handler, which must see the PMU's terms. */
	smp_store_release(&pace->period, period);
}

/* Returns how far @due is ahead.  One that is too far ahead is so old that it has wrapped. */
static u32 pace_lead(u32 due, u32 now, u32 slack, u32 step)
{
	return due - now <= 2 * (slack + PACE_MAX_STEPS * step) ? due - now : 0;
}

static u32 pace_steps(u32 due, u32 now, u32 slack, u32 step)
{
	u32 lead = pace_lead(due, now, slack, step);

	return lead > slack ? min((lead - slack) / step + 1, PACE_MAX_STEPS) : 0;
}

static void pace_charge(struct damon_pace *pace, struct damon_pace_cpu *c, u32 now)
{
	u32 cost = READ_ONCE(pace->cpu_cost), step = cost * PACE_CPU_STEP;
	u32 lead = pace_lead(c->due, now, step, step);

	if (!cost)
		return;
	WRITE_ONCE(c->due, now + min(lead + cost, PACE_MAX_STEPS * step));

	cost = READ_ONCE(pace->all_cost);
	lead = pace_lead(atomic_read(&pace->due), now, PACE_ALL_SLACK, PACE_ALL_STEP);
	if (!lead)
		atomic_set(&pace->due, now + cost);
	else if (lead < PACE_ALL_SLACK + PACE_MAX_STEPS * PACE_ALL_STEP)
		atomic_add(cost, &pace->due);
}

/* Returns the mean that the brakes leave a busy CPU. */
u32 damon_pace_braked(const struct damon_pace *pace, const struct damon_pace_cpu *c, u64 now_ns)
{
	u32 now = PACE_TIME(now_ns), step = READ_ONCE(pace->cpu_cost) * PACE_CPU_STEP;
	u64 mean = max(READ_ONCE(pace->period), 2 * pace->least);

	if (step)
		mean <<= max(pace_steps(atomic_read(&pace->due), now, PACE_ALL_SLACK,
					PACE_ALL_STEP),
			     pace_steps(READ_ONCE(c->due), now, step, step));
	return max(min(mean, READ_ONCE(pace->ceiling)), 2 * pace->least);
}

static u32 pace_mean(const struct damon_pace *pace, const struct damon_pace_cpu *c, u32 braked)
{
	u32 busy = READ_ONCE(c->busy), most = min_t(u32, PACE_IDLE_NS, READ_ONCE(pace->ceiling));

	if (!pace->clock || busy >= PACE_QUIET || braked >= most)
		return braked;
	return busy ? min(div_u64((u64)braked * PACE_QUIET, busy), most) : most;
}

/* Returns a period that the PMU takes, for a @mean of at least twice its least. */
u32 damon_pace_draw(const struct damon_pace *pace, u32 mean, u32 random)
{
	u64 log2, ln;

	if (pace->repeats)
		return round_down(mean - mean / 8 + reciprocal_scale(random, mean / 4),
				  pace->align);
	/* -ln(random / 2^32), with 24 bits of fraction. */
	log2 = (32 << 24) - intlog2(random | 1);
	ln = log2 * 45426 >> 16;
	/* Rounded to the nearest, so that short periods keep their mean. */
	ln = pace->least + ((ln * (mean - pace->least) + (pace->align << 23)) >> 24);
	return round_down((u32)min(ln, U32_MAX), pace->align);
}

/* The counter is about to run with periods of @mean that its handler has not drawn. */
void damon_pace_restart(struct damon_pace_cpu *c, u32 mean)
{
	WRITE_ONCE(c->mean, mean);
	WRITE_ONCE(c->mean_before, mean);
}

/* Returns the weight of a sample that ended @period, and leaves a new period in @c->drawn. */
u32 damon_pace_sample(struct damon_pace *pace, struct damon_pace_cpu *c, u32 period, u64 now_ns)
{
	u32 last = READ_ONCE(c->mean), braked, mean, weight;

	pace_charge(pace, c, PACE_TIME(now_ns));
	braked = damon_pace_braked(pace, c, now_ns);
	mean = pace_mean(pace, c, braked);

	/* Most drivers have begun the next period by now, so a draw waits for one sample. */
	if (pace->repeats)
		weight = min((u64)period, (u64)braked * PACE_MAX_WEIGHT);
	else
		weight = period == c->drawn ? last : READ_ONCE(c->mean_before);

	WRITE_ONCE(c->mean_before, pace->repeats || period == c->drawn ? mean : last);
	WRITE_ONCE(c->mean, mean);
	c->drawn = damon_pace_draw(pace, mean, prandom_u32_state(&c->rnd));
	return weight;
}

/* Returns the mean to restart a counter with, or zero if it can be left to its handler. */
u32 damon_pace_stale(const struct damon_pace *pace, const struct damon_pace_cpu *c, bool idle,
		     u64 now_ns)
{
	u64 mean = pace_mean(pace, c, damon_pace_braked(pace, c, now_ns));
	u64 running = max(READ_ONCE(c->mean), READ_ONCE(c->mean_before));

	if (pace->repeats)
		return running > 2 * mean || mean > 2 * running ? mean : 0;
	return running > (idle ? PACE_IDLE_STALE * mean : mean + mean / 4) ? mean : 0;
}

/* A clock's CPU has worked for @work_ns of @ns.  A rise counts at once. */
void damon_pace_note_work(struct damon_pace_cpu *c, u64 work_ns, u64 ns)
{
	u32 now = DIV64_U64_ROUND_UP(min(work_ns, ns) * DAMON_PACE_BUSY, ns);

	WRITE_ONCE(c->busy, max(now, c->busy * 3 / 4));
}

/* Returns the part of @ns for which a clock fires as if at the common period. */
u64 damon_pace_clock_load(const struct damon_pace_cpu *c, u64 ns)
{
	return ns * min(c->busy, PACE_QUIET) / PACE_QUIET;
}

static void pace_note_gap(struct damon_pace_cpu *c, u64 ns)
{
	u64 gap = c->gap_ns ?: TICK_NSEC;

	c->gap_ns = clamp((7 * gap + min(ns, PACE_PAUSE * gap)) / 8, 8, NSEC_PER_SEC);
}

/*
 * Perf stops a counter that samples too often, until the next tick.  The events
 * went on meanwhile, at the pace that they had before, so the next samples stand
 * for them too.  Returns @weight with its part of those.
 *
 * @stop_ns is zero, or the time until the next tick if this sample is throttled.
 */
u32 damon_pace_make_up(struct damon_pace_cpu *c, u32 weight, u64 now_ns, u32 stop_ns)
{
	u64 ns = now_ns - c->last_ns, stopped, part;

	if (!c->stop_ns) {
		pace_note_gap(c, ns);
	} else {
		/* Ticks may be skewed, so @stop_ns serves only where no gap can be seen. */
		if (c->burst > 1) {
			stopped = min(ns - min(ns, c->gap_ns), (u64)TICK_NSEC);
		} else {
			stopped = min(ns, c->stop_ns);
			pace_note_gap(c, ns - stopped);
		}
		c->owed += div_u64(weight * stopped, c->gap_ns);
		c->instalment = DIV_ROUND_UP_ULL(c->owed, c->burst);
	}
	/* Or they did not go on. */
	if (ns > TICK_NSEC + (u64)PACE_PAUSE * c->gap_ns)
		c->owed = 0;
	c->burst = c->stop_ns || ns > TICK_NSEC ? 1 : min(c->burst + 1, 1024);
	c->last_ns = now_ns;
	c->stop_ns = stop_ns;

	part = min(c->owed, c->instalment);
	c->owed -= part;
	return min(weight + part, U32_MAX);
}
