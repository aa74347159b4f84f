// SPDX-License-Identifier: GPL-2.0
/*
 * Taking a ranking.  The ranges stay in address order: the rings are not
 * drained meanwhile, so sorting is left to the reader.
 */

#include <linux/pid.h>
#include <linux/sched.h>
#include <linux/slab.h>

#include "array.h"
#include "heat/heat.h"
#include "ranking.h"

struct damon_ranking_walk {
	struct damon_ranking *ranking;
	u64 addr_unit;
};

int damon_ranking_add(struct damon_ranking *ranking, union damon_ranking_row row)
{
	void *rows = damon_array_grow(ranking->rows, ranking->nr, &ranking->capacity,
				      sizeof(*ranking->rows));

	if (!rows)
		return -ENOMEM;
	ranking->rows = rows;
	ranking->rows[ranking->nr++] = row;
	if (!(ranking->nr % 1024))
		cond_resched();
	return 0;
}

static int damon_ranking_add_range(const struct damon_heat_range *range, void *data)
{
	struct damon_ranking_walk *walk = data;

	return damon_ranking_add(walk->ranking, (union damon_ranking_row){ .range = {
		.start = range->start * walk->addr_unit,
		.end = range->end * walk->addr_unit,
		.rate = range->rate,
		.nr_samples = range->nr_samples,
	} });
}

static int damon_ranking_add_target(struct damon_ranking *ranking, struct damon_ctx *ctx,
				    struct damon_target *t, struct pid_namespace *ns)
{
	bool virtual = damon_target_has_pid(ctx);
	struct damon_ranking_walk walk = { ranking, virtual ? 1 : ctx->addr_unit };
	union damon_ranking_row row = { .target.pid = virtual ? pid_nr_ns(t->pid, ns) : 0 };
	size_t first = ranking->nr;
	struct damon_region *r;
	int err;

	damon_for_each_region(r, t)
		row.target.bytes += damon_sz_region(r) * walk.addr_unit;
	err = damon_ranking_add(ranking, row) ?:
	      damon_heat_walk(ctx, t, damon_ranking_add_range, &walk);
	if (err)
		return err;
	ranking->rows[first].target.nr_ranges = ranking->nr - first - 1;
	ranking->rows[0].header.nr_targets++;
	return 0;
}

/**
 * damon_ranking_take() - Copy the heat of a context.
 * @ranking:	An empty ranking.  It is empty again after a failure.
 * @ctx:	The context.
 * @ns:		The namespace to give the targets' pids in.
 *
 * Context: The kdamond of @ctx.
 * Return: 0, -ENODATA if @ctx samples no event, or -ENOMEM.
 */
int damon_ranking_take(struct damon_ranking *ranking, struct damon_ctx *ctx,
		       struct pid_namespace *ns)
{
	struct damon_target *t;
	int err;

	if (!ctx->heat)
		return -ENODATA;
	err = damon_ranking_add(ranking, (union damon_ranking_row){ .header = {
		.version = DAMON_RANKING_VERSION,
		.rate_shift = DAMON_HEAT_RATE_SHIFT,
	} });
	damon_for_each_target(t, ctx)
		err = err ?: damon_ranking_add_target(ranking, ctx, t, ns);
	if (err)
		damon_ranking_free(ranking);
	return err;
}

void damon_ranking_free(struct damon_ranking *ranking)
{
	kvfree(ranking->rows);
	*ranking = (struct damon_ranking){};
}
