/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A sliding window of access samples, sorted by address.
 */

#ifndef _DAMON_HEAT_WINDOW_H
#define _DAMON_HEAT_WINDOW_H

#include <linux/damon.h>

/* Batches in a window, and how many of them are its recent part. */
#define DAMON_WINDOW_BATCHES	8
#define DAMON_WINDOW_RECENT	2

enum damon_window_part {
	DAMON_WHOLE,
	DAMON_RECENT,
	NR_DAMON_WINDOW_PARTS,
};

/**
 * struct damon_sample - An access sample.
 * @page:	Its address, in units of &damon_ctx->min_region_sz.
 * @weight:	The number of events that it stands for.  Never zero.
 * @batch:	The serial number of its batch.
 */
struct damon_sample {
	unsigned long page;
	u32 weight;
	u32 batch;
};

/**
 * struct damon_window - The latest samples of one target.  Starts zeroed.
 * @samples:	The samples of the closed batches, sorted by page.  One more
 *		element, at page ULONG_MAX, ends every scan.
 * @nr:		The number of @samples.
 * @size:	The capacity of @samples.
 * @open:	The samples of the open batch, in order of arrival.
 * @nr_open:	The number of @open.
 * @open_size:	The capacity of @open.
 * @nr_folds:	How often @open was halved.  An entry holds 2^@nr_folds samples.
 * @nr_owed:	The number of samples that the last of @open has yet to take.
 * @batch:	The serial number of the open batch.
 * @open_us:	The length of the open batch.  The user advances it.
 * @batch_us:	The lengths of the closed batches, newest first.
 * @part_us:	The lengths of the whole window and of its recent part.
 */
struct damon_window {
	struct damon_sample *samples;
	unsigned int nr;
	unsigned int size;
	struct damon_sample *open;
	unsigned int nr_open;
	unsigned int open_size;
	unsigned int nr_folds;
	unsigned int nr_owed;
	u32 batch;
	u64 open_us;
	u64 batch_us[DAMON_WINDOW_BATCHES];
	u64 part_us[NR_DAMON_WINDOW_PARTS];
};

static inline bool damon_sample_since(const struct damon_sample *s, u32 batch)
{
	return (s32)(s->batch - batch) >= 0;
}

/* The first batch of a part of the window. */
static inline u32 damon_window_since(const struct damon_window *w,
				     enum damon_window_part part)
{
	return w->batch - (part == DAMON_RECENT ? DAMON_WINDOW_RECENT :
						  DAMON_WINDOW_BATCHES);
}

void *damon_fit_array(void *array, unsigned int *size, unsigned int nr_used,
		      unsigned int nr_needed, size_t elem_size);
int damon_window_resize_open(struct damon_window *w, unsigned int size);
void damon_window_add(struct damon_window *w, struct damon_ctx *ctx,
		      unsigned long page, u32 weight);
bool damon_window_due(const struct damon_window *w);
int damon_window_slide(struct damon_window *w);
void damon_window_destroy(struct damon_window *w);

#endif	/* _DAMON_HEAT_WINDOW_H */
