// SPDX-License-Identifier: GPL-2.0
/*
 * A monitoring target whose code is hard to decode.
 *
 * Usage: perf_decoded_target <how>
 *
 * Maps 16 MiB at AREA, prints one number, and runs for ever.  Unless <how> says
 * otherwise, it loads from the fifth MiB.
 *
 *   straddle   with a page boundary at each byte of the loop in turn
 *   edges      from the start and the end of a page that has no neighbours
 *   changing   while a thread keeps rewriting the bytes around the loop
 *   hidden     from execute-only code, once it has read a line; then it prints
 *              1 if the CPU lets that code be read all the same
 *   unmapped   only calls code whose page it has just dropped
 *   kernel     only makes system calls
 *   registers  touches no memory
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define AREA		((char *)0x40000000UL)
#define MIB		(1024 * 1024)
#define HOT		(AREA + 4 * MIB)
#define MARGIN		128
#ifdef __x86_64__
#define INSN_ALIGN	1
#else
#define INSN_ALIGN	4
#endif

/* Refers to nothing outside itself, so that copies of it run. */
[[gnu::section("loop"), gnu::used]]
static unsigned int load(char *hot, unsigned int x, int times)
{
	while (times--) {
		x = x * 1664525 + 1013904223;
		asm volatile("" : : "r" (hot[(x >> 4) % MIB]) : "memory");
	}
	return x;
}

/* The linker's names for the ends of that section. */
extern const char __start_loop[], __stop_loop[];

static long page_size, loop_size;
static char *text;	/* Two pages, with none before or after them. */

static void ready(int number)
{
	dprintf(STDOUT_FILENO, "%d\n", number);
}

static char *place(char *at)
{
	memcpy(at, __start_loop, loop_size);
	__builtin___clear_cache(at, at + loop_size);
	return at;
}

static void call(char *code, int times)
{
	typeof(load) *copy = (void *)code;
	static unsigned int x;

	x = copy(HOT, x, times);
}

static void straddle(void)
{
	for (ready(0);;) {
		for (long before = 0; before < loop_size; before += INSN_ALIGN)
			call(place(text + page_size - before), 100000);
	}
}

static void edges(void)
{
	char *first = place(text), *last = place(text + 2 * page_size - loop_size);

	for (ready(0);;) {
		call(first, 100000);
		call(last, 100000);
	}
}

static void *scribble(void *unused)
{
	for (;; usleep(100)) {
		for (int i = 0; i < MARGIN; i++) {
			text[i] = random();
			text[MARGIN + loop_size + i] = random();
		}
	}
	return NULL;
}

static void changing(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, scribble, NULL))
		errx(1, "pthread_create");
	for (ready(0);;)
		call(place(text + MARGIN), 100000);
}

static void hidden(void)
{
	int fds[2];

	place(text);
	if (pipe(fds) || mprotect(text, page_size, PROT_EXEC))
		err(1, "hiding the code");
	ready(0);
	getchar();
	for (ready(write(fds[1], text, 1) == 1);;)
		call(text, 100000);
}

static void unmapped(void)
{
	place(text);
	for (ready(0); !madvise(text, page_size, MADV_DONTNEED);)
		call(text, 0);
}

static void kernel(void)
{
	/* The C library's might stay in user mode. */
	for (ready(0); syscall(SYS_getrandom, HOT, MIB, 0) > 0;)
		;
}

static void registers(void)
{
	for (ready(0);;)
		asm volatile("");
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} ways[] = {
		{ "straddle", straddle }, { "edges", edges }, { "changing", changing },
		{ "hidden", hidden }, { "unmapped", unmapped }, { "kernel", kernel },
		{ "registers", registers },
	};

	page_size = getpagesize();
	loop_size = __stop_loop - __start_loop;
	/* Shared, so that a page that is dropped comes back as it was. */
	text = mmap(NULL, 4 * page_size, PROT_READ | PROT_WRITE | PROT_EXEC,
		    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (text == MAP_FAILED || munmap(text, page_size) ||
	    munmap(text + 3 * page_size, page_size) ||
	    mmap(AREA, 16 * MIB, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != AREA)
		err(1, "mmap");
	text += page_size;
	memset(HOT, 1, MIB);

	for (int i = 0; argc == 2 && i < sizeof(ways) / sizeof(*ways); i++) {
		if (!strcmp(argv[1], ways[i].name)) {
			ways[i].run();
			err(1, "%s", argv[1]);
		}
	}
	errx(2, "usage: %s <how>", argv[0]);
}
