// SPDX-License-Identifier: GPL-2.0
/*
 * DAMON Access Report Rings
 *
 *	producer (NMI, IRQ or task)		consumer (kdamond)
 *
 *	load-acquire tail	(A)		load-acquire head	(C)
 *	write the slot				read the slots
 *	store-release head	(B)		store-release tail	(D)
 *
 * (B) pairs with (C), so that a slot is read only after it is written.  (D)
 * pairs with (A), so that it is overwritten only after it is read.
 */

#include <linux/slab.h>

#include "backlog.h"
#include "report-ring.h"

/* Returns false if this producer has interrupted another. */
static bool damon_report_begin(struct damon_report_ring *ring)
{
	bool alone = local_inc_return(&ring->nest) == 1;

	/* (E), pairs with (H): a counted sample is seen to be in progress. */
	smp_wmb();
	local64_inc(&ring->nr_samples);
	/* (F), pairs with (J): no outcome is seen before its sample. */
	smp_wmb();
	return alone;
}

static void damon_report_end(struct damon_report_ring *ring)
{
	/* (G), pairs with (I): a finished sample's outcome is seen. */
	smp_wmb();
	local_dec(&ring->nest);
}

static bool damon_report_publish(struct damon_report_ring *ring,
				 const struct damon_access_report *report)
{
	unsigned long head = ring->head;
	/* Pairs with the release in damon_report_ring_alloc(). */
	struct damon_access_report *slots = smp_load_acquire(&ring->slots);
	/* (A), pairs with (D). */
	unsigned long tail = smp_load_acquire(&ring->tail);

	if (!slots || head - tail >= DAMON_REPORT_RING_SIZE)
		return false;
	slots[head % DAMON_REPORT_RING_SIZE] = *report;
	/* (B), pairs with (C). */
	smp_store_release(&ring->head, head + 1);
	damon_backlog_ring(ring);
	return true;
}

/*
 * Tells a kdamond about one access.  The report is counted as lost if the ring is
 * full, or if we have interrupted another producer, which may be filling the slot.
 */
void damon_report_access(struct damon_report_ring *ring, const struct damon_access_report *report)
{
	if (!damon_report_begin(ring) || !damon_report_publish(ring, report))
		local64_inc(&ring->nr_dropped[DAMON_REPORT_LOST]);
	damon_report_end(ring);
}

/* Counts a sample that makes no report. */
void damon_report_drop(struct damon_report_ring *ring, enum damon_report_drop why)
{
	damon_report_begin(ring);
	local64_inc(&ring->nr_dropped[why]);
	damon_report_end(ring);
}

/* Reads the counts between two samples, where they add up. */
void damon_report_ring_snapshot(struct damon_report_ring *ring, struct damon_report_snapshot *snap)
{
	for (;; cpu_relax()) {
		snap->nr_samples = local64_read(&ring->nr_samples);
		/* (H), pairs with (E). */
		smp_rmb();
		if (local_read(&ring->nest))
			continue;
		/* (I), pairs with (G). */
		smp_rmb();
		snap->head = damon_report_ring_head(ring);
		for (int i = 0; i < NR_DAMON_REPORT_DROPS; i++)
			snap->nr_dropped[i] = local64_read(&ring->nr_dropped[i]);
		/* (J), pairs with (F). */
		smp_rmb();
		if (snap->nr_samples == local64_read(&ring->nr_samples))
			return;
	}
}

/* Gives @ring its slots, unless it has them.  The producer may be running. */
int damon_report_ring_alloc(struct damon_report_ring *ring, int node)
{
	struct damon_access_report *slots;

	if (ring->slots)
		return 0;
	slots = kvmalloc_node(DAMON_REPORT_RING_SIZE * sizeof(*slots), GFP_KERNEL, node);
	if (!slots)
		return -ENOMEM;
	/* Pairs with the acquire in damon_report_publish(). */
	smp_store_release(&ring->slots, slots);
	return 0;
}

/* The producer must be gone. */
void damon_report_ring_free(struct damon_report_ring *ring)
{
	kvfree(ring->slots);
}
