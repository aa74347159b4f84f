// SPDX-License-Identifier: GPL-2.0
/* Delivers latched samples to perf. */

#include <linux/irq_work.h>
#include <linux/sched/clock.h>
#include <asm/irq_regs.h>
#include <asm/nmi.h>

#include "counter.h"
#include "interrupt.h"
#include "log.h"

#define PEBS_BATCH	16
/* An interrupt that seems to take longer was held up by the host. */
#define MAX_COST_NS	(100 * NSEC_PER_USEC)

bool memsim_timing;

/* Owned by the CPU's interrupt handler. */
struct memsim_irq_state {
	struct irq_work work;
	perf_overflow_handler_t handler;	/* the one being timed */
	unsigned long tick;
	u64 tick_ns;				/* spent here during @tick */
	struct perf_branch_stack *branches;
};

static DEFINE_PER_CPU(struct memsim_irq_state, irq_state);

static void memsim_empty_handler(struct perf_event *event, struct perf_sample_data *data,
				 struct pt_regs *regs)
{
}

static noinline u64 memsim_time(perf_overflow_handler_t handler, struct perf_event *event,
				struct perf_sample_data *data, struct pt_regs *regs)
{
	u64 start;

	OPTIMIZER_HIDE_VAR(handler);
	start = sched_clock();
	handler(event, data, regs);
	return sched_clock() - start;
}

static void memsim_timed_handler(struct perf_event *event, struct perf_sample_data *data,
				 struct pt_regs *regs)
{
	perf_overflow_handler_t handler = this_cpu_read(irq_state.handler);

	event->overflow_handler = handler;
	memsim_stat_add(MEMSIM_TIMED_NS, memsim_time(handler, event, data, regs));
	memsim_stat_add(MEMSIM_TIMED_EMPTY_NS,
			memsim_time(memsim_empty_handler, event, data, regs));
	memsim_stat_add(MEMSIM_TIMED, 1);
}

/* @access is NULL if the sample has no address. */
static void memsim_overflow(struct perf_event *event, struct perf_sample_data *data,
			    struct pt_regs *regs, const struct memsim_access *access)
{
	struct memsim_irq_state *irq = this_cpu_ptr(&irq_state);

	/*
	 * An emulated NMI is so slow that user mode starves below perf's limit.
	 * perf_sample_event_took() would lower that limit for all, and for good.
	 */
	if (irq->tick_ns > TICK_NSEC / 2)
		event->hw.interrupts = INT_MAX;
	if (memsim_excludes(event)) {
		perf_event_account_interrupt(event);
		memsim_stat_add(MEMSIM_FILTERED, 1);
		return;
	}
	if (access)
		memsim_log(access, data->period);
	else
		memsim_stat_add(MEMSIM_NOADDR, 1);

	irq->handler = event->overflow_handler;
	if (memsim_timing)
		event->overflow_handler = memsim_timed_handler;
	if (perf_event_overflow(event, data, regs))
		memsim_stat_add(MEMSIM_THROTTLED, 1);
	event->overflow_handler = irq->handler;

	memsim_stat_add(MEMSIM_DELIVERED, 1);
	memsim_stat_add(in_nmi() ? MEMSIM_DELIVERED_NMI : MEMSIM_DELIVERED_IRQ, 1);
}

static void memsim_save_branches(struct perf_event *event, struct perf_sample_data *data,
				 const struct memsim_cpu *cpu)
{
	struct perf_branch_stack *stack = this_cpu_read(irq_state.branches);

	stack->nr = min(cpu->nr_branches, MEMSIM_NR_BRANCHES);
	stack->hw_idx = -1ULL;
	for (int i = 0; i < stack->nr; i++) {
		const struct memsim_branch *branch =
			&cpu->branches[(cpu->nr_branches - 1 - i) % MEMSIM_NR_BRANCHES];

		stack->entries[i] = (struct perf_branch_entry){
			.from = branch->from,
			.to = branch->to,
		};
	}
	perf_sample_save_brstack(data, event, stack, NULL);
}

static void memsim_deliver(struct perf_event *event, const struct memsim_cpu *cpu,
			   struct pt_regs *interrupted)
{
	const struct memsim_access *access = &cpu->counters[event->hw.idx].sample;
	struct pt_regs regs = *interrupted;
	struct perf_sample_data data;
	bool has_addr;

	regs.ip = access->ip;
	regs.cs = __USER_CS;
	regs.flags |= PERF_EFLAGS_EXACT;

	/* What a model leaves unflagged looks valid, and is wrong. */
	data.addr = access->addr ^ SZ_1M;
	data.phys_addr = access->phys ^ SZ_1M;
	data.data_src.val = PERF_MEM_S(OP, LOAD) | PERF_MEM_S(OP, STORE);
	perf_sample_data_init(&data, 0, event->hw.last_period);
	has_addr = memsim_model(event)->fill(event, access, &data);
	if (has_branch_stack(event))
		memsim_save_branches(event, &data, cpu);

	/* In most drivers, the next period starts before perf can change or stop it. */
	if (!memsim_model(event)->reloads_late)
		memsim_program(event);

	if (event->hw.flags & MEMSIM_EVENT_BATCHED && ++event->hw.last_tag % PEBS_BATCH) {
		perf_event_output(event, &data, &regs);
		memsim_stat_add(MEMSIM_BYPASSED, 1);
	} else {
		memsim_overflow(event, &data, &regs, has_addr ? access : NULL);
	}
	if (memsim_model(event)->reloads_late)
		memsim_program(event);
}

/* Delivers the samples of the models that use this context. */
static void memsim_interrupt(struct pt_regs *regs, bool in_irq)
{
	struct memsim_cpu_state *state = this_cpu_ptr(&memsim_cpu_state);
	struct memsim_irq_state *irq = this_cpu_ptr(&irq_state);
	struct memsim_cpu *cpu = state->regs;
	unsigned long overflowed = cpu->overflowed;
	u64 start = sched_clock(), cost;
	int i;

	if (time_after(jiffies, irq->tick)) {
		irq->tick = jiffies;
		irq->tick_ns = 0;
	}

	cpu->delivering = 1;
	for_each_set_bit(i, &overflowed, MEMSIM_NR_COUNTERS) {
		struct perf_event *event = state->events[i];

		if (memsim_model(event)->in_irq && !in_irq) {
			irq_work_queue(&irq->work);
			continue;
		}
		cpu->overflowed &= ~BIT(i);
		if (event->hw.state & PERF_HES_STOPPED)
			memsim_stat_add(MEMSIM_DROPPED, 1);
		else
			memsim_deliver(event, cpu, regs);
	}
	cpu->delivering = 0;

	cost = sched_clock() - start;
	irq->tick_ns += min(cost, MAX_COST_NS);
	memsim_stat_add(MEMSIM_INTERRUPT_NS, cost);
}

static void memsim_irq(struct irq_work *work)
{
	memsim_interrupt(get_irq_regs() ?: task_pt_regs(current), true);
}

static int memsim_nmi(unsigned int type, struct pt_regs *regs)
{
	struct memsim_cpu *cpu = this_cpu_read(memsim_cpu_state.regs);

	if (!cpu || !cpu->nmi_raised)
		return NMI_DONE;
	cpu->nmi_raised = 0;
	if (regs->ip >= memsim_regs->nest_start && regs->ip < memsim_regs->nest_end)
		memsim_stat_add(MEMSIM_NESTED, 1);
	memsim_interrupt(regs, false);
	return NMI_HANDLED;
}

int __init memsim_init_interrupt(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		struct memsim_irq_state *irq = per_cpu_ptr(&irq_state, cpu);

		irq->tick = jiffies;
		irq->work = IRQ_WORK_INIT_HARD(memsim_irq);
		irq->branches = kzalloc(struct_size(irq->branches, entries, MEMSIM_NR_BRANCHES),
					GFP_KERNEL);
		if (!irq->branches)
			return -ENOMEM;
	}
	return register_nmi_handler(NMI_LOCAL, memsim_nmi, 0, "memsim");
}
