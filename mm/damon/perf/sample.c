// SPDX-License-Identifier: GPL-2.0
/* What a perf sample says.  All of this runs in the overflow handler. */

#include <linux/io.h>
#include <linux/mm.h>
#include <linux/uaccess.h>

#include "budget.h"
#include "options.h"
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

/* Returns -EFAULT for an unmapped user address, and -ERANGE outside the linear map. */
int damon_perf_translate(unsigned long virt, u64 *phys)
{
	unsigned long pfn;

	if (virt >= TASK_SIZE_MAX) {
		if (is_vmalloc_addr((void *)virt) || !virt_addr_valid((void *)virt))
			return -ERANGE;
		*phys = virt_to_phys((void *)virt);
		return 0;
	}
	if (!current->mm || !damon_perf_walk(current->mm, virt, &pfn))
		return -EFAULT;
	*phys = PFN_PHYS(pfn) + offset_in_page(virt);
	return 0;
}

/* Hands one address to the handler, which counts it. */
void damon_perf_deliver(struct damon_perf_sample *sample)
{
	if (unlikely(sample->pf->feed.attr.access) && damon_perf_filter_access(sample))
		return;
	if (unlikely(sample->pf->feed.attr.page_size))
		sample->report.size_shift = damon_perf_page_shift(sample);
	sample->handler(sample);
}

static void damon_perf_read_data(struct damon_perf_sample *sample)
{
	const struct perf_sample_data *data = sample->data;

	/* A field that is not flagged is stack garbage. */
	if (data->sample_flags & PERF_SAMPLE_ADDR)
		sample->virt = damon_perf_virt(data->addr);
	/* Software events share @data, where perf flags a failed translation as page 0. */
	if (data->sample_flags & PERF_SAMPLE_PHYS_ADDR && !is_software_event(sample->counter)) {
		sample->report.addr = data->phys_addr;
		sample->has_phys = true;
	}
	if (data->sample_flags & PERF_SAMPLE_DATA_SRC) {
		if (data->data_src.mem_op & PERF_MEM_OP_STORE)
			sample->report.kind = DAMON_ACCESS_STORE;
		else if (data->data_src.mem_op & PERF_MEM_OP_LOAD)
			sample->report.kind = DAMON_ACCESS_LOAD;
	}
	damon_perf_deliver(sample);
}

void damon_perf_read(struct damon_perf_sample *sample)
{
	u64 start = damon_perf_budget_enter(sample->pf);
	struct perf_event *counter = sample->counter;
	u64 period = sample->data->period;

	/* After perf_event_period(), a software event still says the old one. */
	if (is_software_event(counter) && !counter->attr.freq)
		period = counter->hw.sample_period;
	sample->report.period = clamp(period, 1, U32_MAX);
	sample->report.tid = current->pid;
	sample->report.tgid = current->tgid;
	sample->report.cpu = smp_processor_id();

	if (unlikely(sample->pf->feed.attr.address))
		damon_perf_read_code(sample);
	else
		damon_perf_read_data(sample);

	/* Perf's mark on a counter that it has just throttled. */
	if (unlikely(counter->hw.interrupts == U64_MAX))
		local64_inc(&this_cpu_ptr(damon_perf_rings(sample->pf))->nr_throttled);
	damon_perf_budget_exit(sample->pf, start);
}
