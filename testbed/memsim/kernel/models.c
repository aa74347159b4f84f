// SPDX-License-Identifier: GPL-2.0
/* What each imitated PMU accepts and reports, after its driver in Linux 7.3. */

#include "models.h"

/* Clear of the numbers that perf hands out, which start at PERF_TYPE_MAX. */
enum { TYPE_PLAIN = 40, TYPE_IBS, TYPE_ATOM, TYPE_COUNTING, TYPE_AUX };

#define ADDR_TYPES	(PERF_SAMPLE_ADDR | PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_DATA_PAGE_SIZE)
#define ODD_SAMPLE	16	/* one in so many has no address, or is page 0 */

#define TEXT(_name, _text)						\
	(&((struct perf_pmu_events_attr[]){{				\
		.attr = { .attr = { .name = _name, .mode = 0444 },	\
			  .show = perf_event_sysfs_show },		\
		.event_str = _text,					\
	}})[0].attr.attr)
#define GROUP(_name, ...)						\
	(&(const struct attribute_group){				\
		.name = _name,						\
		.attrs = (struct attribute *[]){ __VA_ARGS__, NULL },	\
	})
#define GROUPS(...)	((const struct attribute_group *[]){ __VA_ARGS__, NULL })

bool memsim_page0;

static int select_kind(struct perf_event *event, enum memsim_kind kind, int flags)
{
	event->hw.config = kind;
	event->hw.flags |= flags;
	return 0;
}

static void set_addr(struct perf_event *event, struct perf_sample_data *data, u64 addr)
{
	if (event->attr.sample_type & ADDR_TYPES) {
		data->addr = addr;
		data->sample_flags |= PERF_SAMPLE_ADDR;
	}
}

static void set_phys(struct perf_event *event, struct perf_sample_data *data, u64 phys)
{
	if (event->attr.sample_type & PERF_SAMPLE_PHYS_ADDR) {
		data->phys_addr = phys;
		data->sample_flags |= PERF_SAMPLE_PHYS_ADDR;
	}
}

static void set_source(struct perf_event *event, struct perf_sample_data *data,
		       const struct memsim_access *access)
{
	if (event->attr.sample_type & PERF_SAMPLE_DATA_SRC) {
		data->data_src.val = PERF_MEM_NA;
		data->data_src.mem_op = access->kind == MEMSIM_STORES ?
					PERF_MEM_OP_STORE : PERF_MEM_OP_LOAD;
		data->sample_flags |= PERF_SAMPLE_DATA_SRC;
	}
}

/* memsim itself: a sampler without quirks */

#define PLAIN_NO_PHYS	BIT_ULL(2)

static int plain_init(struct perf_event *event)
{
	switch (event->attr.config & ~PLAIN_NO_PHYS) {
	case 0:
		return select_kind(event, MEMSIM_BOTH, 0);
	case 1:
		return select_kind(event, MEMSIM_LOADS, 0);
	case 2:
		return select_kind(event, MEMSIM_STORES, 0);
	case 3:
		return select_kind(event, MEMSIM_BOTH, MEMSIM_EVENT_MISSES);
	default:
		return -EINVAL;
	}
}

static bool plain_fill(struct perf_event *event, const struct memsim_access *access,
		       struct perf_sample_data *data)
{
	set_addr(event, data, access->addr);
	if (!(event->attr.config & PLAIN_NO_PHYS))
		set_phys(event, data, access->phys);
	set_source(event, data, access);
	return true;
}

const struct memsim_model memsim_plain = {
	.name = "memsim",
	.type = TYPE_PLAIN,
	.nr_counters = MEMSIM_NR_COUNTERS,
	.groups = GROUPS(GROUP("format", TEXT("event", "config:0-1"), TEXT("no_phys", "config:2")),
			 GROUP("events", TEXT("both", "event=0x0"),
			       TEXT("loads", "event=0x1"), TEXT("mem-loads", "event=0x1"),
			       TEXT("stores", "event=0x2"), TEXT("mem-stores", "event=0x2"),
			       TEXT("cache-misses", "event=0x3"))),
	.init = plain_init,
	.fill = plain_fill,
};

/* AMD IBS op, of Zen 4: arch/x86/events/amd/ibs.c */

#define IBS_MAX_CNT	GENMASK_ULL(15, 0)
#define IBS_L3MISSONLY	BIT_ULL(16)
#define IBS_CNT_CTL	BIT_ULL(19)
#define IBS_SWFILT	BIT_ULL(0)
#define IBS_MIN_PERIOD	0x90
#define IBS_MAX_PERIOD	0x7fffff0

static int ibs_init(struct perf_event *event)
{
	struct perf_event_attr *attr = &event->attr;
	struct hw_perf_event *hw = &event->hw;

	if (attr->config & ~(IBS_MAX_CNT | IBS_L3MISSONLY | IBS_CNT_CTL))
		return -EINVAL;
	if (has_branch_stack(event))
		return -EOPNOTSUPP;
	if (attr->exclude_host || attr->exclude_guest || attr->exclude_idle)
		return -EINVAL;
	if (!(attr->config2 & IBS_SWFILT) &&
	    (attr->exclude_kernel || attr->exclude_user || attr->exclude_hv))
		return -EINVAL;

	/* The period comes from the attributes or from config, never both. */
	if (!hw->sample_period)
		attr->sample_period = (attr->config & IBS_MAX_CNT) << 4;
	else if (attr->config & IBS_MAX_CNT)
		return -EINVAL;
	hw->sample_period = attr->freq ? IBS_MIN_PERIOD : round_down(attr->sample_period, 16);
	if (hw->sample_period < IBS_MIN_PERIOD)
		return -EINVAL;
	hw->last_period = hw->sample_period;
	local64_set(&hw->period_left, hw->sample_period);

	/* The hardware drops the other operations that it tags, and does not count them. */
	if (attr->config & IBS_L3MISSONLY)
		return select_kind(event, MEMSIM_BOTH, MEMSIM_EVENT_MISSES);
	/* An operation is an instruction, and a cycle runs two. */
	hw->config_base = !(attr->config & IBS_CNT_CTL);
	return select_kind(event, MEMSIM_OPS, 0);
}

static int ibs_check_period(struct perf_event *event, u64 period)
{
	return event->attr.freq || (period >= IBS_MIN_PERIOD && !(period % 16)) ? 0 : -EINVAL;
}

static bool ibs_fill(struct perf_event *event, const struct memsim_access *access,
		     struct perf_sample_data *data)
{
	bool page0 = memsim_page0 && !memsim_random(ODD_SAMPLE);

	if (access->kind == MEMSIM_OPS) {
		/* Real samples have been seen to flag these, with no linear address. */
		if (page0)
			set_phys(event, data, memsim_random(PAGE_SIZE));
		return false;
	}
	/* It stands in for perf_guest_state(), which needs KVM. */
	if (event->attr.sample_type & PERF_SAMPLE_ADDR && !memsim_has_fault(MEMSIM_GUEST))
		set_addr(event, data, access->addr);
	set_phys(event, data, page0 ? 0 : access->phys);
	set_source(event, data, access);
	memsim_stat_add(MEMSIM_PAGE0, page0 && data->sample_flags & PERF_SAMPLE_PHYS_ADDR);
	return true;
}

const struct memsim_model memsim_ibs = {
	.name = "ibs_op",
	.type = TYPE_IBS,
	.nr_counters = 1,
	.min_period = IBS_MIN_PERIOD,
	/* Its count moves at interrupts, and a longer period takes several. */
	.read_step = IBS_MAX_PERIOD,
	.filters_late = true,
	.groups = GROUPS(GROUP("format", TEXT("cnt_ctl", "config:19"),
			       TEXT("l3missonly", "config:16"), TEXT("swfilt", "config2:0")),
			 GROUP("caps", TEXT("zen4_ibs_extensions", "1"))),
	.init = ibs_init,
	.check_period = ibs_check_period,
	.fill = ibs_fill,
};

/* Intel PEBS: arch/x86/events/intel/core.c and ds.c */

#define PEBS_EVENT_MASK	GENMASK_ULL(15, 0)
#define PEBS_LOAD_LATENCY 0x1cd
#define PEBS_FOLLOWS_SHIFT 3	/* load latency follows one load in 8 */
#define PEBS_BATCH_TYPES						\
	(PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_DATA_SRC |	\
	 PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_PERIOD |	\
	 PERF_SAMPLE_CODE_PAGE_SIZE | PERF_SAMPLE_WEIGHT_TYPE)
#define PEBS_FORMAT							\
	GROUP("format", TEXT("event", "config:0-7"), TEXT("umask", "config:8-15"), \
	      TEXT("ldlat", "config1:0-15"))
#define PEBS_CAPS	GROUP("caps", TEXT("max_precise", "3"), TEXT("branches", "16"))
#define PEBS_EVENTS							\
	GROUP("events", TEXT("mem-loads", "event=0xcd,umask=0x1,ldlat=3"), \
	      TEXT("mem-stores", "event=0xd0,umask=0x82"))

/* Cycles are counted as accesses: nothing else is emulated. */
static int generic_init(struct perf_event *event)
{
	switch (event->attr.config) {
	case PERF_COUNT_HW_CPU_CYCLES:
		return select_kind(event, MEMSIM_BOTH, 0);
	case PERF_COUNT_HW_CACHE_MISSES:
		return select_kind(event, MEMSIM_BOTH, MEMSIM_EVENT_MISSES);
	default:
		return -ENOENT;
	}
}

static int pebs_select(struct perf_event *event, enum memsim_kind kind, int flags)
{
	const struct perf_event_attr *attr = &event->attr;

	if (attr->precise_ip && !is_sampling_event(event))
		return -EINVAL;
	if (attr->precise_ip && !attr->freq && (!attr->wakeup_events || attr->watermark) &&
	    !(attr->sample_type & ~PEBS_BATCH_TYPES))
		flags |= MEMSIM_EVENT_BATCHED;
	return select_kind(event, kind, flags);
}

static int pebs_init(struct perf_event *event)
{
	if (event->attr.type == PERF_TYPE_HARDWARE)
		return generic_init(event);

	switch (event->attr.config & PEBS_EVENT_MASK) {
	case PEBS_LOAD_LATENCY:
		event->hw.config_base = PEBS_FOLLOWS_SHIFT;
		fallthrough;
	case 0x81d0:
		return pebs_select(event, MEMSIM_LOADS, 0);
	case 0x82d0:
	case 0x2cd:
		return pebs_select(event, MEMSIM_STORES, 0);
	case 0x20d1:
		return pebs_select(event, MEMSIM_LOADS, MEMSIM_EVENT_MISSES);
	default:
		return -EINVAL;
	}
}

static bool pebs_fill(struct perf_event *event, const struct memsim_access *access,
		      struct perf_sample_data *data)
{
	bool valid = event->attr.type != PERF_TYPE_HARDWARE && memsim_random(ODD_SAMPLE);

	if (!event->attr.precise_ip)
		return false;
	set_addr(event, data, valid ? access->addr : 0);
	set_source(event, data, access);
	return valid;
}

const struct memsim_model memsim_pebs = {
	.name = "cpu",
	.type = PERF_TYPE_RAW,
	.nr_counters = MEMSIM_NR_COUNTERS,
	.reloads_late = true,
	.groups = GROUPS(PEBS_FORMAT, PEBS_CAPS, PEBS_EVENTS),
	.init = pebs_init,
	.fill = pebs_fill,
};

/* KVM hides adaptive PEBS, so a guest's records have no memory fields. */
static bool vm_fill(struct perf_event *event, const struct memsim_access *access,
		    struct perf_sample_data *data)
{
	return false;
}

const struct memsim_model memsim_pebs_vm = {
	.name = "cpu",
	.type = PERF_TYPE_RAW,
	.nr_counters = MEMSIM_NR_COUNTERS,
	.reloads_late = true,
	.groups = GROUPS(PEBS_FORMAT, PEBS_CAPS, PEBS_EVENTS),
	.init = pebs_init,
	.fill = vm_fill,
};

/* Alder Lake: even CPUs are P-cores, odd ones E-cores */

static bool is_atom(int cpu)
{
	return cpu % 2;
}

static bool hybrid_filter(struct pmu *pmu, int cpu)
{
	return is_atom(cpu) != (pmu->type == TYPE_ATOM);
}

static ssize_t cpus_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct cpumask cpus = {};
	int cpu;

	for_each_online_cpu(cpu)
		if (!hybrid_filter(dev_get_drvdata(dev), cpu))
			cpumask_set_cpu(cpu, &cpus);
	return sysfs_emit(buf, "%*pbl\n", cpumask_pr_args(&cpus));
}

static DEVICE_ATTR_RO(cpus);

static int core_init(struct perf_event *event)
{
	const struct perf_event_attr *attr = &event->attr;

	if (event->cpu >= 0 && is_atom(event->cpu))
		return -ENOENT;
	/* It needs the mem-loads-aux event before it in its group. */
	if ((attr->config & PEBS_EVENT_MASK) == PEBS_LOAD_LATENCY &&
	    attr->sample_type & PERF_SAMPLE_DATA_SRC && event->group_leader == event)
		return -ENODATA;
	return pebs_init(event);
}

static int atom_init(struct perf_event *event)
{
	if (event->cpu >= 0 && !is_atom(event->cpu))
		return -ENOENT;

	switch (event->attr.config & PEBS_EVENT_MASK) {
	case 0x5d0:
		event->hw.config_base = PEBS_FOLLOWS_SHIFT;
		fallthrough;
	case 0x81d0:
		return pebs_select(event, MEMSIM_LOADS, 0);
	case 0x6d0:
	case 0x82d0:
		return pebs_select(event, MEMSIM_STORES, 0);
	default:
		return -EINVAL;
	}
}

/* The driver has a data source only for the two latency events. */
static bool atom_fill(struct perf_event *event, const struct memsim_access *access,
		      struct perf_sample_data *data)
{
	u64 config = event->attr.config & PEBS_EVENT_MASK;
	bool valid = pebs_fill(event, access, data);

	if (data->sample_flags & PERF_SAMPLE_DATA_SRC && config != 0x5d0 && config != 0x6d0)
		data->data_src.val = PERF_MEM_NA;
	return valid;
}

const struct memsim_model memsim_pebs_core = {
	.name = "cpu_core",
	.type = PERF_TYPE_RAW,
	.nr_counters = MEMSIM_NR_COUNTERS,
	.reloads_late = true,
	.groups = GROUPS(PEBS_FORMAT, PEBS_CAPS, GROUP(NULL, &dev_attr_cpus.attr),
			 GROUP("events", TEXT("mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
			       TEXT("mem-loads-aux", "event=0x03,umask=0x82"),
			       TEXT("mem-stores", "event=0xcd,umask=0x2"))),
	.init = core_init,
	.filter = hybrid_filter,
	.fill = pebs_fill,
};

const struct memsim_model memsim_pebs_atom = {
	.name = "cpu_atom",
	.type = TYPE_ATOM,
	.nr_counters = MEMSIM_NR_COUNTERS,
	.reloads_late = true,
	.groups = GROUPS(PEBS_FORMAT, PEBS_CAPS, GROUP(NULL, &dev_attr_cpus.attr),
			 GROUP("events", TEXT("mem-loads", "event=0xd0,umask=0x5,ldlat=3"),
			       TEXT("mem-stores", "event=0xd0,umask=0x6"))),
	.init = atom_init,
	.filter = hybrid_filter,
	.fill = atom_fill,
};

/* POWER10: arch/powerpc/perf/core-book3s.c */

static int power_init(struct perf_event *event)
{
	if (event->attr.type == PERF_TYPE_HARDWARE)
		return generic_init(event);

	switch (event->attr.config) {
	case 0x35340401e0:
		return select_kind(event, MEMSIM_LOADS, 0);
	case 0x353c0401e0:
		return select_kind(event, MEMSIM_STORES, 0);
	default:
		return -EINVAL;
	}
}

static bool power_fill(struct perf_event *event, const struct memsim_access *access,
		       struct perf_sample_data *data)
{
	bool valid = memsim_random(ODD_SAMPLE);

	perf_sample_data_init(data, ~0ULL, data->period);
	if (valid)
		set_addr(event, data, access->addr);
	set_source(event, data, access);
	return valid;
}

const struct memsim_model memsim_power = {
	.name = "cpu",
	.type = PERF_TYPE_RAW,
	.nr_counters = 1,	/* both events need PMC4 */
	.in_irq = true,
	.groups = GROUPS(GROUP("format", TEXT("event", "config:0-59")),
			 GROUP("caps", TEXT("pmu_name", "POWER10")),
			 GROUP("events", TEXT("mem-loads", "event=0x35340401e0"),
			       TEXT("mem-stores", "event=0x353c0401e0"))),
	.init = power_init,
	.fill = power_fill,
};

/* A device that only counts: drivers/dma/idxd/perfmon.c */

static int counting_init(struct perf_event *event)
{
	if (event->attr.sample_period || event->cpu < 0)
		return -EINVAL;
	return select_kind(event, MEMSIM_BOTH, MEMSIM_EVENT_NO_IRQ);
}

const struct memsim_model memsim_counting = {
	.name = "dsa0",
	.type = TYPE_COUNTING,
	.capabilities = PERF_PMU_CAP_NO_EXCLUDE,
	.nr_counters = MEMSIM_NR_COUNTERS,
	.system_wide = true,
	.groups = GROUPS(GROUP("format", TEXT("event_category", "config:0-3"),
			       TEXT("event", "config:4-31"))),
	.init = counting_init,
};

/* Samples go to an AUX buffer only: drivers/perf/arm_spe_pmu.c */

static int aux_init(struct perf_event *event)
{
	if (event->attr.exclude_idle)
		return -EOPNOTSUPP;
	if (event->attr.freq)
		return -EINVAL;
	return select_kind(event, MEMSIM_BOTH, MEMSIM_EVENT_NO_IRQ);
}

/* The buffer can be mapped, but stays empty. */
static void *aux_setup(struct perf_event *event, void **pages, int nr_pages, bool overwrite)
{
	return pages;
}

static void aux_free(void *aux)
{
}

const struct memsim_model memsim_aux = {
	.name = "arm_spe_0",
	.type = TYPE_AUX,
	.capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
	.nr_counters = 1,
	.groups = GROUPS(GROUP("format", TEXT("load_filter", "config:33"),
			       TEXT("store_filter", "config:34"))),
	.init = aux_init,
	.setup_aux = aux_setup,
	.free_aux = aux_free,
};
