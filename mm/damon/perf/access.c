// SPDX-License-Identifier: GPL-2.0
/* Only loads, or only stores. */

#include "health.h"
#include "options.h"

/* Sets the kind of @sample.  Returns false, and counts it, if its feed wants another. */
bool damon_perf_read_access(struct damon_perf_sample *sample)
{
	enum damon_access_kind wanted = sample->pf->feed.attr.access;
	const struct perf_sample_data *data = sample->data;
	struct damon_perf_ring *own;

	if (data->sample_flags & PERF_SAMPLE_DATA_SRC) {
		if (data->data_src.mem_op & PERF_MEM_OP_STORE)
			sample->report.kind = DAMON_ACCESS_STORE;
		else if (data->data_src.mem_op & PERF_MEM_OP_LOAD)
			sample->report.kind = DAMON_ACCESS_LOAD;
	}
	/* One with no address is the handler's to count, as unusable. */
	if (!wanted || sample->report.kind == wanted || (!sample->virt && !sample->has_phys))
		return true;

	own = this_cpu_ptr(damon_perf_rings(sample->pf));
	if (sample->report.kind == DAMON_ACCESS_UNKNOWN)
		local64_inc(&own->nr_kindless);
	damon_report_drop(&own->ring, DAMON_REPORT_UNMATCHED);
	return false;
}
