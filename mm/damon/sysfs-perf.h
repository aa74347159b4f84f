/* SPDX-License-Identifier: GPL-2.0 */
/* The perf_events directory of the sysfs interface. */

#ifndef _DAMON_SYSFS_PERF_H
#define _DAMON_SYSFS_PERF_H

#include <linux/damon.h>
#include <linux/kobject.h>

/* A perf_events/<N> directory.  @refused: @error is not kdamond's to replace. */
struct damon_sysfs_perf_event {
	struct kobject kobj;
	struct damon_perf_event_attr attr;
	struct damon_perf_event_stats stats;
	char error[DAMON_PERF_ERROR_LEN];
	bool refused;
};

/* More than a context may have, so that its error file can name that limit. */
#define DAMON_SYSFS_MAX_PERF_DIRS	64

/* The perf_events directory.  @events and @nr are under damon_sysfs_lock. */
struct damon_sysfs_perf {
	struct kobject kobj;
	struct damon_perf_attrs attrs;
	struct_group(cost, u64 overhead_bp, heat_bytes; struct damon_perf_rates rates;);
	struct damon_sysfs_perf_event *events[DAMON_SYSFS_MAX_PERF_DIRS];
	unsigned int nr;
};

/* A file for the field at @offset in its directory's struct.  A BIT is a bool, shown as 0 or 1. */
struct damon_sysfs_perf_file {
	struct kobj_attribute attr;
	enum { AS_U32, AS_U64, AS_INT, AS_BIT, AS_BOOL, AS_TEXT } format;
	size_t offset;
};

#define DAMON_SYSFS_FILE(dir, file, perm, field, as)						\
	(&(&(struct damon_sysfs_perf_file) {							\
		.attr.attr = { .name = file, .mode = perm },					\
		.attr.show = damon_sysfs_perf_show, .attr.store = damon_sysfs_perf_store,	\
		.offset = offsetof(struct damon_sysfs_##dir, field), .format = as,		\
	})->attr.attr)

#define DAMON_SYSFS_ATTR(n, as) DAMON_SYSFS_FILE(perf_event, #n, 0600, attr.n, as)
#define DAMON_SYSFS_COUNT(n) DAMON_SYSFS_FILE(perf_event, #n, 0400, stats.reports.n, AS_U64)

#ifdef CONFIG_DAMON_PERF

ssize_t damon_sysfs_perf_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf);
ssize_t damon_sysfs_perf_store(struct kobject *kobj, struct kobj_attribute *attr,
			       const char *buf, size_t count);
extern struct mutex damon_sysfs_perf_lock;

/* All under damon_sysfs_lock. */
struct damon_sysfs_perf *damon_sysfs_perf_add_dir(struct kobject *parent);
void damon_sysfs_perf_rm_dir(struct damon_sysfs_perf *perf);
int damon_sysfs_perf_apply(struct damon_sysfs_perf *perf, struct damon_ctx *ctx);
void damon_sysfs_perf_reset(struct damon_sysfs_perf *perf);
void damon_sysfs_perf_set_refusals(struct damon_sysfs_perf *perf, struct damon_ctx *ctx);
void damon_sysfs_perf_update(struct damon_sysfs_perf *perf, struct damon_ctx *ctx, bool stats);

#else

static inline struct damon_sysfs_perf *damon_sysfs_perf_add_dir(struct kobject *k) { return NULL; }
static inline void damon_sysfs_perf_rm_dir(struct damon_sysfs_perf *perf) {}
static inline int damon_sysfs_perf_apply(struct damon_sysfs_perf *perf,
					 struct damon_ctx *ctx) { return 0; }
static inline void damon_sysfs_perf_reset(struct damon_sysfs_perf *perf) {}
static inline void damon_sysfs_perf_set_refusals(struct damon_sysfs_perf *perf,
						 struct damon_ctx *ctx) {}
static inline void damon_sysfs_perf_update(struct damon_sysfs_perf *perf, struct damon_ctx *ctx,
					   bool stats) {}

#endif /* CONFIG_DAMON_PERF */

#endif /* _DAMON_SYSFS_PERF_H */
