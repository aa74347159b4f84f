/* SPDX-License-Identifier: GPL-2.0 */
/* What the decoder's test programs share. */

#ifndef UTIL_H
#define UTIL_H

#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

/* A file of memory is a list of these.  The bytes of a range follow it if it is code. */
struct range {
	uint64_t start, end, is_code;
};

/* SplitMix64 */
static inline uint64_t next_random(uint64_t *state)
{
	uint64_t x = *state += 0x9e3779b97f4a7c15;

	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return x ^ x >> 31;
}

static inline const void *map_file(const char *path, size_t *size)
{
	int fd = open(path, O_RDONLY);
	void *data;

	if (fd < 0)
		err(2, "%s", path);
	*size = lseek(fd, 0, SEEK_END);
	data = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (data == MAP_FAILED)
		err(2, "%s", path);
	close(fd);
	return data;
}

/* sampler.c */
void sampler_step(void (*batch)(void), long steps, long nr, long gap_us, const char *path);
/* snapshot.c */
void snapshot_memory(const char *path);
/* workloads.c */
void run_libc(void);

#endif
