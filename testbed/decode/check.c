// SPDX-License-Identifier: GPL-2.0
/*
 * Checks of the decoder that run no code.  Each prints its counts as JSON.
 *
 *   check text FILE       compare each instruction in the file with the oracle
 *   check random SEED N   the same, for N random instructions
 *   check fuzz SEED N     damon_decode() on N random tasks, for the sanitizers
 */

#include <err.h>
#include <linux/kernel.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cache.h"
#include "oracle.h"
#include "util.h"

#define MAX_SHOWN	40
/* A sample may not read more often than this: three times for each instruction. */
#define MAX_READS	(3 * 26)

static u64 seed;
static struct {
	unsigned long instructions, unknown_to_oracle, not_understood;
	unsigned long accesses, addresses, wrong;
} counts;

static u64 rnd(void)
{
	return next_random(&seed);
}

static const char *compare(const struct truth *truth, const struct damon_insn *insn,
			   const struct damon_cpu *cpu, const u8 *code, unsigned int avail)
{
	bool direct = insn->flow == DAMON_FLOW_BRANCH ||
		      (insn->flow == DAMON_FLOW_JUMP && !insn->via && insn->target);
	s64 jump = 0;
	u64 addr;

	if (insn->len != truth->len || damon_insn_skim(code, avail, &jump) != truth->len)
		return "length";
	if (truth->writes & ~insn->writes)
		return "registers written";
	if (truth->jumps == !(insn->flow > DAMON_FLOW_PAD))
		return "flow";
	if (direct != truth->has_target || (direct && insn->target != truth->target) ||
	    (jump && cpu->ip + jump != truth->target))
		return "target";
	if (!damon_insn_accesses(insn))
		return truth->nr_addrs ? "missed access" : NULL;
	if (!damon_insn_address(insn, cpu, rnd() & 1, &addr))
		return NULL;
	counts.addresses++;
	for (int i = 0; i < truth->nr_addrs; i++) {
		if (truth->addrs[i] == addr)
			return NULL;
	}
	return "address";
}

/* Returns the oracle's length, or zero. */
static unsigned int check_one(const u8 *code, unsigned int avail)
{
	struct damon_cpu cpu = { .ip = rnd() >> 20 << 2 };
	struct damon_insn insn;
	struct truth truth;
	const char *wrong;

	cpu.known = DAMON_REGS_ALL | BIT_ULL(DAMON_REG_ZERO);
	for (int i = DAMON_REG_TLS; i < NR_DAMON_REGS; i++)
		cpu.regs[i] = rnd();
	if (!oracle(&truth, code, avail, &cpu)) {
		counts.unknown_to_oracle++;
		return 0;
	}
	counts.instructions++;
	counts.accesses += truth.nr_addrs != 0;
	if (!damon_insn_decode(&insn, code, avail, cpu.ip) || insn.writes == DAMON_REGS_ALL) {
		counts.not_understood++;
		return truth.len;
	}
	wrong = compare(&truth, &insn, &cpu, code, avail);
	if (wrong && counts.wrong++ < MAX_SHOWN) {
		for (int i = 0; i < truth.len; i++)
			fprintf(stderr, "%02x", code[i]);
		fprintf(stderr, " %s: %s\n", oracle_text(), wrong);
	}
	return truth.len;
}

/* Random bytes seldom have these, which lead to the larger part of x86's opcodes. */
static void random_code(u8 *code, unsigned int len)
{
	static const char * const starts[] = {
		"", "", "", "\x0f", "\x48", "\x4d\x0f", "\x66", "\x66\x0f", "\xf3\x0f", "\xf2\x0f",
		"\x66\x0f\x38", "\x66\x0f\x3a", "\xc5", "\xc4\xe2", "\xc4\x43", "\x62\xf1",
		"\x62\x92", "\x62\x73", "\x67", "\x64",
	};
	const char *start = INSN_ALIGN == 1 ? starts[rnd() % ARRAY_SIZE(starts)] : "";

	for (int i = 0; i < len; i++)
		code[i] = *start ? *start++ : rnd();
	/* Most EVEX instructions need the fixed bit, and no second source. */
	if (INSN_ALIGN == 1 && len > 3 && code[0] == 0x62) {
		code[2] |= rnd() & 1 ? 0x7c : 0x04;
		code[3] = (code[3] & 0x71) | 0x08;
	}
}

/* The fuzzed task has code in some of three blocks, and changes it between reads. */
static u8 blocks[3 * DAMON_DECODE_BLOCK];
static u64 blocks_start, blocks_readable, last_mapped;
static unsigned int nr_reads;

static struct damon_decode_cache cache;

bool damon_decode_read(void *buf, u64 addr, unsigned int len)
{
	u64 at = addr - blocks_start;

	if (!len || addr % DAMON_DECODE_BLOCK + len > DAMON_DECODE_BLOCK || ++nr_reads > MAX_READS)
		errx(1, "read %u, of %u bytes at %#llx", nr_reads, len, (unsigned long long)addr);
	if (at >= sizeof(blocks) || !(blocks_readable >> at / DAMON_DECODE_BLOCK & 1)) {
		memset(buf, rnd(), len);
		return false;
	}
	memcpy(buf, blocks + at, len);
	random_code(blocks + rnd() % (sizeof(blocks) / 8) * 8, 8);
	return true;
}

bool damon_decode_mapped(u64 addr)
{
	if (!(rnd() & 3))
		return false;
	last_mapped = addr;
	return true;
}

static void fuzz_one(void)
{
	struct damon_cpu cpu = { .known = rnd() | (rnd() & 3 ? ~0ULL : 0) };
	unsigned int at = DAMON_DECODE_BLOCK + (rnd() & 1 ? rnd() % 256 - 128 :
						rnd() % DAMON_DECODE_BLOCK);
	struct damon_found found;

	/* Also across address zero. */
	blocks_start = (rnd() & 7 ? rnd() : -1) * DAMON_DECODE_BLOCK;
	blocks_readable = rnd() | rnd();
	nr_reads = 0;
	cpu.ip = blocks_start + at / INSN_ALIGN * INSN_ALIGN;
	for (int i = 0; i < NR_DAMON_REGS; i++)
		cpu.regs[i] = rnd() & 1 ? rnd() >> rnd() % 8 * 9 : cpu.ip + rnd() % 64;
	cpu.regs[DAMON_REG_FLAGS] = rnd() % 16;
	counts.instructions++;
	if (damon_decode(&cache, &cpu, rnd() & 1, &found))
		return;
	counts.addresses++;
	counts.wrong += found.addr != last_mapped;
}

int main(int argc, char **argv)
{
	unsigned long nr = argc == 4 ? strtoul(argv[3], NULL, 0) : 0;

	if (argc == 3 && !strcmp(argv[1], "text")) {
		size_t size;
		const u8 *code = map_file(argv[2], &size);

		for (size_t at = 0; at < size;)
			at += check_one(code + at, min(size - at, 64UL)) ?: INSN_ALIGN;
	} else if (nr && !strcmp(argv[1], "random")) {
		for (seed = strtoul(argv[2], NULL, 0); nr--;) {
			u8 code[DAMON_INSN_MAX];

			random_code(code, sizeof(code));
			/* With less than the longest, x86 takes another path. */
			check_one(code, sizeof(code) - (rnd() & 1));
		}
	} else if (nr && !strcmp(argv[1], "fuzz")) {
		seed = strtoul(argv[2], NULL, 0);
		for (int at = 0; at < sizeof(blocks); at += 4)
			random_code(blocks + at, 4);
		while (nr--)
			fuzz_one();
	} else {
		errx(2, "usage: check text FILE | random SEED N | fuzz SEED N");
	}
	printf("{\"instructions\": %lu, \"unknown_to_oracle\": %lu, \"not_understood\": %lu, ",
	       counts.instructions, counts.unknown_to_oracle, counts.not_understood);
	printf("\"accesses\": %lu, \"addresses\": %lu, \"wrong\": %lu}\n",
	       counts.accesses, counts.addresses, counts.wrong);
	return 0;
}
