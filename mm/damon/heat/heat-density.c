// SPDX-License-Identifier: GPL-2.0
/*
 * How densely the base pages of a huge page are used.
 *
 * If n pages of a huge page are used evenly, one in n pairs of its samples fall
 * on the same page.  Counting such pairs needs far fewer samples than there are
 * pages, and no memory but the window.
 */

#include <linux/math64.h>

#include "heat-map.h"

/* Without this many repeats, or pairs enough to expect one, nothing is known. */
#define DAMON_MIN_REPEATS	3

/**
 * struct damon_pairs - Pairs of samples.
 * @huge:	Those in one huge page.
 * @base:	Those in one base page.
 */
struct damon_pairs {
	u64 huge;
	u64 base;
};

/* Count from @p, which is the first sample of a huge page, up to page @end. */
static struct damon_pairs damon_count_pairs(const struct damon_sample *p,
					    unsigned long end,
					    unsigned long huge_pages, u32 since)
{
	unsigned long huge = ULONG_MAX, base = ULONG_MAX;
	unsigned int in_huge = 0, in_base = 0;
	struct damon_pairs pairs = {};

	for (; p->page < end; p++) {
		if (!damon_sample_since(p, since))
			continue;
		if (round_down(p->page, huge_pages) != huge)
			in_huge = 0;
		if (p->page != base)
			in_base = 0;
		huge = round_down(p->page, huge_pages);
		base = p->page;
		pairs.huge += in_huge++;
		pairs.base += in_base++;
	}
	return pairs;
}

static unsigned int damon_pairs_to_bp(struct damon_pairs pairs,
				      unsigned long huge_pages)
{
	u64 bp;

	if (pairs.base < DAMON_MIN_REPEATS && pairs.huge < huge_pages)
		return 0;
	/* The one more takes the bias out of dividing by a small count. */
	bp = div64_u64(10000 * (pairs.huge + 1), (pairs.base + 1) * huge_pages);
	return clamp(bp, 1, 10000);
}

static void damon_map_measure(struct damon_map *map, unsigned long huge_pages)
{
	const struct damon_sample *p = map->window.samples;
	unsigned long last_start = 0, last_end = 0;
	struct damon_span *s;

	for (s = map->spans; s < map->spans + map->nr; s++) {
		unsigned long start = round_up(s->start, huge_pages);
		unsigned long end = round_down(s->end, huge_pages);
		struct damon_pairs pairs;

		/* Leave out what is shared with neighbours, unless that is all. */
		if (start >= end || start < s->start) {
			start = round_down(s->start, huge_pages);
			end = round_up(s->end, huge_pages) ?: ULONG_MAX;
		}
		/* Many spans can be in one huge page. */
		if (start == last_start && end == last_end) {
			s->density = s[-1].density;
			continue;
		}
		last_start = start;
		last_end = end;
		while (p->page < start)
			p++;
		pairs = damon_count_pairs(p, end, huge_pages,
					  damon_window_since(&map->window, s->part));
		s->density = damon_pairs_to_bp(pairs, huge_pages);
	}
	map->measured = true;
}

/*
 * The density, in bp, of the span that holds @page.  A huge page is @huge_pages
 * pages, a power of two.  The spans are measured when first asked after a fit.
 */
unsigned int damon_map_density(struct damon_map *map, unsigned long page,
			       unsigned long huge_pages)
{
	const struct damon_span *s = map->spans;
	unsigned int nr;

	if (!map->measured)
		damon_map_measure(map, huge_pages);
	for (nr = map->nr; nr > 1; nr -= nr / 2) {
		if (s[nr / 2].start <= page)
			s += nr / 2;
	}
	return s->density;
}
