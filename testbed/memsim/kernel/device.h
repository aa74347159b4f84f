/* SPDX-License-Identifier: GPL-2.0 */
#ifndef MEMSIM_DEVICE_H
#define MEMSIM_DEVICE_H

#include <linux/perf_event.h>
#include <linux/prandom.h>

#include "abi.h"

enum memsim_stat {
	MEMSIM_DELIVERED,
	MEMSIM_DELIVERED_NMI,
	MEMSIM_DELIVERED_IRQ,
	MEMSIM_BYPASSED,
	MEMSIM_FILTERED,
	MEMSIM_NOADDR,
	MEMSIM_PAGE0,
	MEMSIM_NESTED,
	MEMSIM_DROPPED,
	MEMSIM_OVERRUN,
	MEMSIM_THROTTLED,
	MEMSIM_INTERRUPT_NS,
	MEMSIM_TIMED,
	MEMSIM_TIMED_NS,
	MEMSIM_TIMED_EMPTY_NS,
	MEMSIM_NR_STATS
};

/*
 * Owned by its CPU, with interrupts off.  The NMI comes only from user mode or
 * from the nest function, so it never lands inside the driver.
 */
struct memsim_cpu_state {
	struct memsim_cpu *regs;
	struct perf_event *events[MEMSIM_NR_COUNTERS];
	unsigned long counting;		/* bit i: the count of events[i] runs */
	struct rnd_state random;
	u64 stats[MEMSIM_NR_STATS];
};

DECLARE_PER_CPU(struct memsim_cpu_state, memsim_cpu_state);

static inline void memsim_stat_add(enum memsim_stat stat, u64 value)
{
	this_cpu_add(memsim_cpu_state.stats[stat], value);
}

static inline u32 memsim_random(u32 ceil)
{
	return reciprocal_scale(prandom_u32_state(this_cpu_ptr(&memsim_cpu_state.random)), ceil);
}

extern struct memsim_regs *memsim_regs;
void memsim_get_feature(enum memsim_feature feature);
void memsim_put_feature(enum memsim_feature feature);
int memsim_set_nest(const char *function);
int memsim_set_llc(u64 size);
int memsim_init_device(void);

#endif
