// SPDX-License-Identifier: GPL-2.0
/*
 * Telling too few samples from cold memory.
 *
 * Sound counters at too low a rate leave a busy target all cold.  So count the
 * samples that are taken while a target runs, with an address or not, in windows
 * that last until the targets have run long enough to deserve some.  At a high
 * rate, few samples only mean that the event is rare, and that is no fault.
 */

#include <linux/kernel_stat.h>
#include <linux/sched/cputime.h>

#include "health.h"

/* A window lasts for at least a second and this much user time, and needs so many samples. */
#define DAMON_PERF_WINDOW_USER_NS	(500 * NSEC_PER_MSEC)
#define DAMON_PERF_MIN_SAMPLES		25
/* Less user time than this in a second is idle. */
#define DAMON_PERF_IDLE_NS		(10 * NSEC_PER_MSEC)
/* The rates that are high. */
#define DAMON_PERF_HIGH_FREQ		50
#define DAMON_PERF_SHORT_PERIOD		BIT(18)

void damon_perf_supply_count(const struct damon_perf_sample *sample)
{
	const struct damon_feed *feed = &sample->pf->feed;

	if (sample->hidden)
		return;
	/* A guest's samples say nothing about its host process's addresses. */
	if (feed->physical ||
	    (current->mm && !perf_guest_state() && damon_feed_wants(feed, current->mm)))
		local64_inc(&this_cpu_ptr(damon_perf_rings(sample->pf))->nr_on_target);
}

static struct damon_perf_supply *damon_perf_supply_of(struct damon_ctx *ctx)
{
	struct damon_perf_event *first = list_first_entry(&ctx->perf_events, typeof(*first), list);

	return &damon_perf_feed_of(first)->supply;
}

static bool damon_perf_any_slow(struct damon_ctx *ctx)
{
	struct damon_perf_event *event;

	damon_for_each_perf_event(event, ctx) {
		const struct perf_event_attr *attr = &damon_perf_feed_of(event)->set->attr;

		/* Time is no rare event, so a clock owes samples at any rate. */
		if (attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK)
			return true;
		if (attr->freq ? attr->sample_freq < DAMON_PERF_HIGH_FREQ :
				 attr->sample_period > DAMON_PERF_SHORT_PERIOD)
			return true;
	}
	return false;
}

static u64 damon_perf_nr_on_target(struct damon_ctx *ctx)
{
	struct damon_perf_event *event;
	u64 sum = 0;
	int cpu;

	damon_for_each_perf_event(event, ctx) {
		struct damon_perf_feed *pf = damon_perf_feed_of(event);

		for_each_cpu(cpu, &pf->feed.attr.cpus)
			sum += local64_read(&per_cpu_ptr(damon_perf_rings(pf), cpu)->nr_on_target);
	}
	return sum;
}

/* That of their virtual machines included. */
static u64 damon_perf_targets_user_ns(struct damon_ctx *ctx)
{
	struct task_cputime times;
	struct task_struct *task;
	struct damon_target *t;
	u64 sum = 0;
	int cpu;

	if (!damon_target_has_pid(ctx)) {
		for_each_possible_cpu(cpu)
			sum += kcpustat_field(CPUTIME_USER, cpu) +
			       kcpustat_field(CPUTIME_NICE, cpu);
		return sum;
	}
	damon_for_each_target(t, ctx) {
		guard(rcu)();
		task = pid_task(t->pid, PIDTYPE_PID);
		if (!task)
			continue;
		thread_group_cputime(task, &times);
		sum += times.utime;
	}
	return sum;
}

/* For a feed that is about to run: the time before could have no samples. */
void damon_perf_supply_restart(struct damon_ctx *ctx)
{
	damon_perf_supply_of(ctx)->open = false;
}

static void damon_perf_supply_look(struct damon_ctx *ctx, struct damon_perf_supply *supply)
{
	u64 nr_samples = damon_perf_nr_on_target(ctx), user_ns = damon_perf_targets_user_ns(ctx);
	/* The totals fall when an event or a target goes. */
	bool valid = supply->open && nr_samples >= supply->nr_samples &&
		     user_ns >= supply->last_user_ns;

	if (valid)
		supply->busy = user_ns - supply->last_user_ns >= DAMON_PERF_IDLE_NS;
	supply->last_user_ns = user_ns;
	supply->next_look = jiffies + HZ;
	if (valid) {
		/* Twice as many end the state, so that it does not flap. */
		u64 enough = DAMON_PERF_MIN_SAMPLES * (supply->scarce ? 2 : 1);
		bool few = nr_samples - supply->nr_samples < enough;

		if (few && user_ns - supply->user_ns < DAMON_PERF_WINDOW_USER_NS)
			return;
		supply->scarce = few;
	}
	supply->nr_samples = nr_samples;
	supply->user_ns = user_ns;
	supply->open = true;
}

/*
 * Returns true if page tables must help, which lasts through the targets' pauses.
 * @starved says that the budget has left few samples, whatever the rate.
 */
bool damon_perf_supply_check(struct damon_ctx *ctx, bool starved)
{
	struct damon_perf_supply *supply = damon_perf_supply_of(ctx);

	if (!starved && !damon_perf_any_slow(ctx))
		*supply = (struct damon_perf_supply){};
	else if (!supply->open || time_after_eq(jiffies, supply->next_look))
		damon_perf_supply_look(ctx, supply);
	return starved || supply->scarce;
}

/* Sets the error of @event, unless it has a worse one.  Its first words are ABI. */
void damon_perf_supply_describe(struct damon_ctx *ctx, struct damon_perf_event *event)
{
	struct damon_perf_supply *supply = damon_perf_supply_of(ctx);

	if (supply->scarce && supply->busy && !event->error[0])
		damon_event_fail(event, -ENODATA,
				 "too few samples of a busy target; raise the rate or the budget (checking page tables too)");
}
