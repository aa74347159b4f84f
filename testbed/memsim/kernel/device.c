// SPDX-License-Identifier: GPL-2.0
/* Finds the plugin's registers, and tells it what to instrument. */

#include <linux/cpuhotplug.h>
#include <linux/io.h>
#include <linux/kallsyms.h>
#include <linux/pci.h>
#include <linux/workqueue.h>

#include "device.h"

#define IVSHMEM_DEVICE	0x1110
#define IVSHMEM_BAR	2

/* Each change costs a retranslation, and events often come and go in series. */
#define LINGER		(10 * HZ)
#define LINGERING	(BIT(MEMSIM_SAMPLE) | BIT(MEMSIM_BRANCH) | BIT(MEMSIM_TAG))

struct memsim_regs *memsim_regs;
DEFINE_PER_CPU(struct memsim_cpu_state, memsim_cpu_state);

/* Guards the doorbell and feature_users.  CPU hotplug callbacks take it. */
static DEFINE_MUTEX(doorbell_lock);
static unsigned int feature_users[MEMSIM_NR_FEATURES];

static noinline void memsim_doorbell(void)
{
	barrier();
}

static void memsim_ring(void)
{
	/* Through a pointer, so that the compiler keeps the call. */
	typeof(memsim_doorbell) *doorbell = (void *)READ_ONCE(memsim_regs->doorbell);

	lockdep_assert_held(&doorbell_lock);
	doorbell();
}

/* Instruments what has users, and those of @keep that are on already. */
static void memsim_sync_features(u64 keep)
{
	u64 wanted = memsim_regs->features & keep;

	for (int i = 0; i < MEMSIM_NR_FEATURES; i++)
		if (feature_users[i])
			wanted |= BIT(i);
	WRITE_ONCE(memsim_regs->wanted_features, wanted);
	while (READ_ONCE(memsim_regs->features) != wanted)
		memsim_ring();
}

static void memsim_stop_lingering(struct work_struct *work)
{
	guard(mutex)(&doorbell_lock);
	memsim_sync_features(0);
}

static DECLARE_DELAYED_WORK(linger_work, memsim_stop_lingering);

void memsim_get_feature(enum memsim_feature feature)
{
	guard(mutex)(&doorbell_lock);
	feature_users[feature]++;
	memsim_sync_features(LINGERING);
}

void memsim_put_feature(enum memsim_feature feature)
{
	guard(mutex)(&doorbell_lock);
	if (--feature_users[feature])
		return;
	memsim_sync_features(LINGERING);
	mod_delayed_work(system_dfl_wq, &linger_work, LINGER);
}

/* An empty @function ends the nesting. */
int memsim_set_nest(const char *function)
{
	unsigned long start = 0, size = 0, offset;

	if (*function) {
		start = kallsyms_lookup_name(function);
		if (!start || !kallsyms_lookup_size_offset(start, &size, &offset))
			return -ENOENT;
	}

	guard(mutex)(&doorbell_lock);
	feature_users[MEMSIM_NEST] = 0;
	memsim_sync_features(LINGERING);
	memsim_regs->nest_start = start;
	memsim_regs->nest_end = start + size;
	feature_users[MEMSIM_NEST] = !!start;
	memsim_sync_features(LINGERING);
	return 0;
}

/* A @size of 0 takes the cache away. */
int memsim_set_llc(u64 size)
{
	if (size > MEMSIM_LLC_MAX_SIZE || size % MEMSIM_LLC_SET_SIZE)
		return -EINVAL;

	guard(mutex)(&doorbell_lock);
	feature_users[MEMSIM_LLC] = 0;
	memsim_sync_features(LINGERING);
	memsim_regs->llc_size = size;
	feature_users[MEMSIM_LLC] = !!size;
	memsim_sync_features(LINGERING);
	return 0;
}

/* QEMU's number for a CPU need not be Linux's, so each CPU asks for its own. */
static int memsim_cpu_online(unsigned int cpu)
{
	struct memsim_cpu_state *state = per_cpu_ptr(&memsim_cpu_state, cpu);

	if (state->regs)
		return 0;

	guard(mutex)(&doorbell_lock);
	memsim_ring();
	prandom_seed_state(&state->random, memsim_regs->seed * MEMSIM_MAX_CPUS + cpu);
	state->regs = &memsim_regs->cpus[READ_ONCE(memsim_regs->caller)];
	return 0;
}

static int memsim_probe(struct pci_dev *dev, const struct pci_device_id *id)
{
	struct memsim_regs *regs;
	int err;

	if (memsim_regs || pci_resource_len(dev, IVSHMEM_BAR) < sizeof(*regs))
		return -ENODEV;
	err = pcim_enable_device(dev);
	if (err)
		return err;
	regs = devm_memremap(&dev->dev, pci_resource_start(dev, IVSHMEM_BAR),
			     sizeof(*regs), MEMREMAP_WB);
	if (IS_ERR(regs))
		return PTR_ERR(regs);
	if (regs->magic != MEMSIM_MAGIC)
		return dev_err_probe(&dev->dev, -EINVAL, "QEMU runs without the memsim plugin\n");

	regs->doorbell = (unsigned long)memsim_doorbell;
	memsim_regs = regs;
	return 0;
}

static const struct pci_device_id memsim_ids[] = {
	{ PCI_DEVICE(PCI_VENDOR_ID_REDHAT_QUMRANET, IVSHMEM_DEVICE) },
	{}
};

static struct pci_driver memsim_driver = {
	.name = "memsim",
	.id_table = memsim_ids,
	.probe = memsim_probe,
	.driver.probe_type = PROBE_FORCE_SYNCHRONOUS,
	.driver.suppress_bind_attrs = true,
};

int __init memsim_init_device(void)
{
	int err = pci_register_driver(&memsim_driver);

	if (err || !memsim_regs)
		return err ?: -ENODEV;
	/* Before any state that creates counters when a CPU comes online. */
	return cpuhp_setup_state(CPUHP_AP_PERF_X86_UNCORE_ONLINE, "perf/memsim:online",
				 memsim_cpu_online, NULL);
}
