// SPDX-License-Identifier: GPL-2.0
/*
 * DAMON Perf Samples: What Can Be Sampled, and What a Sample Says
 */

#include <linux/io.h>
#include <linux/mm.h>
#include <linux/security.h>

#include "perf-rules.h"

#define DAMON_PERF_MAX_BRANCHES	64

/* Writes the reason for @err into @event, and returns @err. */
int damon_perf_fail(struct damon_perf_event *event, int err, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsnprintf(event->error, sizeof(event->error), fmt, args);
	va_end(args);
	return err;
}

static bool damon_perf_is_generic_hw(const struct damon_perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

#define DAMON_PERF_NO_HW_PMU "no hardware PMU has this event (a VM often has no PMU); check config, or use a software event"
#define DAMON_PERF_CANNOT_SAMPLE "the PMU cannot sample this way (it only counts, needs an AUX buffer, is a probe, or lacks a feature); check precise_ip and address, or use another PMU"
#define DAMON_PERF_REFUSED "the PMU refused the event; check config, the rate, precise_ip and exclude_*, and that type is a PMU that can sample (no counting-only or probe PMU)"

/* Says what it means that a counter of @attr was not made or not scheduled. */
const char *damon_perf_advice(const struct damon_perf_event_attr *attr, int err)
{
	switch (err) {
	case -ENOENT:
	case -ENODEV:
		if (attr->type == PERF_TYPE_SOFTWARE)
			return "no such software event; minor faults are config 5";
		if (damon_perf_is_generic_hw(attr) || attr->type == PERF_TYPE_RAW)
			return DAMON_PERF_NO_HW_PMU;
		return "no PMU has this type and event; see /sys/bus/event_source/devices/*/type";
	case -EOPNOTSUPP:
		return DAMON_PERF_CANNOT_SAMPLE;
	case -EBUSY:
		return "no free counter; stop other users of the PMU, or use fewer events";
	case -ENODATA:
		return "the PMU has this event's data source only in a group; set access to all";
	case -EACCES:
	case -EPERM:
		return "permission denied by the PMU; write with CAP_PERFMON";
	case -ENOMEM:
		return "out of memory; free some and try again";
	default:
		return DAMON_PERF_REFUSED;
	}
}

/* Gives @event the usual advice for @err, and returns @err. */
int damon_perf_refuse(struct damon_perf_event *event, int err)
{
	return damon_perf_fail(event, err, "%s", damon_perf_advice(&event->attr, err));
}

/* What perf_event_open() would check, which kernel counters skip. */
static int damon_perf_check_caller(struct damon_perf_event *event, bool physical)
{
	bool sees_kernel = physical || !event->attr.exclude_kernel;
	int err;

	/* Some distributions give level 3 this meaning. */
	if (sysctl_perf_event_paranoid > 2 && !capable(CAP_SYS_ADMIN))
		err = -EACCES;
	else
		err = security_perf_event_open(PERF_SECURITY_OPEN) ?: perf_allow_cpu();
	if (!err && sees_kernel)
		err = perf_allow_kernel();
	if (err)
		return damon_perf_fail(event, err,
				       "permission denied by perf_event_paranoid or an LSM; write with CAP_PERFMON, or relax them");

	err = sees_kernel ? security_locked_down(LOCKDOWN_PERF) : 0;
	if (err)
		return damon_perf_fail(event, err,
				       "lockdown hides the kernel's accesses; monitor virtual addresses and set exclude_kernel");
	return 0;
}

/* For new rates only: perf lowers the limit by itself when interrupts are slow. */
int damon_perf_check_limit(struct damon_perf_event *event)
{
	int limit = READ_ONCE(sysctl_perf_event_sample_rate);

	if (event->attr.freq && event->attr.sample_freq > limit)
		return damon_perf_fail(event, -EINVAL,
				       "sample_freq is over kernel.perf_event_max_sample_rate; lower it to %d",
				       limit);
	return 0;
}

static int damon_perf_check_rate(struct damon_perf_event *event)
{
	const struct damon_perf_event_attr *attr = &event->attr;

	if (!damon_perf_rate(attr))
		return damon_perf_fail(event, -EINVAL, "the rate is zero; set %s, or change freq",
				       attr->freq ? "sample_freq" : "sample_period");
	if (!attr->freq && attr->sample_period > S64_MAX)
		return damon_perf_fail(event, -EINVAL,
				       "sample_period is too long; keep it below 2^63");
	return 0;
}

static int damon_perf_check_attr(struct damon_perf_event *event)
{
	const struct damon_perf_event_attr *attr = &event->attr;

	if (attr->type == PERF_TYPE_TRACEPOINT || attr->type == PERF_TYPE_BREAKPOINT)
		return damon_perf_fail(event, -EOPNOTSUPP,
				       "a tracepoint, breakpoint or watchpoint cannot sample memory; use the type of a sampling PMU");
	if (attr->precise_ip > 3)
		return damon_perf_fail(event, -EINVAL, "precise_ip is too high; use 0 to 3");
	if (attr->address >= NR_DAMON_PERF_ADDRESSES || attr->access >= NR_DAMON_ACCESS_KINDS)
		return damon_perf_fail(event, -EINVAL,
				       "unknown address or access; use a value of its enum");
	if (attr->access && (attr->type == PERF_TYPE_SOFTWARE ||
			     attr->address != DAMON_PERF_ADDRESS_DATA))
		return damon_perf_fail(event, -EINVAL,
				       "only a PMU's data addresses tell loads from stores; set access to all");
	return damon_perf_check_rate(event);
}

/* Checks all that needs no counter, with the caller's credentials. */
int damon_perf_check_event(struct damon_ctx *ctx, struct damon_perf_event *event)
{
	struct damon_probe *probe;

	damon_for_each_probe(probe, ctx) {
		if (probe->weight)
			return damon_perf_fail(event, -EINVAL,
					       "a probe weight turns access checks off; set every weight to 0");
	}
	return damon_perf_check_caller(event, !damon_target_has_pid(ctx)) ?:
	       damon_perf_check_attr(event);
}

/*
 * Checks that the PMU of a new, disabled @counter calls overflow handlers, and
 * gets its name.
 */
int damon_perf_check_pmu(struct perf_event *counter, char *name, size_t size)
{
	/* Keeps the PMU from being unregistered under us. */
	guard(mutex)(&counter->ctx->mutex);

	if (counter->state <= PERF_EVENT_STATE_REVOKED)
		return -ENODEV;
	if (counter->pmu->capabilities & (PERF_PMU_CAP_NO_INTERRUPT | PERF_PMU_CAP_ITRACE) ||
	    counter->pmu->scope != PERF_PMU_SCOPE_NONE || has_aux(counter))
		return -EOPNOTSUPP;
#ifdef CONFIG_EVENT_TRACING
	/* Kprobes and uprobes have no fixed type to be known by. */
	if (counter->tp_event)
		return -EOPNOTSUPP;
#endif
	strscpy(name, counter->pmu->name, size);
	return 0;
}

/* Returns false if the event is known never to have the address asked for. */
bool damon_perf_gives_address(const struct damon_perf_event_attr *attr)
{
	bool data = attr->address == DAMON_PERF_ADDRESS_DATA;

	if (attr->type == PERF_TYPE_SOFTWARE) {
		switch (attr->config) {
		case PERF_COUNT_SW_PAGE_FAULTS:
		case PERF_COUNT_SW_PAGE_FAULTS_MIN:
		case PERF_COUNT_SW_PAGE_FAULTS_MAJ:
			return true;
		case PERF_COUNT_SW_CPU_CLOCK:
		case PERF_COUNT_SW_TASK_CLOCK:
			return !data;
		default:
			return false;
		}
	}
	/* Arm's core PMUs ignore precise_ip, and its SPE calls no handler. */
	if (IS_ENABLED(CONFIG_ARM_PMU))
		return !data;
	/* Of the core PMUs, only POWER's has data addresses without precise_ip. */
	if (damon_perf_is_generic_hw(attr) ||
	    (attr->type == PERF_TYPE_RAW && !IS_ENABLED(CONFIG_PPC)))
		return !data || attr->precise_ip;
	return true;
}

#define IBS_L3_MISS_ONLY	BIT_ULL(16)
#define INTEL_EVENT_SELECT	GENMASK_ULL(7, 0)

/*
 * Returns true if the event should fire on any busy CPU.  That is assumed of
 * an unknown event: a false alarm costs a page table check, while a missed one
 * has hot memory reclaimed.
 */
bool damon_perf_is_steady(const struct damon_perf_event_attr *attr,
			  const char *pmu_name)
{
	u64 config = attr->config;

	if (attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_HW_CACHE)
		return false;
	if (attr->type == PERF_TYPE_HARDWARE) {
		config &= PERF_HW_EVENT_MASK;
		return config == PERF_COUNT_HW_CPU_CYCLES ||
		       config == PERF_COUNT_HW_INSTRUCTIONS;
	}
	/* config1 is a latency threshold. */
	if (!strcmp(pmu_name, "ibs_op"))
		return !(config & IBS_L3_MISS_ONLY) && !attr->config1;
	/* Loads by latency (0xcd), and by where they were served (0xd1 to 0xd4). */
	if (IS_ENABLED(CONFIG_X86) && strstarts(pmu_name, "cpu")) {
		config &= INTEL_EVENT_SELECT;
		return config != 0xcd && (config < 0xd1 || config > 0xd4) && !attr->config1;
	}
	return true;
}

/* Asks only for the fields that are used, since some PMUs refuse others. */
static u64 damon_perf_sample_type(const struct damon_perf_event_attr *attr,
				  bool physical)
{
	u64 type = attr->page_size ? PERF_SAMPLE_DATA_PAGE_SIZE : 0;

	if (attr->address == DAMON_PERF_ADDRESS_BRANCH)
		return type | PERF_SAMPLE_IP | PERF_SAMPLE_BRANCH_STACK;
	if (attr->address == DAMON_PERF_ADDRESS_CODE)
		return type | PERF_SAMPLE_IP;
	if (physical)
		type |= PERF_SAMPLE_PHYS_ADDR;
	if (attr->access)
		type |= PERF_SAMPLE_DATA_SRC;
	return type | PERF_SAMPLE_ADDR;
}

void damon_perf_build_attr(const struct damon_perf_event_attr *attr,
			   bool physical, struct perf_event_attr *out)
{
	*out = (struct perf_event_attr) {
		.size = sizeof(*out),
		.type = attr->type,
		.config = attr->config,
		.config1 = attr->config1,
		.config2 = attr->config2,
		.freq = attr->freq,
		.sample_period = damon_perf_rate(attr),
		.sample_type = damon_perf_sample_type(attr, physical),
		.precise_ip = attr->precise_ip,
		.exclude_kernel = attr->exclude_kernel,
		.exclude_hv = attr->exclude_hv,
		.pinned = 1,
		.disabled = 1,
		/* Large PEBS would skip the handler for most of a batch. */
		.wakeup_events = 1,
	};
	if (out->sample_type & PERF_SAMPLE_BRANCH_STACK) {
		out->branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER;
		/* It limits branch stacks too, and only the system call sets it. */
		out->sample_max_stack = DAMON_PERF_MAX_BRANCHES;
	}
}

/*
 * Walks as fast GUP does, with interrupts off to keep the tables, but takes no
 * reference: that is most of GUP's cost, on a cache line that all CPUs share.
 */
static bool damon_perf_walk(struct mm_struct *mm, unsigned long addr, unsigned long *pfn)
{
#ifdef CONFIG_HAVE_GUP_FAST
	pgd_t *pgdp = pgd_offset(mm, addr), pgd;
	p4d_t *p4dp, p4d;
	pud_t *pudp, pud;
	pte_t *ptep, pte;
	pmd_t pmd;

	guard(irqsave)();

	pgd = pgdp_get(pgdp);
	if (pgd_none(pgd) || pgd_leaf(pgd))
		return false;

	p4dp = p4d_offset_lockless(pgdp, pgd, addr);
	p4d = p4dp_get(p4dp);
	if (!p4d_present(p4d) || p4d_leaf(p4d))
		return false;

	pudp = pud_offset_lockless(p4dp, p4d, addr);
	pud = pudp_get(pudp);
	if (!pud_present(pud))
		return false;
	if (pud_leaf(pud)) {
		*pfn = pud_pfn(pud) + PFN_DOWN(addr & ~PUD_MASK);
		return true;
	}

	pmd = pmdp_get_lockless(pmd_offset_lockless(pudp, pud, addr));
	if (!pmd_present(pmd))
		return false;
	if (pmd_leaf(pmd)) {
		*pfn = pmd_pfn(pmd) + PFN_DOWN(addr & ~PMD_MASK);
		return true;
	}

	ptep = pte_offset_map(&pmd, addr);
	if (!ptep)
		return false;
	pte = ptep_get_lockless(ptep);
	pte_unmap(ptep);
	*pfn = pte_pfn(pte);
	return pte_present(pte);
#else
	return false;
#endif
}

/*
 * Translates an address of the current task, from any context.  Returns
 * -EFAULT for an unmapped user address, and -ERANGE for a kernel address
 * outside the linear map.
 */
int damon_perf_translate(unsigned long virt, u64 *phys)
{
	unsigned long pfn;

	if (virt >= TASK_SIZE_MAX) {
		if (is_vmalloc_addr((void *)virt) || !virt_addr_valid((void *)virt))
			return -ERANGE;
		*phys = virt_to_phys((void *)virt);
		return 0;
	}
	if (!current->mm || !damon_perf_walk(current->mm, virt, &pfn))
		return -EFAULT;
	*phys = PFN_PHYS(pfn) + offset_in_page(virt);
	return 0;
}

/* Returns log2 of the size of the sample's mapping, or zero if it has none. */
unsigned int damon_perf_page_shift(const struct damon_perf_sample *sample)
{
	struct perf_sample_data data;

	/* Every other field passes for done, so perf works out only this one. */
	perf_sample_data_init(&data, 0, 0);
	data.addr = sample->virt;
	data.sample_flags = ~(u64)PERF_SAMPLE_DATA_PAGE_SIZE;
	data.data_page_size = 0;
	perf_prepare_sample(&data, sample->counter, sample->regs);
	return data.data_page_size ? ilog2(data.data_page_size) : 0;
}
