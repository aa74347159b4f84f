// SPDX-License-Identifier: GPL-2.0
/* What to ask of perf for an event. */

#include "options.h"
#include "perf.h"

/* Asks only for the fields that are used, since some PMUs refuse others. */
void damon_perf_build_attr(const struct damon_perf_event_attr *attr, bool physical,
			   struct perf_event_attr *out)
{
	*out = (struct perf_event_attr) {
		.size = sizeof(*out),
		.type = attr->type,
		.config = attr->config,
		.config1 = attr->config1,
		.config2 = attr->config2,
		.freq = attr->freq,
		.sample_period = damon_perf_rate(attr),
		.sample_type = PERF_SAMPLE_ADDR | (physical ? PERF_SAMPLE_PHYS_ADDR : 0),
		.precise_ip = attr->precise_ip,
		.exclude_kernel = attr->exclude_kernel,
		.exclude_hv = attr->exclude_hv,
		.pinned = 1,
		.disabled = 1,
		/* Large PEBS would skip the handler for most of a batch. */
		.wakeup_events = 1,
	};
	damon_perf_ask_options(attr, out);
}
