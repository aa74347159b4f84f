// SPDX-License-Identifier: GPL-2.0
/* Starts memsim, and gives it its files in debugfs.  See docs/memsim.md. */

#define pr_fmt(fmt) "memsim: " fmt

#include "exact.h"
#include "interrupt.h"
#include "log.h"
#include "models.h"
#include "personality.h"

static const char * const stat_names[MEMSIM_NR_STATS] = {
	[MEMSIM_DELIVERED] = "delivered",
	[MEMSIM_DELIVERED_NMI] = "delivered_nmi",
	[MEMSIM_DELIVERED_IRQ] = "delivered_irq",
	[MEMSIM_BYPASSED] = "bypassed",
	[MEMSIM_FILTERED] = "filtered",
	[MEMSIM_NOADDR] = "noaddr",
	[MEMSIM_PAGE0] = "page0",
	[MEMSIM_NESTED] = "nested",
	[MEMSIM_DROPPED] = "dropped",
	[MEMSIM_OVERRUN] = "overrun",
	[MEMSIM_THROTTLED] = "throttled",
	[MEMSIM_INTERRUPT_NS] = "interrupt_ns",
	[MEMSIM_TIMED] = "timed",
	[MEMSIM_TIMED_NS] = "timed_ns",
	[MEMSIM_TIMED_EMPTY_NS] = "timed_empty_ns",
};

static const char * const fault_names[MEMSIM_NR_FAULTS] = {
	[MEMSIM_SILENT] = "silent",
	[MEMSIM_MUTE] = "mute",
	[MEMSIM_ERROR] = "error",
	[MEMSIM_REFUSE] = "refuse",
	[MEMSIM_GUEST] = "guest",
	[MEMSIM_KERNEL] = "kernel",
};

static u64 total_of(enum memsim_kind kind)
{
	u64 sum = 0;

	for (int i = 0; i < MEMSIM_MAX_CPUS; i++)
		sum += memsim_total(&memsim_regs->cpus[i], kind);
	return sum;
}

static int stats_show(struct seq_file *file, void *unused)
{
	for (int i = 0; i < MEMSIM_NR_STATS; i++) {
		u64 sum = 0;
		int cpu;

		/* Each CPU goes on counting. */
		for_each_possible_cpu(cpu)
			sum += READ_ONCE(per_cpu(memsim_cpu_state, cpu).stats[i]);
		seq_printf(file, "%s %llu\n", stat_names[i], sum);
	}
	seq_printf(file, "events %d\n", atomic_read(&memsim_nr_events));
	seq_printf(file, "nr_counters %u\n", memsim_nr_counters());
	seq_printf(file, "exact_missed %llu\n", memsim_regs->exact_missed);
	seq_printf(file, "logged %llu\n", memsim_nr_logged());
	seq_printf(file, "accesses %llu\n", total_of(MEMSIM_BOTH));
	seq_printf(file, "llc_misses %llu\n", total_of(MEMSIM_BOTH + MEMSIM_MISSED));
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(stats);

static int pmus_show(struct seq_file *file, void *unused)
{
	memsim_show_pmus(file);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(pmus);

static ssize_t write_text(const char __user *user, size_t size, int (*set)(const char *))
{
	char *text __free(kfree) = memdup_user_nul(user, min(size, PAGE_SIZE));

	if (IS_ERR(text))
		return PTR_ERR(text);
	return set(strim(text)) ?: size;
}

static int personality_show(struct seq_file *file, void *unused)
{
	seq_printf(file, "%s\n", memsim_personality());
	return 0;
}

static ssize_t personality_write(struct file *file, const char __user *user, size_t size,
				 loff_t *pos)
{
	return write_text(user, size, memsim_set_personality);
}
DEFINE_SHOW_STORE_ATTRIBUTE(personality);

static int nest_show(struct seq_file *file, void *unused)
{
	if (memsim_regs->nest_start)
		seq_printf(file, "%ps\n", (void *)memsim_regs->nest_start);
	return 0;
}

static ssize_t nest_write(struct file *file, const char __user *user, size_t size, loff_t *pos)
{
	return write_text(user, size, memsim_set_nest);
}
DEFINE_SHOW_STORE_ATTRIBUTE(nest);

static int llc_show(struct seq_file *file, void *unused)
{
	seq_printf(file, "%llu\n", memsim_regs->llc_size);
	return 0;
}

static int parse_llc(const char *text)
{
	char *end;
	u64 size = memparse(text, &end);

	return end == text || *end ? -EINVAL : memsim_set_llc(size);
}

static ssize_t llc_write(struct file *file, const char __user *user, size_t size, loff_t *pos)
{
	return write_text(user, size, parse_llc);
}
DEFINE_SHOW_STORE_ATTRIBUTE(llc);

static int fault_show(struct seq_file *file, void *unused)
{
	struct cpumask *cpus = file->private;

	seq_printf(file, "%*pbl\n", cpumask_pr_args(cpus));
	return 0;
}

static ssize_t fault_write(struct file *file, const char __user *user, size_t size, loff_t *pos)
{
	struct cpumask cpus;
	int err = cpumask_parselist_user(user, size, &cpus);

	if (err)
		return err;
	cpumask_copy(file_inode(file)->i_private, &cpus);
	memsim_apply_faults();
	return size;
}
DEFINE_SHOW_STORE_ATTRIBUTE(fault);

static int misses_set(void *unused, u64 value)
{
	memsim_misses = value;
	memsim_apply_faults();
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(misses_fops, NULL, misses_set, "%llu\n");

static int suspend_set(void *unused, u64 value)
{
	if (value)
		memsim_suspend();
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(suspend_fops, NULL, suspend_set, "%llu\n");

static int unplugged_set(void *unused, u64 value)
{
	return memsim_set_unplugged(value);
}
DEFINE_DEBUGFS_ATTRIBUTE(unplugged_fops, NULL, unplugged_set, "%llu\n");

static void __init memsim_init_debugfs(void)
{
	struct dentry *dir = debugfs_create_dir("memsim", NULL);

	debugfs_create_file("stats", 0444, dir, NULL, &stats_fops);
	debugfs_create_file("pmus", 0444, dir, NULL, &pmus_fops);
	debugfs_create_file("personality", 0644, dir, NULL, &personality_fops);
	debugfs_create_file("nest", 0600, dir, NULL, &nest_fops);
	debugfs_create_file("llc", 0644, dir, NULL, &llc_fops);
	for (int i = 0; i < MEMSIM_NR_FAULTS; i++)
		debugfs_create_file(fault_names[i], 0644, dir, &memsim_faults[i], &fault_fops);
	debugfs_create_file_unsafe("misses", 0200, dir, NULL, &misses_fops);
	debugfs_create_file_unsafe("suspend", 0200, dir, NULL, &suspend_fops);
	debugfs_create_file_unsafe("unplugged", 0200, dir, NULL, &unplugged_fops);
	debugfs_create_bool("page0", 0644, dir, &memsim_page0);
	debugfs_create_bool("timing", 0644, dir, &memsim_timing);
	memsim_init_exact(dir);
	memsim_init_log(dir);
}

static int __init memsim_init(void)
{
	int err = memsim_init_device();

	err = err ?: memsim_init_interrupt();
	err = err ?: memsim_set_personality("default");
	if (!err) {
		memsim_init_debugfs();
		pr_info("emulated sampler, seed %llu\n", memsim_regs->seed);
	} else if (err != -ENODEV) {
		pr_err("cannot start: %pe\n", ERR_PTR(err));
	}
	return err;
}
device_initcall(memsim_init);
