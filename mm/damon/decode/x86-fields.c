// SPDX-License-Identifier: GPL-2.0
/*
 * Taking an x86-64 instruction apart.
 *
 * insn_decode() knows every form, but a sample looks at a dozen or more
 * instructions and cannot afford it for each.  The plain ones, which are nearly
 * all, are read here with the same opcode tables.
 */

#include <linux/kernel.h>
#include <linux/unaligned.h>

#include "x86.h"

#define X86_REX			0x40
#define X86_OPERAND_SIZE	0x66
#define X86_REPNE		0xf2	/* REPE is the next. */
#define X86_NOT_PLAIN		(INAT_PFX_MASK | INAT_ESC_MASK | INAT_MOFFSET | INAT_SCNDIMM | \
				 INAT_INV64)

static __always_inline unsigned int x86_bits(const struct x86_fields *x)
{
	if (X86_REX_W(x->rex))
		return 64;
	return x->prefix == INAT_PFX_OPNDSZ && x->encoding == X86_LEGACY ? 16 : 32;
}

static __always_inline const u8 *x86_plain_operand(struct x86_fields *x, const u8 *p)
{
	unsigned int mod = X86_MODRM_MOD(x->modrm), base = X86_MODRM_RM(x->modrm);

	if (mod == 3)
		return p;
	if (base == 4) {
		x->sib = *p++;
		base = X86_SIB_BASE(x->sib);
	}
	if (mod == 1) {
		x->disp = (s8)*p++;
	} else if (mod == 2 || base == 5) {
		x->disp = get_unaligned_le32(p);
		p += 4;
	}
	return p;
}

/* Reads the VEX or EVEX prefix at @p and the opcode after it.  Returns what follows. */
static __always_inline const u8 *x86_vex(struct x86_fields *x, const u8 *p, insn_attr_t attr)
{
	bool brief = (attr & INAT_PFX_MASK) == INAT_PFX_VEX2, evex = inat_is_evex_prefix(attr);
	unsigned int map = brief ? X86_VEX2_M : X86_VEX3_M(p[1]) & (evex ? 15 : 31);
	/* The brief prefix has no W, X or B.  Those that name registers are inverted. */
	unsigned int second = brief ? p[1] & 0x7f : p[2];

	x->encoding = evex ? X86_EVEX : X86_VEX;
	x->rex = X86_REX | X86_VEX_W(second) >> 4 | (~p[1] >> 5 & (brief ? 4 : 7));
	x->prefix = X86_VEX_P(second);
	x->vvvv = X86_AX + X86_VEX_V(~second);
	x->evex = evex ? p[3] : 0;
	p += evex ? 4 : brief ? 2 : 3;
	/* APX's further registers, which are not saved, have a bit of the map and one other. */
	x->opcode = map < 1 || map > 3 || (evex && !(second & 4)) ? X86_OTHER : map << 8 | *p;
	return p + 1;
}

/* Reads the opcode, and the prefixes that are common.  Returns what follows. */
static __always_inline const u8 *x86_plain_opcode(struct x86_fields *x, const u8 *p,
						  insn_attr_t *attr)
{
	if (*p == X86_OPERAND_SIZE || (*p & ~1) == X86_REPNE)
		x->prefix = inat_get_last_prefix_id(*p++);
	if ((*p & 0xf0) == X86_REX)
		x->rex = *p++;
	x->opcode = *p;
	*attr = inat_get_opcode_attribute(*p++);
	if (likely(!(*attr & (INAT_PFX_MASK | INAT_ESC_MASK))))
		return p;

	if (inat_is_escape(*attr)) {
		x->opcode = X86_0F | *p;
		*attr = inat_get_escape_attribute(*p++, x->prefix, *attr);
	} else if (inat_is_vex_prefix(*attr) && !x->rex && !x->prefix) {
		p = x86_vex(x, p - 1, *attr);
		if (x->opcode != X86_OTHER)
			*attr = inat_get_avx_attribute(x->opcode, x->opcode >> 8, x->prefix);
		/* All of this map have one form, but the tables lack AMD's FMA4. */
		if ((x->opcode & ~0xff) == X86_0F3A)
			*attr |= INAT_MODRM | INAT_MAKE_IMM(INAT_IMM_BYTE);
	}
	return p;
}

/* Returns false if the instruction is not plain.  @code has MAX_INSN_SIZE bytes. */
static __always_inline bool x86_plain(struct x86_fields *x, const u8 *code)
{
	insn_attr_t attr;
	const u8 *p;

	*x = (struct x86_fields){};
	p = x86_plain_opcode(x, code, &attr);
	if (attr & X86_NOT_PLAIN)
		return false;
	x->bits = x86_bits(x);

	if (inat_has_modrm(attr)) {
		x->has_modrm = true;
		x->modrm = *p++;
		if (inat_is_group(attr))
			attr = inat_get_group_attribute(x->modrm, x->prefix, attr);
		p = x86_plain_operand(x, p);
	}
	if (inat_has_immediate(attr)) {
		if (inat_immediate_size(attr) == INAT_IMM_BYTE) {
			x->imm = (s8)*p++;
		} else if (inat_immediate_size(attr) >= INAT_IMM_VWORD32 && !x->prefix &&
			   (inat_immediate_size(attr) == INAT_IMM_VWORD32 || x->bits == 32)) {
			x->imm = (s32)get_unaligned_le32(p);
			p += 4;
		} else {
			return false;
		}
	}
	x->len = p - code;
	return true;
}

static void x86_legacy_prefixes(struct x86_fields *x, const struct insn *insn)
{
	for (int i = 0; i < insn->prefixes.nbytes; i++) {
		unsigned int id = inat_get_opcode_attribute(insn->kaddr[i]) & INAT_PFX_MASK;

		if (id == INAT_PFX_REPE || id == INAT_PFX_REPNE ||
		    (id == INAT_PFX_OPNDSZ && !x->prefix))
			x->prefix = id;
		else if (id == INAT_PFX_FS)
			x->segment = DAMON_REG_TLS;
		else if (id == INAT_PFX_GS)
			x->segment = DAMON_REG_UNKNOWN;
	}
}

static void x86_any_vex(struct x86_fields *x, const u8 *vex)
{
	x86_vex(x, vex, inat_get_opcode_attribute(*vex));
	x->bits = x86_bits(x);
}

static bool x86_any(struct x86_fields *x, const u8 *code, unsigned int avail)
{
	struct insn insn;
	const u8 *opcode = insn.opcode.bytes;

	if (insn_decode(&insn, code, avail, INSN_MODE_64))
		return false;
	*x = (struct x86_fields) {
		.imm = insn.immediate.value,
		.disp = insn.displacement.value,
		.opcode = opcode[insn.opcode.nbytes - 1],
		.len = insn.length,
		.bits = insn.opnd_bytes * 8,
		.rex = insn.rex_prefix.bytes[0],
		.modrm = insn.modrm.bytes[0],
		.sib = insn.sib.bytes[0],
		.has_modrm = insn.modrm.nbytes,
		.addr32 = insn.addr_bytes == 4,
	};
	if (insn.immediate2.nbytes == 4)
		x->imm = (u32)x->imm | (u64)insn.immediate2.value << 32;
	x86_legacy_prefixes(x, &insn);

	if (insn_is_rex2(&insn) || insn_is_xop(&insn) || insn_has_emulate_prefix(&insn))
		x->opcode = X86_OTHER;
	else if (insn_is_avx_or_xop(&insn))
		x86_any_vex(x, code + insn.prefixes.nbytes + insn.rex_prefix.nbytes);
	else if (insn.opcode.nbytes == 2)
		x->opcode |= X86_0F;
	else if (insn.opcode.nbytes == 3)
		x->opcode |= opcode[1] == 0x38 ? X86_0F38 : X86_0F3A;
	return true;
}

/* No program means "add %al,(%rax)".  It is the end of a number, decoded out of step. */
static bool x86_is_zeros(const struct x86_fields *x)
{
	return !x->opcode && !x->modrm;
}

bool damon_x86_fields(struct x86_fields *x, const u8 *code, unsigned int avail)
{
	return ((avail >= MAX_INSN_SIZE && x86_plain(x, code)) || x86_any(x, code, avail)) &&
	       !x86_is_zeros(x);
}

bool damon_insn_may_repeat(u8 first)
{
	return inat_is_legacy_prefix(inat_get_opcode_attribute(first));
}

static __always_inline unsigned int x86_skim(const struct x86_fields *x, s64 *jump)
{
	if (x86_is_zeros(x))
		return 0;
	switch (x->opcode) {
	case 0x70 ... 0x7f:
	case 0xe9:
	case 0xeb:
	case (X86_0F | 0x80) ... (X86_0F | 0x8f):
		*jump = x->len + x->imm;
	}
	return x->len;
}

static noinline unsigned int x86_skim_any(const u8 *code, unsigned int avail, s64 *jump)
{
	struct x86_fields x;

	return x86_any(&x, code, avail) ? x86_skim(&x, jump) : 0;
}

/* Its own copy of x86_plain() leaves out the fields that it has no use for. */
unsigned int damon_insn_skim(const u8 *code, unsigned int avail, s64 *jump)
{
	struct x86_fields x;

	if (avail >= MAX_INSN_SIZE && x86_plain(&x, code))
		return x86_skim(&x, jump);
	return x86_skim_any(code, avail, jump);
}

/* Makes @insn an access to the operand in memory.  The next instruction is at @next. */
void damon_x86_address(struct damon_insn *insn, const struct x86_fields *x, u64 next)
{
	unsigned int base = X86_MODRM_RM(x->modrm);
	bool has_sib = base == 4;

	insn->op = DAMON_OP_ACCESS;
	insn->bits = x->addr32 ? 32 : 64;
	insn->imm = x->disp;
	insn->c = x->addr32 && x->segment ? DAMON_REG_UNKNOWN : x->segment;
	if (has_sib) {
		unsigned int index = x86_gpr(X86_SIB_INDEX(x->sib), X86_REX_X(x->rex));

		insn->b = index == X86_SP ? DAMON_REG_ZERO : index;
		insn->left = X86_SIB_SCALE(x->sib);
		base = X86_SIB_BASE(x->sib);
	}
	if (base != 5 || X86_MODRM_MOD(x->modrm))
		insn->a = x86_gpr(base, X86_REX_B(x->rex));
	else if (!has_sib)
		insn->imm += next;
}
