// SPDX-License-Identifier: GPL-2.0
/* The vector instructions of x86-64: where they access, and which integer registers they write. */

#include <linux/kernel.h>

#include "x86.h"

/* What an opcode does, whatever its prefix and encoding. */
#define KNOWN	BIT(0)
#define REG	(KNOWN | BIT(1))	/* It may write the register in ModRM.reg, */
#define RM	(KNOWN | BIT(2))	/* that in ModRM.rm, */
#define CX	(KNOWN | BIT(3))	/* RCX, */
#define FLAGS	(KNOWN | BIT(4))	/* or the flags. */
#define GATHER	(KNOWN | BIT(5))	/* Its addresses are in a vector. */
/* The size of its operand in memory, by which EVEX scales a short displacement. */
#define FULL	(KNOWN | BIT(6))	/* A whole vector, or the element to broadcast. */
#define FLOAT	(FULL | BIT(7))		/* Likewise, but one number with a REP prefix. */

static const u8 x86_0f[256] = {
	[0x10 ... 0x11] = FLOAT,	[0x12 ... 0x13] = KNOWN,	[0x14 ... 0x15] = FULL,
	[0x16 ... 0x17] = KNOWN,	[0x28 ... 0x29] = FULL,		[0x2a] = KNOWN,
	[0x2b] = FULL,			[0x2c ... 0x2d] = REG,		[0x2e ... 0x2f] = FLAGS,
	[0x41 ... 0x4b] = KNOWN,	[0x50] = REG,			[0x51 ... 0x59] = FLOAT,
	[0x5a ... 0x5b] = KNOWN,	[0x5c ... 0x5f] = FLOAT,	[0x60 ... 0x6d] = FULL,
	[0x6e] = KNOWN,			[0x6f ... 0x76] = FULL,		[0x77] = KNOWN,
	[0x7c ... 0x7d] = KNOWN,	[0x7e] = RM,			[0x7f] = FULL,
	[0x90 ... 0x92] = KNOWN,	[0x93] = REG,			[0x98 ... 0x99] = FLAGS,
	[0xc2] = FLOAT,			[0xc3 ... 0xc4] = KNOWN,	[0xc5] = REG,
	[0xc6] = FULL,			[0xd0 ... 0xd3] = KNOWN,	[0xd4 ... 0xd5] = FULL,
	[0xd6] = KNOWN,			[0xd7] = REG,			[0xd8 ... 0xe0] = FULL,
	[0xe1 ... 0xe2] = KNOWN,	[0xe3 ... 0xe5] = FULL,		[0xe6] = KNOWN,
	[0xe7 ... 0xef] = FULL,		[0xf0 ... 0xf3] = KNOWN,	[0xf4 ... 0xf6] = FULL,
	[0xf8 ... 0xfe] = FULL,
};

static const u8 x86_0f38[256] = {
	[0x00 ... 0x0d] = FULL,		[0x0e ... 0x0f] = FLAGS,	[0x10 ... 0x16] = KNOWN,
	[0x17] = FLAGS,			[0x18 ... 0x1b] = KNOWN,	[0x1c ... 0x1f] = FULL,
	[0x20 ... 0x25] = KNOWN,	[0x26 ... 0x2c] = FULL,		[0x2d ... 0x35] = KNOWN,
	[0x36 ... 0x40] = FULL,		[0x41 ... 0x43] = KNOWN,	[0x44 ... 0x47] = FULL,
	[0x50 ... 0x51] = FULL,		[0x58 ... 0x5b] = KNOWN,	[0x64 ... 0x66] = FULL,
	[0x75 ... 0x77] = FULL,		[0x78 ... 0x7c] = KNOWN,	[0x7d ... 0x7f] = FULL,
	[0x88 ... 0x8c] = KNOWN,	[0x8d] = FULL,			[0x8e] = KNOWN,
	[0x90 ... 0x93] = GATHER,	[0x96 ... 0x98] = FULL,		[0x99 ... 0x9f] = KNOWN,
	[0xa0 ... 0xa3] = GATHER,	[0xa6 ... 0xa8] = FULL,		[0xa9 ... 0xaf] = KNOWN,
	[0xb4 ... 0xb8] = FULL,		[0xb9 ... 0xbf] = KNOWN,	[0xc8 ... 0xcf] = KNOWN,
};

static const u8 x86_0f3a[256] = {
	[0x00 ... 0x09] = FULL,		[0x0a ... 0x0e] = KNOWN,	[0x0f] = FULL,
	[0x14 ... 0x17] = RM,		[0x18 ... 0x1d] = KNOWN,	[0x1e ... 0x1f] = FULL,
	[0x20 ... 0x22] = KNOWN,	[0x25] = FULL,			[0x30 ... 0x3b] = KNOWN,
	[0x3e ... 0x3f] = FULL,		[0x40 ... 0x4c] = KNOWN,	[0x5c ... 0x5f] = KNOWN,
	[0x60 ... 0x63] = CX | FLAGS,	[0x68 ... 0x7f] = KNOWN,	[0xcc ... 0xdf] = KNOWN,
};

#define X86_VZEROUPPER		(X86_0F | 0x77)
#define X86_EVEX_BROADCAST(p)	((p) & 0x10)
#define X86_EVEX_LENGTH(p)	(16 << ((p) >> 5 & 3))

static bool x86_is(unsigned int kind, unsigned int what)
{
	return (kind & what) == what;
}

/* LDMXCSR and STMXCSR, which libm runs around its arithmetic, share an opcode with much else. */
static bool x86_is_mxcsr(const struct x86_fields *x)
{
	return x->opcode == (X86_0F | 0xae) && !x->prefix && x86_has_memory(x) &&
	       X86_MODRM_REG(x->modrm) / 2 == 1;
}

/* Returns zero if the size is not known. */
static int x86_evex_scale(const struct x86_fields *x, unsigned int kind)
{
	if (!x86_is(kind, FULL))
		return 0;
	if (x86_is(kind, FLOAT) && x->prefix >= INAT_PFX_REPE)
		return x->prefix == INAT_PFX_REPE ? 4 : 8;
	if (!X86_EVEX_BROADCAST(x->evex))
		return X86_EVEX_LENGTH(x->evex);
	/* With no prefix, the last map has half-precision numbers. */
	if (x->opcode >= X86_0F3A && !x->prefix)
		return 2;
	return X86_REX_W(x->rex) ? 8 : 4;
}

/* Returns false if the instruction is no vector instruction that is known. */
bool damon_x86_vector(struct damon_insn *insn, const struct x86_fields *x, u64 next)
{
	static const u8 * const maps[] = { x86_0f, x86_0f38, x86_0f3a };
	unsigned int kind = x->opcode < X86_OTHER ? maps[(x->opcode >> 8) - 1][(u8)x->opcode] : 0;

	if (x86_is_mxcsr(x))
		kind = KNOWN;
	if (!kind || (!x->has_modrm && x->opcode != X86_VZEROUPPER))
		return false;
	if (x86_is(kind, REG))
		damon_insn_writes(insn, x86_reg(x));
	if (x86_is(kind, RM) && !x86_has_memory(x))
		damon_insn_writes(insn, x86_rm(x));
	if (x86_is(kind, CX))
		damon_insn_writes(insn, X86_CX);
	if (x86_is(kind, FLAGS))
		damon_insn_writes(insn, DAMON_REG_FLAGS);
	if (!x86_has_memory(x))
		return true;

	damon_x86_address(insn, x, next);
	if (x->encoding == X86_EVEX && X86_MODRM_MOD(x->modrm) == 1 && x->disp) {
		insn->imm *= x86_evex_scale(x, kind);
		if (!insn->imm)
			insn->a = DAMON_REG_UNKNOWN;
	}
	if (x86_is(kind, GATHER))
		insn->a = DAMON_REG_UNKNOWN;
	return true;
}
