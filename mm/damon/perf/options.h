/* SPDX-License-Identifier: GPL-2.0 */
/* The options of an event that change what is read from its samples. */

#ifndef _DAMON_PERF_OPTIONS_H
#define _DAMON_PERF_OPTIONS_H

#include "perf.h"

/* code.c */
void damon_perf_ask_for_code(const struct damon_perf_event_attr *attr, struct perf_event_attr *out);
void damon_perf_read_code(struct damon_perf_sample *sample);

/* access.c */
bool damon_perf_filter_access(const struct damon_perf_sample *sample);

/* page-size.c */
unsigned int damon_perf_page_shift(const struct damon_perf_sample *sample);

#endif /* _DAMON_PERF_OPTIONS_H */
