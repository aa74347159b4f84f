// SPDX-License-Identifier: GPL-2.0
/*
 * A 32-bit x86 monitoring target that needs no 32-bit C library.
 *
 * Maps 16 MiB above 2 GiB, where a sign-extended address would go astray,
 * prints one line, and loads from the fifth MiB for ever.
 */
#define AREA		0xa0000000
#define MIB		(1024 * 1024)

#define NR_EXIT		1
#define NR_WRITE	4
#define NR_OLD_MMAP	90

static long syscall3(long nr, long a, long b, long c)
{
	asm volatile("int $0x80" : "+a" (nr) : "b" (a), "c" (b), "d" (c) : "memory");
	return nr;
}

void _start(void)
{
	/* PROT_READ | PROT_WRITE; MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS */
	static const unsigned long map[] = { AREA, 16 * MIB, 0x3, 0x32, -1, 0 };
	char *hot = (char *)AREA + 4 * MIB;
	unsigned int x;

	if (syscall3(NR_OLD_MMAP, (long)map, 0, 0) != (long)AREA)
		syscall3(NR_EXIT, 1, 0, 0);
	for (x = 0; x < MIB; x += 4096)
		hot[x] = 1;
	syscall3(NR_WRITE, 1, (long)"0\n", 2);
	for (;;) {
		x = x * 1664525 + 1013904223;
		asm volatile("" : : "r" (hot[(x >> 4) % MIB]) : "memory");
	}
}
