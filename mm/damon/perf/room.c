// SPDX-License-Identifier: GPL-2.0
/*
 * Does the PMU have counters for a plan?
 *
 * Only enabling them, all together, shows that.  The ones that we try with are
 * our own and the newest, so they disturb nothing that runs.  A counter that the
 * running plan will give up makes good one of the same PMU that is missing.  If
 * the PMU then cannot use it for the new event, the context reports itself blind.
 */

#include "health.h"

/* So that no sample comes while we look. */
#define DAMON_PERF_NEVER	BIT_ULL(40)

static bool damon_perf_uses(struct damon_perf_feed *pf, struct damon_perf_set *set, int cpu)
{
	return pf->set == set && cpumask_test_cpu(cpu, &pf->feed.attr.cpus);
}

/* Returns the first event of @ctx that uses the counter of @set on @cpu, or NULL. */
static struct damon_perf_event *damon_perf_user(const struct damon_ctx *ctx,
						struct damon_perf_set *set, int cpu)
{
	struct damon_perf_event *event;

	damon_for_each_perf_event(event, ctx) {
		if (damon_perf_uses(damon_perf_feed_of(event), set, cpu))
			return event;
	}
	return NULL;
}

static bool damon_perf_has_counter(struct damon_perf_set *set, int cpu)
{
	guard(cpus_read_lock)();
	return damon_perf_status(set, cpu) == DAMON_PERF_RUNNING;
}

/* Will the counter that @old has on @cpu be released when @ctx follows @running? */
static bool damon_perf_gives_up(struct damon_perf_event *old, struct damon_ctx *ctx,
				const struct damon_ctx *running, int cpu)
{
	struct damon_perf_set *set = damon_perf_feed_of(old)->set;
	struct damon_perf_feed *pf;

	if (damon_perf_user(running, set, cpu) != old || damon_perf_user(ctx, set, cpu))
		return false;
	list_for_each_entry(pf, &set->feeds, node) {
		if (damon_perf_uses(pf, set, cpu) && !damon_plan_find(running, &pf->feed))
			return false;
	}
	return damon_perf_has_counter(set, cpu);
}

/* Finds a counter for @set among those.  @taken has a bit for each that is spoken for. */
static bool damon_perf_inherits(struct damon_perf_set *set, struct damon_ctx *ctx,
				const struct damon_ctx *running, int cpu, unsigned long *taken)
{
	struct damon_perf_event *old;
	unsigned int i = 0;

	damon_for_each_perf_event(old, running) {
		if (!strcmp(damon_perf_feed_of(old)->set->pmu_name, set->pmu_name) &&
		    damon_perf_gives_up(old, ctx, running, cpu) && !__test_and_set_bit(i, taken))
			return true;
		i++;
	}
	return false;
}

/* Leaves a counter for @event in @held, if it needs one on @cpu and that can be made. */
static int damon_perf_try(struct damon_ctx *ctx, struct damon_perf_event *event, int cpu,
			  struct perf_event **held)
{
	struct damon_perf_set *set = damon_perf_feed_of(event)->set;
	static LIST_HEAD(nobody);
	struct perf_event_attr attr;
	struct perf_event *counter;

	if (event->attr.type == PERF_TYPE_SOFTWARE || damon_perf_user(ctx, set, cpu) != event ||
	    damon_perf_has_counter(set, cpu))
		return 0;

	damon_perf_build_attr(&event->attr, event->feed->physical, &attr);
	attr.freq = 0;
	attr.sample_period = DAMON_PERF_NEVER;
	counter = damon_perf_create(attr, cpu, &nobody);
	/* Another type of core, or a CPU on its way down. */
	if (counter == ERR_PTR(-ENOENT) || counter == ERR_PTR(-ENODEV))
		return 0;
	if (IS_ERR(counter))
		return PTR_ERR(counter);
	*held = counter;
	scoped_guard(cpus_read_lock)
		per_cpu_ptr(set->counters, cpu)->worked = true;
	perf_event_enable(counter);
	return READ_ONCE(counter->state) == PERF_EVENT_STATE_ERROR ? -EBUSY : 0;
}

/*
 * Leaves one disabled counter of each event in @kept.  x86 frees the PEBS buffers
 * of all CPUs with its last counter, which must not happen once for each CPU.
 */
static int damon_perf_check_cpu(struct damon_ctx *ctx, const struct damon_ctx *running, int cpu,
				struct perf_event **kept)
{
	struct perf_event *held[DAMON_MAX_PERF_EVENTS] = {};
	struct damon_perf_event *event;
	unsigned long taken = 0;
	unsigned int nr = 0;
	int err = 0;

	/* The events that stay come first, and are not refused: they may be blind already. */
	damon_for_each_perf_event(event, ctx) {
		if (damon_plan_find(running, event->feed))
			damon_perf_try(ctx, event, cpu, &held[nr++]);
	}
	damon_for_each_perf_event(event, ctx) {
		if (damon_plan_find(running, event->feed))
			continue;
		err = damon_perf_try(ctx, event, cpu, &held[nr++]);
		if (err == -EBUSY && running &&
		    damon_perf_inherits(damon_perf_feed_of(event)->set, ctx, running, cpu, &taken))
			err = 0;
		if (err) {
			damon_event_fail(event, err, "CPU %d: %s", cpu,
					 damon_perf_advice(&event->attr, err));
			break;
		}
	}
	while (nr--) {
		if (held[nr] && kept[nr]) {
			perf_event_release_kernel(held[nr]);
		} else if (held[nr]) {
			perf_event_disable(held[nr]);
			kept[nr] = held[nr];
		}
	}
	return err;
}

/* Checks the plan of @ctx, which is to follow that of @running unless that is NULL. */
int damon_perf_check_room(struct damon_ctx *ctx, const struct damon_ctx *running)
{
	struct perf_event *kept[DAMON_MAX_PERF_EVENTS] = {};
	struct damon_perf_event *event;
	bool any_new = false;
	int cpu, err = 0;

	lockdep_assert_held(&damon_perf_lock);

	damon_for_each_perf_event(event, ctx)
		any_new |= !damon_plan_find(running, event->feed);
	for_each_online_cpu(cpu) {
		if (any_new && !err)
			err = damon_perf_check_cpu(ctx, running, cpu, kept);
	}
	for (int i = 0; i < DAMON_MAX_PERF_EVENTS; i++) {
		if (kept[i])
			perf_event_release_kernel(kept[i]);
	}
	return err;
}
