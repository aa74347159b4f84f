/* SPDX-License-Identifier: GPL-2.0 */
/* The options of an event that change what is read from its samples. */

#ifndef _DAMON_PERF_OPTIONS_H
#define _DAMON_PERF_OPTIONS_H

#include "perf.h"

/* options.c */
const char *damon_perf_invalid_options(const struct damon_perf_event_attr *attr);
void damon_perf_ask_options(const struct damon_perf_event_attr *attr, struct perf_event_attr *out);
void damon_perf_deliver_one(struct damon_perf_sample *sample);
void damon_perf_deliver(struct damon_perf_sample *sample);

/* code.c */
void damon_perf_ask_for_code(const struct damon_perf_event_attr *attr, struct perf_event_attr *out);
void damon_perf_read_code(struct damon_perf_sample *sample);

/* access.c */
bool damon_perf_read_access(struct damon_perf_sample *sample);

/* page-size.c */
unsigned int damon_perf_page_shift(const struct damon_perf_sample *sample);

#endif /* _DAMON_PERF_OPTIONS_H */
