// SPDX-License-Identifier: GPL-2.0
/*
 * A monitoring target that does what it is told.
 *
 * Usage: perf_target <bytes> <pages>
 *
 * <pages> is base, thp, unadvised (as the system likes), hugetlb or shared; or
 * empty, to leave them unmapped.
 *
 * Maps its memory at AREA, the same address in every instance, and prints its
 * pid.  Then it reads commands from stdin and answers each with one number.
 * Offsets and lengths are in bytes.
 *
 *   touch OFF LEN                 fault on each page, once
 *   store OFF LEN STEP            store once to every STEP bytes
 *   fault OFF LEN                 fault on the pages until the next command
 *   access OFF LEN [OFF2 LEN2]    load from one range, and store to the other,
 *                                 until the next command
 *   steady OFF LEN NR [OFF2]      load NR times a second, and store as often to the
 *                                 other range, until the next command
 *   stride BYTES                  from now on, store only this far apart
 *   tag TAG                       from now on, put this in addresses' top byte
 *   execute OFF LEN               run code in each page until the next command
 *   call A B                      run two functions until the next command
 *   function N                    print the address of a function
 *   idle                          do nothing
 *   thread, fork, clone           hand over to a new task, and print its id;
 *                                 clone makes a process that shares the memory
 *   exec                          start again
 *   hog TYPE CONFIG PRECISE CPU   take all the counters, and print how many
 */
#define _GNU_SOURCE
#include <err.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define AREA		((char *)0x40000000UL)
#define FUNCTION_ALIGN	(256 << 10)
#define SPIN_SIZE	256	/* at most */
#define MAX_COUNTERS	64

static unsigned long size, page_size, stride = 1, tag;
static char **args;

static void answer(unsigned long val)
{
	dprintf(STDOUT_FILENO, "%lu\n", val);
}

static bool command_waits(void)
{
	struct pollfd in = { .fd = STDIN_FILENO, .events = POLLIN };

	return poll(&in, 1, 0) > 0;
}

static void touch(unsigned long off, unsigned long len)
{
	unsigned long i;

	if (madvise(AREA + off, len, MADV_DONTNEED))
		err(1, "madvise");
	for (i = 0; i < len; i += page_size)
		AREA[tag + off + i] = 1;
}

/* Lengths are powers of two, so that a mask keeps the address inside. */
static void access_ranges(const unsigned long *arg)
{
	char *loads = AREA + arg[0], *stores = AREA + arg[2];
	unsigned long load_len = arg[1], store_len = arg[3];
	static unsigned int seed;
	unsigned int x = seed;
	int i;

	for (i = 0; i < 100000; i++) {
		x = x * 1664525 + 1013904223;
		asm volatile("" : : "r" (loads[(x >> 4) & (load_len - 1)]) : "memory");
		if (store_len)
			stores[(x >> 4) & (store_len - stride)] = 1;
	}
	seed = x;
}

/* In 500 bursts a second.  One that is late is made up for. */
static void access_steadily(const char *start, unsigned long len, unsigned long per_sec,
			    char *stores)
{
	struct timespec next;
	unsigned int x = 0;

	clock_gettime(CLOCK_MONOTONIC, &next);
	for (answer(0); !command_waits();) {
		for (unsigned long i = per_sec / 500; i; i--) {
			x = x * 1664525 + 1013904223;
			asm volatile("" : : "r" (start[(x >> 4) & (len - 1)]) : "memory");
			if (stores)
				stores[(x >> 4) & (len - 1)] = 1;
		}
		next.tv_nsec += 2000000;
		next.tv_sec += next.tv_nsec / 1000000000;
		next.tv_nsec %= 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
	}
}

/* Refers to nothing outside itself, so that copies of it run. */
[[gnu::aligned(SPIN_SIZE)]] static void spin(void)
{
	int i;

	for (i = 0; i < 10000; i++)
		asm volatile("");
}

static void execute(char *start, unsigned long len)
{
	char *page;

	/* All of it, so that no huge page is split. */
	if (mprotect(AREA, size, PROT_READ | PROT_WRITE | PROT_EXEC))
		err(1, "mprotect");
	for (page = start; page < start + len; page += page_size)
		memcpy(page, spin, SPIN_SIZE);
	__builtin___clear_cache(start, start + len);
	for (answer(0); !command_waits();) {
		for (page = start; page < start + len; page += page_size)
			((void (*)(void))page)();
	}
}

/* Functions far apart from each other, for a large text. */
#define FUNCTION(n)							\
[[gnu::aligned(FUNCTION_ALIGN), gnu::noinline]] static void function##n(void) \
{									\
	int i;								\
									\
	for (i = 0; i < 100000 + (n); i++)				\
		asm volatile("" : : "r" (AREA[0]) : "memory");		\
}

FUNCTION(0) FUNCTION(1) FUNCTION(2) FUNCTION(3)
FUNCTION(4) FUNCTION(5) FUNCTION(6) FUNCTION(7)

static void (*const functions[])(void) = {
	function0, function1, function2, function3,
	function4, function5, function6, function7,
};

/* A pinned event that found no counter reads as end-of-file. */
static int hog(const unsigned long *arg)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = arg[0],
		.config = arg[1],
		.precise_ip = arg[2],
		.sample_period = 1 << 20,
		.pinned = 1,
	};
	unsigned long long count;
	int fd, nr;

	for (nr = 0; nr < MAX_COUNTERS; nr++) {
		fd = syscall(SYS_perf_event_open, &attr, -1, (int)arg[3], -1, 0);
		if (fd < 0)
			break;
		if (read(fd, &count, sizeof(count)) <= 0) {
			close(fd);
			break;
		}
	}
	return nr;
}

static int serve(void *unused);

static void *serve_thread(void *unused)
{
	exit(serve(NULL));
}

static void hand_over(const char *how)
{
	[[gnu::aligned(16)]] static char stack[1 << 18];
	pthread_t thread;
	pid_t pid;

	if (!strcmp(how, "thread")) {
		if (pthread_create(&thread, NULL, serve_thread, NULL))
			errx(1, "pthread_create");
		pthread_join(thread, NULL);
	}
	if (!strcmp(how, "fork"))
		pid = fork();
	else
		pid = clone(serve, stack + sizeof(stack), CLONE_VM | SIGCHLD, NULL);
	if (pid < 0)
		err(1, "%s", how);
	if (!pid)
		exit(serve(NULL));
	waitpid(pid, NULL, 0);
	exit(0);
}

static void run(const char *cmd, const unsigned long *arg)
{
	if (!strcmp(cmd, "touch")) {
		touch(arg[0], arg[1]);
		answer(0);
	} else if (!strcmp(cmd, "store")) {
		for (unsigned long i = 0; i < arg[1]; i += arg[2])
			AREA[arg[0] + i] = 1;
		answer(0);
	} else if (!strcmp(cmd, "fault")) {
		for (answer(0); !command_waits();)
			touch(arg[0], arg[1]);
	} else if (!strcmp(cmd, "access")) {
		for (answer(0); !command_waits();)
			access_ranges(arg);
	} else if (!strcmp(cmd, "steady")) {
		access_steadily(AREA + arg[0], arg[1], arg[2], arg[3] ? AREA + arg[3] : NULL);
	} else if (!strcmp(cmd, "stride")) {
		stride = arg[0];
		answer(0);
	} else if (!strcmp(cmd, "tag")) {
		tag = arg[0] << (sizeof(tag) - 1) * 8;
		answer(0);
	} else if (!strcmp(cmd, "execute")) {
		execute(AREA + arg[0], arg[1]);
	} else if (!strcmp(cmd, "call")) {
		answer(0);
		do {
			functions[arg[0] % 8]();
			functions[arg[1] % 8]();
		} while (!command_waits());
	} else if (!strcmp(cmd, "function")) {
		answer((unsigned long)functions[arg[0] % 8]);
	} else if (!strcmp(cmd, "idle")) {
		answer(0);
	} else if (!strcmp(cmd, "hog")) {
		answer(hog(arg));
	} else if (!strcmp(cmd, "exec")) {
		execv("/proc/self/exe", args);
		err(1, "exec");
	} else if (!strcmp(cmd, "thread") || !strcmp(cmd, "fork") ||
		   !strcmp(cmd, "clone")) {
		hand_over(cmd);
	} else {
		errx(1, "unknown command '%s'", cmd);
	}
}

static int serve(void *unused)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	answer(syscall(SYS_gettid));
	for (;;) {
		unsigned long arg[4] = {};
		char line[128] = {}, cmd[16];

		if (read(STDIN_FILENO, line, sizeof(line) - 1) <= 0)
			return 0;
		if (sscanf(line, "%15s %lu %lu %lu %lu", cmd, &arg[0], &arg[1],
			   &arg[2], &arg[3]) > 0)
			run(cmd, arg);
	}
}

int main(int argc, char **argv)
{
	int flags = MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;

	if (argc != 3)
		errx(2, "usage: %s <bytes> <pages>", argv[0]);
	args = argv;
	page_size = getpagesize();
	size = strtoul(argv[1], NULL, 0);
	flags |= strcmp(argv[2], "shared") ? MAP_PRIVATE : MAP_SHARED;
	if (!strcmp(argv[2], "hugetlb"))
		flags |= MAP_HUGETLB;
	if (mmap(AREA, size, PROT_READ | PROT_WRITE, flags, -1, 0) != AREA)
		err(1, "mmap");
	/* Fails without THP, where the pages are small anyway. */
	if (strcmp(argv[2], "unadvised"))
		madvise(AREA, size, strcmp(argv[2], "thp") ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
	if (strcmp(argv[2], "empty") && madvise(AREA, size, MADV_POPULATE_WRITE))
		err(1, "populating");
	return serve(NULL);
}
