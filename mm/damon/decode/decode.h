/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The data address that an interrupted task was busy with, from its registers
 * and its code.  locate.c explains the method.
 *
 * This folder has no variables and calls nothing that sleeps or locks, so it
 * runs in any context.  It also builds in user space, with the headers in tools/.
 */

#ifndef _DAMON_DECODE_H
#define _DAMON_DECODE_H

#include <linux/bits.h>
#include <linux/types.h>

enum damon_reg {
	DAMON_REG_ZERO,		/* Reads as zero and ignores writes: an absent operand. */
	DAMON_REG_UNKNOWN,	/* An operand that is not followed. */
	DAMON_REG_FLAGS,
	DAMON_REG_TLS,		/* The base of x86's FS. */
	DAMON_REG_FIRST,	/* Those that instructions name, in the order of their numbers. */
	NR_DAMON_REGS = DAMON_REG_FIRST + 32,
};

/* The bits of DAMON_REG_FLAGS, which are those of arm64's NZCV. */
#define DAMON_FLAG_OVERFLOW	BIT(0)
#define DAMON_FLAG_CARRY	BIT(1)
#define DAMON_FLAG_ZERO		BIT(2)
#define DAMON_FLAG_NEGATIVE	BIT(3)

/* The same, from x86's EFLAGS. */
static inline u64 damon_x86_flags(u64 eflags)
{
	return (eflags >> 11 & 1) * DAMON_FLAG_OVERFLOW | (eflags & 1) * DAMON_FLAG_CARRY |
	       (eflags >> 6 & 1) * DAMON_FLAG_ZERO | (eflags >> 7 & 1) * DAMON_FLAG_NEGATIVE;
}

/* All that an instruction can change. */
#define DAMON_REGS_ALL		(GENMASK_ULL(NR_DAMON_REGS - 1, DAMON_REG_FLAGS))

/* No read of code crosses a multiple of this, and so none crosses a page. */
#define DAMON_DECODE_BLOCK	4096

/**
 * struct damon_cpu - What is known of a task between two instructions.
 * @ip:		The address of the next.
 * @known:	A bit for each of @regs that is valid.
 * @regs:	By &enum damon_reg.
 */
struct damon_cpu {
	u64 ip;
	u64 known;
	u64 regs[NR_DAMON_REGS];
};

/**
 * struct damon_found - A memory access near an interrupt.
 * @addr:	The address accessed, with its tag if it has one.
 * @ip:		That of the instruction.
 * @steps:	The instructions between the interrupt and that one, which is
 *		negative if it has run: -1 is the last that did.
 */
struct damon_found {
	u64 addr;
	u64 ip;
	int steps;
};

struct damon_decode_cache;

int damon_decode(struct damon_decode_cache *cache, struct damon_cpu *cpu, bool coin,
		 struct damon_found *found);

/* The caller of damon_decode() defines these, for the interrupted task's memory. */
bool damon_decode_read(void *buf, u64 addr, unsigned int len);
bool damon_decode_mapped(u64 addr);

#endif /* _DAMON_DECODE_H */
