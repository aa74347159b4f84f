// SPDX-License-Identifier: GPL-2.0
/*
 * What A64 instructions do.  The classes and the names of their fields are
 * those of the Arm Architecture Reference Manual's "A64 instruction set
 * encoding".  <asm/insn.h> tells instructions apart, but evaluates none.
 */

#include <linux/bitops.h>
#include <linux/kernel.h>
#include <linux/unaligned.h>

#include "insn.h"

#define A64_SIZE	4
#define A64_X(n)	(DAMON_REG_FIRST + (n))

/* Where an instruction has the numbers of its registers. */
enum { RD = 0, RN = 5, RA = 10, RM = 16 };

static u32 a64_field(u32 word, unsigned int high, unsigned int low)
{
	return word >> low & ~0U >> (31 - high + low);
}

static s64 a64_signed(u32 word, unsigned int high, unsigned int low)
{
	return sign_extend64(word >> low, high - low);
}

static bool a64_is(u32 word, u32 mask, u32 value)
{
	return (word & mask) == value;
}

/* Register 31 is the stack pointer in some places, */
static unsigned int a64_sp(u32 word, unsigned int low)
{
	return A64_X(word >> low & 31);
}

/* and zero in the others. */
static unsigned int a64_zr(u32 word, unsigned int low)
{
	return (word >> low & 31) == 31 ? DAMON_REG_ZERO : a64_sp(word, low);
}

static void a64_op(struct damon_insn *insn, u32 word, enum damon_op op, unsigned int dst,
		   unsigned int a, unsigned int b)
{
	insn->op = op;
	insn->bits = word & BIT(31) ? 64 : 32;
	insn->dst = dst;
	insn->a = a;
	insn->b = b;
	damon_insn_writes(insn, dst);
}

static void a64_sets_flags(struct damon_insn *insn)
{
	insn->flags = DAMON_FLAGS_SET_NO_BORROW;
	damon_insn_writes(insn, DAMON_REG_FLAGS);
}

static u16 a64_condition(unsigned int cond)
{
	static const u16 conditions[8] = {
		DAMON_IF_ZERO, DAMON_IF_CARRY, DAMON_IF_NEGATIVE, DAMON_IF_OVERFLOW,
		DAMON_IF_CARRY & ~DAMON_IF_ZERO, DAMON_IF_ALWAYS & ~DAMON_IF_LESS,
		DAMON_IF_ALWAYS & ~(DAMON_IF_LESS | DAMON_IF_ZERO), DAMON_IF_ALWAYS,
	};

	return conditions[cond >> 1] ^ (cond & 1 && cond != 15 ? DAMON_IF_ALWAYS : 0);
}

/* @a is the first operand.  Without flags, the destination may be the stack pointer if @sp. */
static void a64_add(struct damon_insn *insn, u32 word, bool sp, unsigned int b)
{
	bool flags = word & BIT(29);

	a64_op(insn, word, word & BIT(30) ? DAMON_OP_SUB : DAMON_OP_ADD,
	       sp && !flags ? a64_sp(word, RD) : a64_zr(word, RD),
	       sp ? a64_sp(word, RN) : a64_zr(word, RN), b);
	if (flags)
		a64_sets_flags(insn);
}

static void a64_logical(struct damon_insn *insn, u32 word, bool sp, unsigned int b)
{
	static const u8 ops[] = { DAMON_OP_AND, DAMON_OP_OR, DAMON_OP_XOR, DAMON_OP_AND };
	unsigned int opc = a64_field(word, 30, 29);

	a64_op(insn, word, ops[opc], sp && opc != 3 ? a64_sp(word, RD) : a64_zr(word, RD),
	       a64_zr(word, RN), b);
	if (opc == 3)
		a64_sets_flags(insn);
}

/* A run of ones, rotated in an element that is repeated.  Returns zero if it is reserved. */
static u64 a64_bitmask(u32 word)
{
	unsigned int imms = a64_field(word, 15, 10), immr = a64_field(word, 21, 16);
	unsigned int sizes = a64_field(word, 22, 22) << 6 | (imms ^ 63), size;
	u64 mask;

	if (sizes < 2)
		return 0;
	size = BIT(__fls(sizes));
	mask = ~0ULL >> (63 - (imms & (size - 1)));
	for (; size < 64; size *= 2)
		mask |= mask << size;
	return mask >> immr | mask << (-immr & 63);
}

static bool a64_bitfield(struct damon_insn *insn, u32 word)
{
	unsigned int imms = a64_field(word, 15, 10), immr = a64_field(word, 21, 16);

	/* BFM keeps part of its destination, and is not followed. */
	a64_op(insn, word, word & BIT(29) ? DAMON_OP_NONE : DAMON_OP_ADD, a64_zr(word, RD),
	       DAMON_REG_ZERO, a64_zr(word, RN));
	damon_insn_extend(insn, imms + 1, !(word & BIT(30)));
	if (imms >= immr)
		insn->down += immr;
	else
		insn->left = insn->bits - immr;
	return (imms | immr) < insn->bits;
}

static bool a64_data_immediate(struct damon_insn *insn, u32 word, u64 ip)
{
	unsigned int rd = a64_zr(word, RD), rn = a64_zr(word, RN);

	switch (a64_field(word, 25, 23)) {
	case 0:		/* ADR, ADRP */
	case 1:
		a64_op(insn, BIT(31), DAMON_OP_ADD, rd, 0, 0);
		insn->imm = a64_signed(word, 23, 5) * 4 + a64_field(word, 30, 29);
		insn->imm = word & BIT(31) ? (ip & ~0xfffULL) + (insn->imm << 12) : ip + insn->imm;
		return true;
	case 2:
		a64_add(insn, word, true, 0);
		insn->imm = a64_field(word, 21, 10) << (word & BIT(22) ? 12 : 0);
		return true;
	case 4:
		a64_logical(insn, word, true, 0);
		insn->imm = a64_bitmask(word);
		return insn->imm;
	case 5:		/* MOVN, MOVZ, and MOVK, which is not followed */
		a64_op(insn, word, word & BIT(29) ? DAMON_OP_NONE : DAMON_OP_ADD, rd, 0, 0);
		insn->imm = (u64)a64_field(word, 20, 5) << a64_field(word, 22, 21) * 16;
		if (!(word & BIT(30)))
			insn->imm = ~insn->imm;
		return true;
	case 6:
		return a64_bitfield(insn, word);
	case 7:		/* EXTR, which is ROR with one source */
		a64_op(insn, word, rn == a64_zr(word, RM) ? DAMON_OP_ROR : DAMON_OP_NONE,
		       rd, rn, 0);
		insn->imm = a64_field(word, 15, 10);
		return !a64_field(word, 30, 29);
	default:
		return false;
	}
}

/* Shifts B as the instruction says. */
static bool a64_shifted(struct damon_insn *insn, u32 word)
{
	unsigned int kind = a64_field(word, 23, 22), count = a64_field(word, 15, 10);

	if (count >= insn->bits)
		return false;
	if (kind == 0) {
		insn->left = count;
	} else if (kind == 3) {
		insn->b = DAMON_REG_UNKNOWN;
	} else {
		damon_insn_extend(insn, insn->bits, kind == 2);
		insn->down += count;
	}
	return true;
}

/* Makes B of Rm, extended as the instruction says, and shifted by @left. */
static void a64_extended(struct damon_insn *insn, u32 word, unsigned int left)
{
	insn->b = a64_zr(word, RM);
	damon_insn_extend(insn, 8 << a64_field(word, 14, 13), word & BIT(15));
	insn->left = left;
}

static void a64_multiply(struct damon_insn *insn, u32 word)
{
	static const u8 ops[8] = {
		[0] = DAMON_OP_MUL, [1] = DAMON_OP_MUL_LONG,
		[5] = DAMON_OP_MUL_LONG, [6] = DAMON_OP_MUL_HIGH,
	};

	a64_op(insn, word, ops[a64_field(word, 23, 21)], a64_zr(word, RD), a64_zr(word, RN),
	       a64_zr(word, RM));
	if (insn->op == DAMON_OP_MUL_LONG)
		damon_insn_extend(insn, 32, !(word & BIT(23)));
	insn->c = a64_zr(word, RA);
	/* MSUB adds the product with the negated B. */
	insn->invert = word & BIT(15);
	insn->imm = insn->invert;
}

static bool a64_data_register(struct damon_insn *insn, u32 word)
{
	unsigned int rd = a64_zr(word, RD), rn = a64_zr(word, RN), rm = a64_zr(word, RM);

	if (a64_is(word, 0x1f000000, 0x0a000000)) {
		a64_logical(insn, word, false, rm);
		insn->invert = word & BIT(21);
		return a64_shifted(insn, word);
	}
	if (a64_is(word, 0x1f200000, 0x0b000000)) {
		a64_add(insn, word, false, rm);
		return a64_shifted(insn, word);
	}

	if (a64_is(word, 0x1fe00000, 0x0b200000)) {
		a64_add(insn, word, true, 0);
		a64_extended(insn, word, a64_field(word, 12, 10));
	} else if (a64_is(word, 0x3fe00800, 0x1a800000)) {	/* CSEL, CSINC, CSINV, CSNEG */
		a64_op(insn, word, DAMON_OP_SELECT, rd, rn, rm);
		insn->cond = a64_condition(a64_field(word, 15, 12));
		insn->invert = word & BIT(30);
		insn->imm = a64_field(word, 10, 10);
	} else if (a64_is(word, 0x7fe0f000, 0x1ac02000)) {	/* LSLV, LSRV, ASRV, RORV */
		a64_op(insn, word, DAMON_OP_SHL + a64_field(word, 11, 10), rd, rn, rm);
	} else if (a64_is(word, 0x7f000000, 0x1b000000)) {
		a64_multiply(insn, word);
	} else if (a64_is(word, 0x3fe00410, 0x3a400000)) {	/* CCMN, CCMP */
		damon_insn_writes(insn, DAMON_REG_FLAGS);
	} else if (a64_is(word, 0x1fe0fc00, 0x1a000000)) {	/* ADC, SBC */
		damon_insn_writes(insn, rd);
		damon_insn_writes(insn, DAMON_REG_FLAGS);
	} else if (a64_is(word, 0x7fe0f800, 0x1ac00800)) {	/* UDIV, SDIV */
		a64_op(insn, word, DAMON_OP_DIV, rd, rn, rm);
		insn->sign = word & BIT(10);
	} else if (a64_is(word, 0x7fe0e000, 0x1ac04000) ||	/* CRC32 */
		   a64_is(word, 0x7fffc000, 0x5ac00000)) {	/* RBIT, REV, CLZ */
		damon_insn_writes(insn, rd);
	} else {
		return false;
	}
	return true;
}

/* Returns the distance to the target of B, BL or a conditional branch, or else zero. */
static s64 a64_jump(u32 word)
{
	if (a64_is(word, 0x7c000000, 0x14000000))
		return a64_signed(word, 25, 0) * A64_SIZE;
	if (a64_is(word, 0xff000000, 0x54000000) || a64_is(word, 0x7e000000, 0x34000000))
		return a64_signed(word, 23, 5) * A64_SIZE;
	if (a64_is(word, 0x7e000000, 0x36000000))
		return a64_signed(word, 18, 5) * A64_SIZE;
	return 0;
}

static void a64_access(struct damon_insn *insn, unsigned int base, s64 offset)
{
	insn->op = DAMON_OP_ACCESS;
	insn->bits = 64;
	insn->a = base;
	insn->imm = offset;
}

static bool a64_system(struct damon_insn *insn, u32 word)
{
	if (word == 0xd503201f || a64_is(word, 0xffffff3f, 0xd503241f)) {	/* NOP, BTI */
		insn->flow = DAMON_FLOW_PAD;
	} else if (a64_is(word, 0xfffff01f, 0xd503201f)) {	/* Hints sign these, or probe. */
		damon_insn_writes(insn, A64_X(16));
		damon_insn_writes(insn, A64_X(17));
		damon_insn_writes(insn, A64_X(30));
	} else if (a64_is(word, 0xfff00000, 0xd5300000)) {	/* MRS */
		damon_insn_writes(insn, a64_zr(word, RD));
		damon_insn_writes(insn, DAMON_REG_FLAGS);
	} else if (a64_is(word, 0xffffffe0, 0xd50b7420)) {	/* DC ZVA */
		a64_access(insn, a64_zr(word, RD), 0);
	} else {
		return a64_is(word, 0xfffff09f, 0xd503309f);	/* DSB, DMB, ISB */
	}
	return true;
}

static bool a64_branch(struct damon_insn *insn, u32 word, u64 ip)
{
	bool link = false;

	if (a64_is(word, 0xffc00000, 0xd5000000))
		return a64_system(insn, word);

	insn->flow = DAMON_FLOW_BRANCH;
	insn->target = ip + a64_jump(word);
	if (a64_is(word, 0xff000000, 0x54000000)) {
		insn->cond = a64_condition(word & 15);
	} else if (a64_is(word, 0x7c000000, 0x34000000)) {	/* CBZ, CBNZ, TBZ, TBNZ */
		a64_op(insn, word, DAMON_OP_AND, 0, a64_zr(word, RD), 0);
		insn->imm = word & BIT(25) ? BIT_ULL((word >> 31) * 32 + a64_field(word, 23, 19)) :
					     ~0ULL;
		insn->flags = DAMON_FLAGS_TEST;
		insn->cond = a64_condition(a64_field(word, 24, 24));
	} else if (a64_is(word, 0x7c000000, 0x14000000)) {	/* B, BL */
		insn->flow = DAMON_FLOW_JUMP;
		link = word & BIT(31);
	} else if (a64_is(word, 0xff9ffc1f, 0xd61f0000)) {	/* BR, BLR, RET */
		insn->flow = DAMON_FLOW_JUMP;
		insn->target = 0;
		insn->via = a64_zr(word, RN);
		link = word & BIT(21);
	} else {
		return false;
	}
	if (link) {
		a64_op(insn, BIT(31), DAMON_OP_ADD, A64_X(30), 0, 0);
		insn->imm = ip + A64_SIZE;
	}
	return true;
}

/* Adds the offset to the base register, before the access or else after it. */
static void a64_write_back(struct damon_insn *insn, bool before)
{
	/* To load the base as well is unpredictable. */
	if (!(insn->writes >> insn->a & 1))
		insn->dst = insn->a;
	damon_insn_writes(insn, insn->a);
	insn->step = insn->imm;
	if (!before)
		insn->imm = 0;
}

static bool a64_is_vector(u32 word)
{
	return word & BIT(26);
}

static bool a64_pair(struct damon_insn *insn, u32 word)
{
	unsigned int opc = word >> 30, scale = 2 + (a64_is_vector(word) ? opc : opc >> 1);
	bool load = word & BIT(22);

	a64_access(insn, a64_sp(word, RN), a64_signed(word, 21, 15) * (1 << scale));
	if (load && !a64_is_vector(word)) {
		damon_insn_writes(insn, a64_zr(word, RD));
		damon_insn_writes(insn, a64_zr(word, RA));
	}
	if (word & BIT(23))
		a64_write_back(insn, word & BIT(24));
	/* STGP has another scale. */
	return opc != 3 && (opc != 1 || load || a64_is_vector(word));
}

static bool a64_single(struct damon_insn *insn, u32 word)
{
	unsigned int opc = a64_field(word, 23, 22), scale = word >> 30;
	unsigned int form = a64_field(word, 11, 10);

	a64_access(insn, a64_sp(word, RN), 0);
	if (a64_is(word, 0x05200c00, 0x00200000)) {	/* Atomics, LDAPR */
		damon_insn_writes(insn, a64_zr(word, RD));
		return !(word & BIT(15)) || !a64_field(word, 13, 12);
	}

	if (a64_is_vector(word))
		scale += opc & 2 ? 4 : 0;
	else if (scale == 3 && opc == 2)	/* A prefetch is no access. */
		insn->op = DAMON_OP_NONE;
	else if (opc)
		damon_insn_writes(insn, a64_zr(word, RD));

	if (word & BIT(24)) {
		insn->imm = a64_field(word, 21, 10) << scale;
		return true;
	}
	if (word & BIT(21)) {
		a64_extended(insn, word, word & BIT(12) ? scale : 0);
		return form == 2;
	}
	insn->imm = a64_signed(word, 20, 12);
	if (form & 1)
		a64_write_back(insn, form & 2);
	return true;
}

/* Exclusive and ordered accesses, and compare-and-swap. */
static void a64_exclusive(struct damon_insn *insn, u32 word)
{
	unsigned int rs = a64_zr(word, RM);

	a64_access(insn, a64_sp(word, RN), 0);
	/* Fields that are not in use are all ones, which is the zero register. */
	damon_insn_writes(insn, rs);
	if (a64_is(word, 0x80a00000, 0x00200000) && rs)		/* CASP */
		damon_insn_writes(insn, rs + 1);
	if (word & BIT(22)) {
		damon_insn_writes(insn, a64_zr(word, RD));
		damon_insn_writes(insn, a64_zr(word, RA));
	}
}

static bool a64_load_store(struct damon_insn *insn, u32 word, u64 ip)
{
	unsigned int rn = a64_sp(word, RN);

	if (a64_is(word, 0x38000000, 0x38000000))
		return a64_single(insn, word);
	if (a64_is(word, 0x3a000000, 0x28000000))
		return a64_pair(insn, word);

	if (a64_is(word, 0x3f000000, 0x08000000)) {
		a64_exclusive(insn, word);
	} else if (a64_is(word, 0xbe000000, 0x0c000000)) {	/* LD1 to ST4 */
		a64_access(insn, rn, 0);
		if (word & BIT(23))
			damon_insn_writes(insn, rn);
	} else if (a64_is(word, 0x3b000000, 0x18000000) && word >> 30 != 3) {	/* Literals */
		a64_access(insn, 0, ip + a64_signed(word, 23, 5) * A64_SIZE);
		if (!a64_is_vector(word))
			damon_insn_writes(insn, a64_zr(word, RD));
	} else if (a64_is(word, 0x3f200c00, 0x19000000)) {	/* LDAPUR, STLUR */
		a64_access(insn, rn, a64_signed(word, 20, 12));
		if (a64_field(word, 23, 22))
			damon_insn_writes(insn, a64_zr(word, RD));
	} else if (a64_is(word, 0xfb200c00, 0x19000400)) {	/* CPY and SET */
		bool set = a64_field(word, 23, 22) == 3;

		/* Midway, one of two options has their addresses point past the end. */
		a64_access(insn, DAMON_REG_UNKNOWN, 0);
		damon_insn_writes(insn, a64_zr(word, RD));
		damon_insn_writes(insn, a64_zr(word, RN));
		damon_insn_writes(insn, set ? 0 : a64_zr(word, RM));
		damon_insn_writes(insn, DAMON_REG_FLAGS);
	} else {
		return false;
	}
	return true;
}

/* Of the floating point and SIMD instructions, only these touch integer registers. */
static void a64_simd(struct damon_insn *insn, u32 word)
{
	if (a64_is(word, 0x5f20fc00, 0x1e200000) ||	/* To or from an integer */
	    a64_is(word, 0x5f200000, 0x1e000000)) {	/* To or from fixed point */
		unsigned int opcode = a64_field(word, 18, 16);

		if (opcode != 2 && opcode != 3 && opcode != 7)
			damon_insn_writes(insn, a64_zr(word, RD));
		if (opcode == 6 && a64_field(word, 20, 19) == 3)	/* FJCVTZS */
			damon_insn_writes(insn, DAMON_REG_FLAGS);
	} else if (a64_is(word, 0xbfe0ec00, 0x0e002c00)) {	/* SMOV, UMOV */
		damon_insn_writes(insn, a64_zr(word, RD));
	} else if (a64_is(word, 0x5f203c00, 0x1e202000) ||	/* FCMP */
		   a64_is(word, 0x5f200c00, 0x1e200400)) {	/* FCCMP */
		damon_insn_writes(insn, DAMON_REG_FLAGS);
	}
}

/* SVE and SME are not understood: their addresses depend on registers that are not saved. */
static bool a64_describe(struct damon_insn *insn, u32 word, u64 ip)
{
	unsigned int op0 = a64_field(word, 28, 25);

	if ((op0 & 5) == 4)
		return a64_load_store(insn, word, ip);
	if ((op0 & 14) == 8)
		return a64_data_immediate(insn, word, ip);
	if ((op0 & 14) == 10)
		return a64_branch(insn, word, ip);
	if ((op0 & 7) == 5)
		return a64_data_register(insn, word);
	a64_simd(insn, word);
	return (op0 & 7) == 7;
}

bool damon_insn_decode(struct damon_insn *insn, const u8 *code, unsigned int avail, u64 ip)
{
	if (avail < A64_SIZE)
		return false;
	*insn = (struct damon_insn){ .len = A64_SIZE };
	if (!a64_describe(insn, get_unaligned_le32(code), ip))
		damon_insn_unknown(insn);
	return true;
}

unsigned int damon_insn_skim(const u8 *code, unsigned int avail, s64 *jump)
{
	if (avail < A64_SIZE)
		return 0;
	*jump = a64_jump(get_unaligned_le32(code));
	return A64_SIZE;
}

bool damon_insn_may_repeat(u8 first)
{
	return false;
}
