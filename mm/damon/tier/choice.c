// SPDX-License-Identifier: GPL-2.0
/* Choosing what moves: the hottest slow pages take free room, and then that of the coldest. */

#include <linux/math64.h>
#include <linux/minmax.h>

#include "choice.h"

/* A page this many times colder than the mean is not worth even free room. */
#define TIER_COLD	32

/* A placement within 1 / this of the best is good enough, and would else never settle. */
#define TIER_NEAR	64

static u64 tier_mean(const struct tier_bin *bin)
{
	return div64_ul(bin->heat, bin->pages ?: 1);
}

static u64 tier_total(const struct tier_census *census)
{
	return census->all[TIER_FAST].heat + census->all[TIER_SLOW].heat;
}

/* The next level that @cut can take pages from, going by @step, or -1. */
static int tier_next(const struct tier_cut *cut, const struct tier_bin *bins, int step)
{
	if (cut->at_level < bins[cut->level].pages)
		return cut->level;
	for (int level = cut->level + step; level >= 0 && level < TIER_LEVELS; level += step) {
		if (bins[level].pages > 0)
			return level;
	}
	return -1;
}

static long tier_left(const struct tier_cut *cut, const struct tier_bin *bins, int level)
{
	return bins[level].pages - (level == cut->level ? cut->at_level : 0);
}

static long tier_take(struct tier_cut *cut, const struct tier_bin *bins, int level, long most)
{
	long left = tier_left(cut, bins, level), pages = min(left, most);

	cut->at_level = bins[level].pages - left + pages;
	cut->level = level;
	cut->pages += pages;
	cut->heat += pages * tier_mean(&bins[level]);
	return pages;
}

/*
 * The heat that a page must exceed to be promoted.  While samples are few, most memory has none
 * and is a little below the mean.  The @strict floor leaves that until more is known.
 */
u64 tier_floor(const struct tier_census *census, bool strict)
{
	return div64_ul(tier_total(census) / (strict ? 1 : TIER_COLD),
			census->all[TIER_FAST].pages + census->all[TIER_SLOW].pages + 1);
}

/**
 * tier_choose() - Choose the pages that are to move.
 * @choice:	The result.
 * @census:	The pages.
 * @room:	How many more the fast side takes.  If negative, it is owed before a promotion.
 * @excess:	How many of those must leave even if nothing is promoted.
 * @max_up:	The most to promote.
 * @floor:	See tier_floor().
 */
void tier_choose(struct tier_choice *choice, const struct tier_census *census, long room,
		 long excess, long max_up, u64 floor)
{
	const struct tier_bin *fast = census->movable[TIER_FAST];
	const struct tier_bin *slow = census->movable[TIER_SLOW];
	struct tier_cut *down = &choice->leave[TIER_FAST], *up = &choice->leave[TIER_SLOW], paid;
	int cold, hot;

	*choice = (struct tier_choice){ .leave[TIER_SLOW].level = TIER_LEVELS - 1 };
	while (down->pages < excess && (cold = tier_next(down, fast, 1)) >= 0)
		room += tier_take(down, fast, cold, excess - down->pages);
	choice->forced = down->heat;
	paid = *down;

	while (up->pages < max_up && (hot = tier_next(up, slow, -1)) >= 0) {
		long want = min(tier_left(up, slow, hot), max_up - up->pages);
		u64 heat = tier_mean(&slow[hot]);

		if (heat <= floor)
			break;
		if (room > 0) {
			room -= tier_take(up, slow, hot, min(want, room));
			paid = *down;
			continue;
		}
		/* The margin keeps two pages that are alike from changing places for ever. */
		cold = tier_next(down, fast, 1);
		if (cold < 0 || heat - div_u64(heat, 3) <= tier_mean(&fast[cold]))
			break;
		room += tier_take(down, fast, cold, want - room);
	}
	*down = paid;
}

/* What the moves that are not forced add to the heat of the fast side. */
s64 tier_gain(const struct tier_choice *choice)
{
	return choice->leave[TIER_SLOW].heat + choice->forced - choice->leave[TIER_FAST].heat;
}

/* The gain is 1 / this of all the heat. */
u64 tier_gain_by(const struct tier_choice *choice, const struct tier_census *census)
{
	return div64_u64(tier_total(census), max(tier_gain(choice), 1));
}

static s64 tier_least_gain(const struct tier_census *census)
{
	return div_u64(census->all[TIER_FAST].heat, TIER_NEAR);
}

/* Does @choice gain enough to be carried out whole? */
bool tier_worth_it(const struct tier_choice *choice, const struct tier_census *census)
{
	return tier_gain(choice) > tier_least_gain(census);
}

/*
 * Heat is of the past, and a scan makes pages hot that it never comes back to.  So later samples
 * must show a gain that is no chance, and is worth having even if it falls short of the forecast.
 * Pages that must leave anyway vote against it.  Then it is enough to bear out half the forecast.
 */
bool tier_confirmed(const struct tier_choice *choice, const struct tier_census *census,
		    const struct tier_trial *trial)
{
	s64 gain = mul_u64_u64_div_u64(tier_total(census), abs(trial->gained), trial->events ?: 1);

	if (trial->gained < 0)
		gain = -gain;
	if (tier_beyond_chance(&trial->votes) && gain > tier_least_gain(census) / 2)
		return true;
	return choice->forced && gain + (s64)choice->forced > tier_gain(choice) / 2;
}

static struct tier_cut tier_best(const struct tier_bin *bins, long limit)
{
	struct tier_cut best = { .level = TIER_LEVELS - 1 };
	int level;

	while (best.pages < limit && (level = tier_next(&best, bins, -1)) >= 0)
		tier_take(&best, bins, level, limit - best.pages);
	return best;
}

/*
 * The level down to which pages are worth splitting a folio for, or -1 if none is.  khugepaged
 * joins what was split, a few folios at a time, so it takes less to split @again.
 */
int tier_split_level(const struct tier_census *census, long limit, bool again)
{
	struct tier_cut whole = tier_best(census->whole, limit);
	struct tier_cut split = tier_best(census->split, limit);
	u64 least = div_u64(whole.heat, again ? TIER_NEAR : TIER_SPLIT_GAIN);

	return split.heat > whole.heat + least ? split.level : -1;
}
