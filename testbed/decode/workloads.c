// SPDX-License-Identifier: GPL-2.0
/* Plain C for the sampler to interrupt.  A call of a run_ function takes some milliseconds. */

#include <math.h>
#include <regex.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util.h"

#define LINE_WORDS	8
#define HOT_PERCENT	90

static uint64_t *words, nr_words, state = 1, sum;
static const uint32_t *hot_chunks;
static uint64_t nr_hot, chunk_words;

/* @size is a power of two. */
void *map_memory(size_t size)
{
	words = mmap(NULL, size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (words == MAP_FAILED)
		err(2, "mmap");
	nr_words = size / sizeof(*words);
	return words;
}

void run_loads(void)
{
	for (int i = 0; i < 200000; i++)
		sum += words[next_random(&state) & (nr_words - 1)];
}

/* gcc loads each byte into the register that had its index, so the address is lost. */
void run_bytes(void)
{
	const unsigned char *bytes = (void *)words;
	uint64_t x = state, mask = nr_words * sizeof(*words) - 1, total = 0;

	for (int i = 0; i < 200000; i++) {
		x ^= x << 13;
		x ^= x >> 7;
		x ^= x << 17;
		total += bytes[x & mask];
	}
	state = x;
	sum += total;
}

/* Likewise, with an index that comes of a division, as in a hash table. */
void run_modulo(void)
{
	const unsigned char *bytes = (void *)words;
	uint64_t x = state, size = nr_words * sizeof(*words) - 35, total = 0;

	for (int i = 0; i < 200000; i++)
		total += bytes[next_random(&x) % size];
	state = x;
	sum += total;
}

void run_updates(void)
{
	for (int i = 0; i < 200000; i++)
		words[next_random(&state) & (nr_words - 1)] += i;
}

/* Links all cache lines into one cycle, by a generator of full period. */
void prepare_chase(void)
{
	uint64_t nr = nr_words / LINE_WORDS;

	for (uint64_t i = 0; i < nr; i++)
		words[i * LINE_WORDS] =
			(uintptr_t)&words[((i * 6364136223846793005 + 1) & (nr - 1)) * LINE_WORDS];
	sum = (uintptr_t)words;
}

void run_chase(void)
{
	void **p = (void **)sum;

	for (int i = 0; i < 30000; i++)
		p = *p;
	sum = (uintptr_t)p;
}

static void copy(size_t size, int times)
{
	uint64_t half = nr_words / 2, room = half - size / sizeof(*words);

	while (times--)
		memcpy(words + next_random(&state) % room,
		       words + half + next_random(&state) % room, size);
}

/* glibc copies these three sizes with vectors, with REP MOVSB, and past the cache. */
void run_copy_small(void)
{
	copy(1000 + state % 64, 10000);
}

void run_copy_medium(void)
{
	copy(64 << 10, 300);
}

void run_copy_large(void)
{
	copy(nr_words * sizeof(*words) / 4, 1);
}

/* @nr and @size are powers of two. */
void prepare_hot(const uint32_t *chunks, size_t nr, size_t size)
{
	hot_chunks = chunks;
	nr_hot = nr;
	chunk_words = size / sizeof(*words);
}

void run_hot(void)
{
	for (int i = 0; i < 200000; i++) {
		uint64_t x = next_random(&state), at = x & (nr_words - 1);

		if (x >> 48 < 65536 * HOT_PERCENT / 100)
			at = hot_chunks[x >> 32 & (nr_hot - 1)] * chunk_words +
			     (x & (chunk_words - 1));
		sum += words[at];
	}
}

static int compare_text(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* Many kinds of instruction, in few steps. */
void run_libc(void)
{
	char texts[12][40];
	void *tree = NULL;
	regex_t pattern;

	if (regcomp(&pattern, "[1-5]+\\.[0-9]", REG_EXTENDED))
		errx(2, "regcomp");
	for (int i = 0; i < 12; i++) {
		uint64_t x = next_random(&state);

		snprintf(texts[i], sizeof(*texts), "%.3f %x %ld", log(x) * sin(i), (int)x,
			 (long)x >> 5 * i);
		sum += strtod(texts[i], NULL) * strtod(texts[i], NULL) +
		       regexec(&pattern, texts[i], 0, NULL, 0);
		sum += x / (x >> 5 * i) + x % (i + 1) + (int)x / (i - 20) + (int)x % (i + 1) +
		       (uint32_t)x % (uint32_t)(x >> 40);
		tsearch(strdup(texts[i]), &tree, compare_text);
	}
	qsort(texts, 12, sizeof(*texts), compare_text);
	tdestroy(tree, free);
	regfree(&pattern);
}
