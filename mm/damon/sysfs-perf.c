// SPDX-License-Identifier: GPL-2.0
/*
 * DAMON sysfs Interface: the perf_events Directory
 */

#include <linux/slab.h>

#include "sysfs-common.h"
#include "sysfs-perf.h"

/* More than a context may have, so that its error file can name that limit. */
#define DAMON_SYSFS_MAX_PERF_DIRS	64

/*
 * Guards the values behind the files.  Unlike damon_sysfs_lock it is never held
 * for long, so reading and staging do not fail while a command runs.
 */
static DEFINE_MUTEX(damon_sysfs_perf_lock);

/* A perf_events/<N> directory.  @refused: @error is not kdamond's to replace. */
struct damon_sysfs_perf_event {
	struct kobject kobj;
	struct damon_perf_event_attr attr;
	struct damon_perf_event_stats stats;
	char error[DAMON_PERF_ERROR_LEN];
	bool refused;
};

/* The perf_events directory.  @events and @nr are under damon_sysfs_lock. */
struct damon_sysfs_perf {
	struct kobject kobj;
	struct damon_perf_attrs attrs;
	u64 overhead_bp;
	struct damon_sysfs_perf_event *events[DAMON_SYSFS_MAX_PERF_DIRS];
	unsigned int nr;
};

static_assert(offsetof(struct damon_sysfs_perf_event, kobj) == 0);
static_assert(offsetof(struct damon_sysfs_perf, kobj) == 0);

enum damon_sysfs_perf_format {
	DAMON_SYSFS_U32,
	DAMON_SYSFS_U64,
	DAMON_SYSFS_BIT,	/* a bool, shown as in perf_event_attr */
	DAMON_SYSFS_BOOL,
	DAMON_SYSFS_TEXT,
	DAMON_SYSFS_CPUS,
	DAMON_SYSFS_ADDRESS,
	DAMON_SYSFS_ACCESS,
};

/* A file that stands for the field at @offset in its directory's struct. */
struct damon_sysfs_perf_file {
	struct kobj_attribute attr;
	enum damon_sysfs_perf_format format;
	size_t offset;
};

static const char * const damon_sysfs_address_names[] = {
	[DAMON_PERF_ADDRESS_DATA] = "data",
	[DAMON_PERF_ADDRESS_CODE] = "code",
	[DAMON_PERF_ADDRESS_BRANCH] = "branch",
};

static const char * const damon_sysfs_access_names[] = {
	[DAMON_ACCESS_UNKNOWN] = "all",
	[DAMON_ACCESS_LOAD] = "loads",
	[DAMON_ACCESS_STORE] = "stores",
};

static ssize_t damon_sysfs_perf_show(struct kobject *kobj,
				     struct kobj_attribute *attr, char *buf)
{
	struct damon_sysfs_perf_file *file = container_of(attr, typeof(*file), attr);
	void *field = (void *)kobj + file->offset;

	guard(mutex)(&damon_sysfs_perf_lock);

	switch (file->format) {
	case DAMON_SYSFS_U32:
		return sysfs_emit(buf, "%u\n", *(u32 *)field);
	case DAMON_SYSFS_U64:
		return sysfs_emit(buf, "%llu\n", *(u64 *)field);
	case DAMON_SYSFS_BIT:
		return sysfs_emit(buf, "%d\n", *(bool *)field);
	case DAMON_SYSFS_BOOL:
		return sysfs_emit(buf, "%c\n", *(bool *)field ? 'Y' : 'N');
	case DAMON_SYSFS_TEXT:
		return *(char *)field ? sysfs_emit(buf, "%s\n", (char *)field) : 0;
	case DAMON_SYSFS_CPUS:
		return sysfs_emit(buf, "%*pbl\n", cpumask_pr_args((struct cpumask *)field));
	case DAMON_SYSFS_ADDRESS:
		return sysfs_emit(buf, "%s\n",
				  damon_sysfs_address_names[*(enum damon_perf_address *)field]);
	case DAMON_SYSFS_ACCESS:
		return sysfs_emit(buf, "%s\n",
				  damon_sysfs_access_names[*(enum damon_access_kind *)field]);
	}
	return -EINVAL;
}

static int damon_sysfs_parse_cpus(const char *buf, struct cpumask *cpus)
{
	cpumask_var_t parsed;
	int err;

	if (!zalloc_cpumask_var(&parsed, GFP_KERNEL))
		return -ENOMEM;
	err = cpulist_parse(buf, parsed);
	if (!err && !cpumask_subset(parsed, cpu_possible_mask))
		err = -ERANGE;
	if (!err)
		cpumask_copy(cpus, parsed);
	free_cpumask_var(parsed);
	return err;
}

/* Leaves @field as it was if @buf is bad. */
static int damon_sysfs_perf_parse(enum damon_sysfs_perf_format format,
				  const char *buf, void *field)
{
	int idx;

	switch (format) {
	case DAMON_SYSFS_U32:
		return kstrtou32(buf, 0, field);
	case DAMON_SYSFS_U64:
		return kstrtou64(buf, 0, field);
	case DAMON_SYSFS_BIT:
	case DAMON_SYSFS_BOOL:
		return kstrtobool(buf, field);
	case DAMON_SYSFS_CPUS:
		return damon_sysfs_parse_cpus(buf, field);
	case DAMON_SYSFS_ADDRESS:
		idx = sysfs_match_string(damon_sysfs_address_names, buf);
		if (idx >= 0)
			*(enum damon_perf_address *)field = idx;
		return min(idx, 0);
	case DAMON_SYSFS_ACCESS:
		idx = sysfs_match_string(damon_sysfs_access_names, buf);
		if (idx >= 0)
			*(enum damon_access_kind *)field = idx;
		return min(idx, 0);
	default:
		return -EINVAL;
	}
}

static ssize_t damon_sysfs_perf_store(struct kobject *kobj, struct kobj_attribute *attr,
				      const char *buf, size_t count)
{
	struct damon_sysfs_perf_file *file = container_of(attr, typeof(*file), attr);
	int err;

	guard(mutex)(&damon_sysfs_perf_lock);

	err = damon_sysfs_perf_parse(file->format, buf, (void *)kobj + file->offset);
	if (err)
		return err;
	return count;
}

#define DAMON_SYSFS_FILE(dir, file, perm, fmt, field)				\
	(&(&(struct damon_sysfs_perf_file) {					\
		.attr.attr = { .name = file, .mode = perm },			\
		.attr.show = damon_sysfs_perf_show,				\
		.attr.store = damon_sysfs_perf_store,				\
		.format = DAMON_SYSFS_##fmt,					\
		.offset = offsetof(struct dir, field),				\
	})->attr.attr)

#define DAMON_SYSFS_ATTR(name, fmt) \
	DAMON_SYSFS_FILE(damon_sysfs_perf_event, #name, 0600, fmt, attr.name)
#define DAMON_SYSFS_STAT(name) \
	DAMON_SYSFS_FILE(damon_sysfs_perf_event, #name, 0400, U64, stats.name)
#define DAMON_SYSFS_COUNT(name) \
	DAMON_SYSFS_FILE(damon_sysfs_perf_event, #name, 0400, U64, stats.reports.name)

static struct attribute *damon_sysfs_perf_event_attrs[] = {
	DAMON_SYSFS_ATTR(type, U32),
	DAMON_SYSFS_ATTR(config, U64),
	DAMON_SYSFS_ATTR(config1, U64),
	DAMON_SYSFS_ATTR(config2, U64),
	DAMON_SYSFS_ATTR(freq, BIT),
	DAMON_SYSFS_ATTR(sample_period, U64),
	DAMON_SYSFS_ATTR(sample_freq, U64),
	DAMON_SYSFS_ATTR(precise_ip, U32),
	DAMON_SYSFS_ATTR(exclude_kernel, BIT),
	DAMON_SYSFS_ATTR(exclude_hv, BIT),
	DAMON_SYSFS_ATTR(may_be_quiet, BOOL),
	DAMON_SYSFS_ATTR(address, ADDRESS),
	DAMON_SYSFS_ATTR(access, ACCESS),
	DAMON_SYSFS_ATTR(cpus, CPUS),
	DAMON_SYSFS_ATTR(page_size, BOOL),
	DAMON_SYSFS_FILE(damon_sysfs_perf_event, "error", 0400, TEXT, error),
	NULL,
};

static struct attribute *damon_sysfs_perf_stats_attrs[] = {
	DAMON_SYSFS_COUNT(nr_samples),
	DAMON_SYSFS_COUNT(nr_credited),
	DAMON_SYSFS_COUNT(nr_lost),
	DAMON_SYSFS_COUNT(nr_unusable),
	DAMON_SYSFS_COUNT(nr_unmatched),
	DAMON_SYSFS_COUNT(nr_base_page),
	DAMON_SYSFS_COUNT(nr_pmd_page),
	DAMON_SYSFS_COUNT(nr_pud_page),
	DAMON_SYSFS_COUNT(nr_other_page),
	DAMON_SYSFS_STAT(nr_cpus),
	DAMON_SYSFS_STAT(nr_throttled),
	DAMON_SYSFS_STAT(rate),
	NULL,
};

static const struct attribute_group damon_sysfs_perf_event_group = {
	.attrs = damon_sysfs_perf_event_attrs,
};

static const struct attribute_group damon_sysfs_perf_stats_group = {
	.name = "stats",
	.attrs = damon_sysfs_perf_stats_attrs,
};

static const struct attribute_group *damon_sysfs_perf_event_groups[] = {
	&damon_sysfs_perf_event_group,
	&damon_sysfs_perf_stats_group,
	NULL,
};

static void damon_sysfs_perf_event_release(struct kobject *kobj)
{
	kfree(container_of(kobj, struct damon_sysfs_perf_event, kobj));
}

static const struct kobj_type damon_sysfs_perf_event_ktype = {
	.release = damon_sysfs_perf_event_release,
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
	if (err) {
		kobject_put(&event->kobj);
		return err;
	}
	perf->events[perf->nr] = event;
	WRITE_ONCE(perf->nr, perf->nr + 1);
	return 0;
}

static ssize_t nr_perf_events_show(struct kobject *kobj,
				   struct kobj_attribute *attr, char *buf)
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

	if (err)
		return err;
	if (nr > DAMON_SYSFS_MAX_PERF_DIRS)
		return -EINVAL;

	if (!mutex_trylock(&damon_sysfs_lock))
		return -EBUSY;
	damon_sysfs_perf_rm_events(perf);
	while (!err && perf->nr < nr)
		err = damon_sysfs_perf_add_event(perf);
	if (err)
		damon_sysfs_perf_rm_events(perf);
	mutex_unlock(&damon_sysfs_lock);

	if (err)
		return err;
	return count;
}

static struct kobj_attribute damon_sysfs_perf_nr_attr = __ATTR_RW_MODE(nr_perf_events, 0600);

static struct attribute *damon_sysfs_perf_attrs[] = {
	&damon_sysfs_perf_nr_attr.attr,
	DAMON_SYSFS_FILE(damon_sysfs_perf, "check_page_tables", 0600, BOOL,
			 attrs.check_page_tables),
	DAMON_SYSFS_FILE(damon_sysfs_perf, "budget_bp", 0600, U32, attrs.budget_bp),
	DAMON_SYSFS_FILE(damon_sysfs_perf, "interrupt_ns", 0600, U32, attrs.interrupt_ns),
	DAMON_SYSFS_FILE(damon_sysfs_perf, "overhead_bp", 0400, U64, overhead_bp),
	NULL,
};
ATTRIBUTE_GROUPS(damon_sysfs_perf);

static void damon_sysfs_perf_release(struct kobject *kobj)
{
	kfree(container_of(kobj, struct damon_sysfs_perf, kobj));
}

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
	perf->attrs.interrupt_ns = DAMON_PERF_INTERRUPT_NS;
	err = kobject_init_and_add(&perf->kobj, &damon_sysfs_perf_ktype, parent,
				   "perf_events");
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
		damon_add_perf_event(ctx, event);
	}
	return 0;
}

/* Clears every error and count. */
void damon_sysfs_perf_reset(struct damon_sysfs_perf *perf)
{
	guard(mutex)(&damon_sysfs_perf_lock);

	perf->overhead_bp = 0;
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

/* Shows the stats and faults of the events that @ctx runs, or ran. */
void damon_sysfs_perf_update(struct damon_sysfs_perf *perf, struct damon_ctx *ctx)
{
	struct damon_perf_event *event;
	unsigned int i = 0;

	damon_update_perf_events_stats(ctx);

	guard(mutex)(&damon_sysfs_perf_lock);

	perf->overhead_bp = ctx->perf_overhead_bp;
	damon_for_each_perf_event(event, ctx) {
		struct damon_sysfs_perf_event *dir;

		/* The directories are staged, so there may be fewer. */
		if (i == perf->nr)
			break;
		dir = perf->events[i++];
		dir->stats = event->stats;
		if (!dir->refused)
			strscpy(dir->error, event->error);
	}
}

/* Shows new faults, and leaves the stats as the user last refreshed them. */
void damon_sysfs_perf_update_errors(struct damon_sysfs_perf *perf, struct damon_ctx *ctx)
{
	struct damon_perf_event *event;
	unsigned int i = 0;

	guard(mutex)(&damon_sysfs_perf_lock);

	damon_for_each_perf_event(event, ctx) {
		struct damon_sysfs_perf_event *dir;

		if (i == perf->nr)
			break;
		dir = perf->events[i++];
		/* A new fault matters more than an old refusal. */
		if (event->error[0])
			dir->refused = false;
		if (!dir->refused)
			strscpy(dir->error, event->error);
	}
}
