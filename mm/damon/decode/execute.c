// SPDX-License-Identifier: GPL-2.0
/* Running an instruction, forwards or backwards, on the registers that are known. */

#include <linux/bitops.h>

#include "insn.h"

struct damon_result {
	u64 value;
	u64 flags;
	bool has_value, has_flags;
};

static bool damon_knows(const struct damon_cpu *cpu, unsigned int reg)
{
	return cpu->known >> reg & 1;
}

static bool damon_knows_operands(const struct damon_insn *insn, const struct damon_cpu *cpu)
{
	return (cpu->known >> insn->a) & (cpu->known >> insn->b) & (cpu->known >> insn->c) & 1;
}

static u64 damon_mask(const struct damon_insn *insn)
{
	return ~0ULL >> (64 - insn->bits);
}

static u64 damon_extended(const struct damon_insn *insn, u64 value)
{
	value <<= insn->up;
	return insn->sign ? (u64)((s64)value >> insn->down) : value >> insn->down;
}

static u64 damon_operand_b(const struct damon_insn *insn, const struct damon_cpu *cpu)
{
	u64 value = damon_extended(insn, cpu->regs[insn->b]) << insn->left;

	return (insn->invert ? ~value : value) + insn->imm;
}

/* The address that @insn accesses, if it is known.  @coin chooses one of two. */
bool damon_insn_address(const struct damon_insn *insn, const struct damon_cpu *cpu, bool coin,
			u64 *addr)
{
	u64 a = cpu->regs[insn->a], b = damon_operand_b(insn, cpu);

	if (insn->op == DAMON_OP_ACCESS_TWO)
		*addr = coin ? a : b;
	else
		*addr = a + b + cpu->regs[insn->c];
	*addr &= damon_mask(insn);
	return damon_knows_operands(insn, cpu);
}

static bool damon_holds(const struct damon_insn *insn, u64 flags)
{
	return insn->cond >> flags & 1;
}

/* For a selection, @c is the flags. */
static __always_inline u64 damon_value(const struct damon_insn *insn, u64 a, u64 b, u64 c)
{
	unsigned int count = b & (insn->bits - 1);

	switch (insn->op) {
	case DAMON_OP_ADD:
		return a + b + c;
	case DAMON_OP_SUB:
		return a - b;
	case DAMON_OP_AND:
		return a & b;
	case DAMON_OP_OR:
		return a | b;
	case DAMON_OP_XOR:
		return a ^ b;
	case DAMON_OP_SHL:
		return a << count;
	case DAMON_OP_SHR:
		return a >> count;
	case DAMON_OP_SAR:
		return sign_extend64(a, insn->bits - 1) >> count;
	case DAMON_OP_ROR:
		return a >> count | a << (-count & (insn->bits - 1));
	case DAMON_OP_MUL:
		return a * b + c;
	case DAMON_OP_MUL_LONG:
		return damon_extended(insn, a) * b + c;
	case DAMON_OP_MUL_HIGH:
		return insn->bits == 64 ? (u64)((__uint128_t)a * b >> 64) : a * b >> 32;
	case DAMON_OP_DIV:
		return a / b;
	case DAMON_OP_REM:
		return a % b;
	default:
		return damon_holds(insn, c) ? a : b;
	}
}

/* The task chooses the operands, so this is what keeps a division from trapping. */
static bool damon_has_value(const struct damon_insn *insn, u64 a, u64 b, u64 c)
{
	if (insn->op != DAMON_OP_DIV && insn->op != DAMON_OP_REM)
		return true;
	return b && !(c & damon_mask(insn)) && !(insn->sign && (a | b) >> (insn->bits - 1));
}

static __always_inline u64 damon_flags(const struct damon_insn *insn, u64 old, u64 a, u64 b,
				       u64 value)
{
	unsigned int top = insn->bits - 1;
	bool carry = false;
	u64 overflow = 0;

	if (insn->op == DAMON_OP_ADD) {
		carry = value < a;
		overflow = (value ^ a) & (value ^ b);
	} else if (insn->op == DAMON_OP_SUB) {
		carry = (a < b) != (insn->flags == DAMON_FLAGS_SET_NO_BORROW);
		overflow = (a ^ b) & (value ^ a);
	}
	if (insn->flags == DAMON_FLAGS_SET_KEEP_CARRY)
		carry = old & DAMON_FLAG_CARRY;
	return (value >> top) * DAMON_FLAG_NEGATIVE | (value ? 0 : DAMON_FLAG_ZERO) |
	       carry * DAMON_FLAG_CARRY | (overflow >> top) * DAMON_FLAG_OVERFLOW;
}

/* What @insn would put in its destination, and in the flags. */
static __always_inline struct damon_result damon_evaluate(const struct damon_insn *insn,
							  const struct damon_cpu *cpu)
{
	struct damon_result result = {};
	u64 mask, a, b, c;

	if (damon_insn_accesses(insn)) {
		result.value = cpu->regs[insn->dst] + insn->step;
		result.has_value = damon_knows(cpu, insn->dst);
		return result;
	}
	if (!insn->op || !damon_knows_operands(insn, cpu) ||
	    (insn->op == DAMON_OP_SELECT && !damon_knows(cpu, DAMON_REG_FLAGS)))
		return result;

	mask = damon_mask(insn);
	a = cpu->regs[insn->a] & mask;
	b = damon_operand_b(insn, cpu) & mask;
	c = cpu->regs[insn->op == DAMON_OP_SELECT ? DAMON_REG_FLAGS : insn->c];
	if (!damon_has_value(insn, a, b, c))
		return result;
	result.value = damon_value(insn, a, b, c) & mask;
	result.has_value = true;
	if (insn->flags) {
		result.flags = damon_flags(insn, cpu->regs[DAMON_REG_FLAGS], a, b, result.value);
		result.has_flags = insn->flags != DAMON_FLAGS_SET_KEEP_CARRY ||
				   damon_knows(cpu, DAMON_REG_FLAGS);
	}
	if (insn->bits < 32) {
		result.value |= cpu->regs[insn->dst] & ~mask;
		result.has_value = damon_knows(cpu, insn->dst);
	}
	return result;
}

/* Returns 1 if the branch is taken, 0 if not, and -1 if that is not known. */
static int damon_taken(const struct damon_insn *insn, const struct damon_cpu *cpu,
		       const struct damon_result *result)
{
	if (insn->flags == DAMON_FLAGS_TEST)
		return result->has_flags ? damon_holds(insn, result->flags) : -1;
	if (!damon_knows(cpu, DAMON_REG_FLAGS))
		return -1;
	return damon_holds(insn, cpu->regs[DAMON_REG_FLAGS]);
}

static void damon_set(struct damon_cpu *cpu, unsigned int reg, u64 value)
{
	if (reg == DAMON_REG_ZERO)
		return;
	cpu->regs[reg] = value;
	cpu->known |= BIT_ULL(reg);
}

static noinline bool damon_run_any(const struct damon_insn *insn, struct damon_cpu *cpu)
{
	struct damon_result result = damon_evaluate(insn, cpu);
	int taken = insn->flow == DAMON_FLOW_JUMP;

	if (insn->flow == DAMON_FLOW_BRANCH)
		taken = damon_taken(insn, cpu, &result);
	if (taken < 0 || insn->flow == DAMON_FLOW_STOP || !damon_knows(cpu, insn->via))
		return false;

	cpu->ip = taken ? insn->target + cpu->regs[insn->via] : cpu->ip + insn->len;
	cpu->known &= ~insn->writes;
	if (result.has_value)
		damon_set(cpu, insn->dst, result.value);
	if (result.has_flags && insn->flags != DAMON_FLAGS_TEST)
		damon_set(cpu, DAMON_REG_FLAGS, result.flags);
	return true;
}

/* Marks arithmetic on whole registers, which is most of the way to an address. */
void damon_insn_classify(struct damon_insn *insn)
{
	insn->simple = insn->flow == DAMON_FLOW_NEXT && insn->op && insn->op < DAMON_OP_MUL_LONG &&
		       insn->bits >= 32 && insn->dst && !insn->up && !insn->down && !insn->invert &&
		       !insn->c && insn->flags != DAMON_FLAGS_SET_KEEP_CARRY;
}

/* Moves @cpu past @insn.  Returns false if it is not known where that leads. */
bool damon_insn_run(const struct damon_insn *insn, struct damon_cpu *cpu)
{
	u64 known = cpu->known, mask, a, b, value;

	if (!insn->simple || !((known >> insn->a) & (known >> insn->b) & 1))
		return damon_run_any(insn, cpu);

	mask = insn->bits == 64 ? ~0ULL : 0xffffffff;
	a = cpu->regs[insn->a] & mask;
	b = ((cpu->regs[insn->b] << insn->left) + insn->imm) & mask;
	value = damon_value(insn, a, b, 0) & mask;
	cpu->regs[insn->dst] = value;
	cpu->known = (known & ~insn->writes) | BIT_ULL(insn->dst);
	cpu->ip += insn->len;
	if (insn->flags)
		damon_set(cpu, DAMON_REG_FLAGS, damon_flags(insn, 0, a, b, value));
	return true;
}

/* Returns true if all that @insn does to its destination is to add a constant. */
static bool damon_steps(const struct damon_insn *insn, u64 *step)
{
	if (damon_insn_accesses(insn)) {
		*step = insn->step;
		return true;
	}
	*step = insn->op == DAMON_OP_ADD ? insn->imm : -insn->imm;
	return (insn->op == DAMON_OP_ADD || insn->op == DAMON_OP_SUB) && insn->bits == 64 &&
	       insn->a == insn->dst && !insn->b && !insn->c && !insn->invert;
}

/*
 * Moves @cpu back to before @insn, which ends at its instruction pointer.
 * Returns false if @insn cannot have been the last to run, or seldom is.
 */
bool damon_insn_undo(const struct damon_insn *insn, struct damon_cpu *cpu)
{
	u64 value = cpu->regs[insn->dst], flags = cpu->regs[DAMON_REG_FLAGS], step;
	bool has_value = insn->dst && damon_knows(cpu, insn->dst);
	bool has_flags = insn->flags != DAMON_FLAGS_TEST && damon_knows(cpu, DAMON_REG_FLAGS);
	struct damon_result result;

	if (insn->flow != DAMON_FLOW_NEXT && insn->flow != DAMON_FLOW_BRANCH)
		return false;
	cpu->ip -= insn->len;
	cpu->known &= ~insn->writes;
	if (has_value && damon_steps(insn, &step))
		damon_set(cpu, insn->dst, value - step);

	/* Run again, it must leave what was found. */
	result = damon_evaluate(insn, cpu);
	if (has_value && result.has_value && result.value != value)
		return false;
	if (has_flags && result.has_flags && result.flags != flags)
		return false;
	return insn->flow == DAMON_FLOW_NEXT || !damon_taken(insn, cpu, &result);
}
