// SPDX-License-Identifier: GPL-2.0
/* A source for tests, and an example of the least that a source must do. */

#include "synthetic.h"

struct synthetic_feed {
	struct damon_feed feed;
	enum damon_mode worth;	/* Zero is for DAMON_MODE_SAMPLES. */
	/* Under synthetic_lock.  The period is zero unless the feed runs. */
	struct list_head node;
	u64 period, count;
};

#define synthetic_of(event) container_of((event)->feed, struct synthetic_feed, feed)

static DEFINE_RAW_SPINLOCK(synthetic_lock);
static LIST_HEAD(synthetic_running);

/* Counts @nr accesses to @phys, in any context but NMI.  Zero is no address. */
void damon_synthetic_access(u64 config, u64 phys, u64 nr)
{
	struct synthetic_feed *sf;

	guard(raw_spinlock_irqsave)(&synthetic_lock);
	list_for_each_entry(sf, &synthetic_running, node) {
		struct damon_access_report report = { .addr = phys, .period = sf->period };
		struct damon_report_ring *ring = this_cpu_ptr(sf->feed.rings);

		if (sf->feed.attr.config != config)
			continue;
		for (sf->count += nr; sf->count >= sf->period; sf->count -= sf->period) {
			if (phys)
				damon_report_access(ring, &report);
			else
				damon_report_drop(ring, DAMON_REPORT_UNUSABLE);
		}
	}
}

/* Sets what the source says of a context whose first event is @event. */
void damon_synthetic_claim(struct damon_perf_event *event, enum damon_mode worth)
{
	WRITE_ONCE(synthetic_of(event)->worth, worth);
}

static int synthetic_prepare(struct damon_ctx *ctx, const struct damon_ctx *running)
{
	struct damon_perf_event *event;

	damon_for_each_perf_event(event, ctx) {
		if (event->attr.config >= DAMON_SYNTHETIC_CONFIGS || !event->attr.sample_period)
			return damon_event_fail(event, -ENOENT, "no such event");
	}
	return 0;
}

static void synthetic_release(struct damon_feed *feed)
{
	WARN_ON(container_of(feed, struct synthetic_feed, feed)->period);
}

static void synthetic_switch(struct damon_ctx *from, struct damon_ctx *to)
{
	struct damon_perf_event *event;

	guard(raw_spinlock_irqsave)(&synthetic_lock);
	if (from) {
		damon_for_each_perf_event(event, from) {
			list_del(&synthetic_of(event)->node);
			synthetic_of(event)->period = 0;
		}
	}
	if (to) {
		damon_for_each_perf_event(event, to) {
			list_add(&synthetic_of(event)->node, &synthetic_running);
			synthetic_of(event)->period = event->attr.sample_period;
		}
	}
}

static void synthetic_stats(struct damon_ctx *ctx, struct damon_perf_event *event)
{
	event->stats.rate = synthetic_of(event)->period;
	event->stats.nr_cpus = event->stats.rate ? num_online_cpus() : 0;
}

static enum damon_mode synthetic_check(struct damon_ctx *ctx)
{
	struct damon_perf_event *event = list_first_entry(&ctx->perf_events, typeof(*event), list);

	return READ_ONCE(synthetic_of(event)->worth) ?: DAMON_MODE_SAMPLES;
}

const struct damon_source damon_synthetic_source = {
	.feed_size = sizeof(struct synthetic_feed),
	.ring_size = sizeof(struct damon_report_ring),
	.prepare = synthetic_prepare,
	.release = synthetic_release,
	.switch_to = synthetic_switch,
	.stats = synthetic_stats,
	.check = synthetic_check,
};
