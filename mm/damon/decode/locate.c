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
 * registers disagree with the instructions, if an earlier branch leads in
 * between them, or if the address is not mapped.
 *
 * Otherwise run onward to the next access, on a copy of the registers.  That is
 * no guess.  It also serves where a load has overwritten its own address: in a
 * pointer chase or a loop, the next access is like the last.
 *
 * Only the bytes around the code are read.  The task controls them all, and may
 * change them meanwhile.  So each loop has a bound, and the worst that a task
 * can get is heat for one of its own pages, which touching it gives too.
 */

#include <linux/bitops.h>
#include <linux/errno.h>
#include <linux/hash.h>
#include <linux/kernel.h>
#include <linux/log2.h>
#include <linux/unaligned.h>

#include "cache.h"

/* The most instructions to undo, and to run. */
#define DAMON_MAX_BACK		4
#define DAMON_MAX_ONWARD	24
/* After all of those were run in vain, so many samples at that place are not tried. */
#define DAMON_RESTS		7

/* The bytes that are read before and after an instruction pointer. */
#define DAMON_CODE_BEFORE	28
#define DAMON_CODE_AFTER	100
/* Decoding that starts at any byte has mostly fallen into step after this many. */
#define DAMON_CODE_RUN_UP	12

/* A copy of some of the task's code, and room for an instruction that is not cached. */
struct damon_code {
	struct damon_decode_cache *cache;
	struct damon_insn insn;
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

static const struct damon_insn *damon_code_decode(struct damon_code *code, u64 ip,
						  struct damon_cached_insn *slot)
{
	unsigned int at = ip - code->start, avail = code->len - at;

	if (!damon_insn_decode(&code->insn, code->bytes + at, avail, ip))
		return NULL;
	damon_insn_classify(&code->insn);
	if (code->insn.len <= sizeof(slot->bytes) && avail >= sizeof(slot->bytes)) {
		slot->ip = ip;
		slot->bytes = get_unaligned_le64(code->bytes + at);
		slot->insn = code->insn;
	}
	return &code->insn;
}

/* Returns the instruction at @ip until the next call, or NULL if the copy has none there. */
static __always_inline const struct damon_insn *damon_code_at(struct damon_code *code, u64 ip)
{
	struct damon_decode_cache *cache = code->cache;
	struct damon_cached_insn *slot;
	u64 at = ip - code->start;

	if (at >= code->len)
		return NULL;
	/* Neighbours get neighbouring slots, so that a loop fits whole. */
	slot = &cache->insns[(ip / 2 + ip / 256) % ARRAY_SIZE(cache->insns)];
	if (slot->ip == ip && at + sizeof(slot->bytes) <= code->len &&
	    slot->bytes == get_unaligned_le64(code->bytes + at))
		return &slot->insn;
	return damon_code_decode(code, ip, slot);
}

/*
 * Finds the instructions before offset @end.  x86 cannot be decoded backwards,
 * so decode forwards from further back, until a try ends at @end.
 */
static void damon_site_survey(struct damon_site *site, const struct damon_code *code,
			      unsigned int end)
{
	u32 failed = 0;

	BUILD_BUG_ON(DAMON_CODE_BEFORE >= 32);
	for (unsigned int from = 0; from + DAMON_CODE_RUN_UP < end; from++) {
		unsigned int at = from, len = 1;
		u32 starts = 0, joins = 0;

		for (; len && at < end && !(failed >> at & 1); at += len) {
			s64 jump = 0;

			starts |= BIT(at);
			len = damon_insn_skim(code->bytes + at, code->len - at, &jump);
			if (jump && (u64)(at + jump) <= end)
				joins |= BIT(at + jump);
		}
		if (at == end) {
			site->starts = starts & ~0U << (from + DAMON_CODE_RUN_UP);
			site->joins = joins;
			return;
		}
		failed |= starts;
	}
}

static struct damon_site *damon_site_at(const struct damon_code *code, u64 ip)
{
	struct damon_decode_cache *cache = code->cache;
	struct damon_site *site = &cache->sites[hash_64(ip, ilog2(ARRAY_SIZE(cache->sites)))];
	unsigned int end = ip - code->start;
	u64 mixed = ip + end;
	u32 hash;

	for (unsigned int at = 0; at + sizeof(u32) <= end; at += sizeof(u32))
		mixed = mixed * GOLDEN_RATIO_64 + get_unaligned_le32(code->bytes + at);
	hash = hash_64(mixed, 32);
	if (site->hash != hash) {
		*site = (struct damon_site){ .hash = hash };
		damon_site_survey(site, code, end);
	}
	return site;
}

/* A string instruction can be interrupted halfway, and is then the one to blame. */
static bool damon_is_halfway(struct damon_code *code, u64 ip)
{
	const struct damon_insn *insn;

	if (!damon_insn_may_repeat(code->bytes[ip - code->start]))
		return false;
	insn = damon_code_at(code, ip);
	return insn && insn->repeats;
}

static bool damon_look_back(struct damon_code *code, const struct damon_site *site,
			    struct damon_cpu cpu, bool coin, struct damon_found *found)
{
	u32 starts = site->starts;

	for (found->steps = -1; starts && found->steps >= -DAMON_MAX_BACK; found->steps--) {
		unsigned int at = __fls(starts);
		const struct damon_insn *insn;

		if (site->joins >> at > 1)
			return false;
		starts ^= BIT(at);
		found->ip = code->start + at;
		insn = damon_code_at(code, found->ip);
		if (!insn || found->ip + insn->len != cpu.ip || !damon_insn_undo(insn, &cpu))
			return false;
		if (damon_insn_accesses(insn))
			return damon_insn_address(insn, &cpu, coin, &found->addr) &&
			       damon_decode_mapped(found->addr);
	}
	return false;
}

static bool damon_look_onward(struct damon_code *code, struct damon_site *site,
			      struct damon_cpu *cpu, bool coin, struct damon_found *found)
{
	if (site->rests) {
		site->rests--;
		return false;
	}
	for (int steps = 0; steps <= DAMON_MAX_ONWARD; steps++) {
		const struct damon_insn *insn = damon_code_at(code, cpu->ip);

		if (!insn && damon_code_read(code, cpu->ip))
			insn = damon_code_at(code, cpu->ip);
		if (!insn)
			return false;
		if (damon_insn_accesses(insn) &&
		    damon_insn_address(insn, cpu, coin, &found->addr)) {
			found->ip = cpu->ip;
			found->steps = steps;
			return damon_decode_mapped(found->addr);
		}
		if (!damon_insn_run(insn, cpu))
			return false;
	}
	site->rests = DAMON_RESTS;
	return false;
}

/**
 * damon_decode() - Find the memory access that a task was interrupted at.
 * @cache:	What earlier calls have learnt.
 * @cpu:	The task's registers.  They are used up.
 * @coin:	Chooses between the two addresses of a copy.  Vary it.
 * @found:	The access.
 *
 * Return: 0, -EFAULT if the code that @cpu points at cannot be read, or -ENOENT
 * if no access near it has a known address.
 */
int damon_decode(struct damon_decode_cache *cache, struct damon_cpu *cpu, bool coin,
		 struct damon_found *found)
{
	struct damon_site *site;
	struct damon_code code;

	cpu->regs[DAMON_REG_ZERO] = 0;
	cpu->known = (cpu->known & DAMON_REGS_ALL) | BIT_ULL(DAMON_REG_ZERO);
	code.cache = cache;
	if (!damon_code_read(&code, cpu->ip))
		return -EFAULT;

	site = damon_site_at(&code, cpu->ip);
	if (!damon_is_halfway(&code, cpu->ip) && damon_look_back(&code, site, *cpu, coin, found))
		return 0;
	return damon_look_onward(&code, site, cpu, coin, found) ? 0 : -ENOENT;
}
