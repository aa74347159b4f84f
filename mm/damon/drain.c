// SPDX-License-Identifier: GPL-2.0
/*
 * DAMON Access Report Drain
 *
 * Takes reports from a ring and credits each to the targets whose address
 * space it names.  Everything here runs in kdamond.
 */

#include <linux/pgtable.h>
#include <linux/pid.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/sort.h>

#include "drain.h"
#include "heat.h"

/* Returns the mm that @t has now, to be compared, or pinned if @grab. */
static struct mm_struct *damon_target_mm(struct damon_ctx *ctx,
					 struct damon_target *t, bool grab)
{
	struct task_struct *task;

	if (!damon_target_has_pid(ctx))
		return NULL;

	guard(rcu)();
	task = pid_task(t->pid, PIDTYPE_PID);
	/* A kernel thread only borrows its mm. */
	if (!task || task->flags & PF_KTHREAD)
		return NULL;

	guard(task_lock)(task);
	if (grab && task->mm)
		mmgrab(task->mm);
	return task->mm;
}

static bool damon_spaces_has(const struct damon_spaces *spaces,
			     struct mm_struct *mm, struct damon_target *t)
{
	for (unsigned int i = damon_spaces_find(spaces, mm);
	     i < spaces->nr && spaces->space[i].mm == mm; i++) {
		if (spaces->space[i].target == t)
			return true;
	}
	return false;
}

/* Returns false once a target was added or removed, has exec'd or exited. */
bool damon_spaces_current(const struct damon_spaces *spaces,
			  struct damon_ctx *ctx)
{
	struct damon_target *t;
	unsigned int nr = 0;

	damon_for_each_target(t, ctx) {
		if (!damon_spaces_has(spaces, damon_target_mm(ctx, t, false), t))
			return false;
		nr++;
	}
	return nr == spaces->nr;
}

static int damon_space_cmp(const void *a, const void *b)
{
	const struct damon_space *l = a, *r = b;

	return cmp_int(l->mm, r->mm);
}

/*
 * Returns the table that follows @old, which may be NULL.  A target that is in
 * another address space than @old says loses its history.
 */
struct damon_spaces *damon_spaces_new(struct damon_ctx *ctx,
				      const struct damon_spaces *old)
{
	unsigned int nr = list_count_nodes(&ctx->adaptive_targets);
	struct damon_spaces *spaces;
	struct damon_space *space;
	struct damon_target *t;

	spaces = kzalloc_flex(*spaces, space, nr);
	if (!spaces)
		return NULL;
	spaces->nr = nr;

	space = spaces->space;
	damon_for_each_target(t, ctx) {
		space->mm = damon_target_mm(ctx, t, true);
		space->target = t;
		if (!old || !damon_spaces_has(old, space->mm, t))
			damon_heat_free_target(t);
		space++;
	}
	sort(spaces->space, nr, sizeof(*space), damon_space_cmp, NULL);
	return spaces;
}

void damon_spaces_free(struct damon_spaces *spaces)
{
	if (!spaces)
		return;
	/* Producers only compare the pointers, so these need not wait. */
	for (unsigned int i = 0; i < spaces->nr; i++) {
		if (spaces->space[i].mm)
			mmdrop(spaces->space[i].mm);
	}
	kfree_rcu(spaces, rcu);
}

/* Returns 0 if any target took @report, else -ENOMEM if one would have. */
static int damon_drain_report(struct damon_ctx *ctx,
			      const struct damon_spaces *spaces,
			      const struct damon_access_report *report)
{
	bool physical = !damon_target_has_pid(ctx);
	u64 addr = report->addr;
	int ret = -ERANGE;

	/* A report of the other kind is from before a change of operations. */
	if (physical != !report->mm)
		return ret;
	if (physical && ctx->addr_unit > 1)
		addr = div64_ul(addr, ctx->addr_unit);
	if (overflows_type(addr, unsigned long))
		return ret;

	for (unsigned int i = damon_spaces_find(spaces, report->mm);
	     i < spaces->nr && spaces->space[i].mm == report->mm; i++) {
		int err = damon_heat_add(ctx, spaces->space[i].target, addr,
					 report->period);

		if (ret && err != -ERANGE)
			ret = err;
	}
	return ret;
}

static void damon_count_page_size(struct damon_report_stats *stats,
				  unsigned int shift)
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

/**
 * damon_drain_ring() - Consume a ring's reports.
 * @ctx:	The context to credit.
 * @spaces:	Its address spaces, or NULL to discard the reports as lost.
 * @ring:	The ring.
 * @head:	Where to stop, so that a busy producer cannot hold kdamond here.
 * @stats:	Each report's outcome is added here.
 */
void damon_drain_ring(struct damon_ctx *ctx, const struct damon_spaces *spaces,
		      struct damon_report_ring *ring, unsigned long head,
		      struct damon_report_stats *stats)
{
	if (ring->tail == head)
		return;

	for (unsigned long pos = ring->tail; pos != head; pos++) {
		const struct damon_access_report *report =
			damon_report_ring_slot(ring, pos);
		int err = spaces ? damon_drain_report(ctx, spaces, report) : -ENOMEM;

		if (err == -ENOMEM)
			stats->nr_lost++;
		else if (err)
			stats->nr_unmatched++;
		else
			stats->nr_credited++;
		if (!err && report->size_shift)
			damon_count_page_size(stats, report->size_shift);
	}
	damon_report_ring_consume(ring, head);
	cond_resched();
}
