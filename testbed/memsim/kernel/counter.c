// SPDX-License-Identifier: GPL-2.0
/* The struct pmu callbacks that all models share. */

#include "counter.h"
#include "guest.h"

#define MAX_PERIOD	BIT_ULL(31)
/* As good as never, and safe to shift. */
#define MAX_WAIT	(S64_MAX >> 8)

struct cpumask memsim_faults[MEMSIM_NR_FAULTS];
bool memsim_misses;
atomic_t memsim_nr_events;

/* Adds what the hardware has counted to the event, if that is at least @step. */
static void memsim_update(struct perf_event *event, u64 step)
{
	struct memsim_cpu_state *state = this_cpu_ptr(&memsim_cpu_state);
	struct hw_perf_event *hw = &event->hw;
	u64 now, delta;

	/* Perf reads a system-wide event on any CPU. */
	if (hw->idx < 0 || state->events[hw->idx] != event ||
	    !test_bit(hw->idx, &state->counting))
		return;
	now = memsim_total(state->regs, state->regs->counters[hw->idx].kind) >> hw->config_base;
	delta = now - local64_read(&hw->prev_count);
	if (delta < step)
		return;
	local64_set(&hw->prev_count, now);
	local64_add(delta, &event->count);
	local64_sub(delta, &hw->period_left);
}

static void memsim_read(struct perf_event *event)
{
	memsim_update(event, memsim_model(event)->read_step);
}

/*
 * Starts a period.  What was counted past the last one is taken off it, so that
 * samples times period is the count.  Jitter keeps it out of step with loops.
 */
static void memsim_reload(struct perf_event *event)
{
	struct hw_perf_event *hw = &event->hw;
	s64 period = clamp_t(u64, hw->sample_period, memsim_model(event)->min_period ?: 1,
			     S64_MAX / 2);
	s64 late = max(-local64_read(&hw->period_left), 0);
	u32 jitter = min_t(u64, period, MAX_PERIOD) / 8;

	memsim_stat_add(MEMSIM_OVERRUN, late / period);
	hw->last_period = period;
	period += (s64)memsim_random(2 * jitter + 1) - jitter;
	local64_set(&hw->period_left, late < period ? period - late : period);
}

/* Brings the hardware in line with the event's state and the CPU's faults. */
void memsim_program(struct perf_event *event)
{
	struct memsim_cpu_state *state = this_cpu_ptr(&memsim_cpu_state);
	struct hw_perf_event *hw = &event->hw;
	struct memsim_counter *counter = &state->regs->counters[hw->idx];
	bool missed = hw->flags & MEMSIM_EVENT_MISSES && !memsim_misses;
	enum memsim_kind kind = hw->config + (missed ? MEMSIM_MISSED : 0);
	u64 now = memsim_total(state->regs, kind) >> hw->config_base;
	bool counting = !(hw->state & PERF_HES_STOPPED) &&
			(!memsim_excludes(event) || memsim_model(event)->filters_late) &&
			!(hw->flags & MEMSIM_EVENT_DEAD) && !memsim_has_fault(MEMSIM_SILENT) &&
			!(event->attr.exclude_guest && memsim_has_fault(MEMSIM_GUEST));

	memsim_update(event, 0);
	local64_set(&hw->prev_count, now);
	__assign_bit(hw->idx, &state->counting, counting);

	counter->kind = kind;
	counter->deadline = MEMSIM_NEVER;
	if (counting && is_sampling_event(event) && !memsim_has_fault(MEMSIM_MUTE) &&
	    !(hw->flags & MEMSIM_EVENT_NO_IRQ)) {
		if (local64_read(&hw->period_left) <= 0)
			memsim_reload(event);
		counter->deadline = (now + min(local64_read(&hw->period_left), MAX_WAIT))
				    << hw->config_base;
	}
	memsim_update_next(state->regs);
}

static void memsim_start(struct perf_event *event, int flags)
{
	event->hw.state = 0;
	event->hw.flags &= ~MEMSIM_EVENT_DEAD;
	memsim_program(event);
}

static void memsim_stop(struct perf_event *event, int flags)
{
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	memsim_program(event);
}

static int memsim_add(struct perf_event *event, int flags)
{
	struct memsim_cpu_state *state = this_cpu_ptr(&memsim_cpu_state);
	unsigned int used = 0;
	int idx = -1;

	for (int i = 0; i < MEMSIM_NR_COUNTERS; i++) {
		if (!state->events[i])
			idx = i;
		else if (state->events[i]->pmu == event->pmu)
			used++;
	}
	if (idx < 0 || used >= memsim_model(event)->nr_counters ||
	    memsim_has_fault(MEMSIM_ERROR))
		return -ENOSPC;

	state->events[idx] = event;
	event->hw.idx = idx;
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	if (has_branch_stack(event)) {
		state->regs->nr_branches = 0;
		state->regs->branch_from = 0;
		perf_sched_cb_inc(event->pmu);
	}
	if (flags & PERF_EF_START)
		memsim_start(event, PERF_EF_RELOAD);
	return 0;
}

static void memsim_del(struct perf_event *event, int flags)
{
	struct memsim_cpu_state *state = this_cpu_ptr(&memsim_cpu_state);
	int idx = event->hw.idx;

	memsim_stop(event, PERF_EF_UPDATE);
	if (state->regs->overflowed & BIT(idx)) {
		state->regs->overflowed &= ~BIT(idx);
		memsim_stat_add(MEMSIM_DROPPED, 1);
	}
	if (has_branch_stack(event))
		perf_sched_cb_dec(event->pmu);
	state->events[idx] = NULL;
	event->hw.idx = -1;
}

static void memsim_sched_task(struct perf_event_pmu_context *ctx,
			      struct task_struct *task, bool sched_in)
{
	struct memsim_cpu *regs = this_cpu_read(memsim_cpu_state.regs);

	regs->nr_branches = 0;
	regs->branch_from = 0;
}

static void memsim_destroy(struct perf_event *event)
{
	if (has_branch_stack(event))
		memsim_put_feature(MEMSIM_BRANCH);
	if (event->hw.config == MEMSIM_OPS)
		memsim_put_feature(MEMSIM_TAG);
	memsim_put_feature(MEMSIM_SAMPLE);
	atomic_dec(&memsim_nr_events);
}

static int memsim_event_init(struct perf_event *event)
{
	const struct memsim_model *model = memsim_model(event);
	bool generic = event->attr.type == PERF_TYPE_HARDWARE && model->type == PERF_TYPE_RAW;
	int err;

	if (event->attr.type != model->type && !generic)
		return -ENOENT;
	err = model->init(event);
	if (err)
		return err;
	if (event->cpu >= 0 && cpumask_test_cpu(event->cpu, &memsim_faults[MEMSIM_REFUSE]))
		return -ENOMEM;

	/* As on hardware, these make perf take the CPU hotplug lock. */
	if (has_branch_stack(event) || event->hw.flags & MEMSIM_EVENT_BATCHED)
		event->attach_state |= PERF_ATTACH_SCHED_CB;
	event->hw.idx = -1;
	event->destroy = memsim_destroy;
	atomic_inc(&memsim_nr_events);
	memsim_get_feature(MEMSIM_SAMPLE);
	if (event->hw.config == MEMSIM_OPS)
		memsim_get_feature(MEMSIM_TAG);
	if (has_branch_stack(event))
		memsim_get_feature(MEMSIM_BRANCH);
	return 0;
}

void memsim_init_pmu(struct memsim_pmu *pmu, const struct memsim_model *model)
{
	pmu->model = model;
	pmu->pmu = (struct pmu){
		.task_ctx_nr = model->system_wide ? perf_invalid_context : perf_hw_context,
		.scope = model->system_wide ? PERF_PMU_SCOPE_SYS_WIDE : PERF_PMU_SCOPE_NONE,
		.capabilities = model->capabilities,
		.attr_groups = model->groups,
		.check_period = model->check_period,
		.filter = model->filter,
		.setup_aux = model->setup_aux,
		.free_aux = model->free_aux,
		.event_init = memsim_event_init,
		.add = memsim_add,
		.del = memsim_del,
		.start = memsim_start,
		.stop = memsim_stop,
		.read = memsim_read,
		.sched_task = memsim_sched_task,
	};
}

static void memsim_apply_faults_here(void *flags)
{
	struct memsim_cpu_state *state = this_cpu_ptr(&memsim_cpu_state);

	memsim_account_guest();
	for (int i = 0; i < MEMSIM_NR_COUNTERS; i++) {
		struct perf_event *event = state->events[i];

		if (event)
			event->hw.flags |= (unsigned long)flags;
		/* Perf finds no counter for the event, and marks it if pinned. */
		if (event && memsim_has_fault(MEMSIM_ERROR))
			perf_pmu_resched(event->pmu);
		else if (event)
			memsim_program(event);
	}
}

void memsim_apply_faults(void)
{
	on_each_cpu(memsim_apply_faults_here, NULL, true);
}

/* No x86 driver programs its counters again after a suspend. */
void memsim_suspend(void)
{
	on_each_cpu(memsim_apply_faults_here, (void *)MEMSIM_EVENT_DEAD, true);
}
