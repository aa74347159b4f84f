// SPDX-License-Identifier: GPL-2.0
/*
 * The address spaces of a context's targets.
 *
 * The key is the mm, which threads and CLONE_VM share and exec replaces.
 */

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

bool damon_spaces_has(const struct damon_spaces *spaces, struct mm_struct *mm,
		      struct damon_target *t)
{
	for (unsigned int i = damon_spaces_find(spaces, mm);
	     i < spaces->nr && spaces->space[i].mm == mm; i++) {
		if (spaces->space[i].target == t)
			return true;
	}
	return false;
}

/* Returns false once a target was added or removed, has exec'd or exited. */
bool damon_spaces_current(const struct damon_spaces *spaces, struct damon_ctx *ctx)
{
	struct damon_target *t;

	damon_for_each_target(t, ctx) {
		if (!damon_spaces_has(spaces, damon_target_mm(ctx, t, false), t))
			return false;
	}
	return list_count_nodes(&ctx->adaptive_targets) == spaces->nr;
}

static int damon_space_cmp(const void *a, const void *b)
{
	const struct damon_space *l = a, *r = b;

	return cmp_int(l->mm, r->mm);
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
