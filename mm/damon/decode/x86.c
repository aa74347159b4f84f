// SPDX-License-Identifier: GPL-2.0
/* What x86-64's integer instructions do.  Opcodes are as in x86-opcode-map.txt. */

#include <linux/kernel.h>

#include "x86.h"

/* An instruction that is being described. */
struct x86_state {
	struct damon_insn *insn;
	struct x86_fields x;
	u64 next;	/* The address after it. */
	u8 reg, rm;	/* The registers of its ModRM.  @rm is ZERO for memory. */
};

/* The eight operations that share encodings.  CMP is a SUB with no destination. */
enum { X86_ADD, X86_OR, X86_ADC, X86_SBB, X86_AND, X86_SUB, X86_XOR, X86_CMP };

static bool x86_is_high_byte(const struct x86_state *s, unsigned int bits, unsigned int reg)
{
	return bits == 8 && !s->x.rex && reg >= X86_SP;
}

static unsigned int x86_source(const struct x86_state *s, unsigned int bits, unsigned int reg)
{
	return x86_is_high_byte(s, bits, reg) ? DAMON_REG_UNKNOWN : reg;
}

/* @dst = @a @op (@b + @imm).  If an operand is in memory, that is all that is described. */
static void x86_op(struct x86_state *s, enum damon_op op, unsigned int dst, unsigned int a,
		   unsigned int b, u64 imm)
{
	struct damon_insn *insn = s->insn;
	unsigned int bits = s->x.bits;
	bool high = x86_is_high_byte(s, bits, dst);

	damon_insn_writes(insn, high ? dst - 4 : dst);
	if (x86_has_memory(&s->x)) {
		damon_x86_address(insn, &s->x, s->next);
		return;
	}
	insn->op = op;
	insn->bits = bits;
	insn->dst = high ? DAMON_REG_ZERO : dst;
	insn->a = x86_source(s, bits, a);
	insn->b = x86_source(s, bits, b);
	insn->imm = imm;
}

static void x86_move(struct x86_state *s, unsigned int dst, unsigned int src, u64 imm)
{
	x86_op(s, DAMON_OP_ADD, dst, DAMON_REG_ZERO, src, imm);
}

static void x86_sets_flags(struct x86_state *s, enum damon_flags_use use)
{
	damon_insn_writes(s->insn, DAMON_REG_FLAGS);
	s->insn->flags = use;
}

/* Changes @one, @other and the flags in a way that is not followed. */
static void x86_clobber(struct x86_state *s, unsigned int one, unsigned int other)
{
	x86_op(s, DAMON_OP_NONE, one, 0, 0, 0);
	x86_op(s, DAMON_OP_NONE, other, 0, 0, 0);
	x86_sets_flags(s, DAMON_FLAGS_UNUSED);
}

static void x86_arithmetic(struct x86_state *s, unsigned int kind, unsigned int dst,
			   unsigned int src, u64 imm)
{
	static const u8 ops[8] = {
		[X86_ADD] = DAMON_OP_ADD, [X86_OR] = DAMON_OP_OR, [X86_AND] = DAMON_OP_AND,
		[X86_SUB] = DAMON_OP_SUB, [X86_XOR] = DAMON_OP_XOR, [X86_CMP] = DAMON_OP_SUB,
	};

	/* The usual way to clear a register does not depend on its value. */
	if (kind == X86_XOR && dst == src)
		x86_op(s, DAMON_OP_XOR, dst, 0, 0, imm);
	else
		x86_op(s, ops[kind], kind == X86_CMP ? 0 : dst, dst, src, imm);
	x86_sets_flags(s, DAMON_FLAGS_SET);
}

static void x86_test(struct x86_state *s, unsigned int a, unsigned int b, u64 imm)
{
	x86_op(s, DAMON_OP_AND, 0, a, b, imm);
	x86_sets_flags(s, DAMON_FLAGS_SET);
}

/* A shift or rotation by @by + @imm. */
static void x86_shift(struct x86_state *s, unsigned int by, u64 imm)
{
	static const u8 ops[8] = {
		DAMON_OP_ROR, DAMON_OP_ROR, DAMON_OP_NONE, DAMON_OP_NONE,
		DAMON_OP_SHL, DAMON_OP_SHR, DAMON_OP_SHL, DAMON_OP_SAR,
	};
	unsigned int kind = X86_MODRM_REG(s->x.modrm);
	bool left = !kind && !x86_has_memory(&s->x);

	/* ROL is ROR by the negated count. */
	x86_op(s, s->x.bits < 32 ? DAMON_OP_NONE : ops[kind], s->rm, s->rm, by,
	       left ? 1 - imm : imm);
	s->insn->invert = left;
	x86_sets_flags(s, DAMON_FLAGS_UNUSED);
}

/* MOVZX and MOVSX */
static void x86_extend(struct x86_state *s, unsigned int bits, bool sign)
{
	x86_move(s, s->reg, x86_source(s, bits, s->rm), 0);
	if (!x86_has_memory(&s->x))
		damon_insn_extend(s->insn, bits, sign);
}

/* Returns zero for the parity, which is not followed. */
static u16 x86_condition(const struct x86_state *s)
{
	static const u16 conditions[8] = {
		DAMON_IF_OVERFLOW, DAMON_IF_CARRY, DAMON_IF_ZERO, DAMON_IF_CARRY | DAMON_IF_ZERO,
		DAMON_IF_NEGATIVE, 0, DAMON_IF_LESS, DAMON_IF_LESS | DAMON_IF_ZERO,
	};
	u16 cond = conditions[s->x.opcode >> 1 & 7];

	return cond && s->x.opcode & 1 ? ~cond : cond;
}

/* @dst = condition ? @a : @b + @imm */
static void x86_select(struct x86_state *s, u16 cond, unsigned int dst, unsigned int a,
		       unsigned int b, u64 imm)
{
	s->insn->cond = cond;
	x86_op(s, cond && cond != DAMON_IF_ALWAYS ? DAMON_OP_SELECT : DAMON_OP_NONE,
	       dst, a, b, imm);
}

/* Intel and AMD differ on what an operand size prefix does to a branch. */
static bool x86_go(struct x86_state *s, enum damon_flow flow)
{
	s->insn->flow = flow;
	s->insn->target = s->next + s->x.imm;
	return s->x.prefix != INAT_PFX_OPNDSZ && s->x.bits != 16;
}

/* An access that has no ModRM byte, to @base + @offset. */
static void x86_access(struct x86_state *s, unsigned int base, u64 offset)
{
	s->insn->op = DAMON_OP_ACCESS;
	s->insn->bits = 64;
	s->insn->a = base;
	s->insn->imm = offset;
}

/* A push if @step is negative, and otherwise a pop to @dst. */
static bool x86_stack(struct x86_state *s, int step, unsigned int dst)
{
	struct damon_insn *insn = s->insn;

	if (x86_has_memory(&s->x))
		damon_x86_address(insn, &s->x, s->next);
	else
		x86_access(s, X86_SP, min(step, 0));
	insn->dst = X86_SP;
	insn->step = step;
	damon_insn_writes(insn, X86_SP);
	damon_insn_writes(insn, dst);
	return !s->x.prefix && dst != X86_SP;
}

/* An access to @a, or to that and @b, each of which moves on. */
static bool x86_string(struct x86_state *s, unsigned int a, unsigned int b, unsigned int dst)
{
	struct damon_insn *insn = s->insn;

	insn->op = b ? DAMON_OP_ACCESS_TWO : DAMON_OP_ACCESS;
	insn->bits = 64;
	insn->a = a;
	insn->b = b;
	damon_insn_writes(insn, a);
	damon_insn_writes(insn, b);
	damon_insn_writes(insn, dst);
	if (s->x.prefix >= INAT_PFX_REPE) {
		damon_insn_writes(insn, X86_CX);
		insn->repeats = true;
	}
	return !s->x.addr32 && !s->x.segment;
}

static void x86_lea(struct x86_state *s)
{
	struct damon_insn *insn = s->insn;

	x86_move(s, s->reg, 0, 0);
	insn->op = DAMON_OP_ADD;
	insn->bits = min(insn->bits, s->x.bits);
	insn->dst = s->reg;
	insn->c = DAMON_REG_ZERO;
}

static void x86_group3(struct x86_state *s)
{
	switch (X86_MODRM_REG(s->x.modrm)) {
	case 0:
	case 1:
		x86_test(s, s->rm, 0, s->x.imm);
		break;
	case 2:		/* NOT */
		x86_op(s, DAMON_OP_XOR, s->rm, s->rm, 0, ~0ULL);
		break;
	case 3:		/* NEG */
		x86_op(s, DAMON_OP_SUB, s->rm, 0, s->rm, 0);
		x86_sets_flags(s, DAMON_FLAGS_SET);
		break;
	case 4:		/* MUL, by which compilers divide */
		x86_clobber(s, X86_AX, X86_DX);
		if (s->x.bits >= 32)
			x86_op(s, DAMON_OP_MUL_HIGH, X86_DX, X86_AX, s->rm, 0);
		break;
	case 5:		/* IMUL */
		x86_clobber(s, X86_AX, X86_DX);
		break;
	default:	/* DIV and IDIV, whose remainder is the index into many a table */
		x86_clobber(s, X86_AX, X86_DX);
		if (s->x.bits < 32 || !s->rm)
			break;
		x86_op(s, DAMON_OP_REM, X86_DX, X86_AX, s->rm, 0);
		s->insn->c = X86_DX;
		s->insn->sign = X86_MODRM_REG(s->x.modrm) == 7;
	}
}

static bool x86_group5(struct x86_state *s)
{
	unsigned int kind = X86_MODRM_REG(s->x.modrm);

	switch (kind) {
	case 0:		/* INC */
	case 1:		/* DEC */
		x86_op(s, kind ? DAMON_OP_SUB : DAMON_OP_ADD, s->rm, s->rm, 0, 1);
		x86_sets_flags(s, DAMON_FLAGS_SET_KEEP_CARRY);
		return true;
	case 2:		/* CALL */
	case 4:		/* JMP */
		s->insn->flow = s->rm ? DAMON_FLOW_JUMP : DAMON_FLOW_STOP;
		s->insn->via = s->rm;
		if (kind == 2)
			return x86_stack(s, -8, 0);
		x86_op(s, DAMON_OP_NONE, 0, 0, 0, 0);
		return !s->x.prefix;
	case 6:
		return x86_stack(s, -8, 0);
	default:
		return false;
	}
}

/* The opcodes that come in pairs: for a byte, and for the operand size. */
static bool x86_sized(struct x86_state *s)
{
	struct x86_fields *x = &s->x;
	unsigned int op = x->opcode;

	if (!(op & 1))
		x->bits = 8;
	switch (op & ~1) {
	case 0x00 ... 0x3f:
		if (op & 4)
			x86_arithmetic(s, op >> 3, X86_AX, 0, x->imm);
		else if (op & 2)
			x86_arithmetic(s, op >> 3, s->reg, s->rm, 0);
		else
			x86_arithmetic(s, op >> 3, s->rm, s->reg, 0);
		return (op & 7) < 6;
	case 0x80:
	case 0x82:
		x86_arithmetic(s, X86_MODRM_REG(x->modrm), s->rm, 0, x->imm);
		return op != 0x82;
	case 0x84:
		x86_test(s, s->rm, s->reg, 0);
		return true;
	case 0x86:	/* XCHG */
		x86_op(s, DAMON_OP_NONE, s->rm, 0, 0, 0);
		x86_op(s, DAMON_OP_NONE, s->reg, 0, 0, 0);
		return true;
	case 0x88:
		x86_move(s, s->rm, s->reg, 0);
		return true;
	case 0x8a:
		x86_move(s, s->reg, s->rm, 0);
		return true;
	case 0xa4:	/* MOVS */
		return x86_string(s, X86_SI, X86_DI, 0);
	case 0xa6:	/* CMPS */
		return x86_string(s, X86_SI, X86_DI, DAMON_REG_FLAGS);
	case 0xa8:
		x86_test(s, X86_AX, 0, x->imm);
		return true;
	case 0xaa:	/* STOS */
		return x86_string(s, X86_DI, 0, 0);
	case 0xac:	/* LODS */
		return x86_string(s, X86_SI, 0, X86_AX);
	case 0xae:	/* SCAS */
		return x86_string(s, X86_DI, 0, DAMON_REG_FLAGS);
	case 0xc0:
		x86_shift(s, 0, x->imm);
		return true;
	case 0xc6:	/* MOV, or else XBEGIN */
		x86_move(s, s->rm, 0, x->imm);
		return !X86_MODRM_REG(x->modrm);
	case 0xd0:
		x86_shift(s, 0, 1);
		return true;
	case 0xd2:
		x86_shift(s, X86_CX, 0);
		return true;
	case 0xf6:
		x86_group3(s);
		return true;
	case 0xfe:
		return x86_group5(s);
	case X86_0F | 0xb0:	/* CMPXCHG */
		x86_clobber(s, s->rm, X86_AX);
		return true;
	case X86_0F | 0xc0:	/* XADD */
		x86_clobber(s, s->rm, s->reg);
		return true;
	default:
		return false;
	}
}

static bool x86_one_byte(struct x86_state *s)
{
	struct x86_fields *x = &s->x;
	unsigned int own = x86_gpr(x->opcode & 7, X86_REX_B(x->rex));

	switch (x->opcode) {
	case 0x50 ... 0x57:
	case 0x68:
	case 0x6a:
	case 0x9c:	/* PUSHF */
		return x86_stack(s, -8, 0);
	case 0x58 ... 0x5f:
		return x86_stack(s, 8, own);
	case 0x63:
		x86_extend(s, 32, true);
		return true;
	case 0x69:
	case 0x6b:
		x86_op(s, DAMON_OP_MUL, s->reg, s->rm, 0, x->imm);
		x86_sets_flags(s, DAMON_FLAGS_UNUSED);
		return true;
	case 0x70 ... 0x7f:
		s->insn->cond = x86_condition(s);
		return x86_go(s, DAMON_FLOW_BRANCH) && s->insn->cond;
	case 0x8d:
		x86_lea(s);
		return x86_has_memory(x);
	case 0x90:
		s->insn->flow = DAMON_FLOW_PAD;
		return own == X86_AX;
	case 0x98:	/* CDQE */
		x86_move(s, X86_AX, X86_AX, 0);
		damon_insn_extend(s->insn, x->bits / 2, true);
		return true;
	case 0x99:	/* CQO */
		x86_op(s, DAMON_OP_SAR, X86_DX, X86_AX, 0, x->bits - 1);
		return true;
	case 0x9b:	/* FWAIT */
		return true;
	case 0x9d:	/* POPF */
		return x86_stack(s, 8, DAMON_REG_FLAGS);
	case 0xa0 ... 0xa3:	/* MOVABS */
		x86_access(s, x->segment, x->imm);
		damon_insn_writes(s->insn, x->opcode & 2 ? 0 : X86_AX);
		return !x->addr32;
	case 0xb0 ... 0xb7:
		x->bits = 8;
		fallthrough;
	case 0xb8 ... 0xbf:
		x86_move(s, own, 0, x->imm);
		return true;
	case 0xc3:	/* RET, which old compilers give a REP */
		s->insn->flow = DAMON_FLOW_STOP;
		return x86_stack(s, 8, 0) || (x->prefix >= INAT_PFX_REPE && x->bits != 16);
	case 0xc9:	/* LEAVE */
		x86_access(s, X86_BP, 0);
		damon_insn_writes(s->insn, X86_SP);
		damon_insn_writes(s->insn, X86_BP);
		return !x->prefix && !x->addr32;
	case 0xd8 ... 0xdf:	/* x87 */
		x86_clobber(s, x->opcode == 0xdf && s->rm ? X86_AX : 0, 0);
		return true;
	case 0xe8:
		return x86_go(s, DAMON_FLOW_JUMP) && x86_stack(s, -8, 0);
	case 0xe9:
	case 0xeb:
		return x86_go(s, DAMON_FLOW_JUMP);
	default:
		return x86_sized(s);
	}
}

static bool x86_two_bytes(struct x86_state *s)
{
	struct x86_fields *x = &s->x;
	unsigned int op = x->opcode & 0xff;

	/* Given a prefix that is ignored, insn_decode() can miss the ModRM byte. */
	if (!x->has_modrm && (op & 0xf0) != 0x80 && (op & 0xf8) != 0xc8)
		return false;

	switch (op) {
	case 0x0d:
	case 0x18:	/* A prefetch is no access: its address may be anything. */
		return true;
	case 0x1e:	/* ENDBR64, which starts a function, or else RDSSP */
		s->insn->flow = DAMON_FLOW_PAD;
		return x->modrm == 0xfa;
	case 0x1f:
		s->insn->flow = DAMON_FLOW_PAD;
		return true;
	case 0x40 ... 0x4f:
		x86_select(s, x86_condition(s), s->reg, s->rm, s->reg, 0);
		return true;
	case 0x80 ... 0x8f:
		s->insn->cond = x86_condition(s);
		return x86_go(s, DAMON_FLOW_BRANCH) && s->insn->cond;
	case 0x90 ... 0x9f:
		x->bits = 8;
		x86_select(s, ~x86_condition(s), s->rm, 0, 0, 1);
		return true;
	case 0xa3:	/* BT, BTS, BTR and BTC by a register can reach far past their operand. */
	case 0xab:
	case 0xb3:
	case 0xbb:
		x86_clobber(s, op == 0xa3 ? 0 : s->rm, 0);
		s->insn->a = DAMON_REG_UNKNOWN;
		return true;
	case 0xa4 ... 0xa5:	/* SHLD */
	case 0xac ... 0xad:	/* SHRD */
	case 0xba:		/* BT and the others, by a constant */
		x86_clobber(s, s->rm, 0);
		return true;
	case 0xaf:
		x86_op(s, DAMON_OP_MUL, s->reg, s->reg, s->rm, 0);
		x86_sets_flags(s, DAMON_FLAGS_UNUSED);
		return true;
	case 0xb6 ... 0xb7:
	case 0xbe ... 0xbf:
		x86_extend(s, op & 1 ? 16 : 8, op & 8);
		return true;
	case 0xb8:		/* POPCNT */
	case 0xbc ... 0xbd:	/* BSF, BSR */
		x86_clobber(s, s->reg, 0);
		return true;
	case 0xc7:	/* CMPXCHG16B */
		x86_clobber(s, X86_AX, X86_DX);
		return X86_MODRM_REG(x->modrm) == 1;
	case 0xc8 ... 0xcf:	/* BSWAP */
		damon_insn_writes(s->insn, x86_gpr(op & 7, X86_REX_B(x->rex)));
		return true;
	default:
		return x86_sized(s) || damon_x86_vector(s->insn, x, s->next);
	}
}

/* Of the integer instructions in the longer maps, the ones that compute addresses. */
static bool x86_long_opcode(struct x86_state *s)
{
	static const u8 shifts[4] = {
		[INAT_PFX_OPNDSZ] = DAMON_OP_SHL,
		[INAT_PFX_REPE] = DAMON_OP_SAR,
		[INAT_PFX_REPNE] = DAMON_OP_SHR,
	};
	struct x86_fields *x = &s->x;

	switch (x->opcode) {
	case X86_0F38 | 0xf0:	/* MOVBE, CRC32 */
	case X86_0F38 | 0xf1:
	case X86_0F38 | 0xf2:	/* ANDN */
	case X86_0F38 | 0xf5:	/* BZHI, PDEP, PEXT */
		x86_clobber(s, s->reg, 0);
		return x->encoding == (x->opcode < (X86_0F38 | 0xf2) ? X86_LEGACY : X86_VEX);
	case X86_0F38 | 0xf3:	/* BLSR and the like */
	case X86_0F38 | 0xf6:	/* MULX */
		x86_clobber(s, x->vvvv, x->opcode & 1 ? 0 : s->reg);
		return x->encoding == X86_VEX;
	case X86_0F38 | 0xf7:	/* SHLX, SARX, SHRX, or else BEXTR */
		x86_op(s, shifts[x->prefix], s->reg, s->rm, x->vvvv, 0);
		if (!x->prefix)
			x86_sets_flags(s, DAMON_FLAGS_UNUSED);
		return x->encoding == X86_VEX;
	case X86_0F3A | 0xf0:	/* RORX */
		x86_op(s, DAMON_OP_ROR, s->reg, s->rm, 0, x->imm);
		return x->encoding == X86_VEX;
	default:
		return damon_x86_vector(s->insn, x, s->next);
	}
}

bool damon_insn_decode(struct damon_insn *insn, const u8 *code, unsigned int avail, u64 ip)
{
	struct x86_state s;
	bool understood;

	if (!damon_x86_fields(&s.x, code, avail))
		return false;
	*insn = (struct damon_insn){ .len = s.x.len };
	s.insn = insn;
	s.next = ip + s.x.len;
	s.reg = x86_reg(&s.x);
	s.rm = x86_has_memory(&s.x) ? DAMON_REG_ZERO : x86_rm(&s.x);

	if (s.x.opcode < X86_0F)
		understood = x86_one_byte(&s);
	else if (s.x.opcode < X86_0F38 && s.x.encoding == X86_LEGACY)
		understood = x86_two_bytes(&s);
	else
		understood = x86_long_opcode(&s);
	if (!understood)
		damon_insn_unknown(insn);
	return true;
}
