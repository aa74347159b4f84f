// SPDX-License-Identifier: GPL-2.0
/*
 * Records user mode's taken branches.  A branch ends its block, and was taken
 * if the next block is not the one behind it.
 */

#include <string.h>

#include "branch.h"

#define SIZE_BITS	4

static bool is_prefix(uint8_t byte)
{
	static const uint8_t legacy[] = {
		0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3,
	};

	return (byte & 0xf0) == 0x40 || memchr(legacy, byte, sizeof(legacy));
}

/* @code ends in zeroes. */
static bool is_branch(const uint8_t *code)
{
	while (is_prefix(*code))
		code++;

	switch (code[0]) {
	case 0x70 ... 0x7f:	/* jcc */
	case 0xc2 ... 0xc3:	/* ret */
	case 0xe0 ... 0xe3:	/* loop, jrcxz */
	case 0xe8 ... 0xe9:	/* call, jmp */
	case 0xeb:		/* jmp */
		return true;
	case 0x0f:		/* jcc */
		return (code[1] & 0xf0) == 0x80;
	case 0xff:		/* indirect call, jmp */
		return (code[1] & 0x38) == 0x10 || (code[1] & 0x38) == 0x20;
	default:
		return false;
	}
}

static void leave_block(unsigned int index, void *data)
{
	struct vcpu *vcpu = this_vcpu(index);
	uint64_t addr = ((uintptr_t)data >> SIZE_BITS) + vcpu->slide;

	vcpu->regs->branch_from = addr;
	vcpu->fallthrough = addr + (uintptr_t)data % (1 << SIZE_BITS);
}

static void enter_block(unsigned int index, void *data)
{
	struct vcpu *vcpu = this_vcpu(index);
	struct memsim_cpu *cpu = vcpu->regs;
	struct memsim_branch branch = { cpu->branch_from, read_pc(vcpu) };

	vcpu->slide = branch.to - (uintptr_t)data;
	/* A call that faults on its stack is run again, and is no branch yet. */
	if (branch.from && branch.to != vcpu->fallthrough && branch.to != branch.from)
		cpu->branches[cpu->nr_branches++ % MEMSIM_NR_BRANCHES] = branch;
	cpu->branch_from = 0;
}

void instrument_branches(struct qemu_tb *tb)
{
	struct qemu_insn *last = qemu_plugin_tb_get_insn(tb, qemu_plugin_tb_n_insns(tb) - 1);
	uint8_t code[MAX_INSN_SIZE + 2] = {};
	size_t size = qemu_plugin_insn_data(last, code, MAX_INSN_SIZE);
	uintptr_t packed = qemu_plugin_insn_vaddr(last) << SIZE_BITS | size;

	qemu_plugin_register_vcpu_tb_exec_cb(tb, enter_block, CB_READS_REGS,
					     (void *)(uintptr_t)qemu_plugin_tb_vaddr(tb));
	if (is_branch(code))
		qemu_plugin_register_vcpu_insn_exec_cb(last, leave_block, CB_NO_REGS,
						       (void *)packed);
}
