// SPDX-License-Identifier: GPL-2.0
/*
 * DAMON Perf Samples: Sharing Counters between Contexts
 *
 * A PMU may have one counter per CPU, and memory tiering runs two kdamonds.
 * So all who ask for the same event listen to one source, which samples what
 * any of them needs, as fast as the fastest asks.
 */

#include <linux/rculist.h>
#include <linux/slab.h>

#include "perf-rules.h"
#include "perf-source.h"

static DEFINE_MUTEX(damon_perf_lock);
static LIST_HEAD(damon_perf_sources);

#define damon_perf_for_each_listener(l, source) \
	list_for_each_entry(l, &(source)->listeners, node)

static bool damon_perf_same_event(const struct damon_perf_event_attr *a,
				  const struct damon_perf_event_attr *b)
{
	/* Branch records may not exist on all the CPUs that the other has. */
	if (a->address != b->address &&
	    (a->address == DAMON_PERF_ADDRESS_BRANCH || b->address == DAMON_PERF_ADDRESS_BRANCH))
		return false;
	return a->type == b->type && a->config == b->config &&
	       a->config1 == b->config1 && a->config2 == b->config2 &&
	       a->freq == b->freq && a->precise_ip == b->precise_ip &&
	       a->exclude_kernel == b->exclude_kernel &&
	       a->exclude_hv == b->exclude_hv;
}

static const struct cpumask *damon_perf_cpus(const struct damon_perf_event_attr *attr)
{
	return cpumask_empty(&attr->cpus) ? cpu_possible_mask : &attr->cpus;
}

/* Makes the counters serve the listeners as they now are. */
static void damon_perf_source_update(struct damon_perf_source *source)
{
	static struct cpumask cpus;
	struct perf_event_attr attr = {}, own;
	struct damon_perf_listener *l;
	u64 rate = 0;
	bool armed = false;

	lockdep_assert_held(&damon_perf_lock);

	cpumask_clear(&cpus);
	damon_perf_for_each_listener(l, source) {
		bool runs = l->armed && !l->yielding;

		damon_perf_build_attr(&l->attr, l->physical, &own);
		own.sample_type |= attr.sample_type;
		attr = own;

		/* Once one runs, only the CPUs of those that run have counters. */
		if (runs && !armed)
			cpumask_clear(&cpus);
		if (runs || !armed)
			cpumask_or(&cpus, &cpus, &l->attr.cpus);

		if (!armed)
			rate = l->rate;
		else if (runs)
			rate = attr.freq ? max(rate, l->rate) : min(rate, l->rate);
		armed |= runs;
	}
	attr.sample_period = rate;
	damon_perf_source_set(source, &attr, &cpus, armed);
}

static struct damon_perf_source *
damon_perf_source_get(const struct damon_perf_event_attr *attr, const char *pmu_name)
{
	struct damon_perf_source *source;
	struct damon_perf_listener *l;
	int err;

	list_for_each_entry(source, &damon_perf_sources, list) {
		l = list_first_entry(&source->listeners, typeof(*l), node);
		if (damon_perf_same_event(&l->attr, attr) &&
		    (attr->type < PERF_TYPE_MAX || !strcmp(source->pmu_name, pmu_name)))
			return source;
	}

	source = kzalloc_obj(*source);
	if (!source)
		return ERR_PTR(-ENOMEM);
	INIT_LIST_HEAD(&source->listeners);
	strscpy(source->pmu_name, pmu_name);
	err = damon_perf_source_init(source);
	if (err) {
		kfree(source);
		return ERR_PTR(err);
	}
	list_add_tail(&source->list, &damon_perf_sources);
	return source;
}

static void damon_perf_listener_free(struct rcu_head *rcu)
{
	struct damon_perf_listener *l = container_of(rcu, typeof(*l), rcu);
	int cpu;

	if (l->pcpu) {
		for_each_possible_cpu(cpu)
			damon_report_ring_free(&per_cpu_ptr(l->pcpu, cpu)->ring);
	}
	free_percpu(l->pcpu);
	kfree(l);
}

static int damon_perf_listener_alloc_rings(struct damon_perf_listener *l)
{
	int cpu, err;

	l->pcpu = alloc_percpu(struct damon_perf_cpu);
	if (!l->pcpu)
		return -ENOMEM;
	/* A CPU that is plugged in later gets its ring from kdamond. */
	for_each_cpu_and(cpu, &l->attr.cpus, cpu_present_mask) {
		err = damon_report_ring_alloc(&per_cpu_ptr(l->pcpu, cpu)->ring,
					      cpu_to_node(cpu));
		if (err)
			return err;
	}
	return 0;
}

static struct damon_perf_listener *
damon_perf_listener_new(const struct damon_perf_event_attr *attr, bool physical,
			const struct damon_ctx *owner, const char *pmu_name)
{
	struct damon_perf_listener *l = kzalloc_obj(*l);
	int err;

	if (!l)
		return ERR_PTR(-ENOMEM);
	l->attr = *attr;
	cpumask_copy(&l->attr.cpus, damon_perf_cpus(attr));
	l->handler = damon_perf_handler(physical);
	l->physical = physical;
	l->steady = damon_perf_is_steady(attr, pmu_name);
	l->owner = owner;
	l->rate = damon_perf_rate(attr);
	l->refs = 1;

	err = damon_perf_listener_alloc_rings(l);
	if (!err) {
		l->source = damon_perf_source_get(attr, pmu_name);
		err = PTR_ERR_OR_ZERO(l->source);
	}
	if (err) {
		damon_perf_listener_free(&l->rcu);
		return ERR_PTR(err);
	}
	list_add_tail_rcu(&l->node, &l->source->listeners);
	damon_perf_source_update(l->source);
	return l;
}

void damon_perf_listener_put(struct damon_perf_listener *l)
{
	struct damon_perf_source *source = l->source;

	guard(mutex)(&damon_perf_lock);

	if (--l->refs)
		return;
	list_del_rcu(&l->node);
	if (list_empty(&source->listeners)) {
		list_del(&source->list);
		damon_perf_source_exit(source);
		kfree(source);
	} else {
		damon_perf_source_update(source);
	}
	call_rcu(&l->rcu, damon_perf_listener_free);
}

static void __damon_perf_listener_set(struct damon_perf_listener *l, bool armed)
{
	/* We listen for as long as the counters run, so that all is counted. */
	if (armed)
		WRITE_ONCE(l->armed, true);
	l->yielding = !armed;
	damon_perf_source_update(l->source);
	WRITE_ONCE(l->armed, armed);
	l->yielding = false;
}

/* Starts or stops taking samples, and sets the rate that @l asks for. */
void damon_perf_listener_set(struct damon_perf_listener *l, bool armed, u64 rate)
{
	guard(mutex)(&damon_perf_lock);

	if (l->armed == armed && l->rate == rate)
		return;
	l->rate = rate;
	__damon_perf_listener_set(l, armed);
}

static bool damon_perf_ctx_has(struct damon_ctx *ctx, struct damon_perf_listener *l)
{
	struct damon_perf_event *event;

	damon_for_each_perf_event(event, ctx) {
		if (event->listener == l)
			return true;
	}
	return false;
}

/* Finds a listener of @owner that @attr would change in its rate at most. */
static struct damon_perf_listener *
damon_perf_listener_find(struct damon_ctx *ctx, const struct damon_ctx *owner,
			 const struct damon_perf_event_attr *attr, bool physical)
{
	struct damon_perf_source *source;
	struct damon_perf_listener *l;

	list_for_each_entry(source, &damon_perf_sources, list) {
		damon_perf_for_each_listener(l, source) {
			if (l->owner == owner && l->physical == physical &&
			    damon_perf_same_event(&l->attr, attr) &&
			    l->attr.address == attr->address &&
			    l->attr.access == attr->access &&
			    l->attr.page_size == attr->page_size &&
			    cpumask_equal(&l->attr.cpus, damon_perf_cpus(attr)) &&
			    !damon_perf_ctx_has(ctx, l))
				return l;
		}
	}
	return NULL;
}

/* Asks the PMU about @event alone, before it can disturb a shared source. */
static int damon_perf_probe(struct damon_perf_event *event, bool physical,
			    char *pmu_name)
{
	struct perf_event *counter = NULL;
	struct perf_event_attr attr;
	int cpu, err;

	damon_perf_build_attr(&event->attr, physical, &attr);
	for_each_cpu_and(cpu, damon_perf_cpus(&event->attr), cpu_online_mask) {
		counter = damon_perf_create_counter(NULL, &attr, cpu);
		/* Another type of core, or a CPU on its way down. */
		if (counter != ERR_PTR(-ENOENT) && counter != ERR_PTR(-ENODEV))
			break;
	}
	if (!counter)
		return damon_perf_fail(event, -EINVAL,
				       "no CPU in cpus is online; add one, or clear cpus");
	if (IS_ERR(counter))
		return damon_perf_refuse(event, PTR_ERR(counter));

	err = damon_perf_check_pmu(counter, pmu_name, DAMON_PERF_PMU_NAME_LEN);
	perf_event_release_kernel(counter);
	if (err)
		return damon_perf_refuse(event, err);
	if (!damon_perf_gives_address(&event->attr))
		return damon_perf_fail(event, -EOPNOTSUPP,
				       "the event gives no such address; use a memory event with precise_ip, minor faults, or a clock with address set to code");
	return 0;
}

static int damon_perf_event_listen(struct damon_ctx *ctx, const struct damon_ctx *owner,
				   struct damon_perf_event *event)
{
	bool physical = !damon_target_has_pid(ctx);
	char pmu_name[DAMON_PERF_PMU_NAME_LEN];
	struct damon_perf_listener *l;
	int err;

	/* A commit that changes nothing passes even while the PMU is away. */
	l = damon_perf_listener_find(ctx, owner, &event->attr, physical);
	if (!l || damon_perf_rate(&l->attr) != damon_perf_rate(&event->attr)) {
		err = damon_perf_check_limit(event) ?: damon_perf_probe(event, physical, pmu_name);
		if (err)
			return err;
	}
	if (l) {
		l->attr.sample_period = event->attr.sample_period;
		l->attr.sample_freq = event->attr.sample_freq;
		l->refs++;
	} else {
		l = damon_perf_listener_new(&event->attr, physical, owner, pmu_name);
		if (IS_ERR(l))
			return damon_perf_refuse(event, PTR_ERR(l));
	}
	event->listener = l;
	return 0;
}

/* A listener that a commit keeps has a second reference, and needs no trial. */
static bool damon_perf_is_new(struct damon_perf_listener *l)
{
	return l->refs == 1;
}

static int damon_perf_check_counters(struct damon_perf_event *event)
{
	struct damon_perf_listener *l = event->listener;
	int cpu, err;

	guard(mutex)(&l->source->lock);

	for_each_cpu(cpu, &l->attr.cpus) {
		err = damon_perf_counter_status(l->source, cpu);
		if (err < 0)
			return damon_perf_fail(event, err, "CPU %d: %s", cpu,
					       damon_perf_advice(&event->attr, err));
	}
	return 0;
}

/* Only enabling the events, all together, shows that they have counters. */
static int damon_perf_trial(struct damon_ctx *ctx)
{
	struct damon_perf_event *event;
	int err = 0;

	damon_for_each_perf_event(event, ctx) {
		event->error[0] = '\0';
		if (damon_perf_is_new(event->listener))
			__damon_perf_listener_set(event->listener, true);
	}
	damon_for_each_perf_event(event, ctx) {
		if (!err && damon_perf_is_new(event->listener))
			err = damon_perf_check_counters(event);
	}
	damon_for_each_perf_event(event, ctx) {
		if (damon_perf_is_new(event->listener))
			__damon_perf_listener_set(event->listener, false);
	}
	return err;
}

/* Has the listeners of @owner that @ctx drops lend their counters, or stop. */
static bool damon_perf_yield(struct damon_ctx *ctx, const struct damon_ctx *owner,
			     bool yield)
{
	struct damon_perf_source *source;
	struct damon_perf_listener *l;
	bool any = false;

	list_for_each_entry(source, &damon_perf_sources, list) {
		damon_perf_for_each_listener(l, source) {
			if (l->owner != owner || !l->armed || damon_perf_ctx_has(ctx, l))
				continue;
			l->yielding = yield;
			damon_perf_source_update(source);
			any = true;
		}
	}
	return any;
}

/**
 * damon_perf_listen() - Give each event of a context a listener.
 * @ctx:	The context with the events, which have been checked.
 * @owner:	The context that will run them: @ctx, or one that it is to be
 *		committed to.
 *
 * New listeners are left disarmed.  The caller puts the listeners, also after
 * a failure.
 *
 * Return: 0, or a negative error code with the reason in the event's error.
 */
int damon_perf_listen(struct damon_ctx *ctx, const struct damon_ctx *owner)
{
	struct damon_perf_event *event;
	int err;

	guard(mutex)(&damon_perf_lock);

	damon_for_each_perf_event(event, ctx) {
		err = damon_perf_event_listen(ctx, owner, event);
		if (err)
			return err;
	}
	err = damon_perf_trial(ctx);
	if (err == -EBUSY && damon_perf_yield(ctx, owner, true)) {
		err = damon_perf_trial(ctx);
		damon_perf_yield(ctx, owner, false);
	}
	return err;
}
