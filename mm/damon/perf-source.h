/* SPDX-License-Identifier: GPL-2.0 */
/*
 * DAMON Perf Samples: the Producer Side
 *
 *	source --- one counter per CPU
 *	  |-- listener --- one ring per CPU --- kdamond
 *	  `-- listener --- one ring per CPU --- another kdamond
 *
 * Lock order:
 *
 *	damon_perf_lock
 *	  source->sync_lock
 *	    cpu_hotplug_lock
 *	      source->lock
 *	        perf's own locks
 */

#ifndef _DAMON_PERF_SOURCE_H
#define _DAMON_PERF_SOURCE_H

#include <linux/perf_event.h>
#include <linux/workqueue.h>

#include "drain.h"

#define DAMON_PERF_PMU_NAME_LEN	32

/**
 * struct damon_perf_counter - A source's counter on one CPU.
 * @event:	The counter, or NULL.
 * @err:	Why the last attempt to create it failed.
 * @epoch:	Changes when the CPU comes or goes.
 * @online:	The CPU is between our online and offline callbacks.
 * @stale:	@event is to be replaced.
 * @worked:	There was a counter once, so -ENOENT means that the PMU is gone,
 *		not that this is another type of core.
 *
 * All under &damon_perf_source->lock.
 */
struct damon_perf_counter {
	struct perf_event *event;
	int err;
	unsigned int epoch;
	bool online;
	bool stale;
	bool worked;
};

/**
 * struct damon_perf_source - One distinct event, shared by all who ask for it.
 * @listeners:	Changed under damon_perf_lock, read by handlers under RCU.
 * @list:	In the list of sources, under damon_perf_lock.
 * @pmu_name:	Constant.  A PMU's type number may be reused after it is gone.
 * @sync_lock:	Serialises damon_perf_source_sync().
 * @lock:	The only lock that the hotplug callbacks take.
 * @attr:	What the counters are made with.  Changed under both locks.
 * @cpus:	Where counters are wanted.  Likewise.
 * @armed:	The counters should run.  Likewise.
 * @counters:	Under @lock.
 * @work:	Runs damon_perf_source_sync() for those who may not.
 * @cpuhp_node:	The hotplug instance.
 */
struct damon_perf_source {
	struct list_head listeners;
	struct list_head list;
	char pmu_name[DAMON_PERF_PMU_NAME_LEN];

	struct mutex sync_lock;	/* outside the hotplug lock */
	struct mutex lock;	/* inside it */
	struct perf_event_attr attr;
	struct cpumask cpus;
	bool armed;
	struct damon_perf_counter __percpu *counters;
	struct work_struct work;
	struct hlist_node cpuhp_node;
};

/**
 * struct damon_perf_watch - What kdamond last saw of one CPU's counter.
 * @nr_usable:	Samples with an address.
 * @nr_samples:	All samples, when @nr_usable last changed.
 * @nr_seen:	All samples, at the last look.
 * @user_ns:	The CPU's user time when the current silence began, or was last
 *		looked into.
 * @since:	Jiffies at that time.
 * @first_count: The counter's value when the silence was first looked into.
 * @last_count:	Its value when the silence was last looked into.
 * @counted:	The two values are valid.
 * @fault:	Zero, or what is wrong, as an errno.
 */
struct damon_perf_watch {
	s64 nr_usable;
	u64 nr_samples;
	u64 nr_seen;
	u64 user_ns;
	unsigned long since;
	u64 first_count;
	u64 last_count;
	bool counted;
	int fault;
};

/**
 * struct damon_perf_cpu - A listener's part on one CPU.
 * @ring:		To kdamond.
 * @watch:		Owned by kdamond.
 * @nr_throttled:	Times that perf stopped the counter until the next tick.
 * @nr_branches:	Samples that came on top of one per interrupt.
 * @nr_kindless:	Samples filtered out for not saying load or store.
 * @handler_ns:		Time in the handler, while &damon_perf_listener->timed.
 */
struct damon_perf_cpu {
	struct damon_report_ring ring;
	struct damon_perf_watch watch;
	local64_t nr_throttled ____cacheline_aligned_in_smp;
	local64_t nr_branches;
	local64_t nr_kindless;
	local64_t handler_ns;
};

struct damon_perf_listener;
struct damon_perf_sample;

typedef void (*damon_perf_handler_t)(const struct damon_perf_listener *l,
				     struct damon_report_ring *ring,
				     const struct damon_perf_sample *sample);

/**
 * struct damon_perf_listener - One context's use of a source.
 * @node:	In &damon_perf_source->listeners.
 * @handler:	Makes a report of a sample.  Constant.
 * @pcpu:	Constant.
 * @spaces:	The filter; NULL lets nothing through.  Set by kdamond.
 * @armed:	Samples are taken.  Set under damon_perf_lock.
 * @timed:	The handler is timed.  Set by kdamond.
 * @attr:	Its CPU mask is never empty.  Constant but for the rate, which is
 *		the last that the PMU accepted, under damon_perf_lock.
 * @physical:	Reports carry physical addresses.  Constant.
 * @steady:	The event fires on any busy CPU.  Constant.
 * @source:	Constant.
 * @owner:	The context that listens; only compared.  Constant.
 * @rate:	The period or frequency asked for.  Under damon_perf_lock.
 * @yielding:	A replacement is trying our counter.  Under damon_perf_lock.
 * @refs:	Under damon_perf_lock.
 * @drained:	The outcome of the reports consumed.  Owned by kdamond.
 * @rcu:	Handlers may still be running when the last reference goes.
 *
 * Handlers only read this, and of it only the fields up to @physical.
 */
struct damon_perf_listener {
	struct list_head node;
	damon_perf_handler_t handler;
	struct damon_perf_cpu __percpu *pcpu;
	struct damon_spaces __rcu *spaces;
	bool armed;
	bool timed;
	struct damon_perf_event_attr attr;

	bool physical;
	bool steady;
	struct damon_perf_source *source;
	const struct damon_ctx *owner;
	u64 rate;
	bool yielding;
	unsigned int refs;
	struct damon_report_stats drained ____cacheline_aligned_in_smp;
	struct rcu_head rcu;
};

/* What damon_perf_counter_status() returns, beside an errno. */
enum {
	DAMON_PERF_RUNNING,
	DAMON_PERF_PENDING,	/* disarmed, or about to be created */
	DAMON_PERF_ABSENT,	/* offline, or another type of core */
};

/* The backend, in vaddr.c */
struct perf_event *damon_perf_create_counter(struct damon_perf_source *source,
					     const struct perf_event_attr *attr,
					     int cpu);
int damon_perf_source_init(struct damon_perf_source *source);
void damon_perf_source_exit(struct damon_perf_source *source);
void damon_perf_source_set(struct damon_perf_source *source,
			   const struct perf_event_attr *attr,
			   const struct cpumask *cpus, bool armed);
int damon_perf_counter_status(struct damon_perf_source *source, int cpu);
void damon_perf_counter_retry(struct damon_perf_source *source, int cpu);
damon_perf_handler_t damon_perf_handler(bool physical);

/* Sharing, in perf-source.c */
int damon_perf_listen(struct damon_ctx *ctx, const struct damon_ctx *owner);
void damon_perf_listener_put(struct damon_perf_listener *l);
void damon_perf_listener_set(struct damon_perf_listener *l, bool armed, u64 rate);

#endif /* _DAMON_PERF_SOURCE_H */
