/* SPDX-License-Identifier: GPL-2.0 */
/* The fields of an x86-64 instruction. */

#ifndef _DAMON_DECODE_X86_H
#define _DAMON_DECODE_X86_H

#include <asm/insn.h>

#include "insn.h"

enum { X86_AX = DAMON_REG_FIRST, X86_CX, X86_DX, X86_BX, X86_SP, X86_BP, X86_SI, X86_DI };

/* In &x86_fields->opcode, above the byte itself. */
#define X86_0F		0x100
#define X86_0F38	0x200
#define X86_0F3A	0x300
#define X86_OTHER	0x400	/* A map or a prefix that is not understood. */

enum x86_encoding { X86_LEGACY, X86_VEX, X86_EVEX };

/**
 * struct x86_fields - An instruction, taken apart.
 * @imm:	Its immediate, sign-extended.
 * @disp:	Its displacement, likewise.
 * @opcode:	The opcode and its map.
 * @len:	Its length.
 * @bits:	Its operand size, unless the opcode has one of its own.
 * @rex:	Its REX prefix, or the same made of a VEX or EVEX prefix.
 * @modrm:	Its ModRM byte, if @has_modrm.
 * @sib:	Its SIB byte, if @modrm calls for one.
 * @prefix:	Zero, INAT_PFX_OPNDSZ, INAT_PFX_REPE or INAT_PFX_REPNE.
 * @segment:	The register that has the base of its segment.
 * @encoding:	An &enum x86_encoding.
 * @vvvv:	The register that a VEX prefix names.
 * @evex:	The last byte of an EVEX prefix.
 * @has_modrm:	See @modrm.
 * @addr32:	Its addresses have 32 bits.
 */
struct x86_fields {
	s64 imm;
	s32 disp;
	u16 opcode;
	u8 len, bits, rex, modrm, sib, prefix, segment, encoding, vvvv, evex;
	bool has_modrm, addr32;
};

static inline bool x86_has_memory(const struct x86_fields *x)
{
	return x->has_modrm && X86_MODRM_MOD(x->modrm) != 3;
}

/* The register with the number @low, plus 8 if @high. */
static inline unsigned int x86_gpr(unsigned int low, bool high)
{
	return X86_AX + low + 8 * high;
}

static inline unsigned int x86_reg(const struct x86_fields *x)
{
	return x86_gpr(X86_MODRM_REG(x->modrm), X86_REX_R(x->rex));
}

static inline unsigned int x86_rm(const struct x86_fields *x)
{
	return x86_gpr(X86_MODRM_RM(x->modrm), X86_REX_B(x->rex));
}

/* x86-fields.c */
bool damon_x86_fields(struct x86_fields *x, const u8 *code, unsigned int avail);
void damon_x86_address(struct damon_insn *insn, const struct x86_fields *x, u64 next);

/* x86-vector.c */
bool damon_x86_vector(struct damon_insn *insn, const struct x86_fields *x, u64 next);

#endif /* _DAMON_DECODE_X86_H */
