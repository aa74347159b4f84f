/* SPDX-License-Identifier: GPL-2.0 */
/* A source for tests.  It samples the accesses that they say have happened. */

#ifndef _DAMON_TESTS_SYNTHETIC_H
#define _DAMON_TESTS_SYNTHETIC_H

#include "../source.h"

/* An event has a config below this, and a sample_period. */
#define DAMON_SYNTHETIC_CONFIGS	2

extern const struct damon_source damon_synthetic_source;

void damon_synthetic_access(u64 config, u64 phys, u64 nr);
void damon_synthetic_claim(struct damon_perf_event *event, enum damon_mode worth);

#endif /* _DAMON_TESTS_SYNTHETIC_H */
