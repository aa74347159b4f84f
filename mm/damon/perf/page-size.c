// SPDX-License-Identifier: GPL-2.0
/* The size of a sample's mapping. */

#include "options.h"

/* Returns log2 of the size, or zero if the address is not mapped or of no interest. */
unsigned int damon_perf_page_shift(const struct damon_perf_sample *sample)
{
	const struct damon_feed *feed = &sample->pf->feed;
	struct perf_sample_data data;

	if (!sample->virt || (!feed->physical && !damon_feed_wants(feed, current->mm)))
		return 0;
	/* Every other field passes for done, so perf works out only this one. */
	perf_sample_data_init(&data, 0, 0);
	data.addr = sample->virt;
	data.sample_flags = ~(u64)PERF_SAMPLE_DATA_PAGE_SIZE;
	data.data_page_size = 0;
	perf_prepare_sample(&data, sample->counter, sample->regs);
	return data.data_page_size ? ilog2(data.data_page_size) : 0;
}
