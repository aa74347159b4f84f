// SPDX-License-Identifier: GPL-2.0
/*
 * What the samples' periods say: formula (5) of tree.c.
 *
 * In frequency mode a busy CPU has a longer period than an idle one, which is news
 * of the places that each uses.  But another task's burst also leaves a few samples
 * that are a thousand times as heavy as the rest, and these say next to nothing.
 */

#include <linux/prandom.h>

#include "internal.h"

/* The z that two mean periods must be apart. */
#define HEAT_TILT_Z		12

/* Fewer heavy samples are what a burst leaves, and cannot show how much they vary. */
#define HEAT_TILT_FEW		4

/* Means are of about this many ticks, or of as many samples as they need, within limits. */
#define HEAT_TILT_TICKS		8
#define HEAT_TILT_SAMPLES	64
#define HEAT_TILT_MAX		16384

/* Periods that swing by up to this factor are more often chance than news of the page. */
#define HEAT_LIGHT		4

/* A feather is a sample that is lighter than the usual one by more than this factor. */
#define HEAT_FEATHER		32

/* The fixed point of a mean period, and of its ratio to another. */
#define HEAT_MEAN_SHIFT		12

static u64 heat_mean(u64 sum, u64 nr)
{
	return mul_u64_u64_div_u64(sum, HEAT_ONE << HEAT_MEAN_SHIFT, nr) ?: 1;
}

/* The variance of the periods, over the square of @scale, which is at least their mean. */
static u64 heat_spread(u64 sum, u64 square, u64 nr, u64 scale)
{
	u64 mean = heat_mean(sum, nr), unit = heat_mean(square, (sum ?: 1) * HEAT_ONE);

	return div64_u64(mean << HEAT_MEAN_SHIFT, scale) *
	       div64_u64((unit - min(unit, mean)) << HEAT_MEAN_SHIFT, scale);
}

/* Moves share between the halves of @n, as far as their mean periods surely differ. */
void heat_tilt(struct heat_node *n)
{
	struct heat_node *light = n->halves, *heavy = light + 1;
	u64 low, high, both, diff, var = 0;

	if (min(light->nr_periods, heavy->nr_periods) < HEAT_ONE)
		return;
	low = heat_mean(light->periods, light->nr_periods);
	high = heat_mean(heavy->periods, heavy->nr_periods);
	if (low > high) {
		swap(low, high);
		swap(light, heavy);
	}
	if (high - low < high / 32 || heavy->nr_periods < HEAT_TILT_FEW * HEAT_ONE)
		return;

	/* A few samples can be alike by chance, so each half varies at least as both do. */
	both = heat_spread(light->periods + heavy->periods, light->squares + heavy->squares,
			   light->nr_periods + heavy->nr_periods, high);
	for (struct heat_node *half = n->halves; half < n->halves + 2; half++) {
		u64 own = heat_spread(half->periods, half->squares, half->nr_periods, high);

		var += div_u64(max(own, both) * HEAT_ONE * HEAT_TILT_Z, half->nr_periods);
	}
	diff = div64_u64((high - low) << HEAT_MEAN_SHIFT, high);
	if (var >= diff * diff)
		return;
	light->share = mul_u64_u64_div_u64(light->share, low, high);
	light->share = mul_u64_u64_div_u64(n->share, light->share,
					   (light->share + heavy->share) ?: 1);
	heavy->share = n->share - light->share;
}

/* Both halves fade alike, so that a period that changes for both tilts nothing. */
void heat_fade_periods(struct heat_node *n, u32 by)
{
	for (struct heat_node *half = n->halves; half < n->halves + 2; half++) {
		u32 left = half->nr_periods - half->nr_periods / by, was = half->nr_periods ?: 1;

		half->periods = mul_u64_u64_div_u64(half->periods, left, was);
		half->squares = mul_u64_u64_div_u64(half->squares, left, was);
		half->nr_periods = left;
	}
}

/* Are the samples of @n worth enough of equal period? */
static bool heat_is_sure(const struct heat_node *n)
{
	return n->nr_periods > HEAT_TILT_SAMPLES * HEAT_ONE &&
	       n->periods > HEAT_TILT_SAMPLES * div64_u64(n->squares, n->periods ?: 1);
}

/* Takes in the periods of the samples that the halves of @n got in this tick. */
void heat_note_periods(struct heat_node *n)
{
	struct heat_node *l = n->halves, *r = l + 1;

	if ((heat_is_sure(l) && heat_is_sure(r)) ||
	    l->nr_periods + r->nr_periods > HEAT_TILT_MAX * HEAT_ONE)
		heat_fade_periods(n, HEAT_TILT_TICKS);
	for (struct heat_node *half = l; half <= r; half++) {
		half->periods += half->new_periods;
		half->squares += half->new_squares;
		half->nr_periods += half->nr_new;
	}
}

/*
 * Adds the batch's events to the clock.  Returns the period that counts as one sample
 * in a block: the least of the last ticks', so that no passing swing mutes the rest.
 */
u32 heat_weigh(struct damon_heat_target *ht)
{
	struct heat_tick *tick = ht->clock.ticks;
	u64 events = 0, squares = 0, unit;
	u32 vote = ht->period ? 4 : 0;

	for (struct heat_sample *s = ht->batch; s < ht->batch + ht->nr_batch; s++) {
		events += s->period;
		squares += heat_square(s->period);
	}
	ht->period = div_u64(events + (u64)vote * ht->period, ht->nr_batch + vote);
	unit = max(div64_u64(squares, events), div_u64(events, ht->nr_batch));
	tick->events += events;
	tick->nr += div64_u64(events + unit / 2, unit);
	for (int i = 1; i <= HEAT_TILT_TICKS; i++) {
		if (tick[i].nr)
			unit = min(unit, div64_u64(tick[i].events, tick[i].nr));
	}
	return unit;
}

/*
 * What @s counts for in the nodes, in units of HEAT_ONE.  A feather counts only in part:
 * counts outlast mean periods, so many of them would later be taken for as many whole ones.
 */
u32 heat_worth(const struct heat_sample *s, u32 unit)
{
	if (likely(s->period >= unit / HEAT_FEATHER))
		return HEAT_ONE;
	return div_u64((u64)s->period * HEAT_ONE, unit / HEAT_FEATHER) ?: 1;
}

/* Cells count whole samples, so one that is far lighter than others nearby counts by chance. */
bool heat_counts(struct damon_heat_target *ht, const struct heat_sample *s, u32 unit)
{
	const struct heat_node *n = s->leaf;
	const struct heat_block *b = n->block;

	if (s->period >= unit / HEAT_LIGHT)
		return true;
	/* The leaf may have forgotten the periods of the whole samples that its block holds. */
	if (s->worth == HEAT_ONE || !b || !b->total || b->feathers)
		unit = min(unit, div64_u64(n->squares + n->new_squares,
					   (n->periods + n->new_periods) ?: 1));
	return s->period >= unit / HEAT_LIGHT ||
	       reciprocal_scale(prandom_u32_state(&ht->heat->rnd), unit) < s->period;
}
