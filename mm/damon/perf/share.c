// SPDX-License-Identifier: GPL-2.0
/*
 * Sharing counters.  A PMU may have one for each CPU, and tiering runs two
 * kdamonds.  So all feeds of an event share a set, which samples what any of
 * them needs, as fast as the fastest asks.
 */

#include <linux/rculist.h>
#include <linux/slab.h>

#include "perf.h"

static LIST_HEAD(damon_perf_sets);

/* Gives @pf the set of its event. */
int damon_perf_set_get(struct damon_perf_feed *pf, const char *pmu_name)
{
	struct damon_perf_set *set;
	struct perf_event_attr attr;
	int err;

	lockdep_assert_held(&damon_perf_lock);

	damon_perf_build_attr(&pf->feed.attr, pf->feed.physical, &attr);
	list_for_each_entry(set, &damon_perf_sets, list) {
		struct perf_event_attr other = set->attr;

		other.sample_type = attr.sample_type;
		other.sample_period = attr.sample_period;
		if (!memcmp(&attr, &other, sizeof(attr)) &&
		    (attr.type < PERF_TYPE_MAX || !strcmp(set->pmu_name, pmu_name)))
			goto found;
	}

	set = kzalloc_obj(*set);
	if (!set)
		return -ENOMEM;
	INIT_LIST_HEAD(&set->feeds);
	set->attr = attr;
	strscpy(set->pmu_name, pmu_name);
	err = damon_perf_set_init(set);
	if (err) {
		kfree(set);
		return err;
	}
	list_add_tail(&set->list, &damon_perf_sets);
found:
	set->nr_users++;
	pf->set = set;
	return 0;
}

void damon_perf_set_put(struct damon_perf_set *set)
{
	scoped_guard(mutex, &damon_perf_lock) {
		if (--set->nr_users)
			return;
		list_del(&set->list);
	}
	damon_perf_set_exit(set);
	kfree(set);
}

static int damon_perf_set_rate(struct damon_perf_set *set, struct perf_event *event)
{
	u64 rate = set->attr.sample_period;

	/* The clocks turn a frequency into a period when they are created. */
	if (set->attr.freq && !event->attr.freq)
		rate = div64_u64(NSEC_PER_SEC, rate);
	return perf_event_period(event, rate);
}

/* Makes the counters serve the feeds as they now are, in place where perf allows. */
static void damon_perf_set_update(struct damon_perf_set *set)
{
	u64 old_fields = set->attr.sample_type, old_rate = set->attr.sample_period;
	u64 fields = 0, rate = 0;
	struct perf_event_attr own;
	struct damon_perf_feed *pf;
	int cpu;

	guard(damon_perf_set)(set);

	cpumask_clear(&set->cpus);
	list_for_each_entry(pf, &set->feeds, node) {
		if (!pf->rate)
			continue;
		damon_perf_build_attr(&pf->feed.attr, pf->feed.physical, &own);
		fields |= own.sample_type;
		rate = own.freq ? max(rate, pf->rate) : min_not_zero(rate, pf->rate);
		cpumask_or(&set->cpus, &set->cpus, &pf->feed.attr.cpus);
	}
	set->attr.sample_type = fields;
	set->attr.sample_period = rate;

	for_each_cpu(cpu, &set->cpus) {
		struct damon_perf_counter *c = per_cpu_ptr(set->counters, cpu);

		if (!c->event || fields != old_fields ||
		    (rate != old_rate && damon_perf_set_rate(set, c->event)))
			c->stale = true;
	}
	damon_perf_set_sync(set);
}

/* Runs @pf at @rate, or stops it if that is zero.  A CPU that fails is left out. */
void damon_perf_feed_run(struct damon_perf_feed *pf, u64 rate)
{
	lockdep_assert_held(&damon_perf_lock);

	if (rate == pf->rate)
		return;
	/* It is listed for as long as its counters run, so that all is counted. */
	if (!pf->rate)
		list_add_tail_rcu(&pf->node, &pf->set->feeds);
	pf->rate = rate;
	damon_perf_set_update(pf->set);
	if (rate)
		return;
	list_del_rcu(&pf->node);
	/* Releasing a counter waits for its handler, but others' counters run on. */
	if (!list_empty(&pf->set->feeds))
		synchronize_rcu();
}
