// SPDX-License-Identifier: GPL-2.0
/*
 * The rankings directory of the sysfs interface.
 *
 * It lies beside kdamonds/, since tools read every file under that as text.
 * Each ranking is a new file that never changes.  So a reader takes no lock,
 * and one that is overtaken by an update gets an error, not a mix of the two.
 */

#include <linux/capability.h>
#include <linux/pid_namespace.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>

#include "ranking.h"
#include "sysfs-common.h"
#include "sysfs-ranking.h"

struct damon_sysfs_ranking {
	const struct bin_attribute attr;
	struct damon_ranking ranking;
};

struct damon_sysfs_ranking_request {
	struct damon_ranking ranking;
	struct damon_ctx *ctx;
	struct pid_namespace *ns;
};

static struct kobject *damon_sysfs_rankings;

int damon_sysfs_rankings_add_dir(struct kobject *parent)
{
	damon_sysfs_rankings = kobject_create_and_add("rankings", parent);
	return damon_sysfs_rankings ? 0 : -ENOMEM;
}

/* sysfs keeps @off and @count within the file's size. */
static ssize_t damon_sysfs_ranking_read(struct file *file, struct kobject *kobj,
					const struct bin_attribute *attr, char *buf, loff_t off,
					size_t count)
{
	/* As for pagemap: these are physical addresses, or another process's. */
	if (!file_ns_capable(file, &init_user_ns, CAP_SYS_ADMIN))
		return -EPERM;
	memcpy(buf, attr->private + off, count);
	return count;
}

static int damon_sysfs_ranking_take(void *data)
{
	struct damon_sysfs_ranking_request *request = data;

	return damon_ranking_take(&request->ranking, request->ctx, request->ns);
}

static void damon_sysfs_ranking_free(struct damon_sysfs_ranking *file)
{
	damon_ranking_free(&file->ranking);
	kfree(file);
}

int damon_sysfs_ranking_clear(struct damon_sysfs_ranking **slot)
{
	lockdep_assert_held(&damon_sysfs_lock);

	if (*slot) {
		/* This waits for the reads that are under way. */
		sysfs_remove_bin_file(damon_sysfs_rankings, &(*slot)->attr);
		damon_sysfs_ranking_free(*slot);
		*slot = NULL;
	}
	return 0;
}

/* The file takes @ranking over, unless there is no memory for it. */
static struct damon_sysfs_ranking *damon_sysfs_ranking_new(const char *name,
							   const struct damon_ranking *ranking)
{
	struct attribute attr = { .name = name, .mode = 0400 };

	sysfs_attr_init(&attr);
	return kmemdup((&(struct damon_sysfs_ranking){
		.attr = {
			.attr = attr,
			.size = ranking->nr * sizeof(*ranking->rows),
			.private = ranking->rows,
			.read = damon_sysfs_ranking_read,
		},
		.ranking = *ranking,
	}), sizeof(struct damon_sysfs_ranking), GFP_KERNEL);
}

/* @name must last until the ranking is cleared.  If none can be taken, the old one stays. */
int damon_sysfs_ranking_update(struct damon_sysfs_ranking **slot, const char *name,
			       struct damon_ctx *ctx)
{
	struct damon_sysfs_ranking_request request = {
		.ctx = ctx,
		.ns = task_active_pid_ns(current),
	};
	struct damon_call_control control = { .fn = damon_sysfs_ranking_take, .data = &request };
	struct damon_sysfs_ranking *file;
	int err;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (!ctx)
		return -EINVAL;
	err = damon_call(ctx, &control) ?: control.return_code;
	err = err ?: damon_ranking_confine(&request.ranking, ctx);
	file = err ? NULL : damon_sysfs_ranking_new(name, &request.ranking);
	if (!file) {
		damon_ranking_free(&request.ranking);
		return err ?: -ENOMEM;
	}
	damon_sysfs_ranking_clear(slot);
	err = sysfs_create_bin_file(damon_sysfs_rankings, &file->attr);
	if (err)
		damon_sysfs_ranking_free(file);
	else
		*slot = file;
	return err;
}
