// SPDX-License-Identifier: GPL-2.0
/*
 * Runs the decoder on recorded registers.
 *
 *   replay samples MEMORY CPUS   each is an interrupt
 *   replay steps MEMORY CPUS     each follows the last, unless that has no ip
 *
 * For each it prints the instruction pointer, and then, if an access is found,
 * that access's instruction pointer, steps and address.  For steps, two verdicts
 * follow: the program touched that page within WINDOW instructions, and that very
 * instruction ran then and had that address.
 *
 * Each step is also predicted from the one before.  A wrong prediction fails.
 */

#include <linux/kernel.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cache.h"
#include "oracle.h"
#include "util.h"

#define WINDOW		64
#define MAX_RANGES	4096
#define MAX_SHOWN	20

static const struct range *ranges[MAX_RANGES];
static unsigned int nr_ranges, nr_mispredicted;

static void read_memory(const char *path)
{
	size_t size, at = 0;
	const u8 *data = map_file(path, &size);

	while (at < size && nr_ranges < MAX_RANGES) {
		const struct range *range = (const void *)(data + at);

		ranges[nr_ranges++] = range;
		at += sizeof(*range) + range->is_code * (range->end - range->start);
	}
}

static int compare_range(const void *key, const void *element)
{
	const struct range *range = *(const struct range * const *)element;
	u64 addr = *(const u64 *)key;

	return addr < range->start ? -1 : addr >= range->end;
}

static const struct range *range_at(u64 addr)
{
	const struct range **found = bsearch(&addr, ranges, nr_ranges, sizeof(*ranges),
					     compare_range);

	return found ? *found : NULL;
}

static const u8 *code_at(u64 addr, unsigned int *avail)
{
	const struct range *range = range_at(addr);

	if (!range || !range->is_code)
		return NULL;
	*avail = min_t(u64, range->end - addr, DAMON_INSN_MAX);
	return (const u8 *)(range + 1) + (addr - range->start);
}

static struct damon_decode_cache cache;

bool damon_decode_read(void *buf, u64 addr, unsigned int len)
{
	unsigned int avail;
	const u8 *code = code_at(addr, &avail);

	return code && memcpy(buf, code, len);
}

bool damon_decode_mapped(u64 addr)
{
	return range_at(addr);
}

static bool print_found(const struct damon_cpu *cpu, bool coin, struct damon_found *found)
{
	struct damon_cpu copy = *cpu;

	printf("%lu", cpu->ip);
	if (damon_decode(&cache, &copy, coin, found))
		return false;
	printf(" %lu %d %lu", found->ip, found->steps, found->addr);
	return true;
}

/* Asks the oracle what the step from @cpu accesses, and checks our idea of its result. */
static void check_step(const struct damon_cpu *cpu, struct truth *truth)
{
	struct damon_cpu guess = *cpu;
	struct damon_insn insn;
	unsigned int avail;
	const u8 *code = code_at(cpu->ip, &avail);
	bool wrong;

	if (!code || !oracle(truth, code, avail, cpu) ||
	    !damon_insn_decode(&insn, code, avail, cpu->ip))
		return;
	/* Half the steps take the short cut, where there is one. */
	if ((uintptr_t)cpu / sizeof(*cpu) & 1)
		damon_insn_classify(&insn);
	if (!damon_insn_run(&insn, &guess))
		return;
	wrong = guess.ip != cpu[1].ip && !insn.repeats;
	for (int reg = 0; reg < NR_DAMON_REGS; reg++)
		wrong |= guess.known >> reg & 1 && guess.regs[reg] != cpu[1].regs[reg];
	if (wrong && nr_mispredicted++ < MAX_SHOWN)
		fprintf(stderr, "mispredicted at %#lx: %s\n", cpu->ip, oracle_text());
}

static bool touches(const struct truth *truth, u64 addr, u64 unit)
{
	for (int i = 0; i < truth->nr_addrs; i++) {
		if (truth->addrs[i] / unit == addr / unit)
			return true;
	}
	return false;
}

static void judge_burst(const struct damon_cpu *cpus, long nr)
{
	struct truth *truths = calloc(nr + 1, sizeof(*truths));
	struct damon_found found;

	if (!truths)
		err(2, "calloc");
	for (long i = 0; i < nr - 1; i++)
		check_step(&cpus[i], &truths[i]);
	for (long i = WINDOW; i < nr - WINDOW; i++) {
		if (print_found(&cpus[i], i & 1, &found)) {
			long at = i + found.steps;
			bool near = false;

			for (long j = i - WINDOW; j < i + WINDOW; j++)
				near |= touches(&truths[j], found.addr, 4096);
			printf(" %d %d", near,
			       cpus[at].ip == found.ip && touches(&truths[at], found.addr, 1));
		}
		putchar('\n');
	}
	free(truths);
}

int main(int argc, char **argv)
{
	const struct damon_cpu *cpus;
	struct damon_found found;
	size_t size, first = 0;

	if (argc != 4 || (strcmp(argv[1], "samples") && strcmp(argv[1], "steps")))
		errx(2, "usage: replay samples|steps MEMORY CPUS");
	read_memory(argv[2]);
	cpus = map_file(argv[3], &size);
	for (size_t i = 0, nr = size / sizeof(*cpus); i < nr; i++) {
		if (!strcmp(argv[1], "samples")) {
			print_found(&cpus[i], i & 1, &found);
			putchar('\n');
		} else if (!cpus[i].ip || i == nr - 1) {
			judge_burst(cpus + first, i - first);
			first = i + 1;
		}
	}
	return nr_mispredicted != 0;
}
