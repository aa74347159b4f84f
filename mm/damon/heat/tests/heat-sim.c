// SPDX-License-Identifier: GPL-2.0
/*
 * A simulated kdamond and workload, for the tests of sample accounting.
 */

#include <linux/sizes.h>
#include <linux/sort.h>

#include "heat-sim.h"

static void heat_sim_free(void *data)
{
	struct damon_ctx *ctx = data;

	damon_heat_free(ctx->heat);
	ctx->heat = NULL;
	damon_destroy_ctx(ctx);
}

/* @unit is SZ_4K for byte addresses, or less for a larger addr_unit. */
struct heat_sim *heat_sim_new(struct kunit *test, u64 seed, unsigned long unit)
{
	struct heat_sim *sim = kunit_kzalloc(test, sizeof(*sim), GFP_KERNEL);
	struct damon_ctx *ctx;

	KUNIT_ASSERT_NOT_NULL(test, sim);
	ctx = damon_new_ctx();
	KUNIT_ASSERT_NOT_NULL(test, ctx);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, heat_sim_free, ctx), 0);
	ctx->heat = damon_heat_new();
	KUNIT_ASSERT_NOT_NULL(test, ctx->heat);
	ctx->ops.id = DAMON_OPS_PADDR;
	ctx->addr_unit = SZ_4K / unit;
	ctx->min_region_sz = unit;
	prandom_seed_state(&ctx->rnd_state, seed + 1);
	prandom_seed_state(&sim->rnd, seed);
	sim->test = test;
	sim->ctx = ctx;
	sim->unit = unit;
	return sim;
}

unsigned long heat_rand(struct heat_sim *sim, unsigned long below)
{
	return (u64)prandom_u32_state(&sim->rnd) * below >> 32;
}

/* As damon_apply_min_nr_regions(). */
static unsigned long heat_limit_size(struct damon_ctx *ctx)
{
	unsigned long limit = 0;
	struct damon_target *t;
	struct damon_region *r;

	damon_for_each_target(t, ctx) {
		damon_for_each_region(r, t)
			limit += damon_sz_region(r);
	}
	limit = ALIGN(limit / ctx->attrs.min_nr_regions ?: 1, ctx->min_region_sz);
	damon_for_each_target(t, ctx) {
		damon_for_each_region(r, t) {
			if (damon_sz_region(r) > limit)
				damon_split_region_at(t, r, limit);
		}
	}
	return limit;
}

void heat_set_ranges(struct heat_sim *sim, struct damon_target *t,
		     const struct damon_addr_range *pages, unsigned int nr)
{
	struct damon_addr_range ranges[3];
	unsigned int i;

	KUNIT_ASSERT_LE(sim->test, nr, ARRAY_SIZE(ranges));
	for (i = 0; i < nr; i++) {
		ranges[i].start = pages[i].start * sim->unit;
		ranges[i].end = pages[i].end * sim->unit;
	}
	KUNIT_ASSERT_EQ(sim->test, damon_set_regions(t, ranges, nr, sim->unit), 0);
	damon_heat_regions_changed(sim->ctx);
}

struct damon_target *heat_target(struct heat_sim *sim, unsigned long start,
				 unsigned long pages)
{
	struct damon_addr_range range = { start, start + pages };
	struct damon_target *t = damon_new_target();

	KUNIT_ASSERT_NOT_NULL(sim->test, t);
	damon_add_target(sim->ctx, t);
	heat_set_ranges(sim, t, &range, 1);
	return t;
}

/* Put the spots of @load in new places. */
void heat_place(struct heat_sim *sim, struct heat_load *load)
{
	unsigned long part = load->pages / load->nr_spots;
	unsigned long align = load->align ?: 1;
	unsigned int i;

	load->spots = kunit_kcalloc(sim->test, load->nr_spots,
				    sizeof(*load->spots), GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(sim->test, load->spots);
	for (i = 0; i < load->nr_spots; i++)
		load->spots[i] = load->start + i * part + align *
			heat_rand(sim, (part - load->spot_pages) / align + 1);
}

/* Give @load a target of its own, and its spots. */
void heat_start(struct heat_sim *sim, struct heat_load *load)
{
	load->target = heat_target(sim, load->start, load->pages);
	heat_place(sim, load);
}

bool heat_add(struct heat_sim *sim, struct damon_target *t, unsigned long page,
	      u32 period)
{
	return !damon_heat_add(sim->ctx, t, page * sim->unit + sim->unit / 2, period);
}

/* Add the samples of one aggregation interval. */
void heat_feed(struct heat_sim *sim, const struct heat_load *load)
{
	unsigned long nr = load->rate * (sim->ctx->attrs.aggr_interval / 1000) / 1000;
	u32 period = load->period ?: HEAT_EVENTS_PER_SEC / load->rate;

	while (nr--) {
		unsigned long page;

		if (heat_rand(sim, 100) < load->noise)
			page = load->start + heat_rand(sim, load->pages);
		else
			page = load->spots[heat_rand(sim, load->nr_spots)] +
			       heat_rand(sim, load->spot_pages);
		heat_add(sim, load->target, page, period);
	}
}

/* End an aggregation interval.  The results stay in last_nr_accesses. */
void heat_aggregate(struct heat_sim *sim, bool checked)
{
	struct damon_ctx *ctx = sim->ctx;
	struct damon_target *t;
	struct damon_region *r;

	__damon_heat_aggregate(ctx, heat_limit_size(ctx), checked,
			       ctx->attrs.aggr_interval);
	damon_for_each_target(t, ctx) {
		damon_for_each_region(r, t) {
			r->last_nr_accesses = r->nr_accesses;
			r->nr_accesses = 0;
		}
	}
}

/* A NULL @load is idle. */
void heat_run(struct heat_sim *sim, const struct heat_load *load,
	      unsigned int nr_aggregations)
{
	while (nr_aggregations--) {
		if (load)
			heat_feed(sim, load);
		heat_aggregate(sim, false);
	}
}

struct damon_region *heat_region(struct heat_sim *sim, struct damon_target *t,
				 unsigned long page)
{
	struct damon_region *r;

	damon_for_each_region(r, t) {
		if (r->ar.start <= page * sim->unit && page * sim->unit < r->ar.end)
			return r;
	}
	KUNIT_FAIL_AND_ABORT(sim->test, "no region holds page %lu", page);
	return NULL;
}

/* The nr_accesses of @page, as schemes see it. */
unsigned int heat_at(struct heat_sim *sim, struct damon_target *t,
		     unsigned long page)
{
	return damon_nr_accesses_mvsum(heat_region(sim, t, page), sim->ctx);
}

/* The number of hot pages in @r. */
unsigned long heat_overlap(struct heat_sim *sim, const struct heat_load *load,
			   struct damon_region *r)
{
	unsigned long start = r->ar.start / sim->unit, end = r->ar.end / sim->unit;
	unsigned long hot = 0;
	unsigned int i = (start - load->start) / (load->pages / load->nr_spots);

	for (i = i ? i - 1 : 0; i < load->nr_spots && load->spots[i] < end; i++)
		hot += clamp(load->spots[i] + load->spot_pages, start, end) -
		       max(load->spots[i], start);
	return hot;
}

static int heat_compare(const void *a, const void *b)
{
	const struct damon_region *l = *(struct damon_region **)a;
	const struct damon_region *r = *(struct damon_region **)b;

	return cmp_int(r->last_nr_accesses, l->last_nr_accesses) ?:
	       cmp_int(r->age, l->age);
}

/* The regions by nr_accesses and then age, hottest first. */
struct damon_region **heat_ranking(struct heat_sim *sim, struct damon_target *t)
{
	struct damon_region **ranking, *r;
	unsigned int nr = 0;

	ranking = kunit_kcalloc(sim->test, damon_nr_regions(t), sizeof(*ranking),
				GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(sim->test, ranking);
	damon_for_each_region(r, t)
		ranking[nr++] = r;
	sort(ranking, nr, sizeof(*ranking), heat_compare, NULL);
	return ranking;
}

/* The share of hot pages among as many top-ranked pages, in thousandths. */
unsigned int heat_score(struct heat_sim *sim, const struct heat_load *load)
{
	struct damon_region **r = heat_ranking(sim, load->target);
	unsigned long hot = load->nr_spots * load->spot_pages, left = hot;
	u64 found = 0;

	for (; left; r++) {
		unsigned long pages = damon_sz_region(*r) / sim->unit;
		unsigned long taken = min(pages, left);

		found += div64_ul(1000ULL * heat_overlap(sim, load, *r) * taken, pages);
		left -= taken;
	}
	return div64_ul(found, hot);
}
