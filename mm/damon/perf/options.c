// SPDX-License-Identifier: GPL-2.0
/* The options of an event that change what is read from its samples. */

#include "decoded.h"
#include "options.h"

/* Returns what is invalid in them, or NULL. */
const char *damon_perf_invalid_options(const struct damon_perf_event_attr *attr)
{
	if (attr->address >= NR_DAMON_PERF_ADDRESSES)
		return "unknown address; use a value of its enum";
	if (attr->access >= NR_DAMON_ACCESS_KINDS)
		return "unknown access; use a value of its enum";
	if (attr->access && (attr->type == PERF_TYPE_SOFTWARE || attr->address))
		return "only a PMU's data addresses tell loads from stores; set access to all";
	return damon_perf_invalid_decoded(attr);
}

void damon_perf_ask_options(const struct damon_perf_event_attr *attr, struct perf_event_attr *out)
{
	if (attr->address)
		damon_perf_ask_for_code(attr, out);
	if (attr->access)
		out->sample_type |= PERF_SAMPLE_DATA_SRC;
	if (attr->page_size)
		out->sample_type |= PERF_SAMPLE_DATA_PAGE_SIZE;
}

/* Hands one address to the handler, which counts it. */
void damon_perf_deliver_one(struct damon_perf_sample *sample)
{
	if (unlikely(sample->pf->feed.attr.page_size))
		sample->report.size_shift = damon_perf_page_shift(sample);
	sample->handler(sample);
}

/* Delivers the addresses that the event asks for.  @sample holds that of the data. */
void damon_perf_deliver(struct damon_perf_sample *sample)
{
	if (damon_perf_deliver_decoded(sample))
		return;
	if (unlikely(sample->pf->feed.attr.address))
		damon_perf_read_code(sample);
	else if (damon_perf_read_access(sample))
		damon_perf_deliver_one(sample);
}
