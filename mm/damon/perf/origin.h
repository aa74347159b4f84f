/* SPDX-License-Identifier: GPL-2.0 */
/* Who made a sample, and how many events it stands for. */

#ifndef _DAMON_PERF_ORIGIN_H
#define _DAMON_PERF_ORIGIN_H

#include "perf.h"

static inline void damon_perf_read_origin(struct damon_perf_sample *sample)
{
	struct perf_event *counter = sample->counter;
	u64 period = sample->data->period;

	/* After perf_event_period(), a software event still says the old one. */
	if (is_software_event(counter) && !counter->attr.freq)
		period = counter->hw.sample_period;
	sample->report.period = clamp(period, 1, U32_MAX);
	sample->report.tid = current->pid;
	sample->report.tgid = current->tgid;
	sample->report.cpu = smp_processor_id();
}

#endif /* _DAMON_PERF_ORIGIN_H */
