// SPDX-License-Identifier: GPL-2.0
/* What a perf sample says.  All of this runs in the overflow handler. */

#include <linux/uaccess.h>

#include "budget.h"
#include "health.h"
#include "options.h"
#include "origin.h"
#include "perf.h"

/* Returns the untagged @addr, or zero if it is none. */
unsigned long damon_perf_virt(u64 addr)
{
	unsigned long untagged = untagged_addr((unsigned long)addr);

	/* PEBS says 0 and POWER ~0.  A guest's addresses mean nothing in the host's tables. */
	if (!addr || addr == U64_MAX || perf_guest_state())
		return 0;
	return untagged < TASK_SIZE_MAX ? untagged : addr;
}

static void damon_perf_read_data(struct damon_perf_sample *sample)
{
	const struct perf_sample_data *data = sample->data;

	/* A field that is not flagged is stack garbage. */
	if (data->sample_flags & PERF_SAMPLE_ADDR)
		sample->virt = damon_perf_virt(data->addr);
	/* Perf flags page 0 if a software event has none, and IBS may for no access. */
	if (data->sample_flags & PERF_SAMPLE_PHYS_ADDR && !is_software_event(sample->counter)) {
		sample->report.addr = data->phys_addr;
		sample->has_phys = data->phys_addr >= PAGE_SIZE || sample->virt;
	}
}

void damon_perf_read(struct damon_perf_sample *sample)
{
	u64 start = damon_perf_budget_enter(sample->pf);

	damon_perf_read_origin(sample);
	damon_perf_pace_sample(sample);
	damon_perf_read_data(sample);
	damon_perf_deliver(sample);
	damon_perf_watch_sample(sample);
	damon_perf_budget_exit(sample, start);
}
