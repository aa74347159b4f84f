/* SPDX-License-Identifier: GPL-2.0 */
/* Data addresses from decoded instructions, where the architecture has a decoder. */

#ifndef _DAMON_PERF_DECODED_H
#define _DAMON_PERF_DECODED_H

#include "perf.h"

bool damon_perf_can_decode(void);
void damon_perf_read_decoded(struct damon_perf_sample *sample);

/* Returns why @attr cannot have its address, or else gets ready for it and returns NULL. */
static inline const char *damon_perf_invalid_decoded(const struct damon_perf_event_attr *attr)
{
	if (attr->address != DAMON_PERF_ADDRESS_DECODED)
		return NULL;
	if (!IS_ENABLED(CONFIG_DAMON_PERF_DECODE))
		return "only x86-64 and arm64 are decoded; choose another address";
	return damon_perf_can_decode() ? NULL : "out of memory; free some and try again";
}

/* Returns false, having done nothing, if the event asks for another address. */
static inline bool damon_perf_deliver_decoded(struct damon_perf_sample *sample)
{
	if (!IS_ENABLED(CONFIG_DAMON_PERF_DECODE) ||
	    sample->pf->feed.attr.address != DAMON_PERF_ADDRESS_DECODED)
		return false;
	damon_perf_read_decoded(sample);
	return true;
}

#endif /* _DAMON_PERF_DECODED_H */
