/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A simulated kdamond and workload, for the tests of sample accounting.
 *
 * Addresses here are in pages of 4 KiB, whatever PAGE_SIZE is.
 */

#ifndef _DAMON_TESTS_HEAT_SIM_H
#define _DAMON_TESTS_HEAT_SIM_H

#include <kunit/test.h>

#include "../../sampling.h"
#include "../heat.h"

#define KiB(n)	((n) / 4UL)
#define MiB(n)	((n) * 256UL)
#define GiB(n)	((n) * 256UL * 1024)

/* Aggregations, at the default interval. */
#define SECONDS(n)	((n) * 10)

#define HEAT_EVENTS_PER_SEC	50000000

/**
 * struct heat_load - A workload, and the sampling of it.
 * @target:	Where it runs.
 * @start:	The first page of its memory.
 * @pages:	The size of its memory.
 * @nr_spots:	The number of hot spots, one in each equal part of the memory.
 * @spot_pages:	The size of one.
 * @align:	Their alignment.  Zero is one page.
 * @noise:	The percentage of accesses that go anywhere in the memory.
 * @rate:	Samples a second.
 * @period:	Events a sample.  Zero makes HEAT_EVENTS_PER_SEC in all.
 * @spots:	The first page of each spot, from heat_place().
 */
struct heat_load {
	struct damon_target *target;
	unsigned long start;
	unsigned long pages;
	unsigned int nr_spots;
	unsigned long spot_pages;
	unsigned long align;
	unsigned int noise;
	unsigned int rate;
	u32 period;
	unsigned long *spots;
};

/**
 * struct heat_sim - A context without a kdamond.
 * @test:	The test.
 * @ctx:	The context.
 * @rnd:	The workloads' random numbers.
 * @unit:	The size of a page in the context's addresses.
 */
struct heat_sim {
	struct kunit *test;
	struct damon_ctx *ctx;
	struct rnd_state rnd;
	unsigned long unit;
};

struct heat_sim *heat_sim_new(struct kunit *test, u64 seed, unsigned long unit);
unsigned long heat_rand(struct heat_sim *sim, unsigned long below);
struct damon_target *heat_target(struct heat_sim *sim, unsigned long start,
				 unsigned long pages);
void heat_set_ranges(struct heat_sim *sim, struct damon_target *t,
		     const struct damon_addr_range *pages, unsigned int nr);
void heat_place(struct heat_sim *sim, struct heat_load *load);
void heat_start(struct heat_sim *sim, struct heat_load *load);
bool heat_add(struct heat_sim *sim, struct damon_target *t, unsigned long page,
	      u32 period);
void heat_feed(struct heat_sim *sim, const struct heat_load *load);
void heat_aggregate(struct heat_sim *sim, bool checked);
void heat_run(struct heat_sim *sim, const struct heat_load *load,
	      unsigned int nr_aggregations);
struct damon_region *heat_region(struct heat_sim *sim, struct damon_target *t,
				 unsigned long page);
unsigned int heat_at(struct heat_sim *sim, struct damon_target *t,
		     unsigned long page);
unsigned long heat_overlap(struct heat_sim *sim, const struct heat_load *load,
			   struct damon_region *r);
struct damon_region **heat_ranking(struct heat_sim *sim, struct damon_target *t);
unsigned int heat_score(struct heat_sim *sim, const struct heat_load *load);

#endif	/* _DAMON_TESTS_HEAT_SIM_H */
