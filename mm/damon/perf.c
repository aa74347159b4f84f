// SPDX-License-Identifier: GPL-2.0
/*
 * DAMON Perf Samples: the Life of a Context
 *
 *	caller:	 prepare
 *	kdamond: arm, (sleep and drain | commit | disarm, arm)..., stop
 */

#include <linux/delay.h>
#include <linux/kthread.h>
#include <linux/slab.h>

#include "heat.h"
#include "perf.h"
#include "perf-rules.h"
#include "perf-sampler.h"
#include "perf-source.h"

/* The longest sleep between two drains: a quarter of what a ring is sized for. */
#define DAMON_PERF_DRAIN_US		(20 * USEC_PER_MSEC)
#define DAMON_PERF_CHECK_JIFFIES	(HZ / 10)

/**
 * damon_new_perf_event() - Allocate an event whose attributes are all zero.
 *
 * Return: The event, or NULL if out of memory.
 */
struct damon_perf_event *damon_new_perf_event(void)
{
	return kzalloc_obj(struct damon_perf_event);
}

/**
 * damon_add_perf_event() - Make a context take its accesses from an event.
 * @ctx:	A context that is neither running nor prepared.
 * @event:	The event, which is freed with @ctx.
 *
 * The event is checked by damon_start(), or by damon_commit_ctx() if @ctx is
 * committed to a running context.
 */
void damon_add_perf_event(struct damon_ctx *ctx, struct damon_perf_event *event)
{
	list_add_tail(&event->list, &ctx->perf_events);
}

static void damon_perf_unprepare(struct damon_ctx *ctx)
{
	struct damon_perf_event *event;

	damon_for_each_perf_event(event, ctx) {
		if (event->listener)
			damon_perf_listener_put(event->listener);
		event->listener = NULL;
	}
	if (!ctx->sampler)
		return;
	damon_spaces_free(ctx->sampler->spaces);
	damon_heat_free(ctx->sampler->heat);
	kfree(ctx->sampler);
	ctx->sampler = NULL;
	ctx->heat = NULL;
}

void damon_perf_destroy_events(struct damon_ctx *ctx)
{
	struct damon_perf_event *event, *next;

	damon_perf_unprepare(ctx);
	list_for_each_entry_safe(event, next, &ctx->perf_events, list)
		kfree(event);
}

static int damon_perf_check_events(struct damon_ctx *ctx)
{
	struct damon_perf_event *event;
	unsigned int nr = 0;
	int err;

	damon_for_each_perf_event(event, ctx)
		event->error[0] = '\0';
	damon_for_each_perf_event(event, ctx) {
		if (++nr > DAMON_MAX_PERF_EVENTS)
			return damon_perf_fail(event, -E2BIG, "too many events; use at most %d",
					       DAMON_MAX_PERF_EVENTS);
		err = damon_perf_check_event(ctx, event);
		if (err)
			return err;
	}
	return 0;
}

static int damon_perf_new_sampler(struct damon_ctx *ctx)
{
	struct damon_perf_event *first;

	ctx->sampler = kzalloc_obj(*ctx->sampler);
	if (ctx->sampler) {
		ctx->sampler->budget.slowdown = DAMON_PERF_FULL_SPEED;
		ctx->sampler->heat = damon_heat_new();
		if (ctx->sampler->heat)
			return 0;
	}
	first = list_first_entry(&ctx->perf_events, typeof(*first), list);
	return damon_perf_refuse(first, -ENOMEM);
}

/**
 * damon_prepare_perf_events() - Check a context's events and get their counters.
 * @ctx:	The context with the events.
 * @running:	The running context that @ctx is going to be committed to.
 *
 * damon_start() and damon_commit_ctx() do this if it has not been done.  But a
 * commit runs in kdamond, with the kernel's credentials, so whoever acts for a
 * user calls this first, in the user's task.  @running goes on as it was.
 *
 * Return: 0, or a negative error code with the reason in an event's
 * &damon_perf_event->error.
 */
int damon_prepare_perf_events(struct damon_ctx *ctx, const struct damon_ctx *running)
{
	int err;

	if (list_empty(&ctx->perf_events) || ctx->sampler)
		return 0;
	err = damon_perf_check_events(ctx) ?: damon_perf_new_sampler(ctx) ?:
	      damon_perf_listen(ctx, running);
	if (err)
		damon_perf_unprepare(ctx);
	return err;
}

/* Called before kdamond is.  damon_perf_stop() undoes it. */
int damon_perf_start(struct damon_ctx *ctx)
{
	int err = damon_prepare_perf_events(ctx, ctx);

	if (!err && ctx->sampler)
		ctx->heat = ctx->sampler->heat;
	return err;
}

/* Keeps the handlers' filter in step with the targets. */
static void damon_perf_update_spaces(struct damon_ctx *ctx)
{
	struct damon_sampler *sampler = ctx->sampler;
	struct damon_spaces *old = sampler->spaces;
	struct damon_perf_event *event;

	if (old && damon_spaces_current(old, ctx))
		return;
	sampler->spaces = damon_spaces_new(ctx, old);
	damon_for_each_perf_event(event, ctx)
		rcu_assign_pointer(event->listener->spaces, sampler->spaces);
	damon_spaces_free(old);
}

/* Credits the queued reports to @spaces, or discards them if that is NULL. */
static void damon_perf_drain_event(struct damon_ctx *ctx, struct damon_perf_event *event,
				   const struct damon_spaces *spaces)
{
	struct damon_perf_listener *l = event->listener;
	int cpu;

	for_each_cpu(cpu, &l->attr.cpus) {
		struct damon_report_ring *ring = &per_cpu_ptr(l->pcpu, cpu)->ring;

		damon_drain_ring(ctx, spaces, ring, damon_report_ring_head(ring), &l->drained);
	}
}

/* Returns where queued reports go now. */
static const struct damon_spaces *damon_perf_spaces(struct damon_ctx *ctx)
{
	if (!ctx->sampler->armed || ctx->maybe_corrupted)
		return NULL;
	damon_perf_update_spaces(ctx);
	return ctx->sampler->spaces;
}

static void damon_perf_drain(struct damon_ctx *ctx)
{
	const struct damon_spaces *spaces = damon_perf_spaces(ctx);
	struct damon_perf_event *event;

	damon_for_each_perf_event(event, ctx)
		damon_perf_drain_event(ctx, event, spaces);
}

static void damon_perf_event_stats(struct damon_ctx *ctx, struct damon_perf_event *event,
				   const struct damon_spaces *spaces)
{
	struct damon_perf_event_stats *stats = &event->stats;
	struct damon_perf_listener *l = event->listener;
	u64 nr_samples = 0, nr_dropped[NR_DAMON_REPORT_DROPS] = {};
	struct damon_report_snapshot snap;
	int cpu;

	stats->nr_throttled = 0;
	for_each_cpu(cpu, &l->attr.cpus) {
		struct damon_perf_cpu *c = per_cpu_ptr(l->pcpu, cpu);

		/* Just the snapshot's reports are drained, so that all adds up. */
		damon_report_ring_snapshot(&c->ring, &snap);
		damon_drain_ring(ctx, spaces, &c->ring, snap.head, &l->drained);
		nr_samples += snap.nr_samples;
		for (int i = 0; i < NR_DAMON_REPORT_DROPS; i++)
			nr_dropped[i] += snap.nr_dropped[i];
		stats->nr_throttled += local64_read(&c->nr_throttled);
	}
	stats->reports = l->drained;
	stats->reports.nr_samples = nr_samples;
	stats->reports.nr_lost += nr_dropped[DAMON_REPORT_LOST];
	stats->reports.nr_unusable += nr_dropped[DAMON_REPORT_UNUSABLE];
	stats->reports.nr_unmatched += nr_dropped[DAMON_REPORT_UNMATCHED];

	guard(mutex)(&l->source->lock);
	stats->rate = l->source->attr.sample_period;
}

/**
 * damon_update_perf_events_stats() - Refresh each event's stats and error.
 * @ctx:	The context.
 *
 * A context that has stopped keeps its final stats.
 *
 * Context: The kdamond of @ctx, through damon_call().
 */
void damon_update_perf_events_stats(struct damon_ctx *ctx)
{
	const struct damon_spaces *spaces;
	struct damon_perf_event *event;

	if (!ctx->sampler)
		return;
	if (ctx->sampler->armed)
		damon_perf_health_check(ctx);
	spaces = damon_perf_spaces(ctx);
	damon_for_each_perf_event(event, ctx)
		damon_perf_event_stats(ctx, event, spaces);
}

static void damon_perf_set_listener(struct damon_sampler *sampler,
				    struct damon_perf_event *event, bool armed)
{
	damon_perf_listener_set(event->listener, armed,
				damon_perf_budget_rate(&event->attr, sampler->budget.slowdown));
}

/* Arms the listeners that are not armed yet, and sets every one's rate. */
static void damon_perf_run_listeners(struct damon_ctx *ctx)
{
	const struct damon_spaces *spaces = damon_perf_spaces(ctx);
	struct damon_perf_event *event;

	damon_for_each_perf_event(event, ctx) {
		struct damon_perf_listener *l = event->listener;

		if (!l->armed) {
			damon_perf_drain_event(ctx, event, NULL);
			damon_perf_health_reset(event);
		}
		rcu_assign_pointer(l->spaces, spaces);
		WRITE_ONCE(l->timed, ctx->perf_attrs.budget_bp != 0);
		damon_perf_set_listener(ctx->sampler, event, true);
	}
}

/* Drops a history that is in another kind of address than the regions are. */
static void damon_perf_match_ops(struct damon_ctx *ctx)
{
	struct damon_sampler *sampler = ctx->sampler;
	bool physical = !damon_target_has_pid(ctx);

	if (sampler->physical != physical || (physical && sampler->addr_unit != ctx->addr_unit))
		damon_heat_forget(ctx);
	sampler->physical = physical;
	sampler->addr_unit = ctx->addr_unit;
	damon_heat_regions_changed(ctx);
}

/* Starts the counters, unless they run or the context is paused. */
void damon_perf_arm(struct damon_ctx *ctx)
{
	struct damon_sampler *sampler = ctx->sampler;

	if (!sampler || sampler->armed || ctx->pause)
		return;
	damon_heat_forget(ctx);
	damon_perf_match_ops(ctx);
	sampler->armed = true;
	damon_perf_budget_reset(ctx);
	damon_perf_run_listeners(ctx);

	sampler->next_retry = jiffies + DAMON_PERF_CHECK_JIFFIES;
	sampler->next_check = jiffies;
}

/* Stops the counters, and credits what they have reported. */
void damon_perf_disarm(struct damon_ctx *ctx)
{
	struct damon_sampler *sampler = ctx->sampler;
	struct damon_perf_event *event;

	if (!sampler || !sampler->armed)
		return;
	damon_for_each_perf_event(event, ctx) {
		damon_perf_set_listener(sampler, event, false);
		event->stats.nr_cpus = 0;
	}
	damon_perf_drain(ctx);
	sampler->armed = false;
}

void damon_perf_stop(struct damon_ctx *ctx)
{
	struct damon_perf_event *event;

	if (!ctx->sampler)
		return;
	damon_perf_disarm(ctx);
	/* A commit that is being prepared may keep a listener alive. */
	damon_for_each_perf_event(event, ctx)
		RCU_INIT_POINTER(event->listener->spaces, NULL);
	/* A counter that is shared may still be in our handler. */
	synchronize_rcu();
	damon_update_perf_events_stats(ctx);
	damon_perf_unprepare(ctx);
}

static void damon_perf_poll(struct damon_ctx *ctx)
{
	struct damon_sampler *sampler = ctx->sampler;

	damon_perf_drain(ctx);
	/* The page table check alone misses what stays in the TLB. */
	if (sampler->blind)
		damon_heat_keep(ctx);
	if (!sampler->armed || time_before(jiffies, sampler->next_check))
		return;
	sampler->next_check = jiffies + DAMON_PERF_CHECK_JIFFIES;
	damon_perf_health_check(ctx);
	if (damon_perf_budget_check(ctx))
		damon_perf_run_listeners(ctx);
}

/*
 * Sleeps for a sampling interval, which may be far longer than a ring lasts,
 * and drains meanwhile.  Returns false, at once, if @ctx has no events.
 */
bool damon_perf_sleep(struct damon_ctx *ctx, unsigned long usecs)
{
	s64 left = min_t(u64, usecs, KTIME_MAX / NSEC_PER_USEC / 2);
	ktime_t end;

	if (!ctx->sampler)
		return false;

	end = ktime_add_us(ktime_get(), left);
	while (left > DAMON_PERF_DRAIN_US) {
		usleep_range_idle(DAMON_PERF_DRAIN_US / 2, DAMON_PERF_DRAIN_US);
		damon_perf_poll(ctx);
		left = kthread_should_stop() ? 0 : max(ktime_us_delta(end, ktime_get()), 0);
	}
	usleep_range_idle(left, left + 1);
	damon_perf_poll(ctx);
	return true;
}

/* Returns true if samples stand in for the page table check. */
bool damon_perf_only(struct damon_ctx *ctx)
{
	struct damon_sampler *sampler = ctx->sampler;

	return sampler && sampler->armed && sampler->spaces && !sampler->blind &&
	       !sampler->budget.starved && !ctx->perf_attrs.check_page_tables;
}

/*
 * The half of a commit that can fail, before @dst is touched.  @stage gets
 * copies of the events of @src and, if @dst is running, their listeners.
 */
int damon_perf_stage(struct damon_ctx *stage, struct damon_ctx *dst,
		     struct damon_ctx *src)
{
	struct damon_perf_event *event, *copy;
	int err;

	stage->perf_attrs = src->perf_attrs;
	damon_for_each_perf_event(event, src) {
		copy = damon_new_perf_event();
		if (!copy)
			return -ENOMEM;
		copy->attr = event->attr;
		damon_add_perf_event(stage, copy);
	}
	if (dst->sampler)
		damon_perf_drain(dst);
	if (list_empty(&src->perf_events) || !damon_is_running(dst))
		return 0;

	err = damon_prepare_perf_events(src, dst);
	if (err)
		return err;
	copy = list_first_entry(&stage->perf_events, typeof(*copy), list);
	damon_for_each_perf_event(event, src) {
		swap(copy->listener, event->listener);
		copy = list_next_entry(copy, list);
	}
	swap(stage->sampler, src->sampler);
	return 0;
}

/* Hands @old's state to the event of @ctx that keeps its listener, if any. */
static bool damon_perf_hand_over(struct damon_ctx *ctx, struct damon_perf_event *old)
{
	struct damon_perf_event *event;

	damon_for_each_perf_event(event, ctx) {
		if (event->listener == old->listener) {
			event->stats = old->stats;
			strscpy(event->error, old->error);
			return true;
		}
	}
	return false;
}

/* The half that cannot fail.  @stage is left with what is to be freed. */
void damon_perf_commit(struct damon_ctx *dst, struct damon_ctx *stage)
{
	bool armed = dst->sampler && dst->sampler->armed;
	struct damon_perf_event *old;
	LIST_HEAD(events);

	list_splice_init(&stage->perf_events, &events);
	list_splice_init(&dst->perf_events, &stage->perf_events);
	list_splice(&events, &dst->perf_events);
	dst->perf_attrs = stage->perf_attrs;

	/* First, since the new events may need these counters. */
	damon_for_each_perf_event(old, stage) {
		if (!old->listener || damon_perf_hand_over(dst, old))
			continue;
		damon_perf_set_listener(dst->sampler, old, false);
		RCU_INIT_POINTER(old->listener->spaces, NULL);
	}

	/* The history outlives a change of events, but not their removal. */
	if (dst->sampler && !stage->sampler)
		damon_heat_forget(dst);
	if (!dst->sampler || !stage->sampler)
		swap(dst->sampler, stage->sampler);
	dst->heat = dst->sampler ? dst->sampler->heat : NULL;
	if (!dst->sampler)
		return;

	damon_perf_match_ops(dst);
	if (!armed)
		return;
	damon_perf_budget_reset(dst);
	damon_perf_run_listeners(dst);
	if (dst->pause)
		damon_perf_disarm(dst);
}
