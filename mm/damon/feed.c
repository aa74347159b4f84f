// SPDX-License-Identifier: GPL-2.0
/* Feeds: an event's rings, and their drain into the targets that the reports name. */

#include <linux/slab.h>

#include "cgroup.h"
#include "heat/heat.h"
#include "page-size.h"
#include "plan.h"

void damon_feed_put(struct damon_feed *feed, const struct damon_source *source)
{
	int cpu;

	if (!feed || !refcount_dec_and_test(&feed->refs))
		return;
	source->release(feed);
	damon_backlog_exit(feed);
	for_each_cpu(cpu, &feed->attr.cpus)
		damon_report_ring_free(per_cpu_ptr(feed->rings, cpu));
	free_percpu(feed->rings);
	kfree(feed);
}

struct damon_feed *damon_feed_new(struct damon_ctx *ctx, const struct damon_perf_event_attr *attr)
{
	struct damon_feed *feed = kzalloc(ctx->source->feed_size, GFP_KERNEL);
	int cpu;

	if (feed)
		feed->rings = __alloc_percpu(ctx->source->ring_size, SMP_CACHE_BYTES);
	if (!feed || !feed->rings) {
		kfree(feed);
		return NULL;
	}
	refcount_set(&feed->refs, 1);
	feed->physical = !damon_target_has_pid(ctx);
	feed->attr = *attr;
	feed->attr.sample_period = 0;
	feed->attr.sample_freq = 0;
	if (cpumask_empty(&attr->cpus))
		cpumask_copy(&feed->attr.cpus, cpu_possible_mask);
	damon_backlog_init(feed);

	for_each_cpu_and(cpu, &feed->attr.cpus, cpu_present_mask) {
		if (damon_report_ring_alloc(per_cpu_ptr(feed->rings, cpu), cpu_to_node(cpu))) {
			damon_feed_put(feed, ctx->source);
			return NULL;
		}
	}
	return feed;
}

/* Returns 0 if any target took @report, else -ENOMEM if one would have. */
static int damon_feed_credit(struct damon_ctx *ctx, const struct damon_spaces *spaces,
			     const struct damon_access_report *report)
{
	bool physical = !damon_target_has_pid(ctx);
	u64 addr = report->addr;
	int ret = -ERANGE;

	if (physical && ctx->addr_unit > 1)
		addr = div64_ul(addr, ctx->addr_unit);
	/* A report of the other kind is from before a change of operations. */
	if (physical != !report->mm || overflows_type(addr, unsigned long))
		return ret;
	if (ctx->cgroup_id && !damon_cgroup_has_pfn(ctx, PHYS_PFN(report->addr)))
		return -ERANGE;

	for (unsigned int i = damon_spaces_find(spaces, report->mm);
	     i < spaces->nr && spaces->space[i].mm == report->mm; i++) {
		int err = damon_heat_add(ctx, spaces->space[i].target, addr, report->period);

		if (ret && err != -ERANGE)
			ret = err;
	}
	return ret;
}

/* Stops at @head, so that a busy producer cannot hold kdamond here. */
static void damon_feed_drain_ring(struct damon_feed *feed, struct damon_ctx *ctx,
				  const struct damon_spaces *spaces,
				  struct damon_report_ring *ring, unsigned long head)
{
	if (ring->tail == head)
		return;
	for (unsigned long pos = ring->tail; pos != head; pos++) {
		const struct damon_access_report *report = damon_report_ring_slot(ring, pos);
		int err = spaces ? damon_feed_credit(ctx, spaces, report) : -ENOMEM;

		if (err == -ENOMEM)
			feed->drained.nr_lost++;
		else if (err)
			feed->drained.nr_unmatched++;
		else
			feed->drained.nr_credited++;
		if (!err && report->size_shift)
			damon_count_page_size(&feed->drained, report->size_shift);
	}
	damon_report_ring_consume(ring, head);
	cond_resched();
}

/* Credits the queued reports, or loses them if @spaces is NULL.  @stats may be NULL too. */
void damon_feed_drain(struct damon_feed *feed, struct damon_ctx *ctx,
		      const struct damon_spaces *spaces, struct damon_report_stats *stats)
{
	u64 nr_samples = 0, nr_dropped[NR_DAMON_REPORT_DROPS] = {};
	struct damon_report_snapshot snap = {};
	int cpu;

	guard(mutex)(&feed->backlog.lock);
	damon_backlog_drain(feed, ctx, spaces, damon_feed_drain_ring);
	for_each_cpu(cpu, stats ? &feed->attr.cpus : &feed->backlog.rung) {
		struct damon_report_ring *ring = per_cpu_ptr(feed->rings, cpu);

		/* Just the snapshot's reports are drained, so that all adds up. */
		if (stats)
			damon_report_ring_snapshot(ring, &snap);
		else
			snap.head = damon_report_ring_head(ring);
		damon_feed_drain_ring(feed, ctx, spaces, ring, snap.head);
		nr_samples += snap.nr_samples;
		for (int i = 0; i < NR_DAMON_REPORT_DROPS; i++)
			nr_dropped[i] += snap.nr_dropped[i];
	}
	if (!stats)
		return;
	*stats = feed->drained;
	stats->nr_samples = nr_samples;
	stats->nr_lost += nr_dropped[DAMON_REPORT_LOST];
	stats->nr_unusable += nr_dropped[DAMON_REPORT_UNUSABLE];
	stats->nr_unmatched += nr_dropped[DAMON_REPORT_UNMATCHED];
}
