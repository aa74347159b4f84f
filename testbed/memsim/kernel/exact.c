// SPDX-License-Identifier: GPL-2.0
/* The debugfs files for the plugin's exact access counts. */

#include <linux/memblock.h>
#include <linux/seq_file.h>
#include <trace/events/sched.h>

#include "device.h"
#include "exact.h"

static DEFINE_MUTEX(lock);
static bool counting;
static u32 exact_pid;

static void memsim_follow(struct task_struct *task)
{
	struct memsim_cpu *regs = this_cpu_read(memsim_cpu_state.regs);

	if (regs)
		regs->count_virt = task->tgid == READ_ONCE(exact_pid);
}

static void memsim_follow_current(void *unused)
{
	memsim_follow(current);
}

static void memsim_sched_switch(void *unused, bool preempt, struct task_struct *prev,
				struct task_struct *next, unsigned int prev_state)
{
	memsim_follow(next);
}

static int exact_get(void *unused, u64 *value)
{
	*value = READ_ONCE(counting);
	return 0;
}

static int exact_set(void *unused, u64 value)
{
	guard(mutex)(&lock);
	if (value && !counting) {
		int err = register_trace_sched_switch(memsim_sched_switch, NULL);

		if (err)
			return err;
		on_each_cpu(memsim_follow_current, NULL, true);
		memsim_get_feature(MEMSIM_EXACT);
	} else if (!value && counting) {
		memsim_put_feature(MEMSIM_EXACT);
		unregister_trace_sched_switch(memsim_sched_switch, NULL);
	}
	WRITE_ONCE(counting, value);
	return 0;
}

DEFINE_DEBUGFS_ATTRIBUTE(exact_fops, exact_get, exact_set, "%llu\n");

/* Writes only what is set: under emulation, reading is the cheaper. */
static void clear_words(u64 *words, size_t nr)
{
	for (size_t i = 0; i < nr; i++)
		if (words[i])
			words[i] = 0;
}

/* No access lies above the last page of RAM. */
static unsigned long nr_phys_pages(void)
{
	return min(max_pfn, MEMSIM_PHYS_PAGES);
}

static int reset_set(void *unused, u64 value)
{
	clear_words(memsim_regs->phys, nr_phys_pages());
	clear_words(&memsim_regs->virt[0].key, 2 * MEMSIM_VIRT_SLOTS);
	memsim_regs->exact_missed = 0;
	return 0;
}

DEFINE_DEBUGFS_ATTRIBUTE(reset_fops, NULL, reset_set, "%llu\n");

/* The position is an index into the table; the element is its count. */
static void *phys_start(struct seq_file *file, loff_t *pos)
{
	for (; *pos < nr_phys_pages(); ++*pos)
		if (memsim_regs->phys[*pos])
			return &memsim_regs->phys[*pos];
	return NULL;
}

static void *virt_start(struct seq_file *file, loff_t *pos)
{
	for (; *pos < MEMSIM_VIRT_SLOTS; ++*pos)
		if (memsim_regs->virt[*pos].count)
			return &memsim_regs->virt[*pos];
	return NULL;
}

static void *table_next(struct seq_file *file, void *element, loff_t *pos)
{
	++*pos;
	return file->op->start(file, pos);
}

static void table_stop(struct seq_file *file, void *element)
{
}

static int show_pair(struct seq_file *file, u64 page, u64 count)
{
	u64 pair[] = { page << MEMSIM_PAGE_SHIFT, count };

	seq_write(file, pair, sizeof(pair));
	return 0;
}

static int phys_show(struct seq_file *file, void *element)
{
	u64 *count = element;

	return show_pair(file, count - memsim_regs->phys, *count);
}

static int virt_show(struct seq_file *file, void *element)
{
	struct memsim_page_count *slot = element;

	return show_pair(file, slot->key - 1, slot->count);
}

static const struct seq_operations phys_sops = {
	.start = phys_start, .next = table_next, .stop = table_stop, .show = phys_show,
};

static const struct seq_operations virt_sops = {
	.start = virt_start, .next = table_next, .stop = table_stop, .show = virt_show,
};

DEFINE_SEQ_ATTRIBUTE(phys);
DEFINE_SEQ_ATTRIBUTE(virt);

void __init memsim_init_exact(struct dentry *dir)
{
	debugfs_create_file_unsafe("exact", 0600, dir, NULL, &exact_fops);
	debugfs_create_u32("exact_pid", 0600, dir, &exact_pid);
	debugfs_create_u64("exact_misses", 0600, dir, &memsim_regs->exact_misses);
	debugfs_create_file_unsafe("exact_reset", 0200, dir, NULL, &reset_fops);
	debugfs_create_file("exact_phys", 0400, dir, NULL, &phys_fops);
	debugfs_create_file("exact_virt", 0400, dir, NULL, &virt_fops);
}
