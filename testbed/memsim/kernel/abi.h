/* SPDX-License-Identifier: GPL-2.0 */
/*
 * memsim's registers: the memory that the QEMU plugin and the guest's driver
 * share.  A struct memsim_cpu is used by one emulated CPU, and the plugin runs
 * between that CPU's instructions, so it needs neither locks nor barriers.
 */
#ifndef MEMSIM_ABI_H
#define MEMSIM_ABI_H

#include <linux/types.h>
#ifdef __KERNEL__
#include <linux/build_bug.h>
#else
#include <assert.h>
#endif

#define MEMSIM_MAGIC		0x316d69736d656dULL	/* "memsim1" */
#define MEMSIM_SHM_SIZE		(64UL << 20)
#define MEMSIM_MAX_CPUS		64
#define MEMSIM_NR_COUNTERS	4
#define MEMSIM_NR_BRANCHES	16
#define MEMSIM_PAGE_SHIFT	12
#define MEMSIM_PHYS_PAGES	(4UL << 20)
#define MEMSIM_VIRT_SLOTS	(7UL << 18)
#define MEMSIM_LINE_SHIFT	6
#define MEMSIM_LLC_WAYS		16
#define MEMSIM_LLC_SET_SIZE	(MEMSIM_LLC_WAYS << MEMSIM_LINE_SHIFT)
#define MEMSIM_LLC_MAX_SIZE	(1UL << 30)
#define MEMSIM_NEVER		(~0ULL)

/* What the plugin instruments.  A change makes QEMU translate all code anew. */
enum memsim_feature {
	MEMSIM_SAMPLE,
	MEMSIM_BRANCH,
	MEMSIM_EXACT,
	MEMSIM_NEST,
	MEMSIM_LLC,
	MEMSIM_TAG,
	MEMSIM_NR_FEATURES
};

/* An access is a load or a store.  Adding MEMSIM_MISSED keeps only the misses. */
enum memsim_kind {
	MEMSIM_LOADS,
	MEMSIM_STORES,
	MEMSIM_BOTH,
	MEMSIM_MISSED,
	MEMSIM_NR_KINDS = 2 * MEMSIM_MISSED,
	/* Instructions.  In a sample, one that made no access. */
	MEMSIM_OPS = MEMSIM_NR_KINDS
};

struct memsim_access {
	__u64 addr;
	__u64 phys;
	__u64 ip;
	__u64 kind;
};

struct memsim_branch {
	__u64 from;
	__u64 to;
};

/*
 * When the CPU's total of @kind reaches @deadline, the plugin fills @sample,
 * sets @deadline to MEMSIM_NEVER, sets the counter's bit in the CPU's
 * @overflowed and raises an NMI.
 */
struct memsim_counter {
	__u64 kind;
	__u64 deadline;
	struct memsim_access sample;
};

struct memsim_cpu {
	__u64 total[MEMSIM_NR_KINDS];	/* see memsim_total() */
	__u64 next[MEMSIM_NR_KINDS];	/* no deadline of the kind is earlier */
	__u64 overflowed;
	__u64 nmi_raised;		/* the driver clears it */
	__u64 delivering;		/* the driver runs an overflow handler */
	__u64 count_virt;		/* the running task is exact_pid's */
	struct memsim_counter counters[MEMSIM_NR_COUNTERS];

	__u64 branch_from;		/* the branch just executed, or 0 */
	__u64 nr_branches;		/* ever, since the driver zeroed it */
	struct memsim_branch branches[MEMSIM_NR_BRANCHES];

	__u64 ops, next_op;		/* as @total and @next, for MEMSIM_OPS */
} __attribute__((aligned(128)));

struct memsim_page_count {
	__u64 key;			/* the page's number plus one */
	__u64 count;
};

struct memsim_regs {
	/* Written by the plugin */
	__u64 magic;
	__u64 seed;
	__u64 features;
	__u64 caller;			/* who rang last: an index into @cpus */
	__u64 exact_missed;

	/* Written by the driver.  Executing the code at @doorbell rings. */
	__u64 doorbell;
	__u64 wanted_features;
	__u64 nest_start;
	__u64 nest_end;
	__u64 llc_size;			/* read when MEMSIM_LLC comes on */
	__u64 exact_misses;		/* the exact counts leave hits out */

	struct memsim_cpu cpus[MEMSIM_MAX_CPUS];
	__u64 phys[MEMSIM_PHYS_PAGES];
	struct memsim_page_count virt[MEMSIM_VIRT_SLOTS];
};

static_assert(sizeof(struct memsim_regs) <= MEMSIM_SHM_SIZE, "too large");

static inline __u64 memsim_total(const struct memsim_cpu *cpu, __u64 kind)
{
	if (kind == MEMSIM_OPS)
		return cpu->ops;
	if (kind % MEMSIM_MISSED == MEMSIM_BOTH)
		return cpu->total[kind - 2] + cpu->total[kind - 1];
	return cpu->total[kind];
}

static inline void memsim_update_next(struct memsim_cpu *cpu)
{
	for (int kind = 0; kind < MEMSIM_NR_KINDS; kind++)
		cpu->next[kind] = MEMSIM_NEVER;
	cpu->next_op = MEMSIM_NEVER;
	for (int i = 0; i < MEMSIM_NR_COUNTERS; i++) {
		const struct memsim_counter *counter = &cpu->counters[i];
		__u64 *next = counter->kind < MEMSIM_NR_KINDS ? &cpu->next[counter->kind] :
								&cpu->next_op;

		if (counter->deadline < *next)
			*next = counter->deadline;
	}
}

#endif /* MEMSIM_ABI_H */
