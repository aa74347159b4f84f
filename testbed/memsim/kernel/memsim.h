/* SPDX-License-Identifier: GPL-2.0 */
#ifndef MEMSIM_H
#define MEMSIM_H

#include <linux/cpumask.h>
#include <linux/percpu.h>
#include <linux/perf_event.h>
#include <linux/prandom.h>

#include "abi.h"

/* In hw_perf_event.flags; hw_perf_event.config is an enum memsim_kind. */
#define MEMSIM_EVENT_MISSES	BIT(0)	/* counts cache misses only */
#define MEMSIM_EVENT_BATCHED	BIT(1)	/* large PEBS */
#define MEMSIM_EVENT_NO_IRQ	BIT(2)	/* never interrupts */

/**
 * struct memsim_model - What sets one kind of PMU apart.
 * @name:	Its name in sysfs.
 * @type:	Its perf type, fixed so that it survives unregistering.
 * @capabilities: PERF_PMU_CAP_*.
 * @nr_counters: Counters per CPU.
 * @min_period:	The shortest period that it can count.
 * @system_wide: It belongs to no CPU and no task.
 * @in_irq:	It delivers in IRQ context, not in the NMI.
 * @groups:	Its sysfs files.
 * @init:	Checks an event, and sets its hw.config and hw.flags.
 * @check_period: Checks a period that is changed in place.  Optional.
 * @fill:	Turns an access into a sample.  False if it gave no address.
 * @filter:	As in struct pmu.  Optional.
 * @setup_aux:	As in struct pmu.  Optional.
 * @free_aux:	As in struct pmu.  Optional.
 */
struct memsim_model {
	const char *name;
	int type;
	int capabilities;
	unsigned int nr_counters;
	unsigned int min_period;
	bool system_wide;
	bool in_irq;
	const struct attribute_group **groups;
	int (*init)(struct perf_event *event);
	int (*check_period)(struct perf_event *event, u64 period);
	bool (*fill)(struct perf_event *event, const struct memsim_access *access,
		     struct perf_sample_data *data);
	bool (*filter)(struct pmu *pmu, int cpu);
	void *(*setup_aux)(struct perf_event *event, void **pages, int nr_pages, bool overwrite);
	void (*free_aux)(void *aux);
};

struct memsim_pmu {
	struct pmu pmu;
	const struct memsim_model *model;
};

enum memsim_stat {
	MEMSIM_DELIVERED,
	MEMSIM_DELIVERED_NMI,
	MEMSIM_DELIVERED_IRQ,
	MEMSIM_BYPASSED,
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

enum memsim_fault {
	MEMSIM_SILENT,
	MEMSIM_MUTE,
	MEMSIM_ERROR,
	MEMSIM_REFUSE,
	MEMSIM_NR_FAULTS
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

static inline const struct memsim_model *memsim_model(struct perf_event *event)
{
	return container_of(event->pmu, struct memsim_pmu, pmu)->model;
}

static inline void memsim_stat_add(enum memsim_stat stat, u64 value)
{
	this_cpu_add(memsim_cpu_state.stats[stat], value);
}

static inline u32 memsim_random(u32 ceil)
{
	return reciprocal_scale(prandom_u32_state(this_cpu_ptr(&memsim_cpu_state.random)), ceil);
}

/* device.c */
extern struct memsim_regs *memsim_regs;
void memsim_get_feature(enum memsim_feature feature);
void memsim_put_feature(enum memsim_feature feature);
int memsim_set_nest(const char *function);

/* counter.c */
extern struct cpumask memsim_faults[MEMSIM_NR_FAULTS];
extern bool memsim_misses;
extern atomic_t memsim_nr_events;
void memsim_init_pmu(struct memsim_pmu *pmu, const struct memsim_model *model);
void memsim_program(struct perf_event *event);
void memsim_apply_faults(void);

/* interrupt.c */
extern bool memsim_timing;
int memsim_init_interrupt(void);

/* models.c */
extern bool memsim_page0;
extern const struct memsim_model memsim_plain, memsim_ibs, memsim_pebs, memsim_pebs_core,
	memsim_pebs_atom, memsim_power, memsim_counting, memsim_aux;

/* personality.c */
int memsim_set_personality(const char *name);
const char *memsim_personality(void);
int memsim_set_unplugged(bool unplugged);
unsigned int memsim_nr_counters(void);
void memsim_show_pmus(struct seq_file *file);

/* exact.c, debugfs.c */
void memsim_init_exact(struct dentry *dir);
void memsim_init_debugfs(void);

#endif /* MEMSIM_H */
