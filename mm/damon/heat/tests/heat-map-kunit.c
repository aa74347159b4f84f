// SPDX-License-Identifier: GPL-2.0
/*
 * The window and the map of sample accounting, against a naive model: a plain
 * list of every sample.
 */

#include <linux/sizes.h>

#include "../heat-map.h"
#include "heat-sim.h"

#define MODEL_BATCHES	20
#define MODEL_BATCH_MAX	128

struct heat_model {
	struct heat_sim *sim;
	struct damon_map map;
	struct damon_sample all[MODEL_BATCHES * MODEL_BATCH_MAX];
	unsigned int nr;
	unsigned int nr_batches;
};

static void heat_model_free(void *data)
{
	struct heat_model *m = data;

	damon_window_destroy(&m->map.window);
	kvfree(m->map.spans);
	kvfree(m);
}

static struct heat_model *heat_model_new(struct kunit *test, u64 seed,
					 unsigned int open_size)
{
	struct heat_model *m = kvzalloc_obj(*m);

	KUNIT_ASSERT_NOT_NULL(test, m);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, heat_model_free, m), 0);
	m->sim = heat_sim_new(test, seed, SZ_4K);
	KUNIT_ASSERT_EQ(test, damon_window_resize_open(&m->map.window, open_size), 0);
	/* The serial numbers wrap on the way. */
	m->map.window.batch = -10;
	return m;
}

/* A batch of samples that cluster, in pages below 2^@order. */
static void heat_model_batch(struct heat_model *m, unsigned int order)
{
	struct heat_sim *sim = m->sim;
	unsigned int nr = heat_rand(sim, MODEL_BATCH_MAX + 1);

	while (nr--) {
		struct damon_sample *s = &m->all[m->nr++];

		s->page = (heat_rand(sim, 8) << (order - 3)) +
			  heat_rand(sim, BIT(heat_rand(sim, min(order - 2, 30))));
		s->weight = 1000 + heat_rand(sim, 1000);
		s->batch = m->nr_batches;
		damon_window_add(&m->map.window, sim->ctx, s->page, s->weight);
	}
	m->nr_batches++;
	m->map.window.open_us = 400 * USEC_PER_MSEC;
	KUNIT_ASSERT_EQ(sim->test, damon_window_slide(&m->map.window), 0);
}

static u64 heat_model_weight(struct heat_model *m, unsigned long start,
			     unsigned long end, unsigned int nr_batches)
{
	struct damon_sample *s;
	u64 weight = 0;

	for (s = m->all; s < m->all + m->nr; s++) {
		if (s->page >= start && s->page < end &&
		    s->batch + nr_batches >= m->nr_batches)
			weight += s->weight;
	}
	return weight;
}

/* Sorted, and of the right weight even if the batches were thinned. */
static void heat_test_window(struct kunit *test)
{
	unsigned int seed, i;

	for (seed = 0; seed < 7; seed++) {
		struct heat_model *m = heat_model_new(test, seed, 2 << seed);
		struct damon_window *w = &m->map.window;

		while (m->nr_batches < MODEL_BATCHES) {
			u64 weight = 0;

			heat_model_batch(m, 4 + seed * (BITS_PER_LONG - 5) / 6);
			for (i = 0; i < w->nr; i++) {
				KUNIT_ASSERT_LE(test, w->samples[i].page,
						w->samples[i + 1].page);
				weight += w->samples[i].weight;
			}
			KUNIT_ASSERT_LE(test, w->nr, DAMON_WINDOW_BATCHES * w->open_size);
			KUNIT_ASSERT_EQ(test, weight,
					heat_model_weight(m, 0, ULONG_MAX, DAMON_WINDOW_BATCHES));
			KUNIT_ASSERT_EQ(test, w->part_us[DAMON_WHOLE], 400 * USEC_PER_MSEC *
					min(m->nr_batches, DAMON_WINDOW_BATCHES));
		}
	}
}

/* Samples that alternate must not fall in step with the thinning. */
static void heat_test_thinning_is_fair(struct kunit *test)
{
	struct heat_model *m = heat_model_new(test, 1, 1024);
	struct damon_window *w = &m->map.window;
	u64 weight[2] = {};
	unsigned int i;

	for (i = 0; i < 8192; i++)
		damon_window_add(w, m->sim->ctx, i % 2, i % 2 ? 3 : 1);
	for (i = 0; i < w->nr_open; i++)
		weight[w->open[i].page] += w->open[i].weight;
	KUNIT_EXPECT_TRUE(test, in_range(weight[0], 3500, 1200));
	KUNIT_EXPECT_EQ(test, weight[0] + weight[1], 4 * 4096);
}

static void heat_test_long_batches_expire_sooner(struct kunit *test)
{
	struct heat_model *m = heat_model_new(test, 1, 2);
	struct damon_window *w = &m->map.window;
	unsigned int i;

	for (i = 0; i < DAMON_WINDOW_BATCHES; i++) {
		damon_window_add(w, m->sim->ctx, i, 1);
		w->open_us = 60 * USEC_PER_SEC;
		KUNIT_ASSERT_EQ(test, damon_window_slide(w), 0);
	}
	KUNIT_EXPECT_EQ(test, w->nr, DAMON_WINDOW_RECENT);
	KUNIT_EXPECT_EQ(test, w->part_us[DAMON_WHOLE], w->part_us[DAMON_RECENT]);
}

static void heat_check_spans(struct heat_model *m, unsigned long end)
{
	struct kunit *test = m->sim->test;
	struct damon_span *s;
	unsigned long at = 0;

	for (s = m->map.spans; s < m->map.spans + m->map.nr; s++) {
		KUNIT_ASSERT_EQ(test, s->start, at);
		KUNIT_ASSERT_GT(test, s->end, at);
		at = s->end;
		KUNIT_ASSERT_EQ(test, s->weight[DAMON_WHOLE],
				heat_model_weight(m, s->start, at, DAMON_WINDOW_BATCHES));
		KUNIT_ASSERT_EQ(test, s->weight[DAMON_RECENT],
				heat_model_weight(m, s->start, at, DAMON_WINDOW_RECENT));
	}
	KUNIT_ASSERT_EQ(test, at, end);
}

/* After any cuts, moves and merges, a span holds just the samples inside it. */
static void heat_test_spans(struct kunit *test)
{
	unsigned int seed;

	for (seed = 0; seed < 4; seed++) {
		struct heat_model *m = heat_model_new(test, seed, MODEL_BATCH_MAX);
		unsigned int order = 8 + seed * (BITS_PER_LONG - 20) / 3, most = 0;
		struct damon_map *map = &m->map;

		map->spans = damon_fit_array(NULL, &map->size, 0, 1, sizeof(*map->spans));
		KUNIT_ASSERT_NOT_NULL(test, map->spans);
		map->spans[map->nr++] = (struct damon_span){ .end = BIT(order) };
		map->max_pages = BIT(order);

		while (m->nr_batches < MODEL_BATCHES) {
			unsigned int nr = map->nr, room = heat_rand(m->sim, 16);

			heat_model_batch(m, order);
			damon_map_fit(map, room, 0);
			KUNIT_ASSERT_LE(test, map->nr, nr + room);
			most = max(most, map->nr);
			if (!heat_rand(m->sim, 4)) {
				damon_map_merge(map, UINT_MAX, 5);
				KUNIT_ASSERT_LE(test, map->nr, 5);
			}
			heat_check_spans(m, BIT(order));
		}
		KUNIT_EXPECT_GE(test, most, 8);
	}
}

static struct kunit_case heat_map_cases[] = {
	KUNIT_CASE(heat_test_window),
	KUNIT_CASE(heat_test_thinning_is_fair),
	KUNIT_CASE(heat_test_long_batches_expire_sooner),
	KUNIT_CASE(heat_test_spans),
	{}
};

static struct kunit_suite heat_map_suite = {
	.name = "damon-heat-map",
	.test_cases = heat_map_cases,
};

kunit_test_suite(heat_map_suite);
