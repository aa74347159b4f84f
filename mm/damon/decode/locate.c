// SPDX-License-Identifier: GPL-2.0
/*
 * Finding the memory access that an interrupt belongs to.
 *
 * A CPU takes an interrupt between two instructions, and spends most of its
 * time waiting for the oldest one to finish.  So an interrupt mostly lands just
 * after a slow access, and the instruction that it points at is the wrong one.
 *
 * Look back first, undoing a few instructions until one is an access.  That is
 * a guess, since the task may have come by a branch.  So give up if the
 * registers disagree with the instructions, if a branch nearby leads in between
 * them, or if the address is not mapped.
 *
 * Otherwise run onward to the next access, on a copy of the registers.  That is
 * no guess.  It also serves where a load has overwritten its own address: in a
 * pointer chase or a loop, the next access is like the last.
 *
 * Only code is read, never data.  The task controls every byte of it, and may
 * change them meanwhile.  So each loop has a bound, and the worst that a task
 * can get is heat for one of its own pages, which touching it gives too.
 */

#include <linux/bitops.h>
#include <linux/errno.h>
#include <linux/kernel.h>

#include "insn.h"

/* The most instructions to undo, and to run. */
#define DAMON_MAX_BACK		4
#define DAMON_MAX_ONWARD	32

/* The bytes that are read before and after an instruction pointer. */
#define DAMON_CODE_BEFORE	40
#define DAMON_CODE_AFTER	88
/* Decoding that starts at any byte has mostly fallen into step after this many. */
#define DAMON_CODE_RUN_UP	12
/* The bytes after an interrupt that are searched for the end of a loop. */
#define DAMON_CODE_LOOP		32

/* A copy of some of the task's code. */
struct damon_code {
	u64 start;
	unsigned int len;
	u8 bytes[DAMON_CODE_BEFORE + DAMON_CODE_AFTER];
};

/* Reads around @ip, leaving out a neighbouring block that cannot be read. */
static bool damon_code_read(struct damon_code *code, u64 ip)
{
	unsigned int offset = ip % DAMON_DECODE_BLOCK;
	unsigned int before = min_t(unsigned int, offset, DAMON_CODE_BEFORE);
	unsigned int after = min_t(unsigned int, DAMON_DECODE_BLOCK - offset, DAMON_CODE_AFTER);
	unsigned int len = DAMON_CODE_BEFORE - before;

	if (len && !damon_decode_read(code->bytes, ip - DAMON_CODE_BEFORE, len))
		len = 0;
	code->start = ip - before - len;
	if (!damon_decode_read(code->bytes + len, ip - before, before + after))
		return false;
	code->len = len + before + after;

	len = DAMON_CODE_AFTER - after;
	if (len && damon_decode_read(code->bytes + code->len, ip + after, len))
		code->len += len;
	return true;
}

static bool damon_code_decode(const struct damon_code *code, u64 ip, struct damon_insn *insn)
{
	u64 at = ip - code->start;

	return at < code->len && damon_insn_decode(insn, code->bytes + at, code->len - at, ip);
}

/* Returns the length of the instruction at offset @at, and marks its target in @joins. */
static unsigned int damon_code_skim(const struct damon_code *code, unsigned int at, u64 *joins)
{
	s64 jump = 0;
	unsigned int len = damon_insn_skim(code->bytes + at, code->len - at, &jump);

	if (jump && (u64)(at + jump) <= DAMON_CODE_BEFORE)
		*joins |= BIT_ULL(at + jump);
	return len;
}

/*
 * Returns a bit for each offset before @end at which an instruction starts, and
 * sets one in @joins for each that they branch to.  x86 cannot be decoded
 * backwards, so decode forwards from further back, until a try ends at @end.
 */
static u64 damon_code_starts(const struct damon_code *code, unsigned int end, u64 *joins)
{
	u64 failed = 0;

	for (unsigned int from = 0; from + DAMON_CODE_RUN_UP < end; from++) {
		unsigned int at = from, len = 1;
		u64 starts = 0;

		for (*joins = 0; len && at < end && !(failed >> at & 1); at += len) {
			starts |= BIT_ULL(at);
			len = damon_code_skim(code, at, joins);
		}
		if (at == end)
			return starts & ~0ULL << (from + DAMON_CODE_RUN_UP);
		failed |= starts;
	}
	return 0;
}

/* Marks where the instructions from offset @at on branch back to. */
static void damon_code_loops(const struct damon_code *code, unsigned int at, u64 *joins)
{
	unsigned int end = min_t(unsigned int, at + DAMON_CODE_LOOP, code->len), len = 1;

	for (; len && at < end; at += len)
		len = damon_code_skim(code, at, joins);
}

static bool damon_look_back(const struct damon_code *code, struct damon_cpu cpu, bool coin,
			    struct damon_found *found)
{
	unsigned int end = cpu.ip - code->start, at;
	u64 joins, starts = damon_code_starts(code, end, &joins);
	struct damon_insn insn;

	for (found->steps = -1; starts && found->steps >= -DAMON_MAX_BACK; found->steps--) {
		at = __fls(starts);
		starts ^= BIT_ULL(at);
		if (joins >> (at + 1) & GENMASK_ULL(end - at - 1, 0) ||
		    !damon_code_decode(code, code->start + at, &insn) ||
		    !damon_insn_undo(&insn, &cpu))
			return false;
		if (!damon_insn_accesses(&insn))
			continue;

		if (!damon_insn_address(&insn, &cpu, coin, &found->addr))
			return false;
		found->ip = cpu.ip;
		damon_code_loops(code, end, &joins);
		return !(joins >> (at + 1) & GENMASK_ULL(end - at - 1, 0)) &&
		       damon_decode_mapped(found->addr);
	}
	return false;
}

/* @insn is the one that @cpu points at. */
static bool damon_look_onward(struct damon_code *code, struct damon_cpu *cpu, bool coin,
			      struct damon_insn *insn, struct damon_found *found)
{
	for (found->steps = 0;; found->steps++) {
		if (damon_insn_accesses(insn) && damon_insn_address(insn, cpu, coin, &found->addr))
			break;
		if (found->steps == DAMON_MAX_ONWARD || !damon_insn_run(insn, cpu))
			return false;
		if (!damon_code_decode(code, cpu->ip, insn) &&
		    !(damon_code_read(code, cpu->ip) && damon_code_decode(code, cpu->ip, insn)))
			return false;
	}
	found->ip = cpu->ip;
	return damon_decode_mapped(found->addr);
}

/**
 * damon_decode() - Find the memory access that a task was interrupted at.
 * @cpu:	Its registers.  They are used up.
 * @coin:	Chooses between the two addresses of a copy.  Vary it.
 * @found:	The access.
 *
 * Return: 0, -EFAULT if the instruction that @cpu points at cannot be read, or
 * -ENOENT if no access near it has a known address.
 */
int damon_decode(struct damon_cpu *cpu, bool coin, struct damon_found *found)
{
	struct damon_insn insn;
	struct damon_code code;

	cpu->regs[DAMON_REG_ZERO] = 0;
	cpu->known = (cpu->known & DAMON_REGS_ALL) | BIT_ULL(DAMON_REG_ZERO);

	if (!damon_code_read(&code, cpu->ip) || !damon_code_decode(&code, cpu->ip, &insn))
		return -EFAULT;
	if (!insn.repeats && damon_look_back(&code, *cpu, coin, found))
		return 0;
	return damon_look_onward(&code, cpu, coin, &insn, found) ? 0 : -ENOENT;
}
