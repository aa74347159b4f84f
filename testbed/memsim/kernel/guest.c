// SPDX-License-Identifier: GPL-2.0
/* Accounts a CPU's user time as that of a virtual machine, which the kernel counts as both. */

#include <linux/hrtimer.h>
#include <linux/kernel_stat.h>

#include "counter.h"
#include "guest.h"

struct memsim_guest {
	struct hrtimer timer;
	u64 user_ns;
	bool running;
};

static DEFINE_PER_CPU(struct memsim_guest, guests);

static enum hrtimer_restart memsim_guest_tick(struct hrtimer *timer)
{
	struct memsim_guest *guest = container_of(timer, typeof(*guest), timer);
	u64 *cpustat = kcpustat_this_cpu->cpustat;

	/* Hotplug moves the timer of a CPU that leaves. */
	guest->running = guest == this_cpu_ptr(&guests) && memsim_has_fault(MEMSIM_GUEST);
	if (!guest->running)
		return HRTIMER_NORESTART;
	cpustat[CPUTIME_GUEST] += cpustat[CPUTIME_USER] - guest->user_ns;
	guest->user_ns = cpustat[CPUTIME_USER];
	hrtimer_forward_now(timer, TICK_NSEC);
	return HRTIMER_RESTART;
}

/* With interrupts off.  Goes on for as long as this CPU has MEMSIM_GUEST. */
void memsim_account_guest(void)
{
	struct memsim_guest *guest = this_cpu_ptr(&guests);

	if (guest->running || !memsim_has_fault(MEMSIM_GUEST))
		return;
	guest->running = true;
	guest->user_ns = kcpustat_this_cpu->cpustat[CPUTIME_USER];
	hrtimer_setup(&guest->timer, memsim_guest_tick, CLOCK_MONOTONIC,
		      HRTIMER_MODE_REL_PINNED_HARD);
	hrtimer_start(&guest->timer, TICK_NSEC, HRTIMER_MODE_REL_PINNED_HARD);
}
