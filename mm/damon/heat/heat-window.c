// SPDX-License-Identifier: GPL-2.0
/*
 * A sliding window of access samples, sorted by address.
 *
 * Samples gather in an open batch.  Closing it sorts them into the window and
 * drops the oldest batch.
 */

#include <kunit/static_stub.h>
#include <linux/overflow.h>
#include <linux/slab.h>

#include "heat-window.h"

/* A slide reads the whole window, so this sets both cost and reaction time. */
#define DAMON_BATCH_US		(400 * USEC_PER_MSEC)
/* With long aggregation intervals, the window holds fewer batches. */
#define DAMON_WINDOW_MAX_US	(10 * USEC_PER_SEC)

/* Fewer samples than this in a batch cannot be far heavier than the rest. */
#define DAMON_NR_OUTLIERS	32

#define DAMON_RADIX_BITS	7
#define DAMON_RADIX		BIT(DAMON_RADIX_BITS)

/*
 * Return @array, or a copy of its first @nr_used elements, with a capacity of
 * one to two times @nr_needed, which is not zero.  On failure, return NULL and
 * leave @array as it is.
 */
void *damon_fit_array(void *array, unsigned int *size, unsigned int nr_used,
		      unsigned int nr_needed, size_t elem_size)
{
	unsigned int new_size = nr_needed + nr_needed / 4;
	void *new;

	KUNIT_STATIC_STUB_REDIRECT(damon_fit_array, array, size, nr_used,
				   nr_needed, elem_size);
	if (*size >= nr_needed && *size / 2 < nr_needed)
		return array;
	new = kvmalloc_array(new_size, elem_size, GFP_KERNEL | __GFP_NOWARN);
	if (!new)
		return *size >= nr_needed ? array : NULL;
	if (nr_used)
		memcpy(new, array, nr_used * elem_size);
	kvfree(array);
	*size = new_size;
	return new;
}

/* @size is even, and no less than the number of samples in the open batch. */
int damon_window_resize_open(struct damon_window *w, unsigned int size)
{
	struct damon_sample *open;

	open = kvmalloc_objs(*open, size, GFP_KERNEL | __GFP_NOWARN);
	if (!open)
		return -ENOMEM;
	if (w->nr_open)
		memcpy(open, w->open, w->nr_open * sizeof(*open));
	kvfree(w->open);
	w->open = open;
	w->open_size = size;
	return 0;
}

/* Let @s stand for one more sample.  Drawing by weight favours no address. */
static void damon_sample_absorb(struct damon_sample *s, struct damon_ctx *ctx,
				unsigned long page, u32 weight)
{
	if (check_add_overflow(s->weight, weight, &s->weight))
		s->weight = U32_MAX;
	if (damon_rand(ctx, 0, s->weight) < weight)
		s->page = page;
}

/* Halve the open batch, as if the period had been twice as long. */
static void damon_window_fold(struct damon_window *w, struct damon_ctx *ctx)
{
	unsigned int i;

	w->nr_open /= 2;
	for (i = 0; i < w->nr_open; i++) {
		w->open[i] = w->open[2 * i];
		damon_sample_absorb(&w->open[i], ctx, w->open[2 * i + 1].page,
				    w->open[2 * i + 1].weight);
	}
	if (w->nr_folds < 31)
		w->nr_folds++;
}

/* The open batch must have been given a size. */
void damon_window_add(struct damon_window *w, struct damon_ctx *ctx,
		      unsigned long page, u32 weight)
{
	if (w->nr_owed) {
		w->nr_owed--;
		damon_sample_absorb(&w->open[w->nr_open - 1], ctx, page, weight);
		return;
	}
	if (w->nr_open == w->open_size)
		damon_window_fold(w, ctx);
	w->open[w->nr_open++] = (struct damon_sample){ page, weight, w->batch };
	w->nr_owed = BIT(w->nr_folds) - 1;
}

/* Is it time to slide?  A young window is cheap, and slides sooner. */
bool damon_window_due(const struct damon_window *w)
{
	return w->open_us >= min_t(u64, w->part_us[DAMON_WHOLE] / 2,
				   DAMON_BATCH_US);
}

/*
 * In frequency mode, a short burst by any task drives the period up, and the
 * next few samples would outweigh the batch.  A busy CPU gives more than a few.
 */
static void damon_window_cap_outliers(struct damon_window *w)
{
	unsigned int nr_outliers = min(w->nr_open / 8, DAMON_NR_OUTLIERS);
	unsigned int i, order = 32, nr = 0, nr_of_order[33] = {};
	u32 cap;

	for (i = 0; i < w->nr_open; i++)
		nr_of_order[fls(w->open[i].weight)]++;
	while (order && nr + nr_of_order[order] <= nr_outliers)
		nr += nr_of_order[order--];
	if (!nr || order >= 31)
		return;
	cap = 2U << order;
	for (i = 0; i < w->nr_open; i++)
		w->open[i].weight = min(w->open[i].weight, cap);
}

/* A radix sort: sort() would cost more than all the rest of the accounting. */
static void damon_sort_samples(struct damon_sample *samples,
			       struct damon_sample *scratch, unsigned int nr)
{
	struct damon_sample *from = samples, *to = scratch;
	unsigned long differ = 0;
	unsigned int i, shift;

	for (i = 1; i < nr; i++)
		differ |= samples[i].page ^ samples[0].page;

	for (shift = 0; differ; shift += DAMON_RADIX_BITS) {
		unsigned int slot[DAMON_RADIX + 1] = {};

		for (i = 0; i < nr; i++)
			slot[(from[i].page >> shift) % DAMON_RADIX + 1]++;
		for (i = 1; i < DAMON_RADIX; i++)
			slot[i] += slot[i - 1];
		for (i = 0; i < nr; i++)
			to[slot[(from[i].page >> shift) % DAMON_RADIX]++] = from[i];
		swap(from, to);
		differ >>= DAMON_RADIX_BITS;
	}
	if (from != samples)
		memcpy(samples, from, nr * sizeof(*samples));
}

/* Close the open batch's time.  Return the number of batches to keep. */
static unsigned int damon_window_slide_time(struct damon_window *w)
{
	unsigned int i;
	u64 sum = 0;

	memmove(w->batch_us + 1, w->batch_us,
		sizeof(w->batch_us) - sizeof(*w->batch_us));
	w->batch_us[0] = w->open_us;
	w->open_us = 0;
	w->batch++;

	for (i = 0; i < DAMON_WINDOW_BATCHES; i++) {
		if (i >= DAMON_WINDOW_RECENT && sum >= DAMON_WINDOW_MAX_US)
			break;
		sum += w->batch_us[i];
		if (i < DAMON_WINDOW_RECENT)
			w->part_us[DAMON_RECENT] = sum;
	}
	w->part_us[DAMON_WHOLE] = sum;
	memset(w->batch_us + i, 0,
	       (DAMON_WINDOW_BATCHES - i) * sizeof(*w->batch_us));
	return i;
}

/* Merge the open batch in, and keep only the latest @nr_batches. */
static void damon_window_merge(struct damon_window *w, unsigned int nr_batches)
{
	struct damon_sample *new = w->open, *new_end = new + w->nr_open;
	struct damon_sample *to = w->samples, *old, *old_end;
	u32 oldest = w->batch - nr_batches;

	damon_sort_samples(new, to + w->nr, w->nr_open);
	old = memmove(to + w->nr_open, to, w->nr * sizeof(*to));
	old_end = old + w->nr;
	/* The spare element stops the inner loop. */
	old_end->page = ULONG_MAX;

	for (;; *to++ = *new++) {
		unsigned long page = new < new_end ? new->page : ULONG_MAX;

		for (; old->page < page; old++) {
			if (damon_sample_since(old, oldest))
				*to++ = *old;
		}
		if (new == new_end)
			break;
	}
	to->page = ULONG_MAX;
	w->nr = to - w->samples;
	w->nr_open = 0;
	w->nr_folds = 0;
	w->nr_owed = 0;
}

/* Close the open batch.  On failure nothing changes, and it stays open. */
int damon_window_slide(struct damon_window *w)
{
	struct damon_sample *samples;

	samples = damon_fit_array(w->samples, &w->size, w->nr,
				  w->nr + w->nr_open + 1, sizeof(*samples));
	if (!samples)
		return -ENOMEM;
	w->samples = samples;
	damon_window_cap_outliers(w);
	damon_window_merge(w, damon_window_slide_time(w));
	return 0;
}

void damon_window_destroy(struct damon_window *w)
{
	kvfree(w->samples);
	kvfree(w->open);
}
