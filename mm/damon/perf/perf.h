/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Perf as a source of access reports.
 *
 *	set --- one counter for each CPU
 *	 |-- feed --- one ring for each CPU --- kdamond
 *	 `-- feed --- one ring for each CPU --- another kdamond
 *
 * Lock order: damon_perf_lock, the CPU hotplug lock, perf's own.
 */

#ifndef _DAMON_PERF_H
#define _DAMON_PERF_H

#include <linux/cpu.h>
#include <linux/perf_event.h>

#include "../source.h"
#include "period.h"
#include "supply.h"

#define DAMON_PERF_PMU_NAME_LEN	32

struct damon_perf_counter {
	struct perf_event *event;
	int err;	/* Why there is no event, if one was wanted. */
	struct damon_perf_pacer pacer;
	bool stale;	/* To be replaced, or tried again. */
	bool worked;	/* So -ENOENT means that the PMU is gone, not another type of core. */
	/* The hotplug callbacks write these two at any time. */
	bool online;
	int plugged;	/* The CPU has come or gone since the last sync. */
};

/*
 * The counters of one event, for all who ask for it.  It changes only under
 * damon_perf_lock and guard(damon_perf_set), or in a hotplug callback.
 */
struct damon_perf_set {
	struct list_head feeds;		/* Those that run.  Handlers read it under RCU. */
	struct perf_event_attr attr;	/* With the fields and the rate that they need. */
	struct cpumask cpus;		/* Their CPUs.  No other has a counter. */
	struct damon_perf_counter __percpu *counters;
	char pmu_name[DAMON_PERF_PMU_NAME_LEN];	/* Another PMU may get its type number. */
	bool deferred;			/* Constant.  Callbacks leave the counters to @work. */
	bool yields;			/* A new CPU is left to @work too, so others go first. */
	struct work_struct work;
	struct hlist_node cpuhp_node;
	struct list_head list;
	unsigned int nr_users;
	struct damon_pace pace;
};

/* Keeps out the hotplug callbacks that would touch the counters. */
DEFINE_GUARD(damon_perf_set, struct damon_perf_set *,
	     _T->deferred ? (void)0 : cpus_read_lock(),
	     _T->deferred ? (void)0 : cpus_read_unlock())

/* Under damon_perf_lock. */
struct damon_perf_feed {
	struct damon_feed feed;
	struct damon_perf_set *set;
	struct list_head node;	/* In the set's feeds, while it runs. */
	u64 rate;		/* What it asks of the set: zero unless it runs. */
	struct damon_perf_supply supply;
	unsigned long next_retry;
	bool timed;		/* The handler is timed.  kdamond writes it at any time. */
	struct damon_perf_wish wish;
};

#define damon_perf_feed_of(event) container_of((event)->feed, struct damon_perf_feed, feed)

/* One address of a perf sample, on its way to a handler. */
struct damon_perf_sample {
	struct damon_perf_feed *pf;
	void (*handler)(struct damon_perf_sample *sample);
	struct perf_event *counter;
	const struct perf_sample_data *data;
	struct pt_regs *regs;
	/* From damon_perf_read() */
	unsigned long virt;	/* Untagged, or zero if there is none. */
	bool has_phys;		/* The PMU gave report.addr, which may be zero. */
	bool hidden;		/* Nothing can be learnt of the accesses of the code that ran. */
	struct damon_access_report report;
};

static inline u64 damon_perf_rate(const struct damon_perf_event_attr *attr)
{
	return attr->freq ? attr->sample_freq : attr->sample_period;
}

/* What to ask of perf, and whether to */
void damon_perf_build_attr(const struct damon_perf_event_attr *attr, bool physical,
			   struct perf_event_attr *out);
int damon_perf_check_event(struct damon_perf_event *event, bool physical, bool new_rate);
int damon_perf_check_pmu(struct perf_event *counter, char *name);
const char *damon_perf_advice(const struct damon_perf_event_attr *attr, int err);
int damon_perf_check_address(struct damon_perf_event *event);

/* Reading a sample, in any context */
unsigned long damon_perf_virt(u64 addr);
void damon_perf_read(struct damon_perf_sample *sample);
int damon_perf_translate(unsigned long virt, u64 *phys);

/* The backend, in vaddr.c */
extern struct mutex damon_perf_lock;
void damon_perf_overflow(struct perf_event *counter, struct perf_sample_data *data,
			 struct pt_regs *regs);
struct perf_event *damon_perf_create(struct perf_event_attr attr, int cpu, struct list_head *feeds);
void damon_perf_set_sync(struct damon_perf_set *set);
int damon_perf_set_init(struct damon_perf_set *set);
void damon_perf_set_exit(struct damon_perf_set *set);

/* share.c */
int damon_perf_set_get(struct damon_perf_feed *pf, const char *pmu_name);
void damon_perf_set_put(struct damon_perf_set *set);
void damon_perf_feed_run(struct damon_perf_feed *pf, u64 rate);

#endif /* _DAMON_PERF_H */
