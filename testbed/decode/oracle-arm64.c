// SPDX-License-Identifier: GPL-2.0
/*
 * The oracle for arm64 is Capstone.  Its record of which operands are written
 * is often wrong, so that is taken from the mnemonic.
 */

#include <capstone/capstone.h>
#include <err.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "oracle.h"

static csh handle;
static cs_insn *insn;

static bool is(const char *pattern)
{
	return !fnmatch(pattern, insn->mnemonic, FNM_EXTMATCH);
}

static unsigned int our_reg(unsigned int reg)
{
	switch (reg) {
	case ARM64_REG_X0 ... ARM64_REG_X28:
		return DAMON_REG_FIRST + reg - ARM64_REG_X0;
	case ARM64_REG_W0 ... ARM64_REG_W30:
		return DAMON_REG_FIRST + reg - ARM64_REG_W0;
	case ARM64_REG_X29:
		return DAMON_REG_FIRST + 29;
	case ARM64_REG_X30:
		return DAMON_REG_FIRST + 30;
	case ARM64_REG_SP:
	case ARM64_REG_WSP:
		return DAMON_REG_FIRST + 31;
	default:
		return DAMON_REG_ZERO;
	}
}

static u64 address(const cs_arm64_op *op, const struct damon_cpu *cpu)
{
	u64 index = cpu->regs[our_reg(op->mem.index)];

	if (op->ext == ARM64_EXT_UXTW)
		index = (u32)index;
	else if (op->ext == ARM64_EXT_SXTW)
		index = (s32)index;
	return cpu->regs[our_reg(op->mem.base)] + (index << op->shift.value) + op->mem.disp;
}

/* What a mnemonic implies.  Matching is slow, so it is done once for each. */
struct kind {
	char mnemonic[CS_MNEMONIC_SIZE];
	int nr_written;		/* of its first operands */
	bool jumps, links, flags, loads, prefetch;
};

static const struct kind *kind_of_insn(void)
{
	static struct kind kinds[ARM64_INS_ENDING];
	struct kind *kind = &kinds[insn->id];

	if (!strcmp(kind->mnemonic, insn->mnemonic))
		return kind;
	memcpy(kind->mnemonic, insn->mnemonic, sizeof(kind->mnemonic));
	kind->jumps = is("@(b|b.*|bl|br|blr|ret|[ct]b?(n)z|svc|brk|hlt|hvc|smc|eret)");
	kind->links = is("bl?(r)");
	kind->flags = is("@(adds|subs|ands|bics|adcs|sbcs|negs|ngcs|tst|?(c)cm[pn]|f?(c)cmp?(e))");
	kind->loads = is("ld*");
	kind->prefetch = is("prf*");
	if (is("ld*p?(sw)"))
		kind->nr_written = 2;
	else if (is("st?(l)x[rp]*"))
		kind->nr_written = 1;
	else
		kind->nr_written = !kind->jumps &&
				   !is("@(st*|tst|?(c)cm[pn]|msr|sys|dc|ic|at|tlbi)");
	return kind;
}

bool oracle(struct truth *truth, const u8 *code, unsigned int avail, const struct damon_cpu *cpu)
{
	const struct kind *kind;
	uint64_t ip = cpu->ip;
	size_t size = avail;
	const cs_arm64 *detail;

	if (!insn) {
		if (cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &handle) ||
		    cs_option(handle, CS_OPT_DETAIL, CS_OPT_ON))
			errx(2, "Capstone does not know arm64");
		insn = cs_malloc(handle);
	}
	if (!cs_disasm_iter(handle, &code, &size, &ip, insn))
		return false;
	kind = kind_of_insn();
	detail = &insn->detail->arm64;
	*truth = (struct truth){ .len = insn->size, .jumps = kind->jumps };
	truth->writes = (u64)kind->flags << DAMON_REG_FLAGS |
			(u64)kind->links << our_reg(ARM64_REG_X30);

	for (int i = 0; i < detail->op_count; i++) {
		const cs_arm64_op *op = &detail->operands[i];
		bool last = i == detail->op_count - 1;

		if (op->type == ARM64_OP_REG && i < kind->nr_written) {
			truth->writes |= BIT_ULL(our_reg(op->reg));
		} else if (op->type == ARM64_OP_REG && !strncmp(insn->op_str, "zva", 3)) {
			truth->addrs[truth->nr_addrs++] = cpu->regs[our_reg(op->reg)];
		} else if (op->type == ARM64_OP_MEM && !kind->prefetch) {
			truth->addrs[truth->nr_addrs++] = address(op, cpu);
			if (detail->writeback || !last)
				truth->writes |= BIT_ULL(our_reg(op->mem.base));
		} else if (op->type == ARM64_OP_IMM && last && kind->jumps) {
			truth->has_target = true;
			truth->target = op->imm;
		} else if (op->type == ARM64_OP_IMM && kind->loads && !truth->nr_addrs) {
			truth->addrs[truth->nr_addrs++] = op->imm;
		}
	}
	truth->writes &= DAMON_REGS_ALL;
	return true;
}

const char *oracle_text(void)
{
	static char text[256];

	snprintf(text, sizeof(text), "%s %s", insn->mnemonic, insn->op_str);
	return text;
}
