/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An instruction of any architecture, as far as addresses depend on it.
 *
 * A description may say less than the truth, but nothing else: it must name
 * all registers that are written, and need not say what they become.  A zeroed
 * one does nothing.
 */

#ifndef _DAMON_DECODE_INSN_H
#define _DAMON_DECODE_INSN_H

#include "decode.h"

/* The longest instruction of any architecture. */
#define DAMON_INSN_MAX	15

enum damon_flow {
	DAMON_FLOW_NEXT,
	DAMON_FLOW_PAD,		/* Likewise, but it aligns a branch target and may never run. */
	DAMON_FLOW_BRANCH,	/* To the target, if the condition holds. */
	DAMON_FLOW_JUMP,	/* To the target.  Calls too. */
	DAMON_FLOW_STOP,	/* Anywhere. */
};

/* A, B and C are the operands of &struct damon_insn. */
enum damon_op {
	DAMON_OP_NONE,
	DAMON_OP_ADD,		/* A + B + C */
	DAMON_OP_SUB,		/* A - B */
	DAMON_OP_AND,
	DAMON_OP_OR,
	DAMON_OP_XOR,
	DAMON_OP_SHL,		/* A by B, modulo the width */
	DAMON_OP_SHR,
	DAMON_OP_SAR,
	DAMON_OP_ROR,
	DAMON_OP_MUL,		/* A * B + C */
	DAMON_OP_MUL_LONG,	/* Likewise, with A extended as B is */
	DAMON_OP_MUL_HIGH,	/* The upper half of the unsigned A * B */
	DAMON_OP_DIV,		/* A / B.  With &damon_insn->sign, if neither is negative. */
	DAMON_OP_REM,		/* A % B, likewise, and if C, the upper half of A, is zero */
	DAMON_OP_SELECT,	/* A if the condition holds, and otherwise B */
	DAMON_OP_ACCESS,	/* Loads from or stores to A + B + C */
	DAMON_OP_ACCESS_TWO,	/* Accesses both A and B */
};

/* What an addition, a subtraction or a logical operation does with its flags. */
enum damon_flags_use {
	DAMON_FLAGS_UNUSED,
	DAMON_FLAGS_SET,
	DAMON_FLAGS_SET_NO_BORROW,	/* The carry of a subtraction is inverted. */
	DAMON_FLAGS_SET_KEEP_CARRY,
	DAMON_FLAGS_TEST,		/* They only decide its own branch. */
};

/* A condition has a bit for each value of DAMON_REG_FLAGS with which it holds. */
#define DAMON_IF_OVERFLOW	0xaaaa
#define DAMON_IF_CARRY		0xcccc
#define DAMON_IF_ZERO		0xf0f0
#define DAMON_IF_NEGATIVE	0xff00
#define DAMON_IF_LESS		(DAMON_IF_NEGATIVE ^ DAMON_IF_OVERFLOW)
#define DAMON_IF_ALWAYS		0xffff

/**
 * struct damon_insn - What an instruction does.
 * @writes:	A bit for each register that it may change.
 * @imm:	See @b.
 * @target:	Where it may go, once @via is added.
 * @step:	What an access adds to @dst, as a push or a post-index does.
 * @cond:	The condition of a branch or a selection.
 * @len:	Its length in bytes.
 * @flow:	An &enum damon_flow.
 * @via:	A register.
 * @op:		An &enum damon_op.
 * @flags:	An &enum damon_flags_use.
 * @bits:	The width of the operation, or of the address.  A result of 32
 *		bits clears the rest of its register, and a narrower one keeps it.
 * @dst:	The register that gets the result.
 * @a:		The register that is the operand A.
 * @b:		The operand B is (@b << @up >> @down << @left) + @imm.
 * @c:		The register that is the operand C.
 * @up:		See @b.
 * @down:	See @b.
 * @left:	See @b.
 * @sign:	The shift by @down extends the sign.
 * @invert:	B is inverted, before @imm is added.
 * @repeats:	An interrupt that points at it has stopped it halfway.
 * @simple:	It can be run by a short cut.  Only damon_insn_classify() sets it.
 */
struct damon_insn {
	u64 writes, imm, target;
	s16 step;
	u16 cond;
	u8 len, flow, via, op, flags, bits;
	u8 dst, a, b, c;
	u8 up, down, left;
	bool sign, invert, repeats, simple;
};

static inline bool damon_insn_accesses(const struct damon_insn *insn)
{
	return insn->op >= DAMON_OP_ACCESS;
}

static inline void damon_insn_writes(struct damon_insn *insn, unsigned int reg)
{
	insn->writes |= BIT_ULL(reg) & DAMON_REGS_ALL;
}

/* Makes B of the low @bits of its register. */
static inline void damon_insn_extend(struct damon_insn *insn, unsigned int bits, bool sign)
{
	insn->up = 64 - bits;
	insn->down = 64 - bits;
	insn->sign = sign;
}

/* The safe description of what is not understood. */
static inline void damon_insn_unknown(struct damon_insn *insn)
{
	*insn = (struct damon_insn) {
		.len = insn->len,
		.flow = DAMON_FLOW_STOP,
		.writes = DAMON_REGS_ALL,
	};
}

/*
 * Each architecture has these two, which read at most @avail bytes.  The first
 * returns false, and the second zero, if those hold no whole instruction.  The
 * second only finds the length and, of a direct jump or branch, the distance
 * from its start to its target.
 */
bool damon_insn_decode(struct damon_insn *insn, const u8 *code, unsigned int avail, u64 ip);
unsigned int damon_insn_skim(const u8 *code, unsigned int avail, s64 *jump);
/* It also has this, which rules out &damon_insn->repeats by the first byte. */
bool damon_insn_may_repeat(u8 first);

/* execute.c */
bool damon_insn_address(const struct damon_insn *insn, const struct damon_cpu *cpu, bool coin,
			u64 *addr);
void damon_insn_classify(struct damon_insn *insn);
bool damon_insn_run(const struct damon_insn *insn, struct damon_cpu *cpu);
bool damon_insn_undo(const struct damon_insn *insn, struct damon_cpu *cpu);

#endif /* _DAMON_DECODE_INSN_H */
