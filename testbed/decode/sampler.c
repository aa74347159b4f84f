// SPDX-License-Identifier: GPL-2.0
/*
 * Samples and single-steps its own process on a real x86-64 CPU.  A signal's
 * context has the registers that the timer's interrupt saved.
 */

#include <linux/kernel.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <time.h>
#include <ucontext.h>

#include "cache.h"
#include "util.h"

#define TRAP_FLAG	0x100

/* The handlers fill these. */
static struct damon_cpu *cpus;
static u64 *addrs;
static atomic_ulong nr_taken;
static unsigned long nr_wanted, burst, burst_gap_us, steps_left;
static u64 own_block;

static struct damon_decode_cache cache;

bool damon_decode_read(void *buf, u64 addr, unsigned int len)
{
	struct iovec to = { buf, len }, from = { (void *)addr, len };

	if (addr / DAMON_DECODE_BLOCK == own_block)
		return memcpy(buf, (void *)addr, len);
	return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == len;
}

bool damon_decode_mapped(u64 addr)
{
	unsigned char resident;

	return !mincore((void *)(addr & -4096ULL), 1, &resident) && resident & 1;
}

static struct damon_cpu cpu_of(const greg_t *regs)
{
	static const int order[] = {
		REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
		REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
	};
	struct damon_cpu cpu = {
		.ip = regs[REG_RIP],
		.known = DAMON_REGS_ALL | BIT_ULL(DAMON_REG_ZERO),
	};

	cpu.regs[DAMON_REG_FLAGS] = damon_x86_flags(regs[REG_EFL]);
	cpu.regs[DAMON_REG_TLS] = (u64)__builtin_thread_pointer();
	for (int i = 0; i < ARRAY_SIZE(order); i++)
		cpu.regs[DAMON_REG_FIRST + i] = regs[order[i]];
	return cpu;
}

static void on_sample(int signal, siginfo_t *info, void *context)
{
	struct damon_cpu cpu = cpu_of(((ucontext_t *)context)->uc_mcontext.gregs);
	unsigned long nr = nr_taken;
	struct damon_found found;

	if (nr < nr_wanted)
		cpus[nr] = cpu;
	own_block = cpu.ip / DAMON_DECODE_BLOCK;
	if (!damon_decode(&cache, &cpu, nr & 1, &found) && nr < nr_wanted)
		addrs[nr] = found.addr;
	nr_taken++;
}

static void on_burst(int signal, siginfo_t *info, void *context)
{
	if (steps_left || nr_taken + burst >= nr_wanted)
		return;
	steps_left = burst;
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
}

static void set_timer(long period_us, long first_us)
{
	struct itimerval timer = { { 0, period_us }, { 0, first_us } };

	if (setitimer(ITIMER_REAL, &timer, NULL))
		err(2, "setitimer");
}

static void on_step(int signal, siginfo_t *info, void *context)
{
	greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;

	cpus[nr_taken++] = cpu_of(regs);
	if (--steps_left)
		return;
	regs[REG_EFL] &= ~TRAP_FLAG;
	nr_taken++;
	set_timer(0, burst_gap_us);
}

static void handle(int signal, void (*handler)(int, siginfo_t *, void *))
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART };

	sigfillset(&action.sa_mask);
	if (sigaction(signal, &action, NULL))
		err(2, "sigaction");
}

static void begin(unsigned long nr)
{
	cpus = calloc(nr, sizeof(*cpus));
	if (!cpus)
		err(2, "calloc");
	nr_taken = 0;
	nr_wanted = nr;
}

static void finish(const char *path)
{
	FILE *out;

	set_timer(0, 0);
	out = fopen(path, "w");
	if (!out || fwrite(cpus, sizeof(*cpus), nr_wanted, out) != nr_wanted || fclose(out))
		err(2, "%s", path);
	free(cpus);
	nr_wanted = 0;
}

/* Saves the registers of @nr samples in @path, and their addresses or zero in @found. */
void sampler_sample(void (*batch)(void), long period_us, long nr, const char *path, u64 *found)
{
	begin(nr);
	addrs = found;
	handle(SIGALRM, on_sample);
	set_timer(period_us, period_us);
	while (nr_taken < nr)
		batch();
	finish(path);
}

/* Saves @nr bursts of @steps instructions.  The first starts now, and the rest by a timer. */
void sampler_step(void (*batch)(void), long steps, long nr, long gap_us, const char *path)
{
	begin(nr * (steps + 1));
	burst = steps;
	burst_gap_us = gap_us;
	handle(SIGALRM, on_burst);
	handle(SIGTRAP, on_step);
	raise(SIGALRM);
	while (nr_taken < nr_wanted)
		batch();
	finish(path);
}

static long cpu_time(void (*batch)(void))
{
	struct timespec start, end;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	batch();
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
	return (end.tv_sec - start.tv_sec) * 1000000000L + end.tv_nsec - start.tv_nsec;
}

/* The CPU time of a batch that is sampled, in ns.  A period of zero leaves it alone. */
long sampler_time(void (*batch)(void), long period_us)
{
	long ns;

	handle(SIGALRM, on_sample);
	set_timer(period_us, period_us);
	ns = cpu_time(batch);
	set_timer(0, 0);
	return ns;
}

/* The same under perf's cpu-clock, with nobody to take the samples. */
long sampler_time_clock(void (*batch)(void), long period_us)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = period_us * 1000,
		.exclude_kernel = 1,
	};
	int fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	long ns;

	if (fd < 0)
		err(2, "perf_event_open");
	ns = cpu_time(batch);
	close(fd);
	return ns;
}
