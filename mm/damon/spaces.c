// SPDX-License-Identifier: GPL-2.0
/* The targets' address spaces.  The key is the mm, which threads share and exec replaces. */

#include <linux/bsearch.h>
#include <linux/pid.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/sort.h>

#include "spaces.h"

/* Returns the mm that @t has now, to be compared, or pinned if @grab. */
static struct mm_struct *damon_target_mm(struct damon_ctx *ctx, struct damon_target *t, bool grab)
{
	struct task_struct *task;

	guard(rcu)();
	task = damon_target_has_pid(ctx) ? pid_task(t->pid, PIDTYPE_PID) : NULL;
	/* A kernel thread only borrows its mm. */
	if (!task || task->flags & PF_KTHREAD)
		return NULL;

	guard(task_lock)(task);
	if (grab && task->mm)
		mmgrab(task->mm);
	return task->mm;
}

static int damon_space_cmp(const void *a, const void *b)
{
	const struct damon_space *l = a, *r = b;

	return cmp_int(l->mm, r->mm) ?: cmp_int(l->target, r->target);
}

bool damon_spaces_has(const struct damon_spaces *spaces, struct mm_struct *mm,
		      struct damon_target *t)
{
	return bsearch(&(struct damon_space){ mm, t }, spaces->space, spaces->nr,
		       sizeof(*spaces->space), damon_space_cmp);
}

/* Returns false once a target came or went.  For an exec or exit, 32 are looked at each time. */
bool damon_spaces_current(struct damon_spaces *spaces, struct damon_ctx *ctx)
{
	unsigned int i = 0, turn = spaces->turn++ % (spaces->nr / 32 + 1);
	struct damon_target *t;

	damon_for_each_target(t, ctx) {
		if (i == spaces->nr || spaces->space[i].listed != t ||
		    (i++ / 32 == turn &&
		     !damon_spaces_has(spaces, damon_target_mm(ctx, t, false), t)))
			return false;
	}
	return i == spaces->nr;
}

struct damon_spaces *damon_spaces_new(struct damon_ctx *ctx)
{
	unsigned int nr = list_count_nodes(&ctx->adaptive_targets);
	struct damon_spaces *spaces = kzalloc_flex(*spaces, space, nr);
	struct damon_target *t;
	unsigned int i = 0;

	if (!spaces)
		return NULL;
	spaces->nr = nr;
	damon_for_each_target(t, ctx)
		spaces->space[i++] = (struct damon_space){ damon_target_mm(ctx, t, true), t };
	sort(spaces->space, nr, sizeof(*spaces->space), damon_space_cmp, NULL);
	list_for_each_entry_reverse(t, &ctx->adaptive_targets, list)
		spaces->space[--i].listed = t;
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
