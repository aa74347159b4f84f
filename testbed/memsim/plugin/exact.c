// SPDX-License-Identifier: GPL-2.0
/* Exact access counts by page: the truth that benchmarks compare with. */

#include "exact.h"

#define MAX_PROBES	1024

static void increment(__u64 *count)
{
	__atomic_fetch_add(count ?: &regs->exact_missed, 1, __ATOMIC_RELAXED);
}

static __u64 *phys_count(uint64_t page)
{
	return page < MEMSIM_PHYS_PAGES ? &regs->phys[page] : NULL;
}

/* Open addressing.  Other CPUs insert at the same time. */
static __u64 *virt_count(uint64_t page)
{
	uint64_t hash = page * 0x9e3779b97f4a7c15ULL >> 32;
	uint64_t first = hash * MEMSIM_VIRT_SLOTS >> 32;

	for (int i = 0; i < MAX_PROBES; i++) {
		struct memsim_page_count *slot = &regs->virt[(first + i) % MEMSIM_VIRT_SLOTS];
		__u64 key = __atomic_load_n(&slot->key, __ATOMIC_RELAXED);

		if (!key)
			key = __sync_val_compare_and_swap(&slot->key, 0, page + 1);
		if (!key || key == page + 1)
			return &slot->count;
	}
	return NULL;
}

void count_exactly(const struct vcpu *vcpu)
{
	increment(phys_count(vcpu->last.phys >> MEMSIM_PAGE_SHIFT));
	if (vcpu->regs->count_virt)
		increment(virt_count(vcpu->last.addr >> MEMSIM_PAGE_SHIFT));
}
