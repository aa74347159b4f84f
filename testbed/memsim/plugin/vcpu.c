// SPDX-License-Identifier: GPL-2.0
/*
 * The CPUs and their program counters.  QEMU shares a translated block between
 * all mappings of its physical page, so of an address seen at translation, only
 * the offset in the page holds at run time.
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vcpu.h"

struct memsim_regs *regs;
struct vcpu vcpus[MEMSIM_MAX_CPUS];
static struct qemu_register *rip;

struct vcpu *find_vcpu(void)
{
	for (int i = 0; i < MEMSIM_MAX_CPUS; i++) {
		if (!vcpus[i].qemu)
			vcpus[i].qemu = qemu_get_cpu(i);
		if (vcpus[i].qemu == current_cpu)
			return &vcpus[i];
	}
	fprintf(stderr, "memsim: more than %d CPUs\n", MEMSIM_MAX_CPUS);
	abort();
}

/* Runs on a CPU, before anything is instrumented. */
void find_pc(void)
{
	struct glib_array *list;

	if (rip)
		return;
	list = qemu_plugin_get_registers();
	for (unsigned int i = 0; i < list->len; i++) {
		const struct qemu_register_name *reg = (struct qemu_register_name *)list->data + i;

		if (!strcmp(reg->name, "rip"))
			rip = reg->handle;
	}
	g_array_free(list, true);
}

/* Within a block, this may lag behind, as far as the block's start. */
uint64_t read_pc(struct vcpu *vcpu)
{
	uint64_t pc;

	if (!vcpu->buffer)
		vcpu->buffer = g_byte_array_new();
	g_byte_array_set_size(vcpu->buffer, 0);
	if (!rip || qemu_plugin_read_register(rip, vcpu->buffer) != sizeof(pc)) {
		fprintf(stderr, "memsim: QEMU does not give the register rip\n");
		abort();
	}
	memcpy(&pc, vcpu->buffer->data, sizeof(pc));
	return pc;
}

/* Where the current instruction is now, if it was translated at @addr. */
uint64_t relocate(struct vcpu *vcpu, uint64_t addr)
{
	/* QEMU may have stepped past the instruction already. */
	uint64_t base = read_pc(vcpu) - MAX_INSN_SIZE;

	return base + (addr - base) % (1 << MEMSIM_PAGE_SHIFT);
}
