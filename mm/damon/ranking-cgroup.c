// SPDX-License-Identifier: GPL-2.0
/*
 * Cutting a ranking down to the pages of a cgroup.
 *
 * Only the cgroup's samples become heat, but heat is spread over ranges of
 * physical memory, and so over the free and foreign pages between them too.
 *
 * The samples of a range all fell on the cgroup's pages, so those get the whole
 * of its rate.  The rate of a range without samples is a guess for each of its
 * pages, and only the sum of all such rates is known: it is that of the pages
 * which happen to have had no sample yet.  So the cgroup's pages there keep their
 * density, times one factor that preserves the sum.
 */

#include <linux/math64.h>
#include <linux/memblock.h>
#include <linux/memory_hotplug.h>
#include <linux/sched/signal.h>

#include "../page_alloc.h"
#include "cgroup.h"
#include "ranking.h"

/* Physical memory is one target, so the ranges follow the header and that. */
enum { DAMON_ROW_HEADER, DAMON_ROW_TARGET, DAMON_ROW_RANGES };

static u64 damon_row_bytes(const union damon_ranking_row *row)
{
	return row->range.end - row->range.start;
}

/* The part of the rate of @row that falls on @bytes of it. */
static u64 damon_row_rate_of(const union damon_ranking_row *row, u64 bytes)
{
	return mul_u64_u64_div_u64(row->range.rate, bytes, damon_row_bytes(row));
}

/* The pfn after the free block or folio that begins at @pfn.  Unlocked, as in compaction. */
static unsigned long damon_pfn_after(unsigned long pfn)
{
	struct page *page = pfn_to_online_page(pfn);
	unsigned long order = 0;

	if (page)
		order = PageBuddy(page) ? buddy_order_unsafe(page) : compound_order(page);
	return order <= MAX_PAGE_ORDER ? ALIGN(pfn + 1, 1UL << order) : pfn + 1;
}

/* Appends the runs of the cgroup's pages in @row, with no heat yet.  Returns their bytes. */
static s64 damon_ranking_add_runs(struct damon_ranking *runs, const struct damon_ctx *ctx,
				  const union damon_ranking_row *row)
{
	unsigned long pfn, end = min(PFN_UP(row->range.end), max_pfn);
	size_t first = runs->nr;
	s64 bytes = 0;

	for_each_valid_pfn(pfn, PFN_UP(row->range.start), end) {
		union damon_ranking_row run = { .range = { PFN_PHYS(pfn), PFN_PHYS(pfn) } };
		unsigned long nr = min(damon_pfn_after(pfn), end) - pfn;
		bool ours = damon_cgroup_has_pfn(ctx, pfn);

		if (IS_ALIGNED(pfn, MAX_ORDER_NR_PAGES)) {
			if (fatal_signal_pending(current))
				return -EINTR;
			cond_resched();
		}
		pfn += nr - 1;
		if (!ours)
			continue;
		if ((runs->nr == first || runs->rows[runs->nr - 1].range.end != run.range.start) &&
		    damon_ranking_add(runs, run))
			return -ENOMEM;
		runs->rows[runs->nr - 1].range.end += PFN_PHYS(nr);
		bytes += PFN_PHYS(nr);
	}
	return bytes;
}

/* Shares @rate and @nr_samples out among runs of @bytes in all, and loses none to rounding. */
static void damon_ranking_share(union damon_ranking_row *run, u64 bytes, u64 rate, u64 nr_samples)
{
	for (; bytes; bytes -= damon_row_bytes(run++)) {
		run->range.rate = mul_u64_u64_div_u64(rate, damon_row_bytes(run), bytes);
		run->range.nr_samples = mul_u64_u64_div_u64(nr_samples, damon_row_bytes(run),
							    bytes);
		rate -= run->range.rate;
		nr_samples -= run->range.nr_samples;
	}
}

static int damon_ranking_cut(struct damon_ranking *runs, const struct damon_ranking *whole,
			     const struct damon_ctx *ctx)
{
	const union damon_ranking_row *row, *end = whole->rows + whole->nr;
	u64 guessed = 0, kept = 0, total_bytes = 0;
	size_t at = DAMON_ROW_RANGES;

	if (damon_ranking_add(runs, whole->rows[DAMON_ROW_HEADER]) ||
	    damon_ranking_add(runs, whole->rows[DAMON_ROW_TARGET]))
		return -ENOMEM;
	for (row = whole->rows + DAMON_ROW_RANGES; row < end; row++) {
		s64 bytes = damon_ranking_add_runs(runs, ctx, row);

		if (bytes < 0)
			return bytes;
		total_bytes += bytes;
		if (!row->range.nr_samples) {
			guessed += row->range.rate;
			kept += damon_row_rate_of(row, bytes);
		}
	}

	for (row = whole->rows + DAMON_ROW_RANGES; row < end; row++) {
		union damon_ranking_row *first = runs->rows + at;
		u64 bytes = 0, rate = row->range.rate;

		while (at < runs->nr && runs->rows[at].range.start < row->range.end)
			bytes += damon_row_bytes(&runs->rows[at++]);
		if (!row->range.nr_samples)
			rate = mul_u64_u64_div_u64(damon_row_rate_of(row, bytes), guessed,
						   kept ?: 1);
		damon_ranking_share(first, bytes, rate, row->range.nr_samples);
	}
	runs->rows[DAMON_ROW_TARGET].target.bytes = total_bytes;
	runs->rows[DAMON_ROW_TARGET].target.nr_ranges = runs->nr - DAMON_ROW_RANGES;
	return 0;
}

/**
 * damon_ranking_confine() - Leave only the pages of a context's cgroup in a ranking.
 * @ranking:	A ranking of @ctx.  It stays as it is after a failure.
 * @ctx:	A context that no commit changes meanwhile.  It need not have a cgroup.
 *
 * Context: Not kdamond, as this looks at every monitored page.
 * Return: 0, -EINTR or -ENOMEM.
 */
int damon_ranking_confine(struct damon_ranking *ranking, const struct damon_ctx *ctx)
{
	struct damon_ranking runs = {};
	int err;

	if (!ctx->cgroup_id || ranking->rows[DAMON_ROW_HEADER].header.nr_targets != 1)
		return 0;
	err = damon_ranking_cut(&runs, ranking, ctx);
	if (!err)
		swap(*ranking, runs);
	damon_ranking_free(&runs);
	return err;
}
