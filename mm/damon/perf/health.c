// SPDX-License-Identifier: GPL-2.0
/*
 * Telling a dead counter from cold memory.
 *
 * Perf tells nobody when a pinned counter loses its place or its PMU, and
 * hardware may stop with no error at all.  So kdamond looks.  While any counter
 * is faulty the context is blind, and new counters are tried.
 */

#include <linux/kernel_stat.h>
#include <trace/events/damon.h>

#include "budget.h"
#include "health.h"

#define DAMON_PERF_RETRY_JIFFIES	HZ
/* User time without a sample after which the counter is read. */
#define DAMON_PERF_SILENCE_NS		(100 * NSEC_PER_MSEC)
/* User time after which a counter that may stand still is replaced, in case it is dead. */
#define DAMON_PERF_RENEW_NS		(5ULL * NSEC_PER_SEC)
/* Periods that may pass without a sample. */
#define DAMON_PERF_MAX_MISSED		8
/* Samples in a row that may lack an address. */
#define DAMON_PERF_MAX_UNUSABLE		256

/* The faults that only the samples show, beside the counter's own errors. */
#define DAMON_PERF_SILENT		(-ETIME)
#define DAMON_PERF_NO_ADDRESS		(-ENOMSG)

#define IBS_L3_MISS_ONLY	BIT_ULL(16)
#define IBS_MAX_PERIOD		BIT_ULL(27)
/* An operation that waits for far memory, in a program that has no others. */
#define IBS_SLOWEST_OP_NS	250
#define INTEL_EVENT_SELECT	GENMASK_ULL(7, 0)

/*
 * Returns true if the event should fire on any busy CPU.  That is assumed of
 * an unknown event: a false alarm costs a page table check, while a missed one
 * has hot memory reclaimed.
 */
bool damon_perf_is_steady(const struct damon_perf_event_attr *attr, const char *pmu_name)
{
	u64 config = attr->config;

	if (attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_HW_CACHE)
		return false;
	if (attr->type == PERF_TYPE_HARDWARE) {
		config &= PERF_HW_EVENT_MASK;
		return config == PERF_COUNT_HW_CPU_CYCLES ||
		       config == PERF_COUNT_HW_INSTRUCTIONS;
	}
	/* config1 is a latency threshold. */
	if (!strcmp(pmu_name, "ibs_op"))
		return !(config & IBS_L3_MISS_ONLY) && !attr->config1;
	/* Loads by latency (0xcd), and by where they were served (0xd1 to 0xd4). */
	if (IS_ENABLED(CONFIG_X86) && strstarts(pmu_name, "cpu")) {
		config &= INTEL_EVENT_SELECT;
		/* User code can do without loads or stores, but reading the counter cannot. */
		if (config == 0xd0 && attr->exclude_kernel)
			return false;
		return config != 0xcd && (config < 0xd1 || config > 0xd4) && !attr->config1;
	}
	return true;
}

/* Returns DAMON_PERF_RUNNING, _PENDING or _ABSENT, or a negative error code. */
int damon_perf_status(struct damon_perf_set *set, int cpu)
{
	struct damon_perf_counter *c = per_cpu_ptr(set->counters, cpu);
	enum perf_event_state state;

	lockdep_assert_held(&damon_perf_lock);
	lockdep_assert_cpus_held();

	if (!c->online || (c->err == -ENOENT && !c->worked))
		return DAMON_PERF_ABSENT;
	if (c->plugged || !c->event)
		return c->plugged || !c->err ? DAMON_PERF_PENDING : c->err;
	state = READ_ONCE(c->event->state);
	if (state >= PERF_EVENT_STATE_INACTIVE)
		return DAMON_PERF_RUNNING;
	if (state == PERF_EVENT_STATE_OFF)
		return -EIO;
	return state == PERF_EVENT_STATE_ERROR ? -EBUSY : -ENODEV;
}

static struct damon_perf_watch *damon_perf_watch(struct damon_perf_feed *pf, int cpu)
{
	return &per_cpu_ptr(damon_perf_rings(pf), cpu)->watch;
}

/* Less that of virtual machines, which most counters leave out.  It can step back. */
static u64 damon_perf_user_ns(int cpu)
{
	return kcpustat_field(CPUTIME_USER, cpu) + kcpustat_field(CPUTIME_NICE, cpu) -
	       kcpustat_field(CPUTIME_GUEST, cpu) - kcpustat_field(CPUTIME_GUEST_NICE, cpu);
}

static void damon_perf_watch_restart(struct damon_perf_watch *w, int cpu)
{
	w->user_ns = damon_perf_user_ns(cpu);
	w->since = jiffies;
	w->counted = false;
	w->still = false;
}

/* For the feeds that are about to run: the time before is no silence. */
void damon_perf_watch_start(struct damon_ctx *ctx)
{
	struct damon_perf_event *event;
	int cpu;

	damon_for_each_perf_event(event, ctx) {
		struct damon_perf_feed *pf = damon_perf_feed_of(event);

		if (pf->rate)
			continue;
		damon_perf_supply_restart(ctx);
		pf->next_retry = jiffies + DAMON_PERF_RETRY_JIFFIES / 10;
		for_each_cpu(cpu, &pf->feed.attr.cpus)
			damon_perf_watch_restart(damon_perf_watch(pf, cpu), cpu);
	}
}

static void damon_perf_replace(struct damon_perf_set *set, int cpu)
{
	per_cpu_ptr(set->counters, cpu)->stale = true;
	queue_work(system_dfl_wq, &set->work);
}

static bool damon_perf_is_ibs(const struct damon_perf_set *set)
{
	return strstarts(set->pmu_name, "ibs_");
}

/* IBS's driver applies these filters after the interrupt, and then calls no handler. */
bool damon_perf_drops(const struct damon_perf_set *set)
{
	return damon_perf_is_ibs(set) && (set->attr.config1 || set->attr.exclude_kernel);
}

/* Does any event of @ctx with @type count on @cpu?  A program may load, and never store. */
static bool damon_perf_pmu_counts(struct damon_ctx *ctx, u32 type, int cpu)
{
	struct damon_perf_event *event;

	damon_for_each_perf_event(event, ctx) {
		struct damon_perf_feed *pf = damon_perf_feed_of(event);

		if (event->attr.type == type && cpumask_test_cpu(cpu, &pf->feed.attr.cpus) &&
		    damon_perf_status(pf->set, cpu) == DAMON_PERF_RUNNING &&
		    !damon_perf_watch(pf, cpu)->still)
			return true;
	}
	return false;
}

/* The counter has not moved since the last look. */
static void damon_perf_watch_still(struct damon_ctx *ctx, struct damon_perf_event *event,
				   struct damon_perf_watch *w, int cpu)
{
	struct damon_perf_set *set = damon_perf_feed_of(event)->set;

	if (!w->still)
		w->still_ns = w->user_ns;
	w->still = true;
	if (!event->attr.may_be_quiet && damon_perf_is_steady(&event->attr, set->pmu_name) &&
	    !damon_perf_pmu_counts(ctx, event->attr.type, cpu)) {
		w->fault = DAMON_PERF_SILENT;
		return;
	}
	if (w->fault == DAMON_PERF_SILENT)
		w->fault = 0;
	/* One that died in a suspend looks the same, and a new one does no harm. */
	if (w->user_ns - w->still_ns >= DAMON_PERF_RENEW_NS) {
		w->still_ns = w->user_ns;
		damon_perf_replace(set, cpu);
	}
}

/* A CPU gave no sample.  Its counter tells a rare event from a dead one. */
static void damon_perf_watch_silence(struct damon_ctx *ctx, struct damon_perf_event *event,
				     struct damon_perf_watch *w, int cpu)
{
	struct damon_perf_set *set = damon_perf_feed_of(event)->set;
	struct perf_event *counter = per_cpu_ptr(set->counters, cpu)->event;
	s64 silence_ns = damon_perf_user_ns(cpu) - w->user_ns;
	u64 count, period, enabled, running;

	if (silence_ns < DAMON_PERF_SILENCE_NS || is_software_event(counter))
		return;
	period = max3(READ_ONCE(counter->hw.sample_period),
		      READ_ONCE(counter->hw.last_period), 1);
	/* IBS's count moves only when it interrupts. */
	if (damon_perf_is_ibs(set) && silence_ns < min(period, IBS_MAX_PERIOD) * IBS_SLOWEST_OP_NS)
		return;

	count = perf_event_read_value(counter, &enabled, &running);
	w->user_ns += silence_ns;
	w->since = jiffies;
	/* What was counted under a far longer period was no period missed. */
	if (!w->counted || count < w->last_count || period < w->period / 2) {
		w->first_count = count;
		w->period = period;
	} else if (count == w->last_count) {
		damon_perf_watch_still(ctx, event, w, cpu);
	} else {
		w->still = false;
		w->period = max(w->period, period);
		if (!damon_perf_drops(set) &&
		    div64_u64(count - w->first_count, w->period) >= DAMON_PERF_MAX_MISSED)
			w->fault = DAMON_PERF_SILENT;
	}
	w->last_count = count;
	w->counted = true;
}

/* Not IBS, nor an event that is asked only for instructions: a loop may access nothing. */
static bool damon_perf_owes_addresses(struct damon_perf_event *event)
{
	const struct damon_perf_set *set = damon_perf_feed_of(event)->set;

	return set->attr.sample_type & PERF_SAMPLE_ADDR && strcmp(set->pmu_name, "ibs_op");
}

/* Judges a running counter by its samples.  Returns true if it gave any. */
static bool damon_perf_watch_samples(struct damon_ctx *ctx, struct damon_perf_event *event,
				     struct damon_perf_watch *w, int cpu)
{
	struct damon_perf_ring *own = per_cpu_ptr(damon_perf_rings(damon_perf_feed_of(event)), cpu);
	struct damon_report_snapshot snap;
	s64 nr_usable;

	damon_report_ring_snapshot(&own->ring, &snap);
	if (snap.nr_samples == w->nr_seen) {
		damon_perf_watch_silence(ctx, event, w, cpu);
		return false;
	}
	w->nr_seen = snap.nr_samples;
	damon_perf_watch_restart(w, cpu);

	nr_usable = snap.nr_samples - snap.nr_dropped[DAMON_REPORT_UNUSABLE];
	nr_usable -= local64_read(&own->nr_kindless);
	if (nr_usable <= w->nr_usable && damon_perf_owes_addresses(event)) {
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
static bool damon_perf_watch_cpus(struct damon_ctx *ctx, struct damon_perf_event *event)
{
	struct damon_perf_feed *pf = damon_perf_feed_of(event);
	bool delivers = false;
	int cpu;

	for_each_cpu(cpu, &pf->feed.attr.cpus) {
		struct damon_perf_watch *w = damon_perf_watch(pf, cpu);
		int status = damon_perf_status(pf->set, cpu);

		/* A CPU that was not present at the start has no slots yet. */
		if (status == DAMON_PERF_RUNNING)
			status = damon_report_ring_alloc(per_cpu_ptr(pf->feed.rings, cpu),
							 cpu_to_node(cpu));
		if (status == DAMON_PERF_RUNNING) {
			if (!damon_perf_seen_in_samples(w->fault))
				w->fault = 0;
			delivers |= damon_perf_watch_samples(ctx, event, w, cpu);
			continue;
		}
		damon_perf_watch_restart(w, cpu);
		if (status != DAMON_PERF_PENDING)
			w->fault = min(status, 0);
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
	damon_event_fail(event, fault, "CPU %d: %s (retrying, and checking page tables)", cpu, why);
}

/* Sets the error of @event, which has index @idx.  Returns true if it misses accesses. */
static bool damon_perf_watch_event(struct damon_ctx *ctx, struct damon_perf_event *event,
				   unsigned int idx)
{
	struct damon_perf_feed *pf = damon_perf_feed_of(event);
	bool retry = time_after_eq(jiffies, pf->next_retry), absent = true;
	bool delivers = damon_perf_watch_cpus(ctx, event);
	unsigned int nr_sound = 0, nr_faulty = 0;
	char before[DAMON_PERF_ERROR_LEN];
	int cpu;

	if (retry)
		pf->next_retry = jiffies + DAMON_PERF_RETRY_JIFFIES;
	strscpy(before, event->error);
	event->error[0] = '\0';
	pf->set->yields = false;

	for_each_cpu(cpu, &pf->feed.attr.cpus) {
		struct damon_perf_watch *w = damon_perf_watch(pf, cpu);
		int status = damon_perf_status(pf->set, cpu);

		absent &= status == DAMON_PERF_ABSENT;
		/* A CPU that has gone idle cannot clear itself; the others vouch. */
		if (delivers && damon_perf_seen_in_samples(w->fault) &&
		    time_after(jiffies, w->since + 2 * DAMON_PERF_RETRY_JIFFIES))
			w->fault = 0;
		if (!w->fault) {
			nr_sound += status == DAMON_PERF_RUNNING;
			continue;
		}
		pf->set->yields |= w->fault == -EBUSY;
		if (!nr_faulty++)
			damon_perf_describe(event, cpu, w->fault);
		if (retry && w->fault != DAMON_PERF_NO_ADDRESS)
			damon_perf_replace(pf->set, cpu);
	}
	if (absent)
		damon_event_fail(event, -ENODEV,
				 "no CPU of the event is online; bring one back (checking page tables)");
	damon_perf_supply_describe(ctx, event);
	if (strcmp(before, event->error)) {
		ctx->perf_errors_changed = true;
		trace_damon_perf_health(idx, nr_sound, nr_faulty, event->error);
	}
	return absent || nr_faulty;
}

/* Looks at every counter of @ctx, and sets each event's error. */
enum damon_mode damon_perf_check(struct damon_ctx *ctx)
{
	enum damon_mode mode = DAMON_MODE_SAMPLES;
	struct damon_perf_event *event;
	unsigned int idx = 0;

	guard(mutex)(&damon_perf_lock);

	if (damon_perf_budget_check(ctx))
		mode = DAMON_MODE_BOTH;
	if (damon_perf_supply_check(ctx, mode == DAMON_MODE_BOTH))
		mode = DAMON_MODE_BOTH;
	guard(cpus_read_lock)();
	damon_for_each_perf_event(event, ctx) {
		if (damon_perf_watch_event(ctx, event, idx++))
			mode = DAMON_MODE_BLIND;
	}
	return mode;
}

/* A writer's trial, or a CPU on its way, can take longer than a ring lasts. */
bool damon_perf_busy(void)
{
	if (mutex_is_locked(&damon_perf_lock) || !cpus_read_trylock())
		return true;
	cpus_read_unlock();
	return false;
}

void damon_perf_stats(struct damon_ctx *ctx, struct damon_perf_event *event)
{
	struct damon_perf_feed *pf = damon_perf_feed_of(event);
	struct damon_perf_event_stats *stats = &event->stats;
	int cpu;

	guard(mutex)(&damon_perf_lock);
	guard(cpus_read_lock)();

	stats->rate = pf->rate ? pf->set->attr.sample_period : damon_perf_budget_rate(ctx, event);
	stats->nr_cpus = 0;
	stats->nr_throttled = 0;
	for_each_cpu(cpu, &pf->feed.attr.cpus) {
		struct damon_perf_ring *own = per_cpu_ptr(damon_perf_rings(pf), cpu);

		stats->nr_throttled += local64_read(&own->nr_throttled);
		if (own->watch.fault)
			continue;
		stats->nr_cpus += pf->rate && damon_perf_status(pf->set, cpu) == DAMON_PERF_RUNNING;
	}
}
