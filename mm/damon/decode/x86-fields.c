// SPDX-License-Identifier: GPL-2.0
/*
 * Taking an x86-64 instruction apart.
 *
 * insn_decode() knows every form, but a sample looks at some twenty
 * instructions and cannot afford it for each.  Most have no prefix but REX, and
 * those are read here with the same opcode tables.
 */

#include <linux/kernel.h>
#include <linux/unaligned.h>

#include "x86.h"

#define X86_REX		0x40
#define X86_ESCAPE	0x0f
#define X86_NOT_PLAIN	(INAT_PFX_MASK | INAT_ESC_MASK | INAT_MOFFSET | INAT_SCNDIMM | \
			 INAT_VEXONLY | INAT_INV64)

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

/* Returns false if the instruction is not plain.  @code has MAX_INSN_SIZE bytes. */
static __always_inline bool x86_plain(struct x86_fields *x, const u8 *code)
{
	const u8 *p = code;
	insn_attr_t attr;

	*x = (struct x86_fields){};
	if ((*p & 0xf0) == X86_REX)
		x->rex = *p++;
	x->bits = X86_REX_W(x->rex) ? 64 : 32;
	x->opcode = *p++;
	attr = inat_get_opcode_attribute(x->opcode);
	if (x->opcode == X86_ESCAPE) {
		x->opcode = X86_0F | *p;
		attr = inat_get_escape_attribute(*p++, 0, attr);
	}
	if (attr & X86_NOT_PLAIN)
		return false;

	if (inat_has_modrm(attr)) {
		x->has_modrm = true;
		x->modrm = *p++;
		if (inat_is_group(attr))
			attr = inat_get_group_attribute(x->modrm, 0, attr);
		p = x86_plain_operand(x, p);
	}
	if (inat_immediate_size(attr) == INAT_IMM_BYTE) {
		x->imm = (s8)*p++;
	} else if (inat_immediate_size(attr) == INAT_IMM_VWORD32 ||
		   (inat_immediate_size(attr) == INAT_IMM_VWORD && x->bits == 32)) {
		x->imm = (s32)get_unaligned_le32(p);
		p += 4;
	} else if (inat_has_immediate(attr)) {
		return false;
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

static void x86_vex_prefix(struct x86_fields *x, struct insn *insn)
{
	const u8 *vex = insn->vex_prefix.bytes;
	unsigned int map = insn_vex_m_bits(insn);
	/* R, X and B are inverted, and the short prefix has only the first. */
	unsigned int rxb = ~vex[1] >> 5 & (insn->vex_prefix.nbytes == 2 ? 4 : 7);

	x->encoding = insn_is_evex(insn) ? X86_EVEX : X86_VEX;
	x->rex = X86_REX | (insn_vex_w_bit(insn) ? 8 : 0) | rxb;
	x->prefix = insn_vex_p_bits(insn);
	x->vvvv = X86_AX + X86_VEX_V(~vex[2]);
	x->evex = vex[3];
	x->opcode = map >= 1 && map <= 3 ? map << 8 | insn->opcode.bytes[0] : X86_OTHER;
	/* APX names registers that an interrupt does not save with these two bits. */
	if (x->encoding == X86_EVEX && (vex[1] & 8 || !(vex[2] & 4)))
		x->opcode = X86_OTHER;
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
		x86_vex_prefix(x, &insn);
	else if (insn.opcode.nbytes == 2)
		x->opcode |= X86_0F;
	else if (insn.opcode.nbytes == 3)
		x->opcode |= opcode[1] == 0x38 ? X86_0F38 : X86_0F3A;
	return true;
}

bool damon_x86_fields(struct x86_fields *x, const u8 *code, unsigned int avail)
{
	return (avail >= MAX_INSN_SIZE && x86_plain(x, code)) || x86_any(x, code, avail);
}

static __always_inline unsigned int x86_skim(const struct x86_fields *x, s64 *jump)
{
	switch (x->opcode) {
	case 0x70 ... 0x7f:
	case 0xe9:
	case 0xeb:
	case (X86_0F | 0x80) ... (X86_0F | 0x8f):
		*jump = x->len + x->imm;
	}
	return x->len;
}

/* Its own copy of x86_plain() leaves out the fields that it has no use for. */
unsigned int damon_insn_skim(const u8 *code, unsigned int avail, s64 *jump)
{
	struct x86_fields plain, any;

	if (avail >= MAX_INSN_SIZE && x86_plain(&plain, code))
		return x86_skim(&plain, jump);
	return x86_any(&any, code, avail) ? x86_skim(&any, jump) : 0;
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
