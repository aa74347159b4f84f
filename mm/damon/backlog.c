// SPDX-License-Identifier: GPL-2.0
/*
 * Reports that wait for a kdamond that is busy elsewhere.
 *
 * A scheme or a walk can hold kdamond for seconds, and a ring lasts a fraction of
 * one.  So each drain puts off a work item, which thus runs only when kdamond
 * stays away, and moves the reports to a backlog for it.
 *
 * A sample that is lost all the same must not read as cooling.  Its events go to
 * the reports that were kept, so that their periods still add up to the truth.
 *
 * Producers ring a bell, so that no drain looks at the ring of an idle CPU.
 */

#include <linux/random.h>
#include <linux/slab.h>

#include "source.h"

/* Twice kdamond's longest sleep between drains, and half of what a ring is sized for. */
#define DAMON_BACKLOG_WAIT	msecs_to_jiffies(40)

/* For a producer that has published a report. */
void damon_backlog_ring(struct damon_report_ring *ring)
{
	if (!ring->bell)
		return;
	/* Pairs with the clearing in damon_backlog_listen(): it sees the report, or we no bit. */
	smp_mb();
	if (!cpumask_test_cpu(ring->cpu, ring->bell))
		cpumask_set_cpu(ring->cpu, ring->bell);
}

/* Lets the reports of a ring that has overflowed stand for those that it lost. */
static void damon_backlog_weigh(struct damon_report_ring *ring)
{
	unsigned long head = damon_report_ring_head(ring), nr = head - ring->tail;
	u64 total = local64_read(&ring->nr_dropped[DAMON_REPORT_LOST]);
	u64 lost = total - ring->nr_weighed;

	ring->nr_weighed = total;
	/* Other losses are few, or say nothing of the reports at hand. */
	if (!lost || nr < DAMON_REPORT_RING_SIZE)
		return;
	for (unsigned long pos = ring->tail; pos != head; pos++) {
		struct damon_access_report *report = damon_report_ring_slot(ring, pos);
		/* The remainders take turns, or a period of 1 would not grow by a half. */
		u64 before = mul_u64_u64_div_u64(report->period * (u64)(pos - ring->tail), lost,
						 nr);
		u64 after = mul_u64_u64_div_u64(report->period * (u64)(pos - ring->tail + 1), lost,
						nr);

		report->period = min(report->period + after - before, U32_MAX);
	}
}

/* Sets @rung to the CPUs that have reports. */
static void damon_backlog_listen(struct damon_feed *feed)
{
	struct damon_backlog *b = &feed->backlog;
	int cpu;

	cpumask_clear(&b->rung);
	for_each_cpu(cpu, &b->bell) {
		/* A full barrier, which pairs with that in damon_backlog_ring(). */
		if (!cpumask_test_and_clear_cpu(cpu, &b->bell))
			continue;
		__cpumask_set_cpu(cpu, &b->rung);
		damon_backlog_weigh(per_cpu_ptr(feed->rings, cpu));
	}
}

/* Keeps one of the two, by its chance, with the events of both. */
static void damon_backlog_merge(struct damon_backlog *b, struct damon_access_report *to,
				const struct damon_access_report *from)
{
	u32 sum = min((u64)to->period + from->period, U32_MAX);

	if (get_random_u32_below(sum ?: 1) < from->period)
		*to = *from;
	to->period = sum;
	b->nr_lost++;
}

/* Makes room for one more entry, if there can be any. */
static void damon_backlog_grow(struct damon_backlog *b)
{
	unsigned int size = 2 * b->size ?: DAMON_REPORT_RING_SIZE;
	struct damon_access_report *reports = NULL;

	if (size <= DAMON_BACKLOG_MAX)
		reports = kvrealloc(b->reports, size * sizeof(*reports),
				    GFP_KERNEL | __GFP_NORETRY | __GFP_NOWARN);
	if (reports) {
		b->reports = reports;
		b->size = size;
	} else if (b->nr) {
		b->nr /= 2;
		b->stride *= 2;
		for (unsigned int i = 0; i < b->nr; i++) {
			b->reports[i] = b->reports[2 * i];
			damon_backlog_merge(b, &b->reports[i], &b->reports[2 * i + 1]);
		}
	}
}

static bool damon_backlog_add(struct damon_backlog *b, const struct damon_access_report *report)
{
	if (b->nr && b->merged < b->stride) {
		damon_backlog_merge(b, &b->reports[b->nr - 1], report);
		b->merged++;
		return true;
	}
	if (b->nr == b->size)
		damon_backlog_grow(b);
	if (!b->size)
		return false;
	b->reports[b->nr++] = *report;
	b->merged = 1;
	return true;
}

/* Moves the reports from the rings to the backlog. */
void damon_backlog_fill(struct damon_feed *feed)
{
	struct damon_backlog *b = &feed->backlog;
	int cpu;

	lockdep_assert_held(&b->lock);

	damon_backlog_listen(feed);
	for_each_cpu(cpu, &b->rung) {
		struct damon_report_ring *ring = per_cpu_ptr(feed->rings, cpu);
		unsigned long head = damon_report_ring_head(ring), pos = ring->tail;

		while (pos != head && damon_backlog_add(b, damon_report_ring_slot(ring, pos)))
			pos++;
		damon_report_ring_consume(ring, pos);
		/* With no memory, they stay where they are. */
		if (pos != head)
			cpumask_set_cpu(cpu, &b->bell);
		cond_resched();
	}
}

static void damon_backlog_work(struct work_struct *work)
{
	struct damon_feed *feed = container_of(work, typeof(*feed), backlog.work.work);

	guard(mutex)(&feed->backlog.lock);
	if (!feed->backlog.watching)
		return;
	damon_backlog_fill(feed);
	queue_delayed_work(system_dfl_wq, &feed->backlog.work, DAMON_BACKLOG_WAIT / 2);
}

/* Credits what the backlog holds.  That takes long, so with @refill it takes in new reports. */
static void damon_backlog_credit(struct damon_feed *feed, struct damon_ctx *ctx,
				 const struct damon_spaces *spaces, damon_drain_fn *drain,
				 bool refill)
{
	struct damon_backlog *b = &feed->backlog;
	struct damon_access_report *reports = b->reports;
	unsigned int nr = b->nr;

	if (!reports)
		return;
	feed->drained.nr_lost += b->nr_lost;
	b->nr_lost = 0;
	b->reports = NULL;
	b->nr = 0;
	b->size = 0;
	b->stride = 1;

	for (unsigned int i = 0; i < nr; i += DAMON_REPORT_RING_SIZE) {
		struct damon_report_ring part = { .slots = reports + i };

		if (refill && i)
			damon_backlog_fill(feed);
		drain(feed, ctx, spaces, &part, min(nr - i, DAMON_REPORT_RING_SIZE));
	}
	kvfree(reports);
}

/* Hands the backlog to @drain, and leaves in its @rung the CPUs whose rings are to follow. */
void damon_backlog_drain(struct damon_feed *feed, struct damon_ctx *ctx,
			 const struct damon_spaces *spaces, damon_drain_fn *drain)
{
	struct damon_backlog *b = &feed->backlog;

	lockdep_assert_held(&b->lock);

	damon_backlog_credit(feed, ctx, spaces, drain, true);
	damon_backlog_credit(feed, ctx, spaces, drain, false);
	damon_backlog_listen(feed);

	b->watching = spaces && READ_ONCE(ctx->kdamond);
	if (b->watching)
		mod_delayed_work(system_dfl_wq, &b->work, DAMON_BACKLOG_WAIT);
}

/* For a feed that has its rings and its CPUs. */
void damon_backlog_init(struct damon_feed *feed)
{
	int cpu;

	mutex_init(&feed->backlog.lock);
	INIT_DELAYED_WORK(&feed->backlog.work, damon_backlog_work);
	feed->backlog.stride = 1;
	for_each_cpu(cpu, &feed->attr.cpus) {
		per_cpu_ptr(feed->rings, cpu)->bell = &feed->backlog.bell;
		per_cpu_ptr(feed->rings, cpu)->cpu = cpu;
	}
}

void damon_backlog_exit(struct damon_feed *feed)
{
	cancel_delayed_work_sync(&feed->backlog.work);
	kvfree(feed->backlog.reports);
	mutex_destroy(&feed->backlog.lock);
}
