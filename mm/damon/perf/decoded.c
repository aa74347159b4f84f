// SPDX-License-Identifier: GPL-2.0
/* Data addresses for any event, from the instructions of the task that it interrupts. */

#include <linux/compat.h>
#include <linux/sched/task_stack.h>
#include <linux/uaccess.h>

#ifdef CONFIG_X86
#include <asm/fsgsbase.h>
#endif

#include "../decode/cache.h"
#include "decoded.h"
#include "health.h"
#include "options.h"
#include "walk.h"

/*
 * Made for the first event that asks, and kept.  A handler that interrupts
 * another finds kernel mode and stays out, so each has one user at a time.
 */
static struct damon_decode_cache __percpu *damon_perf_caches;
static DEFINE_MUTEX(damon_perf_caches_lock);

bool damon_perf_can_decode(void)
{
	guard(mutex)(&damon_perf_caches_lock);

	if (!damon_perf_caches)
		damon_perf_caches = alloc_percpu(struct damon_decode_cache);
	return damon_perf_caches;
}

static bool damon_perf_has_page(u64 addr, bool readable)
{
	unsigned long pfn;

	return addr < TASK_SIZE_MAX && damon_perf_walk(current->mm, addr, readable, &pfn);
}

/* The walk spares us the exception, unless the page goes away just after it. */
bool damon_decode_read(void *buf, u64 addr, unsigned int len)
{
	return damon_perf_has_page(addr, true) &&
	       !copy_from_user_nofault(buf, u64_to_user_ptr(addr), len);
}

bool damon_decode_mapped(u64 addr)
{
	return damon_perf_has_page(untagged_addr((unsigned long)addr), false);
}

#ifdef CONFIG_X86
/* PEBS and IBS make up CS from the sampled instruction, but leave SS as the interrupt had it. */
static bool damon_perf_stopped_user(struct pt_regs *regs)
{
	return user_mode(regs) && (regs->ss & SEGMENT_RPL_MASK) == USER_RPL;
}

/* Returns false unless @regs are of 64-bit code. */
static bool damon_perf_read_regs(struct damon_cpu *cpu, struct pt_regs *regs)
{
	*cpu = (struct damon_cpu) {
		.ip = regs->ip,
		.known = DAMON_REGS_ALL,
		.regs = {
			[DAMON_REG_FLAGS] = damon_x86_flags(regs->flags),
			[DAMON_REG_TLS] = x86_fsbase_read_cpu(),
			[DAMON_REG_FIRST] = regs->ax, regs->cx, regs->dx, regs->bx,
			regs->sp, regs->bp, regs->si, regs->di,
			regs->r8, regs->r9, regs->r10, regs->r11,
			regs->r12, regs->r13, regs->r14, regs->r15,
		},
	};
	return user_64bit_mode(regs);
}
#else
static bool damon_perf_stopped_user(struct pt_regs *regs)
{
	return user_mode(regs);
}

static bool damon_perf_read_regs(struct damon_cpu *cpu, struct pt_regs *regs)
{
	*cpu = (struct damon_cpu) {
		.ip = regs->pc,
		.known = DAMON_REGS_ALL,
		.regs[DAMON_REG_FLAGS] = regs->pstate / PSR_V_BIT & 15,
		.regs[NR_DAMON_REGS - 1] = regs->sp,
	};
	memcpy(&cpu->regs[DAMON_REG_FIRST], regs->regs, sizeof(regs->regs));
	return !compat_user_mode(regs);
}
#endif

/* Returns the untagged address, or zero if there is none. */
static unsigned long damon_perf_decode(struct damon_perf_sample *sample)
{
	struct damon_perf_ring *own = this_cpu_ptr(damon_perf_rings(sample->pf));
	struct damon_found found;
	struct damon_cpu cpu;
	int err;

	/* PEBS and IBS make up the sample's registers, with the ip of another moment. */
	if (!damon_perf_read_regs(&cpu, task_pt_regs(current))) {
		sample->hidden = true;
		return 0;
	}
	err = damon_decode(this_cpu_ptr(damon_perf_caches), &cpu,
			   local64_read(&own->nr_interrupts) & 1, &found);
	sample->hidden = err == -EFAULT;
	return err ? 0 : damon_perf_virt(found.addr);
}

void damon_perf_read_decoded(struct damon_perf_sample *sample)
{
	const struct damon_feed *feed = &sample->pf->feed;

	sample->has_phys = false;
	if (!damon_perf_stopped_user(sample->regs) || !current->mm || perf_guest_state())
		sample->virt = 0;
	else if (feed->physical || damon_feed_wants(feed, current->mm))
		sample->virt = damon_perf_decode(sample);
	else	/* Any address will do for the handler to count it as another's. */
		sample->virt = TASK_SIZE_MAX;
	damon_perf_deliver_one(sample);
}
