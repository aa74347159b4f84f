// SPDX-License-Identifier: GPL-2.0
/*
 * Counts user mode's instructions and tags one, as IBS does.  The sample has an
 * address only if that instruction turns out to access memory.
 */

#include "sample.h"
#include "tag.h"

/* A callback's data is a number, and an address's offset in its page. */
static void *pack(size_t number, uint64_t addr)
{
	return (void *)(uintptr_t)(number << MEMSIM_PAGE_SHIFT | addr % (1 << MEMSIM_PAGE_SHIFT));
}

static size_t number_of(void *data)
{
	return (uintptr_t)data >> MEMSIM_PAGE_SHIFT;
}

/* The NMI comes after the block, so the tagged instruction can fill the sample in. */
static void enter_block(unsigned int index, void *data)
{
	struct vcpu *vcpu = this_vcpu(index);
	struct memsim_cpu *cpu = vcpu->regs;
	uint64_t before = cpu->ops;

	vcpu->tag = 0;
	cpu->ops += number_of(data);
	if (cpu->ops < cpu->next_op)
		return;

	/* Only IBS counts instructions, and it has one counter. */
	for (int i = 0; i < MEMSIM_NR_COUNTERS; i++) {
		struct memsim_counter *counter = &cpu->counters[i];

		if (counter->kind != MEMSIM_OPS || counter->deadline > cpu->ops)
			continue;
		vcpu->tag = counter->deadline - before;
		vcpu->tagged = &counter->sample;
		counter->sample = (struct memsim_access){
			.ip = relocate(vcpu, (uintptr_t)data),
			.kind = MEMSIM_OPS,
		};
		counter->deadline = MEMSIM_NEVER;
		cpu->overflowed |= 1U << i;
	}
	raise_nmi(vcpu);
}

static inline void tag_access(unsigned int index, uint32_t info, uint64_t addr, void *data,
			      enum memsim_kind kind)
{
	struct vcpu *vcpu = this_vcpu(index);

	if (unlikely(vcpu->tag == number_of(data)) && remember(vcpu, info, addr, data, kind)) {
		vcpu->last.ip = relocate(vcpu, vcpu->last.ip);
		*vcpu->tagged = vcpu->last;
	}
}

static void tag_load(unsigned int index, uint32_t info, uint64_t addr, void *data)
{
	tag_access(index, info, addr, data, MEMSIM_LOADS);
}

static void tag_store(unsigned int index, uint32_t info, uint64_t addr, void *data)
{
	tag_access(index, info, addr, data, MEMSIM_STORES);
}

void instrument_tags(struct qemu_tb *tb)
{
	size_t nr = qemu_plugin_tb_n_insns(tb);

	qemu_plugin_register_vcpu_tb_exec_cb(tb, enter_block, CB_READS_REGS,
					     pack(nr, qemu_plugin_tb_vaddr(tb)));
	for (size_t i = 0; i < nr; i++) {
		struct qemu_insn *insn = qemu_plugin_tb_get_insn(tb, i);
		void *data = pack(i + 1, qemu_plugin_insn_vaddr(insn));

		qemu_plugin_register_vcpu_mem_cb(insn, tag_load, CB_READS_REGS, MEM_READ, data);
		qemu_plugin_register_vcpu_mem_cb(insn, tag_store, CB_READS_REGS, MEM_WRITE, data);
	}
}
