// SPDX-License-Identifier: GPL-2.0
/*
 * DAMON Perf Samples: Telling a Blind Source from Cold Memory
 *
 * Perf tells nobody when a pinned counter loses its place or its PMU, and
 * hardware may stop with no error at all.  So kdamond looks, and while any
 * counter is faulty it lets no region cool, checks the page tables for new heat,
 * and tries new counters.
 */

#include <linux/kernel_stat.h>
#include <trace/events/damon.h>

#include "heat.h"
#include "perf-rules.h"
#include "perf-sampler.h"
#include "perf-source.h"

#define DAMON_PERF_RETRY_JIFFIES	HZ
/* User time without a sample after which the counter is read. */
#define DAMON_PERF_SILENCE_NS		(100 * NSEC_PER_MSEC)
/* Periods that may pass without a sample. */
#define DAMON_PERF_MAX_MISSED		8
/* Samples in a row that may lack an address. */
#define DAMON_PERF_MAX_UNUSABLE		256

/* The faults that only the samples show, beside the counter's own errors. */
#define DAMON_PERF_SILENT		(-ETIME)
#define DAMON_PERF_NO_ADDRESS		(-ENOMSG)

static u64 damon_perf_user_ns(int cpu)
{
	return kcpustat_field(CPUTIME_USER, cpu) + kcpustat_field(CPUTIME_NICE, cpu);
}

static void damon_perf_watch_restart(struct damon_perf_watch *w, int cpu)
{
	w->user_ns = damon_perf_user_ns(cpu);
	w->since = jiffies;
	w->counted = false;
}

/* Forgets the time that @event was disarmed for. */
void damon_perf_health_reset(struct damon_perf_event *event)
{
	struct damon_perf_listener *l = event->listener;
	int cpu;

	for_each_cpu(cpu, &l->attr.cpus)
		damon_perf_watch_restart(&per_cpu_ptr(l->pcpu, cpu)->watch, cpu);
}

/* A CPU gave no sample.  Its counter tells a rare event from a dead one. */
static void damon_perf_watch_silence(struct damon_perf_event *event,
				     struct damon_perf_watch *w, int cpu)
{
	struct damon_perf_listener *l = event->listener;
	struct perf_event *counter = per_cpu_ptr(l->source->counters, cpu)->event;
	u64 user_ns = damon_perf_user_ns(cpu), count, period, enabled, running;

	if (is_software_event(counter) || user_ns - w->user_ns < DAMON_PERF_SILENCE_NS)
		return;

	count = perf_event_read_value(counter, &enabled, &running);
	period = max3(READ_ONCE(counter->hw.sample_period),
		      READ_ONCE(counter->hw.last_period), 1);
	if (!w->counted || count < w->last_count)
		w->first_count = count;
	else if (div64_u64(count - w->first_count, period) >= DAMON_PERF_MAX_MISSED)
		w->fault = DAMON_PERF_SILENT;
	else if (count == w->last_count && l->steady && !event->attr.may_be_quiet)
		w->fault = DAMON_PERF_SILENT;

	w->last_count = count;
	w->counted = true;
	w->user_ns = user_ns;
	w->since = jiffies;
}

/* Judges a running counter by its samples.  Returns true if it gave any. */
static bool damon_perf_watch_samples(struct damon_perf_event *event,
				     struct damon_perf_cpu *c, int cpu)
{
	struct damon_perf_watch *w = &c->watch;
	struct damon_report_snapshot snap;
	s64 nr_usable;

	damon_report_ring_snapshot(&c->ring, &snap);
	if (snap.nr_samples == w->nr_seen) {
		damon_perf_watch_silence(event, w, cpu);
		return false;
	}
	w->nr_seen = snap.nr_samples;
	damon_perf_watch_restart(w, cpu);

	nr_usable = snap.nr_samples - snap.nr_dropped[DAMON_REPORT_UNUSABLE];
	nr_usable -= local64_read(&c->nr_kindless);
	if (nr_usable <= w->nr_usable) {
		if (snap.nr_samples - w->nr_samples >= DAMON_PERF_MAX_UNUSABLE)
			w->fault = DAMON_PERF_NO_ADDRESS;
		return false;
	}
	w->nr_usable = nr_usable;
	w->nr_samples = snap.nr_samples;
	w->fault = 0;
	return true;
}

static bool damon_perf_seen_in_samples(int fault)
{
	return fault == DAMON_PERF_SILENT || fault == DAMON_PERF_NO_ADDRESS;
}

/* Updates the fault of each CPU.  Returns true if any gave samples. */
static bool damon_perf_watch_cpus(struct damon_perf_event *event)
{
	struct damon_perf_listener *l = event->listener;
	bool delivers = false;
	int cpu;

	for_each_cpu(cpu, &l->attr.cpus) {
		struct damon_perf_cpu *c = per_cpu_ptr(l->pcpu, cpu);
		int status = damon_perf_counter_status(l->source, cpu);

		if (status == DAMON_PERF_RUNNING)
			status = damon_report_ring_alloc(&c->ring, cpu_to_node(cpu));
		if (status == DAMON_PERF_RUNNING) {
			if (!damon_perf_seen_in_samples(c->watch.fault))
				c->watch.fault = 0;
			delivers |= damon_perf_watch_samples(event, c, cpu);
			continue;
		}
		damon_perf_watch_restart(&c->watch, cpu);
		if (status != DAMON_PERF_PENDING)
			c->watch.fault = min(status, 0);
	}
	return delivers;
}

static void damon_perf_describe(struct damon_perf_event *event, int cpu, int fault)
{
	const char *why;

	if (fault == DAMON_PERF_SILENT)
		why = "no samples from a busy CPU; set may_be_quiet if the event is rare";
	else if (fault == DAMON_PERF_NO_ADDRESS)
		why = "the samples have no usable address; check the event, precise_ip and access";
	else if (fault == -ENODEV || fault == -ENOENT)
		why = "the PMU is gone; load its driver again, or commit its new type";
	else
		why = damon_perf_advice(&event->attr, fault);
	damon_perf_fail(event, fault, "CPU %d: %s (retrying, and checking page tables)",
			cpu, why);
}

/* Returns the number of faulty counters. */
static unsigned int damon_perf_check_event_health(struct damon_perf_event *event,
						  bool retry)
{
	struct damon_perf_listener *l = event->listener;
	unsigned int nr_faulty = 0;
	bool delivers, absent = true;
	int cpu;

	guard(mutex)(&l->source->lock);

	delivers = damon_perf_watch_cpus(event);
	event->error[0] = '\0';
	event->stats.nr_cpus = 0;
	for_each_cpu(cpu, &l->attr.cpus) {
		struct damon_perf_watch *w = &per_cpu_ptr(l->pcpu, cpu)->watch;
		int status = damon_perf_counter_status(l->source, cpu);

		absent &= status == DAMON_PERF_ABSENT;
		/* A CPU that has gone idle cannot clear itself; the others vouch. */
		if (delivers && damon_perf_seen_in_samples(w->fault) &&
		    time_after(jiffies, w->since + 2 * DAMON_PERF_RETRY_JIFFIES))
			w->fault = 0;

		if (!w->fault) {
			if (status == DAMON_PERF_RUNNING)
				event->stats.nr_cpus++;
			continue;
		}
		if (!nr_faulty++)
			damon_perf_describe(event, cpu, w->fault);
		if (retry && w->fault != DAMON_PERF_NO_ADDRESS)
			damon_perf_counter_retry(l->source, cpu);
	}
	if (absent)
		damon_perf_fail(event, -ENODEV,
				"no CPU of the event is online; bring one back (checking page tables)");
	return nr_faulty;
}

/* Sets each event's error and nr_cpus, and whether the context is blind. */
void damon_perf_health_check(struct damon_ctx *ctx)
{
	struct damon_sampler *sampler = ctx->sampler;
	bool retry = time_after_eq(jiffies, sampler->next_retry);
	bool was_blind = sampler->blind;
	struct damon_perf_event *event;
	unsigned int idx = 0, nr_faulty;
	char before[DAMON_PERF_ERROR_LEN];

	if (retry)
		sampler->next_retry = jiffies + DAMON_PERF_RETRY_JIFFIES;

	sampler->blind = false;
	damon_for_each_perf_event(event, ctx) {
		strscpy(before, event->error);
		nr_faulty = damon_perf_check_event_health(event, retry);
		if (event->error[0])
			sampler->blind = true;
		if (strcmp(before, event->error)) {
			ctx->perf_errors_changed = true;
			trace_damon_perf_health(idx, event->stats.nr_cpus, nr_faulty,
						event->error);
		}
		idx++;
	}
	/* The silence in the history would read as cold. */
	if (was_blind && !sampler->blind)
		damon_heat_forget(ctx);
}
