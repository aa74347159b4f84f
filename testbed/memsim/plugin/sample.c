// SPDX-License-Identifier: GPL-2.0
/* Counts user mode's accesses, latches samples and raises the NMI. */

#include <stdlib.h>

#include "exact.h"
#include "llc.h"
#include "sample.h"

/* The odds against an NMI at each basic block of the nest function */
#define NEST_ODDS	8

static void inject_nmi(struct qemu_cpu *cpu, void *data)
{
	cpu_interrupt(cpu, CPU_INTERRUPT_NMI);
}

/* For the counters that were just latched, if any. */
void raise_nmi(struct vcpu *vcpu)
{
	struct memsim_cpu *cpu = vcpu->regs;

	memsim_update_next(cpu);
	if (cpu->overflowed && !cpu->nmi_raised) {
		cpu->nmi_raised = 1;
		/* icount forbids it within a block.  The work runs before the next. */
		async_run_on_cpu(vcpu->qemu, inject_nmi, NULL);
	}
}

/* Latches the last access in each armed counter that is due, or in all. */
static void latch(struct vcpu *vcpu, bool all)
{
	struct memsim_cpu *cpu = vcpu->regs;

	for (int i = 0; i < MEMSIM_NR_COUNTERS; i++) {
		struct memsim_counter *counter = &cpu->counters[i];
		enum memsim_kind kind = counter->kind % MEMSIM_MISSED;

		if (counter->deadline == MEMSIM_NEVER ||
		    (kind != MEMSIM_BOTH && kind != vcpu->last.kind))
			continue;
		if (!all && memsim_total(cpu, counter->kind) < counter->deadline)
			continue;
		counter->sample = vcpu->last;
		counter->deadline = MEMSIM_NEVER;
		cpu->overflowed |= 1U << i;
	}
	raise_nmi(vcpu);
}

/* False for what the CPU itself accesses, such as descriptor tables. */
bool remember(struct vcpu *vcpu, uint32_t info, uint64_t addr, void *ip, enum memsim_kind kind)
{
	struct qemu_hwaddr *hwaddr;

	if (addr >= USER_END)
		return false;
	hwaddr = qemu_plugin_get_hwaddr(info, addr);
	if (!hwaddr)
		return false;
	vcpu->last = (struct memsim_access){
		.addr = addr,
		.phys = qemu_plugin_hwaddr_phys_addr(hwaddr),
		.ip = (uintptr_t)ip,
		.kind = kind,
	};
	return true;
}

/* Counts an access.  True if a counter may be due. */
static inline bool count(struct memsim_cpu *cpu, enum memsim_kind kind)
{
	enum memsim_kind both = MEMSIM_BOTH + (kind < MEMSIM_MISSED ? 0 : MEMSIM_MISSED);

	return ++cpu->total[kind] >= cpu->next[kind] ||
	       memsim_total(cpu, both) >= cpu->next[both];
}

static __attribute__((noinline)) void
sample(struct vcpu *vcpu, uint32_t info, uint64_t addr, void *ip, enum memsim_kind kind)
{
	if (!remember(vcpu, info, addr, ip, kind))
		return;
	vcpu->last.ip = relocate(vcpu, vcpu->last.ip);
	latch(vcpu, false);
}

/* For the features that need the address of every access. */
static __attribute__((noinline)) void
slow_access(unsigned int index, uint32_t info, uint64_t addr, void *ip,
	    enum memsim_kind kind)
{
	struct vcpu *vcpu = this_vcpu(index);
	bool due = count(vcpu->regs, kind), missed;

	if (!remember(vcpu, info, addr, ip, kind))
		return;
	missed = enabled(MEMSIM_LLC) && llc_misses(vcpu->last.phys);
	if (missed)
		due |= count(vcpu->regs, kind + MEMSIM_MISSED);
	if (enabled(MEMSIM_EXACT) && (missed || !regs->exact_misses))
		count_exactly(vcpu);
	if (due || enabled(MEMSIM_NEST))
		vcpu->last.ip = relocate(vcpu, vcpu->last.ip);
	if (due)
		latch(vcpu, false);
}

/* Runs for every access.  Its only calls are tail calls, so it needs no frame. */
static inline void fast_access(unsigned int index, uint32_t info, uint64_t addr,
			       void *ip, enum memsim_kind kind)
{
	struct vcpu *vcpu = &vcpus[index % MEMSIM_MAX_CPUS];

	if (unlikely(vcpu->qemu != current_cpu))
		slow_access(index, info, addr, ip, kind);
	else if (unlikely(count(vcpu->regs, kind)))
		sample(vcpu, info, addr, ip, kind);
}

static void fast_load(unsigned int index, uint32_t info, uint64_t addr, void *ip)
{
	fast_access(index, info, addr, ip, MEMSIM_LOADS);
}

static void fast_store(unsigned int index, uint32_t info, uint64_t addr, void *ip)
{
	fast_access(index, info, addr, ip, MEMSIM_STORES);
}

static void slow_load(unsigned int index, uint32_t info, uint64_t addr, void *ip)
{
	slow_access(index, info, addr, ip, MEMSIM_LOADS);
}

static void slow_store(unsigned int index, uint32_t info, uint64_t addr, void *ip)
{
	slow_access(index, info, addr, ip, MEMSIM_STORES);
}

void instrument_accesses(struct qemu_tb *tb)
{
	bool slow = enabled(MEMSIM_EXACT) || enabled(MEMSIM_NEST) || enabled(MEMSIM_LLC);

	for (size_t i = 0; i < qemu_plugin_tb_n_insns(tb); i++) {
		struct qemu_insn *insn = qemu_plugin_tb_get_insn(tb, i);
		void *ip = (void *)(uintptr_t)qemu_plugin_insn_vaddr(insn);

		qemu_plugin_register_vcpu_mem_cb(insn, slow ? slow_load : fast_load,
						 CB_READS_REGS, MEM_READ, ip);
		qemu_plugin_register_vcpu_mem_cb(insn, slow ? slow_store : fast_store,
						 CB_READS_REGS, MEM_WRITE, ip);
	}
}

static void nest(unsigned int index, void *data)
{
	struct vcpu *vcpu = this_vcpu(index);

	if (!vcpu->regs->delivering && vcpu->last.ip &&
	    !(rand_r(&vcpu->nest_random) % NEST_ODDS))
		latch(vcpu, true);
}

void instrument_nest(struct qemu_tb *tb)
{
	qemu_plugin_register_vcpu_tb_exec_cb(tb, nest, CB_NO_REGS, NULL);
}
