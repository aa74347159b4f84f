/* SPDX-License-Identifier: GPL-2.0 */
/* Counting reports by the size of their mapping. */

#ifndef _DAMON_PAGE_SIZE_H
#define _DAMON_PAGE_SIZE_H

#include <linux/damon.h>
#include <linux/pgtable.h>

static inline void damon_count_page_size(struct damon_report_stats *stats, unsigned int shift)
{
	if (shift == PAGE_SHIFT)
		stats->nr_base_page++;
	else if (shift == PMD_SHIFT)
		stats->nr_pmd_page++;
	else if (shift == PUD_SHIFT)
		stats->nr_pud_page++;
	else
		stats->nr_other_page++;
}

#endif /* _DAMON_PAGE_SIZE_H */
