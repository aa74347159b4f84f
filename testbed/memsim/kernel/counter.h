/* SPDX-License-Identifier: GPL-2.0 */
#ifndef MEMSIM_COUNTER_H
#define MEMSIM_COUNTER_H

#include "device.h"

/*
 * In hw_perf_event.flags.  hw_perf_event.config is an enum memsim_kind, of which
 * the event counts one in 2^config_base.
 */
#define MEMSIM_EVENT_MISSES	BIT(0)	/* counts cache misses only */
#define MEMSIM_EVENT_BATCHED	BIT(1)	/* large PEBS */
#define MEMSIM_EVENT_NO_IRQ	BIT(2)	/* never interrupts */
#define MEMSIM_EVENT_DEAD	BIT(3)	/* stands still until it is started again */

/**
 * struct memsim_model - What sets one kind of PMU apart.
 * @name:	Its name in sysfs.
 * @type:	Its perf type, fixed so that it survives unregistering.
 * @capabilities: PERF_PMU_CAP_*.
 * @nr_counters: Counters per CPU.
 * @min_period:	The shortest period that it can count.
 * @read_step:	If not 0, a read does nothing until it has counted so many more.
 * @system_wide: It belongs to no CPU and no task.
 * @in_irq:	It delivers in IRQ context, not in the NMI.
 * @reloads_late: It begins the next period after the overflow handler, and not before.
 * @filters_late: It interrupts for what the event excludes, and then drops the sample.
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
	unsigned int read_step;
	bool system_wide;
	bool in_irq;
	bool reloads_late;
	bool filters_late;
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

enum memsim_fault {
	MEMSIM_SILENT,
	MEMSIM_MUTE,
	MEMSIM_ERROR,
	MEMSIM_REFUSE,
	MEMSIM_GUEST,
	MEMSIM_KERNEL,
	MEMSIM_NR_FAULTS
};

static inline const struct memsim_model *memsim_model(struct perf_event *event)
{
	return container_of(event->pmu, struct memsim_pmu, pmu)->model;
}

extern struct cpumask memsim_faults[MEMSIM_NR_FAULTS];

static inline bool memsim_has_fault(enum memsim_fault fault)
{
	return cpumask_test_cpu(smp_processor_id(), &memsim_faults[fault]);
}

static inline bool memsim_excludes(struct perf_event *event)
{
	return memsim_has_fault(MEMSIM_KERNEL) ? event->attr.exclude_kernel :
						 event->attr.exclude_user;
}

extern bool memsim_misses;
extern atomic_t memsim_nr_events;
void memsim_init_pmu(struct memsim_pmu *pmu, const struct memsim_model *model);
void memsim_program(struct perf_event *event);
void memsim_apply_faults(void);
void memsim_suspend(void);

#endif /* MEMSIM_COUNTER_H */
