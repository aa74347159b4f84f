/* SPDX-License-Identifier: GPL-2.0 */
/* Rings of access reports. */

#ifndef _DAMON_REPORT_RING_H
#define _DAMON_REPORT_RING_H

#include <linux/cache.h>
#include <linux/damon.h>
#include <asm/local.h>
#include <asm/local64.h>

/* 80 ms of one CPU at 50,000 reports a second.  A power of two. */
#define DAMON_REPORT_RING_SIZE	4096

/* Why a sample did not get into the ring. */
enum damon_report_drop {
	DAMON_REPORT_LOST,
	DAMON_REPORT_UNUSABLE,
	DAMON_REPORT_UNMATCHED,
	NR_DAMON_REPORT_DROPS,
};

/*
 * Carries reports from one CPU to one kdamond.  That CPU writes all but @slots
 * and @tail.  A zeroed ring is valid, and loses every report until it has @slots.
 */
struct damon_report_ring {
	unsigned long head;	/* Reports published. */
	local_t nest;		/* Producers at work: more than one if one was interrupted. */
	local64_t nr_samples;	/* Samples offered, published or not. */
	local64_t nr_dropped[NR_DAMON_REPORT_DROPS];
	struct damon_access_report *slots;	/* Set once, by the consumer. */
	struct cpumask *bell;	/* Constant.  Unless NULL, a report sets @cpu in it. */
	int cpu;

	unsigned long tail ____cacheline_aligned_in_smp;	/* Reports consumed. */
	u64 nr_weighed;		/* Lost reports that the consumer has made up for. */
};

/* The producer's side of a ring at one instant. */
struct damon_report_snapshot {
	unsigned long head;
	u64 nr_samples;
	u64 nr_dropped[NR_DAMON_REPORT_DROPS];
};

/* Producer: any context, on the ring's CPU, with preemption off. */
void damon_report_access(struct damon_report_ring *ring, const struct damon_access_report *report);
void damon_report_drop(struct damon_report_ring *ring, enum damon_report_drop why);

/* Consumer: one task at a time. */
int damon_report_ring_alloc(struct damon_report_ring *ring, int node);
void damon_report_ring_free(struct damon_report_ring *ring);
void damon_report_ring_snapshot(struct damon_report_ring *ring, struct damon_report_snapshot *snap);

static inline unsigned long damon_report_ring_head(struct damon_report_ring *ring)
{
	/* (C) in report-ring.c, pairs with (B). */
	return smp_load_acquire(&ring->head);
}

static inline struct damon_access_report *
damon_report_ring_slot(struct damon_report_ring *ring, unsigned long pos)
{
	return &ring->slots[pos % DAMON_REPORT_RING_SIZE];
}

/* Hands the slots before @pos back to the producer. */
static inline void damon_report_ring_consume(struct damon_report_ring *ring, unsigned long pos)
{
	/* (D) in report-ring.c, pairs with (A). */
	smp_store_release(&ring->tail, pos);
}

#endif /* _DAMON_REPORT_RING_H */
