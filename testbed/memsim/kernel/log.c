// SPDX-License-Identifier: GPL-2.0
/* A copy of the delivered samples, so that other methods can be fed the same. */

#include <linux/sched.h>
#include <linux/vmalloc.h>

#include "log.h"

#define MAX_RECORDS	(16 << 20)

struct record {
	u64 addr;
	u64 phys;
	u32 period;
	u32 pid;
};

struct log {
	u64 size;
	atomic64_t used;	/* goes on past @size, which shows the loss */
	struct record records[];
};

static DEFINE_MUTEX(lock);
static struct log __rcu *the_log;

/* In the sampling interrupt. */
void memsim_log(const struct memsim_access *access, u64 period)
{
	struct log *log = rcu_dereference_sched(the_log);
	u64 i;

	if (!log)
		return;
	i = atomic64_fetch_inc(&log->used);
	if (i < log->size)
		log->records[i] = (struct record){
			access->addr, access->phys, min(period, U32_MAX), current->tgid,
		};
}

static struct log *locked_log(void)
{
	return rcu_dereference_protected(the_log, lockdep_is_held(&lock));
}

u64 memsim_nr_logged(void)
{
	guard(mutex)(&lock);
	return locked_log() ? atomic64_read(&locked_log()->used) : 0;
}

static int size_set(void *unused, u64 size)
{
	struct log *log = NULL;

	if (size > MAX_RECORDS)
		return -EINVAL;
	if (size) {
		log = vzalloc(struct_size(log, records, size));
		if (!log)
			return -ENOMEM;
		log->size = size;
	}

	guard(mutex)(&lock);
	kvfree_rcu_mightsleep(rcu_replace_pointer(the_log, log, lockdep_is_held(&lock)));
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(size_fops, NULL, size_set, "%llu\n");

static ssize_t log_read(struct file *file, char __user *user, size_t size, loff_t *pos)
{
	struct log *log;

	guard(mutex)(&lock);
	log = locked_log();
	if (!log)
		return 0;
	return simple_read_from_buffer(user, size, pos, log->records, sizeof(struct record) *
				       min_t(u64, atomic64_read(&log->used), log->size));
}

static const struct debugfs_short_fops log_fops = { .read = log_read };

void __init memsim_init_log(struct dentry *dir)
{
	debugfs_create_file_unsafe("log_size", 0200, dir, NULL, &size_fops);
	debugfs_create_file("log", 0400, dir, NULL, &log_fops);
}
