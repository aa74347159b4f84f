/* SPDX-License-Identifier: GPL-2.0 */
/* Reports that wait for a kdamond that is busy elsewhere. */

#ifndef _DAMON_BACKLOG_H
#define _DAMON_BACKLOG_H

#include <linux/workqueue.h>

#include "report-ring.h"

/* 8 MiB.  Beyond this many, reports are merged. */
#define DAMON_BACKLOG_MAX	(64 * DAMON_REPORT_RING_SIZE)

struct damon_feed;
struct damon_spaces;

struct damon_backlog {
	/* Held by whoever consumes the feed's rings.  Guards all but @bell. */
	struct mutex lock;
	struct delayed_work work;	/* Fills the backlog, if kdamond does not come first. */
	bool watching;			/* The feed runs, so @work comes again. */
	struct damon_access_report *reports;
	unsigned int nr, size;
	unsigned int stride, merged;	/* Reports for each entry, and in the last so far. */
	u64 nr_lost;			/* Merged into others, and not yet counted. */
	struct cpumask rung;		/* The CPUs that @bell last named. */
	/* The CPUs that have reported since they were last drained.  Producers set them. */
	struct cpumask bell ____cacheline_aligned_in_smp;
};

typedef void damon_drain_fn(struct damon_feed *feed, struct damon_ctx *ctx,
			    const struct damon_spaces *spaces, struct damon_report_ring *ring,
			    unsigned long head);

void damon_backlog_init(struct damon_feed *feed);
void damon_backlog_exit(struct damon_feed *feed);
void damon_backlog_fill(struct damon_feed *feed);
void damon_backlog_drain(struct damon_feed *feed, struct damon_ctx *ctx,
			 const struct damon_spaces *spaces, damon_drain_fn *drain);
void damon_backlog_ring(struct damon_report_ring *ring);

#endif /* _DAMON_BACKLOG_H */
