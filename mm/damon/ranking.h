/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A ranking: a copy of all the heat of a context, in the form that user space reads.
 *
 *	header, (target, range...)...
 */

#ifndef _DAMON_RANKING_H
#define _DAMON_RANKING_H

#include <linux/damon.h>

#define DAMON_RANKING_VERSION	1

struct pid_namespace;

/* This is ABI: Documentation/ABI/testing/sysfs-kernel-mm-damon-ranking */
union damon_ranking_row {
	struct {
		u64 version, nr_targets, rate_shift, reserved;
	} header;
	struct {
		u64 pid, bytes, nr_ranges, reserved;
	} target;
	struct {
		u64 start, end, rate, nr_samples;
	} range;
};

/* Starts out zeroed.  Only kdamond writes to it, and only in damon_ranking_take(). */
struct damon_ranking {
	union damon_ranking_row *rows;
	size_t nr, capacity;
};

int damon_ranking_take(struct damon_ranking *ranking, struct damon_ctx *ctx,
		       struct pid_namespace *ns);
void damon_ranking_free(struct damon_ranking *ranking);
int damon_ranking_add(struct damon_ranking *ranking, union damon_ranking_row row);
int damon_ranking_confine(struct damon_ranking *ranking, const struct damon_ctx *ctx);

#endif /* _DAMON_RANKING_H */
