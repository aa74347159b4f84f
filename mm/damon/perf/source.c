// SPDX-License-Identifier: GPL-2.0
/* Perf's table of source operations. */

#include "budget.h"
#include "health.h"
#include "perf.h"

/* Asks the PMU about @event alone, with a counter that is never enabled. */
static int damon_perf_probe(struct damon_perf_event *event, char *pmu_name)
{
	struct perf_event *counter = NULL;
	struct perf_event_attr attr;
	int cpu, err;

	damon_perf_build_attr(&event->attr, event->feed->physical, &attr);
	for_each_cpu_and(cpu, &event->feed->attr.cpus, cpu_online_mask) {
		counter = damon_perf_create(attr, cpu, NULL);
		/* Another type of core, or a CPU on its way down. */
		if (counter != ERR_PTR(-ENOENT) && counter != ERR_PTR(-ENODEV))
			break;
	}
	if (!counter)
		return damon_event_fail(event, -EINVAL,
					"no CPU in cpus is online; add one, or clear cpus");
	if (IS_ERR(counter))
		return PTR_ERR(counter);
	err = damon_perf_check_pmu(counter, pmu_name);
	perf_event_release_kernel(counter);
	return err ?: damon_perf_check_address(event);
}

static int damon_perf_prepare_event(struct damon_perf_event *event, const struct damon_ctx *running)
{
	const struct damon_perf_event *old = damon_plan_find(running, event->feed);
	bool same = old && damon_perf_rate(&old->attr) == damon_perf_rate(&event->attr);
	int err = damon_perf_check_event(event, event->feed->physical, !same);
	char pmu_name[DAMON_PERF_PMU_NAME_LEN] = "";

	/* A commit that changes nothing passes even while the PMU is away. */
	if (!err && same)
		return 0;
	if (!err)
		err = damon_perf_probe(event, pmu_name);
	if (!err && !old)
		err = damon_perf_set_get(damon_perf_feed_of(event), pmu_name);
	if (err && !event->error[0])
		damon_event_fail(event, err, "%s", damon_perf_advice(&event->attr, err));
	return err;
}

static int damon_perf_prepare(struct damon_ctx *ctx, const struct damon_ctx *running)
{
	struct damon_perf_event *event;
	int err;

	guard(mutex)(&damon_perf_lock);

	damon_for_each_perf_event(event, ctx) {
		err = damon_perf_prepare_event(event, running);
		if (err)
			return err;
	}
	return damon_perf_check_room(ctx, running);
}

static void damon_perf_release(struct damon_feed *feed)
{
	struct damon_perf_feed *pf = container_of(feed, typeof(*pf), feed);

	if (pf->set)
		damon_perf_set_put(pf->set);
}

/* Under one hold of the lock, so that nobody else takes the counters in between. */
static void damon_perf_switch(struct damon_ctx *from, struct damon_ctx *to)
{
	struct damon_perf_event *event;

	guard(mutex)(&damon_perf_lock);

	if (from) {
		damon_for_each_perf_event(event, from) {
			if (damon_plan_find(to, event->feed))
				continue;
			damon_perf_feed_run(damon_perf_feed_of(event), 0);
		}
	}
	if (!to)
		return;
	damon_perf_watch_start(to);
	damon_perf_budget_start(to);
	damon_for_each_perf_event(event, to)
		damon_perf_budget_run(to, event);
}

static const struct damon_source damon_perf_source = {
	.feed_size = sizeof(struct damon_perf_feed),
	.prepare = damon_perf_prepare,
	.release = damon_perf_release,
	.switch_to = damon_perf_switch,
	.stats = damon_perf_stats,
	.check = damon_perf_check,
	.busy = damon_perf_busy,
	.ring_size = sizeof(struct damon_perf_ring),
	.state_size = sizeof(struct damon_perf_budget),
};

void damon_add_perf_event(struct damon_ctx *ctx, struct damon_perf_event *event)
{
	damon_add_event(ctx, event, &damon_perf_source);
}
