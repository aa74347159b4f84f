/* SPDX-License-Identifier: GPL-2.0 */
#ifndef MEMSIM_VCPU_H
#define MEMSIM_VCPU_H

#include "../kernel/abi.h"
#include "qemu.h"

/* QEMU dictates the callbacks' parameters. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* For all that follows, so include this file after the system's. */
#pragma GCC visibility push(hidden)

#define unlikely(x)	__builtin_expect(!!(x), 0)
#define MAX_INSN_SIZE	15
#define USER_END	(1ULL << 56)

/* The part of a CPU that the guest does not see. */
struct vcpu {
	struct qemu_cpu *qemu;
	struct memsim_cpu *regs;
	struct memsim_access last;
	struct glib_array *buffer;
	uint64_t slide;		/* the block's address, less that at translation */
	uint64_t fallthrough;
	unsigned int nest_random;
	unsigned int tag;	/* the block's tagged instruction, from 1, or 0 */
	struct memsim_access *tagged;
} __attribute__((aligned(64)));

extern struct memsim_regs *regs;
extern struct vcpu vcpus[MEMSIM_MAX_CPUS];

struct vcpu *find_vcpu(void);

/* With icount, @index is that of the CPU that translated the code. */
static inline struct vcpu *this_vcpu(unsigned int index)
{
	struct vcpu *vcpu = &vcpus[index % MEMSIM_MAX_CPUS];

	return unlikely(vcpu->qemu != current_cpu) ? find_vcpu() : vcpu;
}

static inline bool enabled(enum memsim_feature feature)
{
	return regs->features & 1U << feature;
}

void find_pc(void);
uint64_t read_pc(struct vcpu *vcpu);
uint64_t relocate(struct vcpu *vcpu, uint64_t addr);

#endif /* MEMSIM_VCPU_H */
