// SPDX-License-Identifier: GPL-2.0
/* Only loads, or only stores. */

#include "options.h"

/* Returns true if @sample is of another kind than its feed wants, and has been counted. */
bool damon_perf_filter_access(const struct damon_perf_sample *sample)
{
	struct damon_perf_ring *own = this_cpu_ptr(damon_perf_rings(sample->pf));

	/* One with no address is the handler's to count, as unusable. */
	if (sample->report.kind == sample->pf->feed.attr.access ||
	    (!sample->virt && !sample->has_phys))
		return false;
	if (sample->report.kind == DAMON_ACCESS_UNKNOWN)
		local64_inc(&own->nr_kindless);
	damon_report_drop(&own->ring, DAMON_REPORT_UNMATCHED);
	return true;
}
