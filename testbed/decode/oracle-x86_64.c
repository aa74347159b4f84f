// SPDX-License-Identifier: GPL-2.0
/* The oracle for x86-64 is Zydis. */

#include <Zydis/Zydis.h>

#include "oracle.h"

static ZydisDecodedInstruction insn;
static ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];

static unsigned int our_reg(ZydisRegister reg)
{
	if (ZydisRegisterGetClass(reg) == ZYDIS_REGCLASS_FLAGS)
		return DAMON_REG_FLAGS;
	reg = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
	if (ZydisRegisterGetClass(reg) != ZYDIS_REGCLASS_GPR64)
		return DAMON_REG_ZERO;
	return DAMON_REG_FIRST + ZydisRegisterGetId(reg);
}

static u64 address(const ZydisDecodedOperand *op, const struct damon_cpu *cpu)
{
	bool stack = op->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
		     op->mem.base == ZYDIS_REGISTER_RSP;
	u64 addr = op->mem.disp.value + cpu->regs[our_reg(op->mem.base)] +
		   cpu->regs[our_reg(op->mem.index)] * op->mem.scale;

	if (ZydisRegisterGetClass(op->mem.base) == ZYDIS_REGCLASS_IP)
		addr += cpu->ip + insn.length;
	if (stack)
		return addr - (op->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? op->size / 8 : 0);
	if (insn.address_width == 32)
		addr = (u32)addr;
	return addr + (op->mem.segment == ZYDIS_REGISTER_FS ? cpu->regs[DAMON_REG_TLS] : 0);
}

static void add_operand(struct truth *truth, const ZydisDecodedOperand *op,
			const struct damon_cpu *cpu)
{
	bool written = op->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;

	if (op->type == ZYDIS_OPERAND_TYPE_REGISTER && written) {
		truth->writes |= BIT_ULL(our_reg(op->reg.value)) & DAMON_REGS_ALL;
		truth->jumps |= ZydisRegisterGetClass(op->reg.value) == ZYDIS_REGCLASS_IP;
	} else if (op->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && op->imm.is_relative) {
		truth->has_target = true;
		truth->target = cpu->ip + insn.length + op->imm.value.s;
	} else if (op->type == ZYDIS_OPERAND_TYPE_MEMORY && op->mem.type == ZYDIS_MEMOP_TYPE_MEM &&
		   op->mem.segment != ZYDIS_REGISTER_GS &&
		   insn.meta.category != ZYDIS_CATEGORY_WIDENOP &&
		   insn.meta.category != ZYDIS_CATEGORY_PREFETCH &&
		   insn.meta.category != ZYDIS_CATEGORY_PREFETCHWT1) {
		truth->addrs[truth->nr_addrs++] = address(op, cpu);
	}
}

bool oracle(struct truth *truth, const u8 *code, unsigned int avail, const struct damon_cpu *cpu)
{
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, avail, &insn, operands)))
		return false;
	/* No CPU that Linux runs on has the Xeon Phi coprocessor's instructions. */
	if (insn.meta.isa_ext >= ZYDIS_ISA_EXT_KNC && insn.meta.isa_ext <= ZYDIS_ISA_EXT_KNCV)
		return false;
	/* Zydis 4.0 takes R13D for the base here, where the manual and objdump have none. */
	if (insn.address_width == 32 && insn.raw.sib.base == 5 && !insn.raw.modrm.mod)
		return false;
	*truth = (struct truth){ .len = insn.length };
	for (int i = 0; i < insn.operand_count; i++)
		add_operand(truth, &operands[i], cpu);
	return true;
}

const char *oracle_text(void)
{
	static char text[256];
	ZydisFormatter formatter;

	ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
	ZydisFormatterFormatInstruction(&formatter, &insn, operands, insn.operand_count_visible,
					text, sizeof(text), 0, NULL);
	return text;
}
