// SPDX-License-Identifier: GPL-2.0
/* Only loads, or only stores. */

#include "health.h"
#include "options.h"

#define INTEL_EVENT_AND_UMASK	GENMASK_ULL(15, 0)
#define INTEL_ALL_LOADS		0x81d0
#define INTEL_ALL_STORES	0x82d0

/* On Atoms, E-cores and Lion Cove, their data source does not tell it. */
static enum damon_access_kind damon_perf_kind_of_event(const struct damon_perf_event_attr *attr)
{
	u64 config = attr->config & INTEL_EVENT_AND_UMASK;

	if (!IS_ENABLED(CONFIG_X86) || !attr->precise_ip)
		return DAMON_ACCESS_UNKNOWN;
	if (config == INTEL_ALL_LOADS)
		return DAMON_ACCESS_LOAD;
	return config == INTEL_ALL_STORES ? DAMON_ACCESS_STORE : DAMON_ACCESS_UNKNOWN;
}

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
		else
			sample->report.kind = damon_perf_kind_of_event(&sample->pf->feed.attr);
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
