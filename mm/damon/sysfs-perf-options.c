// SPDX-License-Identifier: GPL-2.0
/* The files of a perf event's options. */

#include "sysfs-perf-options.h"

static const char * const damon_sysfs_accesses[] = { "all", "loads", "stores" };
static const char * const damon_sysfs_addresses[] = { "data", "code", "branch", "decoded" };

static struct damon_perf_event_attr *damon_sysfs_staged(struct kobject *kobj)
{
	return &container_of(kobj, struct damon_sysfs_perf_event, kobj)->attr;
}

static ssize_t access_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	guard(mutex)(&damon_sysfs_perf_lock);
	return sysfs_emit(buf, "%s\n", damon_sysfs_accesses[damon_sysfs_staged(kobj)->access]);
}

static ssize_t access_store(struct kobject *kobj, struct kobj_attribute *attr,
			    const char *buf, size_t count)
{
	int choice = sysfs_match_string(damon_sysfs_accesses, buf);

	if (choice < 0)
		return choice;
	guard(mutex)(&damon_sysfs_perf_lock);
	damon_sysfs_staged(kobj)->access = choice;
	return count;
}

static ssize_t address_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	guard(mutex)(&damon_sysfs_perf_lock);
	return sysfs_emit(buf, "%s\n", damon_sysfs_addresses[damon_sysfs_staged(kobj)->address]);
}

static ssize_t address_store(struct kobject *kobj, struct kobj_attribute *attr,
			     const char *buf, size_t count)
{
	int choice = sysfs_match_string(damon_sysfs_addresses, buf);

	if (choice < 0)
		return choice;
	guard(mutex)(&damon_sysfs_perf_lock);
	damon_sysfs_staged(kobj)->address = choice;
	return count;
}

static ssize_t cpus_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	guard(mutex)(&damon_sysfs_perf_lock);
	return sysfs_emit(buf, "%*pbl\n", cpumask_pr_args(&damon_sysfs_staged(kobj)->cpus));
}

static ssize_t cpus_store(struct kobject *kobj, struct kobj_attribute *attr,
			  const char *buf, size_t count)
{
	static struct cpumask cpus;
	int err;

	guard(mutex)(&damon_sysfs_perf_lock);

	err = cpulist_parse(buf, &cpus);
	if (err || !cpumask_subset(&cpus, cpu_possible_mask))
		return err ?: -ERANGE;
	cpumask_copy(&damon_sysfs_staged(kobj)->cpus, &cpus);
	return count;
}

static struct kobj_attribute damon_sysfs_access_attr = __ATTR_RW_MODE(access, 0600);
static struct kobj_attribute damon_sysfs_address_attr = __ATTR_RW_MODE(address, 0600);
static struct kobj_attribute damon_sysfs_cpus_attr = __ATTR_RW_MODE(cpus, 0600);

static struct attribute *damon_sysfs_perf_option_attrs[] = {
	&damon_sysfs_access_attr.attr,
	&damon_sysfs_address_attr.attr,
	&damon_sysfs_cpus_attr.attr,
	DAMON_SYSFS_ATTR(page_size, AS_BOOL),
	NULL,
};

static struct attribute *damon_sysfs_perf_page_attrs[] = {
	DAMON_SYSFS_COUNT(nr_base_page),
	DAMON_SYSFS_COUNT(nr_pmd_page),
	DAMON_SYSFS_COUNT(nr_pud_page),
	DAMON_SYSFS_COUNT(nr_other_page),
	NULL,
};

/* The files go with the directory. */
int damon_sysfs_perf_add_options(struct damon_sysfs_perf_event *event)
{
	static const struct attribute_group options = { .attrs = damon_sysfs_perf_option_attrs };
	static const struct attribute_group pages = {
		.name = "stats", .attrs = damon_sysfs_perf_page_attrs,
	};

	return sysfs_create_group(&event->kobj, &options) ?:
	       sysfs_merge_group(&event->kobj, &pages);
}
