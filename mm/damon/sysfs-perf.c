// SPDX-License-Identifier: GPL-2.0
/* The perf_events directory of the sysfs interface. */

#include <linux/slab.h>

#include "sysfs-common.h"
#include "sysfs-perf.h"
#include "sysfs-perf-cost.h"
#include "sysfs-perf-options.h"

/* Guards the values.  Unlike damon_sysfs_lock, no command holds it for long. */
DEFINE_MUTEX(damon_sysfs_perf_lock);

static_assert(!offsetof(struct damon_sysfs_perf_event, kobj) &&
	      !offsetof(struct damon_sysfs_perf, kobj));

ssize_t damon_sysfs_perf_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	struct damon_sysfs_perf_file *file = container_of(attr, typeof(*file), attr);
	void *field = (void *)kobj + file->offset;

	guard(mutex)(&damon_sysfs_perf_lock);

	switch (file->format) {
	case AS_U32:
		return sysfs_emit(buf, "%u\n", *(u32 *)field);
	case AS_U64:
		return sysfs_emit(buf, "%llu\n", *(u64 *)field);
	case AS_INT:
		return sysfs_emit(buf, "%d\n", *(int *)field);
	case AS_BIT:
		return sysfs_emit(buf, "%d\n", *(bool *)field);
	case AS_BOOL:
		return sysfs_emit(buf, "%c\n", *(bool *)field ? 'Y' : 'N');
	default:
		return *(char *)field ? sysfs_emit(buf, "%s\n", (char *)field) : 0;
	}
}

/* Leaves the field as it was if @buf is bad. */
ssize_t damon_sysfs_perf_store(struct kobject *kobj, struct kobj_attribute *attr,
			       const char *buf, size_t count)
{
	struct damon_sysfs_perf_file *file = container_of(attr, typeof(*file), attr);
	void *field = (void *)kobj + file->offset;

	guard(mutex)(&damon_sysfs_perf_lock);

	switch (file->format) {
	case AS_U32:
		return kstrtou32(buf, 0, field) ?: (ssize_t)count;
	case AS_U64:
		return kstrtou64(buf, 0, field) ?: (ssize_t)count;
	case AS_INT:
		return kstrtoint(buf, 0, field) ?: (ssize_t)count;
	default:
		return kstrtobool(buf, field) ?: (ssize_t)count;
	}
}

static struct attribute *damon_sysfs_perf_event_attrs[] = {
	DAMON_SYSFS_ATTR(type, AS_U32),
	DAMON_SYSFS_ATTR(config, AS_U64),
	DAMON_SYSFS_ATTR(config1, AS_U64),
	DAMON_SYSFS_ATTR(config2, AS_U64),
	DAMON_SYSFS_ATTR(freq, AS_BIT),
	DAMON_SYSFS_ATTR(sample_period, AS_U64),
	DAMON_SYSFS_ATTR(sample_freq, AS_U64),
	DAMON_SYSFS_ATTR(precise_ip, AS_U32),
	DAMON_SYSFS_ATTR(exclude_kernel, AS_BIT),
	DAMON_SYSFS_ATTR(exclude_hv, AS_BIT),
	DAMON_SYSFS_ATTR(may_be_quiet, AS_BOOL),
	DAMON_SYSFS_FILE(perf_event, "error", 0400, error, AS_TEXT),
	NULL,
};

static struct attribute *damon_sysfs_perf_stats_attrs[] = {
	DAMON_SYSFS_COUNT(nr_samples),
	DAMON_SYSFS_COUNT(nr_credited),
	DAMON_SYSFS_COUNT(nr_lost),
	DAMON_SYSFS_COUNT(nr_unusable),
	DAMON_SYSFS_COUNT(nr_unmatched),
	DAMON_SYSFS_FILE(perf_event, "nr_cpus", 0400, stats.nr_cpus, AS_U64),
	DAMON_SYSFS_FILE(perf_event, "nr_throttled", 0400, stats.nr_throttled, AS_U64),
	DAMON_SYSFS_FILE(perf_event, "rate", 0400, stats.rate, AS_U64),
	NULL,
};

static const struct attribute_group *damon_sysfs_perf_event_groups[] = {
	&(const struct attribute_group){ .attrs = damon_sysfs_perf_event_attrs },
	&(const struct attribute_group){ .name = "stats", .attrs = damon_sysfs_perf_stats_attrs },
	NULL,
};

static void damon_sysfs_perf_release(struct kobject *kobj)
{
	kfree(kobj);
}

static const struct kobj_type damon_sysfs_perf_event_ktype = {
	.release = damon_sysfs_perf_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = damon_sysfs_perf_event_groups,
};

static void damon_sysfs_perf_rm_events(struct damon_sysfs_perf *perf)
{
	for (unsigned int i = 0; i < perf->nr; i++) {
		kobject_del(&perf->events[i]->kobj);
		kobject_put(&perf->events[i]->kobj);
	}
	WRITE_ONCE(perf->nr, 0);
}

static int damon_sysfs_perf_add_event(struct damon_sysfs_perf *perf)
{
	struct damon_sysfs_perf_event *event = kzalloc_obj(*event);
	int err;

	if (!event)
		return -ENOMEM;
	err = kobject_init_and_add(&event->kobj, &damon_sysfs_perf_event_ktype,
				   &perf->kobj, "%u", perf->nr);
	err = err ?: damon_sysfs_perf_add_options(event);
	if (err) {
		kobject_put(&event->kobj);
		return err;
	}
	perf->events[perf->nr] = event;
	WRITE_ONCE(perf->nr, perf->nr + 1);
	return 0;
}

static ssize_t nr_perf_events_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	struct damon_sysfs_perf *perf = container_of(kobj, typeof(*perf), kobj);

	return sysfs_emit(buf, "%u\n", READ_ONCE(perf->nr));
}

static ssize_t nr_perf_events_store(struct kobject *kobj, struct kobj_attribute *attr,
				    const char *buf, size_t count)
{
	struct damon_sysfs_perf *perf = container_of(kobj, typeof(*perf), kobj);
	unsigned int nr;
	int err = kstrtouint(buf, 0, &nr);

	if (err || nr > DAMON_SYSFS_MAX_PERF_DIRS)
		return err ?: -EINVAL;
	if (!mutex_trylock(&damon_sysfs_lock))
		return -EBUSY;
	damon_sysfs_perf_rm_events(perf);
	while (!err && perf->nr < nr)
		err = damon_sysfs_perf_add_event(perf);
	if (err)
		damon_sysfs_perf_rm_events(perf);
	mutex_unlock(&damon_sysfs_lock);
	return err ?: (ssize_t)count;
}

static struct kobj_attribute damon_sysfs_perf_nr_attr = __ATTR_RW_MODE(nr_perf_events, 0600);

static struct attribute *damon_sysfs_perf_attrs[] = {
	&damon_sysfs_perf_nr_attr.attr,
	DAMON_SYSFS_FILE(perf, "check_page_tables", 0600, attrs.check_page_tables, AS_BOOL),
	NULL,
};
ATTRIBUTE_GROUPS(damon_sysfs_perf);

static const struct kobj_type damon_sysfs_perf_ktype = {
	.release = damon_sysfs_perf_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = damon_sysfs_perf_groups,
};

struct damon_sysfs_perf *damon_sysfs_perf_add_dir(struct kobject *parent)
{
	struct damon_sysfs_perf *perf = kzalloc_obj(*perf);
	int err;

	if (!perf)
		return ERR_PTR(-ENOMEM);
	err = kobject_init_and_add(&perf->kobj, &damon_sysfs_perf_ktype, parent, "perf_events");
	err = err ?: damon_sysfs_perf_add_cost(perf);
	if (err) {
		kobject_put(&perf->kobj);
		return ERR_PTR(err);
	}
	return perf;
}

void damon_sysfs_perf_rm_dir(struct damon_sysfs_perf *perf)
{
	damon_sysfs_perf_rm_events(perf);
	kobject_del(&perf->kobj);
	kobject_put(&perf->kobj);
}

/* Adds the staged events to @ctx. */
int damon_sysfs_perf_apply(struct damon_sysfs_perf *perf, struct damon_ctx *ctx)
{
	guard(mutex)(&damon_sysfs_perf_lock);

	ctx->perf_attrs = perf->attrs;
	for (unsigned int i = 0; i < perf->nr; i++) {
		struct damon_perf_event *event = damon_new_perf_event();

		if (!event)
			return -ENOMEM;
		event->attr = perf->events[i]->attr;
		damon_sysfs_perf_follow_goal(&event->attr, &perf->attrs);
		damon_add_perf_event(ctx, event);
	}
	return 0;
}

/* Clears every error and count. */
void damon_sysfs_perf_reset(struct damon_sysfs_perf *perf)
{
	guard(mutex)(&damon_sysfs_perf_lock);

	memset(&perf->cost, 0, sizeof(perf->cost));
	for (unsigned int i = 0; i < perf->nr; i++) {
		perf->events[i]->stats = (struct damon_perf_event_stats){};
		perf->events[i]->error[0] = '\0';
		perf->events[i]->refused = false;
	}
}

/* Shows which events of @ctx, which was built from @perf, were refused. */
void damon_sysfs_perf_set_refusals(struct damon_sysfs_perf *perf, struct damon_ctx *ctx)
{
	struct damon_perf_event *event;
	unsigned int i = 0;

	guard(mutex)(&damon_sysfs_perf_lock);

	damon_for_each_perf_event(event, ctx) {
		struct damon_sysfs_perf_event *dir = perf->events[i++];

		if (dir->refused || event->error[0])
			strscpy(dir->error, event->error);
		dir->refused = event->error[0];
	}
}

/* Shows the faults of the events that @ctx runs, or ran, and maybe their stats. */
void damon_sysfs_perf_update(struct damon_sysfs_perf *perf, struct damon_ctx *ctx, bool stats)
{
	struct damon_perf_event *event;
	unsigned int i = 0;

	if (stats)
		damon_update_perf_events_stats(ctx);

	guard(mutex)(&damon_sysfs_perf_lock);

	damon_sysfs_perf_update_cost(perf, ctx, stats);
	damon_for_each_perf_event(event, ctx) {
		struct damon_sysfs_perf_event *dir;

		/* The directories are staged, so there may be fewer. */
		if (i == perf->nr)
			break;
		dir = perf->events[i++];
		if (stats)
			dir->stats = event->stats;
		else if (event->error[0])
			dir->refused = false;	/* A new fault matters more. */
		if (!dir->refused)
			strscpy(dir->error, event->error);
	}
}
